"""What a `ThoughtStream` yields. Compare `event.type` to tell the six apart."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from thinkwell._pickles import loads_older_pickles


@dataclass(frozen=True, slots=True)
class Thought:
    """A piece of the agent's reasoning."""

    text: str
    type: Literal["thought"] = "thought"


@dataclass(frozen=True, slots=True)
class Message:
    """A piece of what the agent says."""

    text: str
    type: Literal["message"] = "message"


@loads_older_pickles
@dataclass(frozen=True, slots=True)
class ToolStart:
    """The agent began to use a tool: one of its own or one of the plan's. `paths` are absolute."""

    id: str
    title: str
    kind: str
    input: Any
    type: Literal["tool_start"] = "tool_start"
    paths: tuple[str, ...] = field(default=(), compare=False)


@loads_older_pickles
@dataclass(frozen=True, slots=True)
class ToolUpdate:
    """News of a tool in use. `content` is its output or a unified diff, and may be empty."""

    id: str
    status: str
    content: str
    type: Literal["tool_update"] = "tool_update"
    paths: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class ToolDone:
    """A tool finished."""

    id: str
    status: Literal["completed", "failed"]
    type: Literal["tool_done"] = "tool_done"


@dataclass(frozen=True, slots=True)
class PlanEntry:
    """One step on the agent's to-do list."""

    content: str
    status: str
    priority: str


@dataclass(frozen=True, slots=True)
class PlanUpdate:
    """The agent's whole to-do list, as it now stands."""

    entries: tuple[PlanEntry, ...]
    type: Literal["plan"] = "plan"


ThoughtEvent: TypeAlias = Thought | Message | ToolStart | ToolUpdate | ToolDone | PlanUpdate
