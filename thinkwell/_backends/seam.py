"""The seam between turns and whatever answers them: a coding agent, a model API or a fake.

A `Backend` says what it can do in its `Capabilities`, and opens conversations. A `Conversation`
takes one `Prompt` at a time, returns at once, and posts what happens next to an `Inbox`:

- events and each kind of `Notice`, which need no reply;
- a `ToolCall` or a `PermissionCall`, each of which waits for its `reply` to be resolved;
- last, an `Ended` or an exception. Only usage may come after that.

A backend runs none of the user's code. Whether a request is allowed, an answer is valid or the turn
should stop is decided above the seam, and comes back in a reply. The backend only holds its own
file service to the path rules. In return, code above the seam knows nothing of pipes or HTTP.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from thinkwell._runtime.host import current_folder
from thinkwell._runtime.threads import Deadline, Promise
from thinkwell._sandbox.access import Access, Mode, Sandbox
from thinkwell._util.json import Json
from thinkwell._util.secrets import Redactor
from thinkwell._values.backend_options import Options
from thinkwell._values.events import ThoughtEvent, ToolDone, ToolStart, ToolUpdate
from thinkwell._values.items import Image, Item
from thinkwell._values.permissions import Denial, PermissionRequest
from thinkwell._values.response import CallEvent, Response
from thinkwell._values.usage import Usage


class Capabilities(NamedTuple):
    """What a backend can do. The defaults describe a coding agent."""

    #: It has tools of its own for files, and so a working directory.
    has_files: bool = True
    #: Each prompt may bring other tools. Otherwise a conversation keeps those that it opened with.
    changes_tools: bool = False
    #: It honours `response_format`, so that the reply itself can be the answer.
    takes_format: bool = False
    #: It keeps the history on this side, and ends each prompt with a whole `Response`.
    keeps_history: bool = False
    #: It hands the tool calls of a direct prompt back, instead of asking for them to be run.
    returns_calls: bool = False
    #: It can end a turn at a tool's reply, and still remember that turn in the next.
    stops_cleanly: bool = False
    #: It takes a prompt's `preamble`.
    takes_preamble: bool = False
    #: Its model sees each tool's description and schema as they are, so no prompt repeats them.
    is_shown_whole_tools: bool = False
    #: Its model is so small that it copies values out of a schema that it is shown, and cannot
    #: tell whether it has made an answer up.
    has_tiny_model: bool = False
    #: For votes that name none, where the default may be 0, and so give one answer again and again.
    vote_temperature: float | None = None
    #: It has been seen to ask before it changes anything.
    is_known_to_ask: bool = True
    #: It holds each of its requests to the agent's `Limiter`. Otherwise a turn holds each prompt.
    limits_requests: bool = False
    #: Its models run on the user's own machine or plan, so no vendor's prices apply.
    is_self_hosted: bool = False
    #: It takes long enough to start for other work to be done meanwhile.
    starts_slowly: bool = False
    #: Whether its usage has tokens, and a cost. None if that is not known.
    reports_tokens: bool | None = None
    reports_cost: bool | None = None
    #: It stands in for any other in a test, so it takes every option and spends nothing.
    is_fake: bool = False


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: Json


class CopyView(ABC):
    """How an agent that may run commands, or is in the sandbox, is to see an edit's copy."""

    sandbox: Sandbox | None

    @abstractmethod
    def access(self, elsewhere: Mapping[str, Mode], needed: Mapping[str, Mode]) -> Access:
        """Add the copy to what a process may touch. Only `needed` opens any of the original."""

    @abstractmethod
    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """A process's variables, changed so that they do not lead to the original."""

    @abstractmethod
    def real_path(self, path: str) -> str:
        """As the process would resolve it."""

    @abstractmethod
    def note_process(self, ended: Promise[str]) -> None:
        """No other edit may get the copy until this one has ended."""

    @abstractmethod
    def start_folder(self, wanted: str) -> str:
        """The folder for a process to start in, since the one that it wants may be out of sight."""


