"""A task is a plan or a call made ready for a turn: its prompt, tools, goal and outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from thinkwell._backends.seam import Ended, Event, NewMessage, PermissionCall, Prompt, ToolReply
from thinkwell._budgets.budget import Budget
from thinkwell._errors import AgentError, CancelledError, ThinkwellError
from thinkwell._runtime.waiting import Promise
from thinkwell._tools.tool import Tool
from thinkwell._util.exceptions import blank_out_secrets
from thinkwell._values.events import ToolStart
from thinkwell._values.options import ToolErrors

from .observers import TurnObservers

Observed: TypeAlias = Event | NewMessage | PermissionCall


class Goal(ABC):
    """What a turn is for. It watches the turn, and says when there is a result."""

    is_reached = False

    @abstractmethod
    def observe(self, event: Observed) -> None:
        """See each event, and what else ends a message, on the backend's thread."""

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
    observers: TurnObservers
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

    def cancel(self, reason: str = "The turn was cancelled") -> None:
        if self.outcome.done:
            self.outcome.notify()  # Finish any cleaning up that Ctrl-C cut short.
        else:
            self.fail(CancelledError(f"{reason} before it had a result. Run it again for one."))

    def fail(self, error: BaseException) -> None:
        if isinstance(error, ThinkwellError):
            blank_out_secrets(error, self.observers.redact)
        if isinstance(error, AgentError) and self.observers.has_had_effects:
            error.retryable = False
        # Once there is a valid answer, a later mishap does not take it away.
        self.outcome.resolve(self.goal.result() if self.goal.is_reached else error)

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
