"""Token counts and cost."""

from dataclasses import dataclass
from typing import Any

from thinkwell._pickles import loads_older_pickles
from thinkwell._runtime import forking
from thinkwell._runtime.threads import new_lock
from thinkwell._util.json import Json, dig


@loads_older_pickles
@dataclass(frozen=True, slots=True)
class Usage:
    """What the agent reported using. A figure that it never reported is None.

    `input_tokens` includes `cached_input_tokens`, which were read from a prompt cache, and
    `cache_write_tokens`. `output_tokens` includes reasoning. `cost` is in US dollars.
    """

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None
    cache_write_tokens: int | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            _plus(self.input_tokens, other.input_tokens),
            _plus(self.cached_input_tokens, other.cached_input_tokens),
            _plus(self.output_tokens, other.output_tokens),
            _plus(self.total_tokens, other.total_tokens),
            _plus(self.cost, other.cost),
            _plus(self.cache_write_tokens, other.cache_write_tokens),
        )

    def __sub__(self, other: "Usage") -> "Usage":
        figures = [getattr(other, name) for name in Usage.__dataclass_fields__]
        return self + Usage(*(figure and -figure for figure in figures))


@dataclass(frozen=True, slots=True)
class RequestUsage(Usage):
    """That of one request to a model API. Its `cost`, if it has one, is what was billed."""

    #: Those of the writes that are kept for an hour, and cost more.
    hour_write_tokens: int = 0


def _plus(one: Any, other: Any) -> Any:
    return other if one is None else one + (other or 0)


def total(*figures: Any) -> Any:
    """The sum of those figures that could be amounts, or None if none could."""
    numbers = [each for each in figures if type(each) in (int, float) and 0 <= each < 1e15]
    return sum(numbers) if numbers else None


def tokens(read: int | None, cached: int | None, written: int | None) -> Usage:
    read, written = total(read), total(written)
    return Usage(read, total(cached), written, _plus(read, written))


def request_usage(
    report: Json, read: Any, cached: Any, written: Any, cache_writes: Any = None
) -> RequestUsage:
    """Some servers count reasoning only in the report's total. A gateway may state the cost."""
    read, written = total(read), total(written)
    whole = total(report.get("total_tokens"), report.get("totalTokenCount"))
    if whole and read is not None and whole > read + (written or 0):
        written = whole - read
    cost = total(report.get("cost"), dig(report, "cost", "total_cost"))
    if report.get("is_byok") is True:  # The gateway's cost is then only its fee.
        cost = total(cost, dig(report, "cost_details", "upstream_inference_cost"))
    hour_writes = total(dig(report, "cache_creation", "ephemeral_1h_input_tokens")) or 0
    counts = (
        read,
        total(cached),
        written,
        total(read, written) if read is not None else whole or written,
    )
    return RequestUsage(*counts, cost, total(cache_writes) or None, hour_writes)


class Meter:
    """A running total that any thread can add to. It passes each addition on to its parents."""

    def __init__(self, *parents: "Meter") -> None:
        self.usage = Usage()
        self._parents = parents
        self._lock = new_lock()
        if not parents:
            forking.watch(self)

    def add(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage
        for parent in self._parents:
            parent.add(usage)

    def feeds(self, other: "Meter") -> bool:
        return any(parent is other or parent.feeds(other) for parent in self._parents)

    def after_fork(self) -> None:
        self._lock = new_lock()