class Workplace(NamedTuple):
    """Where a conversation works."""

    #: None leaves it to the backend.
    cwd: str | None = None
    is_copy: bool = False
    view: CopyView | None = None


class Setup(NamedTuple):
    """What is settled when a conversation opens."""

    tools: Sequence[ToolSpec] = ()
    workplace: Workplace = Workplace()
    instructions: str | None = None
    persistent: bool = False
    #: Whether a model is to be offered a working memory from the start.
    has_memory: bool = False
    #: The dollars that it may spend, for an agent that reports cost late but can stop by itself.
    cost_limit: float | None = None
    #: Whether such an agent is also to estimate its cost as it goes, for the turns beside it.
    estimates_cost: bool = False
    #: What `Conversation.state` gave, to go on from. If that cannot be done, raise `SessionError`.
    state: Json | None = None


class AnswerForm(NamedTuple):
    """How the prompt asks for its answer."""

    schema: Json
    #: The key that the schema wraps the answer in, if any.
    key: str | None = None
    #: The tool that takes the answer. Without one, the reply itself is the answer.
    tool: str | None = None
    #: The tool with which to give up instead, if there is a `tool` and that is allowed.
    give_up_tool: str | None = None
    #: Whether the schema has a field, after the answer, with which the reply itself can give up.
    has_way_out: bool = False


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
    #: Whether all of its events and its usage are wanted, though perhaps not as they arrive.
    is_watched: bool = False
    #: What would be the same for every item of a batch. It follows the instructions, ahead of the
    #: input, since a server can reuse its work only on the way that a request begins.
    preamble: str = ""
    #: How many of the conversation's first items would be the same too.
    shared_items: int = 0


class ToolReply(NamedTuple):
    text: str
    is_error: bool = False
    #: The caller has its answer, so the conversation is to end without asking its model again.
    ends_turn: bool = False
    #: A backend that cannot show these to its model ends the turn with an error.
    images: tuple[Image, ...] = ()


ACCEPTED = ToolReply("The answer is accepted. Stop here.")
TURN_OVER = ToolReply("The turn is over, so this call did not run.", is_error=True)


@dataclass(eq=False, slots=True)
class ToolCall:
    """Run this tool. If `reply` is already done, the call was withdrawn and must not run."""

    name: str
    arguments: Any
    reply: Promise[ToolReply] = field(default_factory=Promise)


@dataclass(eq=False, slots=True)
class PermissionCall:
    """The agent asks to use one of its own tools."""

    request: PermissionRequest
    reply: Promise[bool] = field(default_factory=Promise)


class Correction(NamedTuple):
    """A report of usage, which takes the place of an estimate that was posted as a `Usage`."""

    actual: Usage
    estimate: Usage


def usage_added(report: Usage | Correction) -> Usage:
    return report if isinstance(report, Usage) else report.actual - report.estimate


class Unasked(NamedTuple):
    """The agent has changed something, or run a command, without asking."""

    request: PermissionRequest


class Read(NamedTuple):
    """The agent has read a file, or tried to, or has searched a folder.

    The path is absolute, with its links as they were named. `.git` stands for git's commands.
    """

    path: str
    #: Whether the agent has followed the links instead, so that any which leads there may count.
    is_resolved: bool = False


class Uncheckable(NamedTuple):
    """The agent has used a tool of its own whose data is in no file, such as the web."""

    title: str


class Wait(NamedTuple):
    """Nothing is sent for this long, which is no silence of the agent's."""

    seconds: float
    #: The limit or the outage. None is for keeping to `requests_per_minute`.
    reason: str | None


class Ended(NamedTuple):
    #: An ACP stop reason; "denied" if a denied permission ended the turn; or "malformed" if the
    #: vendor threw the model's reply away.
    stop_reason: str
    #: If the agent never saw its tools, the likely cause.
    tools_unseen: str | None = None
    #: The reply, from a backend that has it whole.
    response: Response | None = None
    #: Whether the model has used up its rounds of tool calls.
    is_out_of_rounds: bool = False
    #: With a `response`, the text of the message that ended it.
    last_message: str = ""
    #: What the other side says of why it stopped, beyond the reason's name.
    cause: str | None = None


