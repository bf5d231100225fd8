"""A provider answers one request at a time, and remembers nothing."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from thinkwell._backends.limiter import Limiter
from thinkwell._backends.seam import Event, ToolSpec, Wait
from thinkwell._runtime.threads import Deadline
from thinkwell._util.secrets import Redactor
from thinkwell._values.backend_options import Options
from thinkwell._values.items import Item
from thinkwell._values.usage import Usage


@dataclass(frozen=True, repr=False)  # It holds keys.
class Access:
    """Which model to reach, and how."""

    model: str | None
    env: Mapping[str, str]
    api_key: str | None = None
    base_url: str | None = None
    #: The seconds allowed for loading a local model.
    timeout: float | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    limiter: Limiter | None = None


class ModelRequest(NamedTuple):
    model: str
    options: Options
    instructions: str | None = None
    items: Sequence[Item] = ()
    tools: Sequence[ToolSpec] = ()
    streams: bool = False
    #: The tool that the model has to end with, if any.
    answer_tool: str | None = None
    #: Whether its reply has to be a call of one of the tools, on a server that can see to that.
    must_call: bool = False
    #: Whether a tool's call matters more than the reply's format, which can be put right later.
    tools_come_first: bool = False
    #: Whether the instructions end in a preamble, which other conversations may have too.
    has_preamble: bool = False
    #: How many of the first items those conversations would have as well.
    shared_items: int = 0
    #: Whether the items or the instructions have changed since the model reasoned about them.
    is_edited: bool = False
    #: The id of the response that the `continuation_token` came with, where that is known.
    resumes: str | None = None


class ModelReply(NamedTuple):
    id: str
    model: str | None
    output: Sequence[Item]
    #: A stop reason as in `Ended`, or "paused" if the vendor wants the reply sent back to go on.
    stop_reason: str
    usage: Usage
    continuation_token: str | None = None
    was_streamed: bool = False
    #: For an API that tells messages apart: the text of the last, unless that is only commentary.
    last_message: str | None = None
    #: Whether the server is one that cuts a prompt which is too long, rather than refuse it.
    may_cut_prompts: bool = False


Emit: TypeAlias = Callable[[Event], None]


class Control(NamedTuple):
    """How a request in flight reports, and is stopped."""

    emit: Emit
    deadline: Deadline
    #: Takes each wait, and the usage of a reply that was paid for but is not returned.
    report: Callable[[Usage | Wait], None]
    wait_to_send: Callable[[], None] = lambda: None


class Abandoned(Exception):
    """Unwinds a worker whose prompt was cancelled."""


class TooLong(Exception):
    """The server found the request too long for its model. The argument is the error to raise."""


PreparedRequest: TypeAlias = Callable[[Control], ModelReply]


def new_call_id() -> str:
    """An id for a tool call that came without one. A saved history may have others."""
    return f"call_{os.urandom(6).hex()}"


class Provider(ABC):
    #: For a plan that names none.
    model: str | None = None
    #: Whether every model behind it can call tools.
    always_takes_tools = False
    redact = Redactor()

    def wait_until_ready(self) -> None:  # noqa: B027
        """Finish starting up."""

    def look_up(self, model: str, control: Control) -> None:  # noqa: B027
        """Ask the server about a model, if need be. That may change its `context_window`."""

    def revision(self, model: str, control: Control) -> object:
        """What tells this model from another that had its name, where that can be known."""
        return None

    @abstractmethod
    def prepare(self, request: ModelRequest) -> PreparedRequest:
        """Raise `UnsupportedError`, or return the job that makes the request."""

    @abstractmethod
    def context_window(self, model: str) -> int: ...

    @abstractmethod
    def json_hint(self, request: ModelRequest) -> str:
        """What the model has to be told of the `response_format`, if anything."""

    @abstractmethod
    def describe(self) -> dict[str, str]: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def after_fork(self) -> None: ...
