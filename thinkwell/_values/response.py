"""What `run`, `run_direct` and their streams give. Compare `event.type` to tell events apart."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, TypeAlias

from .items import FunctionCallOutput, Item, MessageItem
from .usage import Usage

Status: TypeAlias = Literal["completed", "incomplete", "refused"]


@dataclass(frozen=True, slots=True)
class Response:
    """A model's reply.

    `status` is "incomplete" if it was cut short, and "refused" if the model declined. With a
    `response_format`, `output_parsed` is the checked JSON of a completed reply.
    """

    id: str
    model: str | None
    status: Status
    output: tuple[Item, ...]
    usage: Usage
    output_parsed: Any = None
    continuation_token: str | None = None

    @property
    def output_text(self) -> str:
        """What the model said after its last tool result, or its last correction."""
        last = takewhile(_is_the_models, reversed(self.output))
        return "".join([item.text for item in last if isinstance(item, MessageItem)][::-1])


def _is_the_models(item: Item) -> bool:
    if isinstance(item, MessageItem):
        return item.role == "assistant"
    return not isinstance(item, FunctionCallOutput)


def status_of(stop_reason: str) -> Status:
    if stop_reason == "end_turn":
        return "completed"
    return "refused" if stop_reason == "refusal" else "incomplete"


@dataclass(frozen=True, slots=True)
class Created:
    """The request is on its way. It comes again if the model is asked to correct its reply."""

    type: Literal["response.created"] = "response.created"


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of what the model says, or of its reasoning."""

    delta: str
    type: Literal["response.output_text.delta", "response.reasoning.delta"]


@dataclass(frozen=True, slots=True)
class Done:
    """The whole of a run of deltas."""

    text: str
    type: Literal["response.output_text.done", "response.reasoning.done"]


@dataclass(frozen=True, slots=True)
class CallStart:
    """The model began to write a call of a function."""

    call_id: str
    name: str
    type: Literal["response.tool_call.start"] = "response.tool_call.start"


@dataclass(frozen=True, slots=True)
class ArgumentsDelta:
    """A piece of a call's arguments, as JSON text."""

    call_id: str
    delta: str
    type: Literal["response.tool_call_arguments.delta"] = "response.tool_call_arguments.delta"


@dataclass(frozen=True, slots=True)
class ArgumentsDone:
    """A call's arguments, parsed."""

    call_id: str
    name: str
    arguments: Any
    type: Literal["response.tool_call_arguments.done"] = "response.tool_call_arguments.done"


@dataclass(frozen=True, slots=True)
class ExecutionStart:
    """A tool is about to run."""

    call_id: str
    name: str
    arguments: Any
    type: Literal["response.tool_execution.start"] = "response.tool_execution.start"


@dataclass(frozen=True, slots=True)
class ExecutionDone:
    """A tool finished."""

    call_id: str
    name: str
    output: str
    is_error: bool
    type: Literal["response.tool_execution.done"] = "response.tool_execution.done"


@dataclass(frozen=True, slots=True)
class Complete:
    """The last event."""

    response: Response
    type: Literal["response.complete"] = "response.complete"


CallEvent: TypeAlias = Created | CallStart | ArgumentsDelta | ArgumentsDone
ResponseEvent: TypeAlias = Delta | Done | CallEvent | ExecutionStart | ExecutionDone | Complete