class NewMessage:
    """The text that follows is another message than the text before."""


#: A `CallEvent` is posted only for a prompt that has no `answer`.
Event: TypeAlias = ThoughtEvent | CallEvent
Notice: TypeAlias = NewMessage | Unasked | Read | Uncheckable | Denial | Usage | Correction | Wait
Post: TypeAlias = Event | Notice | ToolCall | PermissionCall | Ended | BaseException
#: Where a conversation reports, from any thread. It never blocks.
Inbox: TypeAlias = Callable[[Post], None]


def post_tool_start(post: Inbox, id: str, call: ToolCall) -> None:
    """Tell of a call, for a backend whose other side does not."""
    post(ToolStart(id, call.name, "other", call.arguments))


def post_tool_end(post: Inbox, id: str, reply: ToolReply) -> None:
    status: Literal["failed", "completed"] = "failed" if reply.is_error else "completed"
    post(ToolUpdate(id, status, reply.text))
    post(ToolDone(id, status))


class Conversation(ABC):
    """One prompt at a time. `cancel` and `close` return at once, and can be called twice."""

    id: str
    #: The agent's working directory, as the agent sees it. A model has none.
    cwd = ""

    @abstractmethod
    def prompt(self, prompt: Prompt, post: Inbox, deadline: Deadline) -> None:
        """Send the prompt, without waiting. The work ends once `deadline.cancelled` is done."""

    @abstractmethod
    def cancel(self) -> None:
        """Stop the prompt in flight, if any, and withdraw its requests."""

    @abstractmethod
    def close(self) -> None:
        """Cancel, and free whatever the conversation holds."""

    def default_model(self) -> str | None:
        """The model that answers a prompt which names none, if that is known."""
        return None

    def keep(self, error: BaseException | None) -> None:  # noqa: B027
        """The turn is over. Add it to a history on this side, unless it failed with no effect."""

    def state(self) -> Json | None:
        """What another process needs to go on from here, or None if there is no history yet."""
        return None

    def history(self) -> Sequence[Item] | None:
        """The items so far, if they are kept on this side."""
        return None

    def describe(self) -> dict[str, str]:
        """Facts about the other side, for a person to read."""
        return {}


class Backend(ABC):
    """A source of conversations, shared by threads."""

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    def wait_until_ready(self) -> None:  # noqa: B027
        """Finish starting up."""

    def reported_name(self) -> str | None:
        """Which program it is, if that can differ from the name that it was opened by."""
        return None

    @property
    def redact(self) -> Redactor:
        """Blanks out the keys and tokens that this backend holds."""
        return Redactor()

    def cwd_for(self, given: str | None) -> str:
        """The working directory of a plan that names this one, or none."""
        return given or current_folder() or os.sep

    def watch_origin(self) -> None:  # noqa: B027
        """Make the next three work, for an agent that was opened with no cache and is lent one."""

    def model_revision(self, cwd: str, model: str | None, deadline: Deadline) -> object:
        """For the cache: which model answers a plan that names this one, or none."""
        return None

    def settings(self, cwd: str) -> Json:
        """For the cache: all else that shapes its answers there, by names that a person knows."""
        return {}

    def instruction_files(self, cwd: str, read: Iterable[str]) -> Mapping[str, str]:
        """For the cache: the files that it loads unreported, when it works there and reads those.

        Each path is under a name that is the same on another machine.
        """
        return {}

    @abstractmethod
    def check(self, options: Options) -> None:
        """Raise `UnsupportedError` for an option that this backend can never honour."""

    @abstractmethod
    def open(self, setup: Setup, deadline: Deadline) -> Conversation: ...

    @abstractmethod
    def close(self) -> None:
        """Leave no process, thread or socket."""
