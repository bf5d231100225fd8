"""The seam between plans and whatever answers them.

A backend opens conversations. A conversation takes a prompt and posts what happens to an inbox:
events, requests, and last an `Ended` or an exception. Code above the seam knows nothing of pipes
or HTTP. Code below it knows nothing of plans, and never runs the user's code.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from thinkwell._util.json import Json
from thinkwell._util.waiting import Deadline, Promise
from thinkwell._values.events import ThoughtEvent
from thinkwell._values.items import Item
from thinkwell._values.options import Options
from thinkwell._values.permissions import PermissionRequest
from thinkwell._values.response import CallEvent, Response
from thinkwell._values.usage import Meter


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: Json


class Setup(NamedTuple):
    """What is settled when a conversation opens."""

    tools: Sequence[ToolSpec] = ()
    cwd: str | None = None
    instructions: str | None = None
    persistent: bool = False
    #: Whether a model is to be offered a working memory from the start.
    has_memory: bool = False


class AnswerForm(NamedTuple):
    """How the prompt asks for its answer."""

    schema: Json
    #: The key that the schema wraps the answer in, if any.
    key: str | None = None
    #: The tool that takes the answer. Without one, the reply itself is the answer.
    tool: str | None = None


class Prompt(NamedTuple):
    input: Sequence[Item]
    tools: Sequence[ToolSpec]
    options: Options
    answer: AnswerForm | None
    #: Whether anyone reads the events as they arrive.
    streams: bool
    #: Whether to make one request, and to return the model's tool calls instead of asking for them.
    is_direct: bool = False
    #: Whether it asks again, after a wrong answer to the last prompt.
    is_retry: bool = False


class ToolReply(NamedTuple):
    text: str
    is_error: bool = False
    #: The caller has its answer, so the conversation may end the turn early.
    final: bool = False


TURN_OVER = ToolReply("The turn is over, so this call did not run.", is_error=True)


@dataclass(eq=False, slots=True)
class ToolCall:
    """Run this tool. If `reply` is already done, the call was withdrawn and must not run."""

    name: str
    arguments: Any
    reply: Promise[ToolReply] = field(default_factory=Promise)


@dataclass(eq=False, slots=True)
class PermissionCall:
    """May I do that?"""

    request: PermissionRequest
    reply: Promise[bool] = field(default_factory=Promise)


class Ended(NamedTuple):
    #: An ACP stop reason; "denied" if a denied permission ended the turn; or "malformed" if the
    #: vendor threw the model's reply away.
    stop_reason: str
    #: If the agent never saw its tools, the likely cause.
    tools_unseen: str | None = None
    #: The reply, from a backend that has it whole.
    response: Response | None = None


#: A `CallEvent` is posted only for a prompt that has no `answer`.
Event: TypeAlias = ThoughtEvent | CallEvent
Post: TypeAlias = Event | ToolCall | PermissionCall | Ended | BaseException


class Inbox(NamedTuple):
    """Where a conversation reports, from any thread. Usage may arrive after the end."""

    post: Callable[[Post], None]
    meter: Meter


class Conversation(ABC):
    """One prompt at a time. `cancel` and `close` return at once, and can be called twice."""

    id: str

    @abstractmethod
    def prompt(self, prompt: Prompt, inbox: Inbox, deadline: Deadline) -> None:
        """Send the prompt, without waiting for the answer."""

    @abstractmethod
    def cancel(self) -> None:
        """Stop the prompt in flight, if any, and withdraw its requests."""

    @abstractmethod
    def close(self) -> None:
        """Cancel, and free whatever the conversation holds."""

    def keep(self) -> None:  # noqa: B027
        """The turn had a result. A history that is kept on this side takes it in only now."""

    def history(self) -> Sequence[Item] | None:
        """The items so far, if they are kept on this side."""
        return None

    def describe(self) -> dict[str, str]:
        """Facts about the other side, for a person to read."""
        return {}


class Backend(ABC):
    """A source of conversations, shared by threads."""

    #: A model takes new tools on each turn, and can be held to a schema without a tool.
    is_model = False
    #: Whether it takes tools with a direct prompt.
    returns_calls = False
    #: A small model copies values out of a schema that it is shown.
    is_misled_by_schemas = False

    def wait_until_ready(self) -> None:  # noqa: B027
        """Finish starting up."""

    def redact(self, text: str) -> str:
        """Blank out the keys and tokens that this backend holds."""
        return text

    @abstractmethod
    def check(self, options: Options) -> None:
        """Raise `UnsupportedError` for an option that this backend can never honour."""

    @abstractmethod
    def open(self, setup: Setup, deadline: Deadline) -> Conversation: ...

    @abstractmethod
    def close(self) -> None:
        """Leave no process, thread or socket."""
