"""`Run`: all that happened in one turn, as users get it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Generic, TypeVar, cast

from thinkwell._schema import to_data
from thinkwell._turns.task import Rejection
from thinkwell._util.json import Json
from thinkwell._values.events import Message, Thought, ThoughtEvent
from thinkwell._values.permissions import PermissionRequest
from thinkwell._values.usage import Usage

T = TypeVar("T", covariant=True)

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False, eq=False)
class Run(Generic[T]):
    """The record of one turn, whether it had an answer or failed. It prints as a transcript.

    `rejected` lists each wrong answer, with its `value` and `problems`, and `denied` each refused
    request. `cached` says whether the answer came from the cache, and `stale` why a stored one was
    not served. `agent` and `model` are names. `agreement` is the share of its votes that agreed.
    """

    prompt: str
    error: BaseException | None
    events: list[ThoughtEvent]
    rejected: list[Rejection]
    denied: list[PermissionRequest]
    usage: Usage
    seconds: float
    cached: bool
    agent: str
    model: str | None
    stale: str | None = field(default=None, kw_only=True)
    agreement: float | None = field(default=None, kw_only=True)
    _value: Any = field(kw_only=True)
    #: What `to_dict` gives. It is made at once, while the agent can still blank out its keys.
    _line: Json = field(kw_only=True)

    @property
    def value(self) -> T:
        """The answer. If there is none, this raises `error`."""
        if self.error:
            raise self.error
        return cast(T, self._value)

    def to_dict(self) -> dict[str, Any]:
        """The run as plain JSON, with keys and tokens blanked out. It is the log's line."""
        return cast(Json, plain(self._line, str))

    def __repr__(self) -> str:
        from .transcript import headline

        return f"<Run: {headline(self._line)}>"

    def __str__(self) -> str:
        from .transcript import as_text

        return as_text(self._line)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from .html_page import as_html

        return as_html(self._line)


def event_lines(events: list[tuple[float, ThoughtEvent]]) -> Iterator[Json]:
    """The events as JSON, with the pieces of each message and thought joined."""
    for kind, run in groupby(events, lambda timed: type(timed[1])):
        timed = list(run)
        if kind in (Message, Thought):
            text = "".join(cast(Message, event).text for _, event in timed)
            yield {"at": timed[0][0], "type": timed[0][1].type, "text": text}
        else:
            yield from ({"at": at, "type": event.type, **fields_of(event)} for at, event in timed)


def fields_of(value: Any) -> Json:
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def plain(value: Any, redact: Callable[[str], str]) -> Any:
    """A copy that is strict JSON, whatever the value holds."""
    if isinstance(value, str):
        return redact(str.__str__(value))
    if isinstance(value, dict):
        return {_key(str(key), redact): plain(item, redact) for key, item in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return [plain(item, redact) for item in value]
    if value is None or type(value) in (bool, int):
        return value
    try:
        data = to_data(value)
    except TypeError:
        return redact(repr(value))
    return data if isinstance(data, int | float) else plain(data, redact)


def _key(name: str, redact: Callable[[str], str]) -> str:
    """A plain word stays, since it may be one of the format's own."""
    return name if name.replace("_", "").isalpha() and name.islower() else redact(name)
