"""A task is a plan or a call made ready for a turn: its prompt, goal, observers and outcome."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from thinkwell._backends.seam import (
    Ended,
    Event,
    NewMessage,
    PermissionCall,
    Prompt,
    Read,
    ToolReply,
    Unasked,
    Uncheckable,
    Wait,
)
from thinkwell._budgets.budget import Budget
from thinkwell._errors import AgentError, CancelledError, ThinkwellError, blank_out_secrets, shorten
from thinkwell._runtime.threads import Promise
from thinkwell._tools.tool import Tool
from thinkwell._util.json import to_text
from thinkwell._util.secrets import Redactor
from thinkwell._values.backend_options import ToolErrors
from thinkwell._values.events import ToolStart
from thinkwell._values.items import MessageItem
from thinkwell._values.landing import LandingStep
from thinkwell._values.permissions import Denial, Objection, PermissionRequest
from thinkwell._values.response import Response
from thinkwell._values.usage import Meter, Usage

log = logging.getLogger("thinkwell")

_MOST_DENIALS_SHOWN = 5
#: How often a turn goes on after being denied a path, without using up a retry.
_MOST_TELLINGS = 20

Observed: TypeAlias = Event | NewMessage | PermissionCall


class Goal(ABC):
    """What a turn is for. It watches the turn, and says when there is a result."""

    is_reached = False
    #: Sees each event, and what else ends a message, on the backend's thread.
    observe: Callable[[Observed], None]

    @abstractmethod
    def intercept(self, tool: str | None, arguments: Any) -> ToolReply | None:
        """See each tool call first, and reply to one that gives the answer. Raise at giving up.

        `tool` is None for one of the user's, whose name may be the same as one of ours.
        """

    @abstractmethod
    def run_inline_calls(self, ended: Ended, run: Callable[[str, Any], ToolReply]) -> str | None:
        """Run the calls that the agent wrote out as its last message, and word their results."""

    @abstractmethod
    def conclude(self, ended: Ended) -> str | None:
        """Reach the goal, or return the words with which to ask again, or raise."""

    def start_over(self) -> None:  # noqa: B027
        """The prompt is to be sent again, so what the agent said of its failure is no answer."""

    def follow_up(self, prompt: Prompt) -> Prompt:
        """The prompt that asks again, which may want the answer in another form."""
        return prompt

    @abstractmethod
    def result(self) -> Any:
        """The result, once the goal is reached."""


@dataclass(eq=False, repr=False)
class Task:
    """It is over once `outcome` is resolved, with the goal's result or with an exception.

    The first outcome stands, and all cleaning up hangs on that promise. So any thread can end a
    task, at any time and more than once.
    """

    prompt: Prompt
    tools: Mapping[str, Tool]
    goal: Goal
    observers: "TurnObservers"
    instructions: str | None
    timeout: float | None
    #: Its own and those of the tasks that it is nested in, but not the agent's.
    budgets: tuple[Budget, ...]
    tool_errors: ToolErrors
    outcome: Promise[Any] = field(default_factory=Promise)

    def result(self) -> Any:
        if isinstance(self.outcome.value, BaseException):
            raise self.outcome.value
        return self.outcome.value

    def check_not_over(self) -> None:
        """Within `failing`, stop the work on a task that another thread has ended."""
        if self.outcome.done:
            raise CancelledError("The turn is over.")

    def cancel(self, reason: str = "The turn was cancelled") -> None:
        if self.outcome.done:
            self.outcome.notify()  # Finish any cleaning up that Ctrl-C cut short.
        else:
            self.fail(CancelledError(f"{reason} before it had a result. Run it again for one."))

    def fail(self, error: BaseException, *, despite_answer: bool = False) -> None:
        if isinstance(error, ThinkwellError):
            blank_out_secrets(error, self.observers.redact)
        if isinstance(error, AgentError) and self.observers.has_had_effects:
            error.retryable = False
        # Once there is a valid answer, a later mishap does not take it away.
        self.outcome.resolve(
            self.goal.result() if self.goal.is_reached and not despite_answer else error
        )

    @contextmanager
    def failing(self) -> Iterator[None]:
        """Make an exception the outcome, unless there is one. An interrupt is also raised."""
        try:
            yield
        except Exception as error:
            self.fail(error)
        except BaseException:
            self.cancel("The turn was interrupted")
            raise

    def is_our_call(self, call: ToolStart) -> bool:
        """Whether it is of a tool that we lend, and not of one of the agent's own."""
        is_listed = call.title in self.tools or any(t.name == call.title for t in self.prompt.tools)
        return is_listed and call.kind == "other"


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


