"""Codex. It has no tool for reading, only a shell in a sandbox of its own."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from thinkwell._backends.seam import Setup
from thinkwell._errors import AgentError, SessionError, UnsupportedError, first_line
from thinkwell._runtime.threads import Deadline
from thinkwell._sandbox.path_rules import DOTENV_NAMES
from thinkwell._util.json import Json, dig, section, to_text
from thinkwell._values.permissions import EDITING

from .. import project_settings
from ..process_spec import ProcessSpec
from ..profile import CAPABILITIES, SHARED_SKILLS, Modes, Profile, Request
from ..programs import path_of
from ..searches import limits_unasked_reads
from ..session.conversation import AcpConversation
from ..session.exchange import CHUNKS, Exchange
from ..session.tool_output import text_of
from ..tool_matching import SERVER, Listed

#: How long the process that had a session gets to end.
_LOCKED_SECONDS = 5
_OUR_MODE = f"permission-profile:{SERVER}"
#: Features that act without asking, or of which no request has a kind.
_EXTRAS = """
    goals multi_agent multi_agent_v2 sleep_tool image_generation tool_suggest memories browser_use
    computer_use skill_mcp_dependency_install
"""
# A key in TOML can also be spelled with escapes.
_COMMAND_SETTING = re.compile(r"mcp_servers|plugins|hooks|command|permissions|shell|_path|\\[uUx]")
_ALLOWING_RULE = re.compile(r"prefix_rule\s*\((?![^()]*decision\s*=\s*.(forbidden|prompt))")


class CodexExchange(Exchange):
    """When its model fails, it says so in an update, and then gives the error as its message."""

    _failure: str | None = None

    def on_update(self, update: Json) -> None:
        if update["sessionUpdate"] not in CHUNKS:
            if dig(update, "_meta", "codex", "threadStatus", "type") == "systemError":
                self._failure = self._failure or ""
        elif self._failure is not None:
            self._failure += text_of(update["content"])
        super().on_update(update)

    def failure(self, stop_reason: object) -> str | None:
        return self._failure


class CodexConversation(AcpConversation):
    """It locks a session against other processes, until the process that has it ends."""

    exchange_class = CodexExchange

    @classmethod
    def needs_own_process(cls, setup: Setup) -> bool:
        return setup.persistent

    def ask_to_create(self, params: Json, deadline: Deadline) -> Json:
        try:
            return super().ask_to_create(params, deadline)
        except AgentError as error:
            if "sandbox helper failed" not in str(error):
                raise
            raise UnsupportedError(
                "codex cannot start the sandbox that keeps it in its working directory. Allow "
                'bubblewrap user namespaces, or pass open() permissions="none" or readable=["/"]. '
                + first_line(error)
            ) from None

    def ask_to_resume(self, params: Json, deadline: Deadline) -> Json:
        patience = deadline.within(_LOCKED_SECONDS)
        while True:
            try:
                return super().ask_to_resume(params, deadline)
            except SessionError as error:
                if "thread_active_writer" not in str(error.__cause__):
                    raise
                if patience.passed():
                    problem = "This session is still open elsewhere. Close it there, and try again."
                    raise AgentError(problem, retryable=True) from error.__cause__
            deadline.cancelled.wait(0.1)


class Codex(Profile):
    name = "codex"
    command = ("codex-acp",)
    package = "@agentclientprotocol/codex-acp"
    runs_by_npx = True
    reported_names = ("@agentclientprotocol/codex-acp", "codex-acp")
    floor = "2.6.0"
    sign_in = "Run `codex login`. OPENAI_API_KEY alone does not sign it in."
    state = ("${CODEX_HOME:-~/.codex}",)
    instructions = (f"{state[0]}/AGENTS*.md", f"{state[0]}/skills/*/SKILL.md", *SHARED_SKILLS)
    settings = (f"{state[0]}/config.toml", ".codex/config.toml")
    variables = ("OPENAI_", "CODEX_", "AZURE_OPENAI_", "MODEL_PROVIDER")
    reads_by_command = True
    isolates_sessions = True
    conversation = CodexConversation
    capabilities = CAPABILITIES._replace(reports_tokens=True, reports_cost=False)
    usage_covers = "turn"
    sizes_per_request = 1
    result_limit = (500_000, "bytes")
    cancels_during_tool = True

    def prepare(self, spec: ProcessSpec) -> None:
        config = spec.json_variable("CODEX_CONFIG")
        # Otherwise our tools are hidden behind a search step.
        code_mode = section(section(config, "features"), "code_mode")
        key = "direct_only_tool_namespaces"
        code_mode[key] = [*code_mode.get(key, ()), f"mcp__{SERVER}"]
        config["tool_output_token_limit"] = 160_000  # It takes four bytes for a token.
        if not spec.policy.allows_all:
            _withhold_tools(config, spec)
        if limits_unasked_reads(spec):
            _confine_reading(config, spec)
        elif not spec.trusts_checkout and not _has_own_sandbox_rules(spec):
            _keep_commands_sandboxed(config, spec)
        spec.env["CODEX_CONFIG"] = to_text(config)
        is_nested = spec.sandbox and not spec.sandbox.can_mount
        if is_nested and spec.may_use("read") and not spec.may_use("execute"):
            raise UnsupportedError(
                "Under writable= and Landlock, codex cannot start the sandbox in which it reads "
                "files. Install bubblewrap, add 'execute' to permissions=, or leave out writable=."
            )

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        params["_meta"] = {"mcpStartupAwaitTimeoutMs": 30_000}
        if not spec.trusts_checkout and (path := _first_unsafe_file(spec, params["cwd"])):
            if _has_own_sandbox_rules(spec) or _is_trusted_by_user(spec, path):
                raise project_settings.unstoppable(self.name, path, spec)
            project_settings.warn_of_unused(path, "the settings")
            # The adapter marks every `cwd` as trusted, but with a slash that matches no folder.
            params["cwd"] += "/"

    def set_up_session(self, request: Request, spec: ProcessSpec, cwd: str) -> None:
        with suppress(AgentError):  # It only saves a model request.
            request("session/set_title", {"title": "Thinkwell"})

    def mode(self, spec: ProcessSpec, modes: Modes) -> str:
        if limits_unasked_reads(spec):
            if _OUR_MODE not in modes.offered:
                raise UnsupportedError(
                    "This build of codex did not take the profile that keeps it in its working "
                    'directory. Install it from npm, or pass open() readable=["/"].'
                )
            return _OUR_MODE
        # In any other mode, patches and commands change the working directory without asking.
        if not (spec.trusts_checkout and spec.policy.kinds & EDITING):
            return "read-only"
        # Ours takes the place of its own sandbox, which cannot start under Landlock.
        return "agent-full-access" if spec.sandbox else "workspace-write"

    def plain_pieces(self, text: str, commands: Callable[[], Collection[str] | None]) -> list[str]:
        """`$name` and `[$any](path)` load a skill, but not when the `$` ends a block."""
        if not re.search(r"\$\w", text):
            return [text]
        known = commands()
        names = [re.escape(name[1:]) for name in known or () if name.startswith("$")]
        skill = r"\w" if known is None else rf"(?:{'|'.join(names) or '(?!)'})(?![\w-])"
        return re.split(rf"(?<=\$)(?={skill})|(?<=\[\$)(?=[\w:-]+\])", text)

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        given, meta = call.get("rawInput"), call.get("_meta")
        is_mcp = dig(meta, "is_mcp_tool_approval") or dig(meta, "is_mcp_tool_call")
        return str(dig(given, "tool")) if is_mcp and dig(given, "server") == SERVER else None

    def completed(self, call: Json) -> Json:
        return {**call, "ourInput": dig(call, "rawInput", "arguments")}


def _withhold_tools(config: Json, spec: ProcessSpec) -> None:
    features = section(config, "features")
    features |= dict.fromkeys(_EXTRAS.split(), False)
    section(config, "agents")["enabled"] = False
    section(section(config, "tools"), "experimental_request_user_input")["enabled"] = False
    config["include_collaboration_mode_instructions"] = False
    if not spec.policy.always_allows("fetch"):  # It cannot ask first.
        config["web_search"] = "disabled"
    if not spec.may_use("execute"):
        config["include_permissions_instructions"] = False  # They teach it to ask for commands.
    if not spec.policy.kinds:
        features |= dict.fromkeys(("shell_tool", "view_image", "apps", "plugins"), False)
        features["code_mode"]["excluded_tool_namespaces"] = ["functions", "clock"]
        section(config, "skills")["include_instructions"] = False


def _confine_reading(config: Json, spec: ProcessSpec) -> None:
    """It reads with commands that it does not ask about, so its own sandbox must hold the rules."""
    if _has_own_sandbox_rules(spec):
        raise UnsupportedError(
            "To keep codex in its working directory, Thinkwell would have to replace your own "
            'permission profile. To go by yours instead, pass open() readable=["/"].'
        )
    closed = {f"**/{name}": "deny" for name in DOTENV_NAMES}
    files: Json = {":minimal": "read", "INSTALLATION": "read"}  # The program fills that in.
    # With an older bubblewrap it runs links from there, which it does not make under its TMPDIR.
    files[str(spec.path(Codex.state[0]).resolve() / "tmp/arg0")] = "read"
    spec.env["TMPDIR"] = str(spec.scratch.folder("tmp"))
    files[":workspace_roots"] = {".": "read", **closed}
    for path in spec.policy.paths.opened if spec.policy.paths else ():
        files[path] = {".": "read", **closed} if os.path.isdir(path) else "read"
    # Once any file is closed, not even the user's rules let a command out of the sandbox.
    files[spec.scratch.write("closed", "")] = "deny"
    settings = [
        f'default_permissions="{SERVER}"',
        f"permissions.{SERVER}.filesystem={_as_toml(files)}",
        'approval_policy="on-request"',
        'approvals_reviewer="user"',
    ]
    spec.env["THINKWELL_CODEX_SETTINGS"] = to_text(settings)
    spec.preload(path_of("codex_profile.cjs"))
    config.pop("sandbox_mode", None)
    section(config, "shell_environment_policy")["inherit"] = "core"
    section(config, "features")["shell_snapshot"] = False  # It has the login shell's variables.


def _as_toml(value: Json | str) -> str:
    if isinstance(value, str):
        return to_text(value)
    return "{" + ",".join(f"{to_text(key)}={_as_toml(each)}" for key, each in value.items()) + "}"


def _keep_commands_sandboxed(config: Json, spec: ProcessSpec) -> None:
    """A command that one of the user's rules allows would run unasked, and outside the sandbox."""
    rules = spec.path(Codex.state[0]).glob("rules/*.rules")
    if (spec.sandbox and not spec.sandbox.can_mount) or not any(
        _ALLOWING_RULE.search(project_settings.text_in(path)) for path in rules
    ):
        config["sandbox_mode"] = (
            "read-only"  # Or it would write its trust into the user's settings.
        )
    else:  # Once any file is closed to them, it lets no command out.
        closed = {spec.scratch.write("closed", ""): "deny"}
        config.pop("sandbox_mode", None)
        config["default_permissions"] = SERVER
        section(config, "permissions")[SERVER] = {"extends": ":read-only", "filesystem": closed}


def _first_unsafe_file(spec: ProcessSpec, cwd: str) -> Path | None:
    for path in project_settings.files(spec, cwd, ".codex/config.toml", ".codex/rules/*.rules"):
        unsafe = _COMMAND_SETTING if path.suffix == ".toml" else _ALLOWING_RULE
        if unsafe.search(project_settings.text_in(path)):
            return path
    return None


def _has_own_sandbox_rules(spec: ProcessSpec) -> bool:
    """Whether the user has a permission profile, whose denials ours would replace."""
    own = spec.json_variable("CODEX_CONFIG").get("default_permissions", SERVER) != SERVER
    return own or bool(re.search(r"(?m)^\s*default_permissions\b", _users_config(spec)))


def _is_trusted_by_user(spec: ProcessSpec, path: Path) -> bool:
    trusted = re.findall(r"""["'](.+?)["'][^"']*trust_level\s*=\s*.trusted""", _users_config(spec))
    here = path.parents[1 if path.suffix == ".toml" else 2]
    top = project_settings.repository_top(here)
    return any(Path(folder).resolve() in (here, top) for folder in trusted)


def _users_config(spec: ProcessSpec) -> str:
    return project_settings.text_in(spec.path(Codex.state[0]) / "config.toml")
