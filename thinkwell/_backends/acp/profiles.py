"""What is peculiar to each known agent. The base class is right for any other."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import ClassVar

from thinkwell._util.json import Json, dig, parse, to_text
from thinkwell._values.permissions import EDITING, Policy
from thinkwell._values.usage import Usage, tokens, total

SERVER = "thinkwell"


class Profile:
    name = "the agent"
    command: tuple[str, ...] = ()
    package: str | None = None
    runs_by_npx = False
    #: The values of `agentInfo.name` that it has been seen to report.
    reported_names: tuple[str, ...] = ()
    sign_in = "Sign in with the agent's own program, or pass its key in env=."
    why_tools_unseen = "It must take HTTP MCP servers in session/new, and reach 127.0.0.1."
    #: Whether two open sessions can share a process.
    isolates_sessions = True
    #: The sessions after which a process that leaks them is replaced.
    session_limit: int | None = None
    #: The size in bytes above which it cuts a tool's result.
    tool_result_limit: int | None = None
    #: For each tool that we list.
    tool_meta: ClassVar[Json | None] = None
    #: For a tool's result, to end the turn there. Without it, the turn is cancelled.
    end_turn_meta: ClassVar[Json | None] = None
    #: Whether its model request can be saved by cancelling before the tool's result is sent.
    cancels_during_tool = False
    #: Whether it takes long to confirm that, and then reports no usage for the last request.
    is_slow_to_cancel = False
    #: Whether it announces a tool call first, and gives the input in a later update.
    sends_input_late = False

    @property
    def install(self) -> str:
        return f"Install Node.js, then run `npm install -g {self.package}`."

    def prepare(self, env: dict[str, str], policy: Policy) -> None:
        """Change the environment that the process will start with."""

    def session_meta(self, policy: Policy, *, persistent: bool) -> Json | None:
        return None

    def mode(self, policy: Policy) -> str | None:
        """The mode in which it asks the client for permission."""
        return None

    def our_tool(self, call: Json, listed: Collection[str]) -> str | None:
        """The name of our tool that a `toolCall` is for, if it is for one.

        The model writes a shell request's title, so a title counts only on a call of no kind.
        """
        if call.get("kind") not in (None, "other"):
            return None
        name = re.sub(f"^(mcp__{SERVER}__|{SERVER}[_/.])", "", str(call.get("title")))
        return name if name in listed else None

    def our_input(self, call: Json) -> object:
        """The arguments in the report of a call of one of our tools, if it gives them."""
        return call.get("rawInput")

    def tool_arguments(self, arguments: Json, schema: Json) -> Json:
        return arguments

    def tool_result(self, text: str) -> str:
        return text

    def usage(self, reported: Json) -> Usage:
        cached = reported.get("cachedReadTokens")
        read = total(reported.get("inputTokens"), cached, reported.get("cachedWriteTokens"))
        written = total(reported.get("outputTokens"))
        # Some agents count thoughts as output and some do not, but the total has them.
        if None not in (read, written):
            written = max(written, (total(reported.get("totalTokens")) or 0) - read)
        return tokens(read, cached, written)

    def reports_failure(self, update: Json) -> bool:
        """Whether a `session_info_update` says that the turn's message is really an error."""
        return False


