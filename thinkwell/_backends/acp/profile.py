"""How to treat an agent. `Profile` assumes the least, and `agents/` has the known ones.

It holds what several agents differ in. A habit of just one is in that agent's file, in a subclass
of `AcpConversation` or of `Exchange`.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from thinkwell._backends.seam import Capabilities, Setup
from thinkwell._backends.unsupported import takes_no_pdf
from thinkwell._errors import UnsupportedError, fatal
from thinkwell._util.json import Json
from thinkwell._values.items import Pdf

from .process_spec import ProcessSpec
from .searches import with_reach
from .tool_matching import Listed, guess_our_tool

CAPABILITIES = Capabilities(starts_slowly=True)
#: Several agents describe the skills in these folders to their model.
SHARED_SKILLS = ("~/.agents/skills/*/SKILL.md", ".agents/skills/*/SKILL.md")
#: How the variables begin that an agent for any vendor's models goes by.
VENDORS = ("ANTHROPIC_", "AZURE_", "GEMINI_", "GOOGLE_", "OLLAMA_", "OPENAI_", "OPENROUTER_")
#: In `Profile.tools`, those that act without asking, and so are offered only under "all".
UNASKING = "unasking"
#: Sends the agent a request about a session, and returns the result.
Request: TypeAlias = Callable[[str, Json], Json]

_ASKING_MODES = ("default", "approve", "always-ask", "manual", "ask")
_UNASKING_MODE = re.compile("auto|accept|yolo|bypass|allow|full|smart|never|dont|-approve", re.I)


class Modes(NamedTuple):
    """The mode that a session began in, and those that it offers."""

    current: str
    offered: Sequence[str]


class Profile:
    # Who it is.
    name = "the agent"
    command: tuple[str, ...] = ()
    package: str | None = None
    runs_by_npx = False
    #: The values of `agentInfo.name` that it has been seen to report.
    reported_names: tuple[str, ...] = ()
    #: The oldest version that the tests have been run on. Only a tested agent has one.
    floor: str | None = None
    sign_in = "Sign in with the agent's own program, or pass its key in env=."
    #: The folders that it must be able to write in. `${NAME:-usual}` is as in a shell.
    state: tuple[str, ...] = ()

    capabilities = CAPABILITIES

    # Its sessions.
    #: Its own subclass of `AcpConversation`, if it needs one.
    conversation: ClassVar[Any] = None
    #: Whether two open sessions can share a process. If False, successive ones still can. If None,
    #: nobody knows, so a process is used again only when that is seen to work.
    isolates_sessions: bool | None = None
    #: The sessions after which a process that leaks them is replaced.
    session_limit: int | None = None

    # Its usage.
    #: What the tokens in a prompt's response cover. If None, the figures have to tell.
    usage_covers: Literal["turn", "session", "last request"] | None = None
    #: How often it gives the context's size for each request. With 0, the sizes are not used.
    sizes_per_request: int | None = None

    #: Its own tools: for each kind, their names with spaces between.
    tools: ClassVar[Mapping[str, str]] = {}
    #: Whether only the kernel can keep it from reading outside its working directory.
    reads_anywhere = False
    #: Whether it reads with commands, and so reports only some of the files.
    reads_by_command = False
    #: Whether it reports where a link leads, and not the link that it read.
    reports_real_paths = False

    # What reaches its model unreported, on which a cached answer rests too. A path that starts with
    # `~` or `$` is the user's own. Any other is looked for in each folder from its own upward.
    #: Its instruction files, besides those that many agents load. They may be globs.
    instructions: tuple[str, ...] = ()
    #: The files that choose its model and server.
    settings: tuple[str, ...] = ()
    #: Whether hiding its listing also hides from its model where it works, and perhaps when.
    names_cwd_in_listing = False
    #: How the names of the variables that do so begin. Any other agent may go by any variable.
    variables: tuple[str, ...] = ("",)

    # Our tools.
    why_tools_unseen = "It must take the MCP servers in session/new, and reach 127.0.0.1."
    #: The longest result of a tool that it passes on whole, if that is known.
    result_limit: tuple[int, Literal["bytes", "characters"]] | None = None
    #: Where it drops an image in silence, for some models or for all.
    drops_images_in: tuple[Literal["prompts", "results"], ...] = ()
    #: Whether its model request can be saved by cancelling before the tool's result is sent.
    cancels_during_tool = False
    #: Whether it announces a tool call first, and gives the input in a later update.
    sends_input_late = False

    @property
    def is_known(self) -> bool:
        return bool(self.command)

    @property
    def is_tested(self) -> bool:
        return self.floor is not None

    def check_version(self, reported: object) -> None:
        """Refuse one below the floor, since it may ignore the settings that make it ask."""
        if self.floor and _numbers(reported) < _numbers(self.floor):
            found = f"is version {reported}" if reported else "does not tell its version"
            raise fatal(
                UnsupportedError(
                    f"This {self.name} {found}, and is known to be safe only from {self.floor}. "
                    f"Upgrade it with `npm install -g {self.package}@latest`."
                )
            )

    @property
    def install(self) -> str:
        return f"Install Node.js, then run `npm install -g {self.package}`."

    def start_in_empty_folder(self, spec: ProcessSpec) -> bool:
        """Say whether that could be done. A wrapper may need the folder that it starts in."""
        if is_plain := (Path(spec.command[0]).stem, *spec.command[1:]) == self.command:
            spec.cwd = str(spec.scratch.folder("empty"))
        return is_plain

    def offered(self, spec: ProcessSpec) -> list[str]:
        """Those of its own tools that the policy could allow."""
        return " ".join(names for kind, names in self.tools.items() if spec.may_use(kind)).split()

    def always_asked(self, spec: ProcessSpec) -> list[str]:
        """Those of its own tools that it must ask about, whatever the user's own rules allow."""
        policy, kinds = spec.policy, []
        if policy.callback:
            kinds = ["edit", "execute", "fetch"]
        elif policy.paths:
            kinds = ["edit", "read", "search"] if policy.reading_rules else ["edit"]
        return " ".join(self.tools.get(kind, "") for kind in kinds).split()

    def withheld(self, spec: ProcessSpec) -> list[str]:
        offered = self.offered(spec)
        return [name for name in " ".join(self.tools.values()).split() if name not in offered]

    # Setting it up, so that it asks and is offered only what the policy could allow.

    def prepare(self, spec: ProcessSpec) -> None:
        """Change how a process will start."""

    def listing(self, cwd: str) -> list[str]:
        """The paths that it shows its model unasked, despite `spec.hides_folder`."""
        return []

    def client_capabilities(self, spec: ProcessSpec) -> Json:
        return {}

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        """Change the parameters of `session/new`, or refuse a folder by raising."""

    def set_up_session(self, request: Request, spec: ProcessSpec, cwd: str) -> None:
        """Make the requests that a new session needs."""

    def mode(self, spec: ProcessSpec, modes: Modes) -> str | None:
        """The mode in which it asks the client for permission, or None to leave it as it is."""
        # Beside a mode such as "code", "ask" is for questions about code, and cannot do any work.
        if spec.policy.allows_all or not _UNASKING_MODE.search(modes.current):
            return None
        return next((mode for mode in _ASKING_MODES if mode in modes.offered), None)

    # Writing to it.

    def plain_pieces(self, text: str, commands: Callable[[], Collection[str] | None]) -> list[str]:
        """A prompt's text, in blocks that it will not take for a mention of a file or a skill.

        `commands` waits for the names of the session's commands, and gives None if none come.
        """
        return [text]

    def pdf_block(self, pdf: Pdf) -> Json:
        """Most agents that say they take embedded files drop a PDF, in silence."""
        raise takes_no_pdf(self.name if self.is_known else "An agent with no profile")

    # Reading what it sends.

    def tool_name(self, call: Json) -> object:
        """The name of the tool that a `toolCall` is for, if it gives that where no model can."""
        return None

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        """The name of our tool that a `toolCall` is for, if it is for one."""
        return guess_our_tool(call, listed)

    def completed(self, call: Json) -> Json:
        """A `toolCall`, with the kind and the input that the agent left out of it.

        If `rawInput` is more than the arguments of one of our tools, add those as `ourInput`. For a
        search, add the folder that it covers as `reach`.
        """
        name = self.tool_name(call)
        kind = next((kind for kind, names in self.tools.items() if name in names.split()), None)
        # Some agents call it a search, but searching the web sends the query out.
        if kind and (kind == "fetch" or call.get("kind") in (None, "other")):
            call = {**call, "kind": kind}
        return with_reach(call, is_glob=str(name).lower() == "glob") if kind == "search" else call


def _numbers(version: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", str(version))[:3]]
