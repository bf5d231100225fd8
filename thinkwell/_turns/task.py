"""A task is a request made ready for a turn: the prompt, the tools and the goal."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from thinkwell._backends.seam import Ended, Event, NewMessage, PermissionCall, Prompt, ToolReply
from thinkwell._tools.tool import Tool
from thinkwell._values.budget import Budget
from thinkwell._values.events import ToolStart
from thinkwell._values.options import ToolErrors
from thinkwell._values.permissions import EDITING, PermissionRequest

from .record import Record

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
    def calls_in_text(self, ended: Ended) -> list[tuple[str, Any]]:
        """The tool calls that the last message consists of."""

    @abstractmethod
    def conclude(self, ended: Ended) -> str | None:
        """Reach the goal, or return the words with which to ask again, or raise."""

    @abstractmethod
    def result(self) -> Any:
        """The result, once the goal is reached."""


class Task(NamedTuple):
    prompt: Prompt
    tools: Mapping[str, Tool]
    goal: Goal
    record: Record
    timeout: float | None
    tool_errors: ToolErrors = "report"
    cwd: str | None = None
    instructions: str | None = None
    #: Its own and those of the turns that it is nested in, but not the agent's.
    budgets: tuple[Budget, ...] = ()
    #: For an edit: the folder of which `cwd` is a copy.
    original: Path | None = None

    def would_edit_original(self, request: PermissionRequest) -> bool:
        if not (self.original and self.cwd and request.kind in EDITING):
            return False
        outside = [path for path in map(Path, request.paths) if not path.is_relative_to(self.cwd)]
        return any(path.is_relative_to(self.original) for path in outside)

    def is_our_call(self, call: ToolStart) -> bool:
        """Whether it is of a tool that we lend, and not of one of the agent's own."""
        is_listed = call.title in self.tools or any(t.name == call.title for t in self.prompt.tools)
        return is_listed and call.kind == "other"
