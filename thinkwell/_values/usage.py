"""Token counts and cost."""

from dataclasses import dataclass
from typing import Any

from thinkwell._runtime import forking
from thinkwell._runtime.threads import new_lock


@dataclass(frozen=True, slots=True)
class Usage:
    """What the agent reported using. A figure that it never reported is None.

    `input_tokens` includes `cached_input_tokens`. `cost` is in US dollars.
    """

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            _plus(self.input_tokens, other.input_tokens),
            _plus(self.cached_input_tokens, other.cached_input_tokens),
            _plus(self.output_tokens, other.output_tokens),
            _plus(self.total_tokens, other.total_tokens),
            _plus(self.cost, other.cost),
        )

    def __sub__(self, other: "Usage") -> "Usage":
        figures = [getattr(other, name) for name in self.__dataclass_fields__]
        return self + Usage(*(figure and -figure for figure in figures))


def _plus(one: Any, other: Any) -> Any:
    return other if one is None else one + (other or 0)


def total(*figures: Any) -> Any:
    """The sum of those figures that could be amounts, or None if none could."""
    numbers = [each for each in figures if type(each) in (int, float) and 0 <= each < 1e15]
    return sum(numbers) if numbers else None


def tokens(read: int | None, cached: int | None, written: int | None) -> Usage:
    read, written = total(read), total(written)
    return Usage(read, total(cached), written, _plus(read, written))


class Meter:
    """A running total that any thread can add to. It passes each addition on to its parent."""

    def __init__(self, parent: "Meter | None" = None) -> None:
        self.usage = Usage()
        self._parent = parent
        self._lock = new_lock()
        if parent is None:
            forking.watch(self)

    def add(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage
        if self._parent:
            self._parent.add(usage)

    def after_fork(self) -> None:
        self._lock = new_lock()