class Ballot(NamedTuple):
    """One vote: its `value` as JSON, or else the `error` that says why it has none."""

    value: Any
    error: str | None
    cached: bool


class HandOver(NamedTuple):
    """The plan moves from one `agent` to its fallback, for this `reason`."""

    agent: str
    reason: str


Incident: TypeAlias = Rejection | Denial | Unasked | LandingStep | Ballot | Wait | HandOver
Happening: TypeAlias = Prompt | Event | ToolRun | Incident | Usage
#: It is called on any thread, the backend's included, so it must be quick and must not raise.
Listener: TypeAlias = Callable[[Happening], None]


class TurnObservers:
    """Keeps a turn's usage, rejections and denials, and tells its listeners of everything."""

    def __init__(self, agent: str, model: str | None, meter: Meter, redact: Redactor) -> None:
        self.agent = agent
        self.model = model
        self.is_cached = False
        #: Why a stored answer was not served.
        self.stale: str | None = None
        #: The share of the votes that agreed.
        self.agreement: float | None = None
        #: Whether any turn was spared by the cache, so that the usage is not the answer's price.
        self.is_partly_cached = False
        #: Whether a tool has run, or anything was allowed that may have changed something.
        self.has_had_effects = False
        self.has_used_own_tools = self.has_check_raised = False
        #: Whether a listener needs the events and the usage that a backend gives only on request.
        self.is_watched = False
        #: Each is entered with the name and the arguments of a user's tool, while that runs.
        self.around_tools: list[Callable[[str, Any], AbstractContextManager[object]]] = []
        self.meter = meter
        self.rejected: list[Rejection] = []
        self.denied: list[Denial] = []
        self.landing: list[LandingStep] = []
        #: What the agent's own tools have drawn on, in order.
        self.reads: dict[Read | Uncheckable, None] = {}
        self.listeners: list[Listener] = []
        self.redact = redact
        self._denials_told = self._times_told = 0

    def note(self, happening: Happening) -> None:
        if isinstance(happening, _KEPT):
            self._keep(happening)
        for listener in self.listeners:
            listener(happening)

    def share_with(self, part: "TurnObservers") -> None:
        """Have whoever watches this task watch one of its turns."""
        part.listeners += self.listeners
        part.around_tools += self.around_tools
        part.is_watched = self.is_watched

    def absorb(self, part: "TurnObservers", outcome: object) -> None:
        """Take in one of this task's turns, once that is over."""
        if not isinstance(outcome, CancelledError):
            self.agent, self.model = part.agent, part.model
        self.stale = self.stale or part.stale
        self.is_partly_cached |= part.is_cached
        self.has_had_effects |= part.has_had_effects
        self.rejected += part.rejected
        self.denied += part.denied
        self.landing += part.landing

    def _keep(self, happening: Usage | Rejection | Denial | LandingStep) -> None:
        if isinstance(happening, Usage):
            self.meter.add(happening)
        elif isinstance(happening, Rejection):
            self.rejected.append(happening)
        elif isinstance(happening, LandingStep):
            self.landing.append(happening)
        else:
            self.denied.append(happening)
            log.warning("Denied %s", self._explain(happening))

    def news_of_denials(self) -> str:
        """Why it was denied paths, if it has not been told. ACP has no way to say that at once."""
        untold, self._denials_told = self.denied[self._denials_told :], len(self.denied)
        reasons = [each.objection.reason for each in untold if each.objection.is_about_path]
        if not reasons or self._times_told >= _MOST_TELLINGS:
            return ""
        self._times_told += 1
        lines = [f"A request was denied because {reason}." for reason in dict.fromkeys(reasons)]
        return "\n".join([*lines[:_MOST_DENIALS_SHOWN], "That will not change. Go on without it."])

    def unasked_error(self, request: PermissionRequest, objection: Objection) -> AgentError:
        return AgentError(
            f"The agent went ahead with its {request.kind} call {self._title(request)!r} without "
            "asking, so the turn was stopped. Check what it did, and the agent's own settings. It "
            f"should have asked because {objection}"
        )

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


_KEPT = (Usage, Rejection, Denial, LandingStep)


def with_usage(response: Response, observers: TurnObservers) -> Response:
    """The usage of a response is that of its whole turn, second chances included."""
    return replace(response, usage=observers.meter.usage)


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
