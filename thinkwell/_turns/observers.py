"""The one place that sees all that happens in a turn."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from thinkwell._backends.seam import Event, Prompt, ToolReply, Unasked
from thinkwell._errors import shorten
from thinkwell._runtime.waiting import Promise
from thinkwell._util.json import to_text
from thinkwell._util.secrets import Redactor
from thinkwell._values.items import MessageItem
from thinkwell._values.permissions import PermissionRequest
from thinkwell._values.response import Response
from thinkwell._values.usage import Meter, Usage

log = logging.getLogger("thinkwell")

_MOST_DENIALS_SHOWN = 5


class ToolRun(NamedTuple):
    """A call of one of the user's tools, and what the agent was told."""

    name: str
    arguments: Any
    reply: ToolReply
    seconds: float


class Rejection(NamedTuple):
    """A wrong answer: its `value` as JSON, and the `problems` that the agent was told of."""

    value: Any
    problems: list[str]


class Denial(NamedTuple):
    """A refused request. `objection` says why, and reads on from "because"."""

    request: PermissionRequest
    objection: str


Happening: TypeAlias = Prompt | Event | ToolRun | Rejection | Denial | Unasked | Usage
#: It is called on any thread, the backend's included, so it must be quick and must not raise.
Listener: TypeAlias = Callable[[Happening], None]


class TurnObservers:
    """Keeps a turn's usage, rejections and denials, and tells its listeners of everything."""

    def __init__(
        self, agent: str, model: str | None, agents_meter: Meter, redact: Redactor
    ) -> None:
        self.agent = agent
        self.model = model
        self.is_cached = False
        #: Whether a tool has run, or anything was allowed that may have changed something.
        self.has_had_effects = False
        #: Whether a listener needs the events and the usage that a backend gives only on request.
        self.is_watched = False
        #: Each is entered with the name and the arguments of a user's tool, while that runs.
        self.around_tools: list[Callable[[str, Any], AbstractContextManager[object]]] = []
        self.meter = Meter(agents_meter)
        self.rejected: list[Rejection] = []
        self.denied: list[Denial] = []
        self.listeners: list[Listener] = []
        self.redact = redact

    def note(self, happening: Happening) -> None:
        if isinstance(happening, _KEPT):
            self._keep(happening)
        for listener in self.listeners:
            listener(happening)

    def _keep(self, happening: Usage | Rejection | Denial | Unasked) -> None:
        if isinstance(happening, Usage):
            self.meter.add(happening)
        elif isinstance(happening, Rejection):
            self.rejected.append(happening)
        elif isinstance(happening, Unasked):
            log.warning(
                "The agent went ahead with its %s call %r without asking, so permissions= had no "
                "say. To stop it writing, pass open() writable=.",
                *(happening.request.kind, self._title(happening.request)),
            )
        else:
            self.denied.append(happening)
            log.warning("Denied %s", self._explain(happening))

    def denials_text(self) -> str:
        """Lines for the error of a turn that failed, since a denial may well be why."""
        lines = list(dict.fromkeys(f"\nDenied {self._explain(each)}" for each in self.denied))
        more = len(lines) - _MOST_DENIALS_SHOWN
        return "".join(lines[:_MOST_DENIALS_SHOWN]) + (f"\nAnd {more} more." if more > 0 else "")

    def _title(self, request: PermissionRequest) -> str:
        return shorten(self.redact(request.title))

    def _explain(self, denial: Denial) -> str:
        """What was denied and why, and the cure."""
        kind, title = denial.request.kind, self._title(denial.request)
        return f"the agent's {kind} request {title!r} because {denial.objection}"


_KEPT = (Usage, Rejection, Denial, Unasked)


def with_usage(response: Response, observers: TurnObservers) -> Response:
    """The usage of a response is that of its whole turn, second chances included."""
    usage = observers.meter.usage
    return response if response.usage == usage else replace(response, usage=usage)


def log_everything(observers: TurnObservers, outcome: Promise[Any]) -> None:
    """Tell the DEBUG log of the whole turn, if that is on."""
    if log.isEnabledFor(logging.DEBUG):
        redact = observers.redact
        observers.listeners.append(lambda happening: log.debug("%s", _line(happening, redact)))
        outcome.then(lambda value: log.debug("turn: Outcome(%s)", shorten(redact(repr(value)))))


def _line(happening: Happening, redact: Callable[[str], str]) -> str:
    if isinstance(happening, Prompt):  # Its options may hold keys.
        said = [item.text for item in happening.input if isinstance(item, MessageItem)]
        return f"turn: Prompt({shorten(redact(to_text(said)))})"
    return f"turn: {shorten(redact(repr(happening)))}"