class Claude(Profile):
    name = "claude"
    command = ("claude-agent-acp",)
    package = "@agentclientprotocol/claude-agent-acp"
    runs_by_npx = True
    reported_names = ("@agentclientprotocol/claude-agent-acp",)
    sign_in = "Run `claude` and sign in with /login, or set ANTHROPIC_API_KEY."
    tool_result_limit = 500_000
    tool_meta: ClassVar = {
        "anthropic/alwaysLoad": True,
        "anthropic/maxResultSizeChars": tool_result_limit,
    }
    end_turn_meta: ClassVar = {"claude/endTurn": True}
    sends_input_late = True

    def prepare(self, env: dict[str, str], policy: Policy) -> None:
        env.pop("CLAUDECODE", None)  # It will not start inside another Claude Code.
        if not policy.allows_all:  # It writes its memory files without asking.
            env.setdefault("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1")

    def session_meta(self, policy: Policy, *, persistent: bool) -> Json:
        options: Json = {
            "allowedTools": [f"mcp__{SERVER}"],
            # Each of these saves a model request.
            "title": "Thinkwell",
            "promptSuggestions": False,
        }
        if not persistent:
            options["persistSession"] = False
        if not policy.kinds:
            # The user's own settings may hold the login.
            options |= {"tools": [], "settingSources": ["user"]}
        elif not policy.allows_all:  # These change things, and never ask.
            options["disallowedTools"] = ["CronCreate", "CronDelete", "EnterWorktree"]
        return {"claudeCode": {"options": options}}

    def mode(self, policy: Policy) -> str:
        return "default"

    def our_tool(self, call: Json, listed: Collection[str]) -> str | None:
        meta = dig(call, "_meta", "claudeCode")
        name = str(dig(meta, "toolName"))
        is_ours = dig(meta, "mcpServer", "name") == SERVER or name.startswith(f"mcp__{SERVER}__")
        return name.removeprefix(f"mcp__{SERVER}__") if is_ours else None


class Codex(Profile):
    name = "codex"
    command = ("codex-acp",)
    package = "@agentclientprotocol/codex-acp"
    runs_by_npx = True
    reported_names = ("@agentclientprotocol/codex-acp", "codex-acp")
    sign_in = "Run `codex login`. OPENAI_API_KEY alone does not sign it in."
    tool_result_limit = 40_000
    cancels_during_tool = True

    def prepare(self, env: dict[str, str], policy: Policy) -> None:
        # Otherwise our tools are hidden behind a search step.
        config = _config(env, "CODEX_CONFIG")
        code_mode = _section(_section(config, "features"), "code_mode")
        key = "direct_only_tool_namespaces"
        code_mode[key] = [*code_mode.get(key, ()), f"mcp__{SERVER}"]
        env["CODEX_CONFIG"] = to_text(config)

    def session_meta(self, policy: Policy, *, persistent: bool) -> Json:
        return {"mcpStartupAwaitTimeoutMs": 30_000}

    def mode(self, policy: Policy) -> str:
        return "workspace-write" if policy.kinds & EDITING else "read-only"

    def our_tool(self, call: Json, listed: Collection[str]) -> str | None:
        given, meta = call.get("rawInput"), call.get("_meta")
        is_mcp = dig(meta, "is_mcp_tool_approval") or dig(meta, "is_mcp_tool_call")
        if is_mcp and dig(given, "server") == SERVER:
            return str(dig(given, "tool"))
        # The older adapter.
        is_ours = call.get("kind") in (None, "other") and dig(given, "server_name") == SERVER
        return str(call.get("title")) if is_ours else None

    def our_input(self, call: Json) -> object:
        return dig(call, "rawInput", "arguments")

    def reports_failure(self, update: Json) -> bool:
        return bool(dig(update, "_meta", "codex", "threadStatus", "type") == "systemError")


class Gemini(Profile):
    name = "gemini"
    command = ("gemini", "--acp")
    package = "@google/gemini-cli"
    runs_by_npx = True
    reported_names = ("gemini-cli",)
    sign_in = "Run `gemini` and sign in, or set GEMINI_API_KEY."
    why_tools_unseen = (
        "Gemini ignores tools in a folder that you have not trusted. Trust it in `gemini`, or set "
        "GEMINI_CLI_TRUST_WORKSPACE=true."
    )
    session_limit = 50
    sends_input_late = True
    cancels_during_tool = True

    def prepare(self, env: dict[str, str], policy: Policy) -> None:
        env.setdefault("GEMINI_CLI_NO_RELAUNCH", "1")

    def mode(self, policy: Policy) -> str:
        return "default"

    def our_tool(self, call: Json, listed: Collection[str]) -> str | None:
        mcp = dig(call, "_meta", "gemini-cli", "mcp")
        return str(dig(mcp, "tool_name")) if dig(mcp, "server_name") == SERVER else None

    def tool_arguments(self, arguments: Json, schema: Json) -> Json:
        if "wait_for_previous" in schema.get("properties", ()):
            return arguments
        return {name: value for name, value in arguments.items() if name != "wait_for_previous"}

    def tool_result(self, text: str) -> str:
        # It makes an error of any JSON but an object.
        try:
            value = parse(text)
        except ValueError:
            return text
        return text if isinstance(value, dict) else f'{{"result": {text}}}'

    def usage(self, reported: Json) -> Usage:
        # Its input already includes what was cached, and its total leaves out thoughts.
        written = total(reported.get("outputTokens"), reported.get("thoughtTokens"))
        return tokens(reported.get("inputTokens"), reported.get("cachedReadTokens"), written)


class OpenCode(Profile):
    name = "opencode"
    command = ("opencode", "acp")
    package = "opencode-ai"
    reported_names = ("OpenCode",)
    sign_in = "Run `opencode auth login`."
    isolates_sessions = False
    tool_result_limit = 51_200
    sends_input_late = True
    cancels_during_tool = True
    is_slow_to_cancel = True

    def prepare(self, env: dict[str, str], policy: Policy) -> None:
        # A subagent's questions never reach the client, so its turn would hang.
        rules = {"**": "allow"} if policy.allows_all else {"**": "ask", "task": "deny"}
        env["OPENCODE_PERMISSION"] = to_text(rules | _config(env, "OPENCODE_PERMISSION"))
        config = _config(env, "OPENCODE_CONFIG_CONTENT")
        # The last matching rule wins. A key named in `tools` moves to the front, before the rules
        # in the user's files, and "**" matches what "*" does without replacing the user's "*".
        config["tools"] = {"**": True, "todowrite": True} | _section(config, "tools")
        _section(_section(config, "agent"), "title").setdefault("disable", True)
        env["OPENCODE_CONFIG_CONTENT"] = to_text(config)

    def our_tool(self, call: Json, listed: Collection[str]) -> str | None:
        is_prefixed = str(call.get("title")).startswith(f"{SERVER}_")
        return super().our_tool(call, listed) if is_prefixed else None


class Auggie(Profile):
    name = "auggie"
    command = ("auggie", "--acp")
    package = "@augmentcode/auggie"
    reported_names = ("auggie",)
    sign_in = "Run `auggie login`."


class Kiro(Profile):
    name = "kiro"
    command = ("kiro-cli", "acp")
    install = "Install the Kiro CLI from kiro.dev."
    sign_in = "Run `kiro-cli login`."
    why_tools_unseen = "Kiro 1.28 and 1.29 ignore a client's tools. Upgrade it."


GENERIC = Profile()
AGENTS = {each.name: each for each in (Claude(), Codex(), Gemini(), Kiro(), OpenCode(), Auggie())}


def profile_for_command(words: Sequence[str]) -> Profile:
    """A guess, which the agent's own report can correct."""
    program = os.path.splitext(os.path.basename(words[0]))[0]
    packages = {re.sub(r"(?<=.)@.*", "", word) for word in words[1:]}
    known = (p for p in AGENTS.values() if program == p.command[0] or p.package in packages)
    return next(known, GENERIC)


def profile_for_report(name: object) -> Profile | None:
    return next((profile for profile in AGENTS.values() if name in profile.reported_names), None)


def _config(env: dict[str, str], variable: str) -> Json:
    with suppress(ValueError):
        if isinstance(config := parse(env.get(variable) or "{}"), dict):
            return config
    raise ValueError(f"Make {variable} a JSON object with no comments, so Thinkwell can add to it.")


def _section(config: Json, key: str) -> Json:
    # A feature may be given as a bare switch.
    if not isinstance(config.setdefault(key, {}), dict):
        config[key] = {"enabled": config[key]}
    section: Json = config[key]
    return section
