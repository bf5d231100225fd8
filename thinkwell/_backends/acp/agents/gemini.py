"""Gemini CLI, and what it shares with its forks."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from thinkwell._backends.seam import TURN_OVER, Inbox, Prompt, Setup, ToolReply
from thinkwell._runtime.threads import Deadline, Promise
from thinkwell._util.json import Json, dig, parse, to_text
from thinkwell._util.text import bullets
from thinkwell._values.items import PDF, Pdf, with_text
from thinkwell._values.usage import Usage, tokens, total

from .. import project_settings
from ..process_spec import ProcessSpec
from ..profile import CAPABILITIES, UNASKING, Modes, Profile
from ..programs import path_of
from ..rpc import RpcReply
from ..searches import limits_unasked_reads
from ..session.conversation import AcpConversation
from ..session.exchange import Exchange
from ..tool_matching import SERVER, Listed

# The lowest priority, so that the user's own denials win. It deems some commands safe that are not.
_ASKING_RULES = """
[[rule]]
toolName = "run_shell_command"
argsPattern = "."
decision = "ask_user"
priority = 0

[[rule]]
toolName = "google_web_search"
decision = "ask_user"
priority = 0
"""
_REFUSED_PATH = re.compile(r'Attempted path \\"(.*?)\\" resolves outside')
_PROMPTS_ABOUT_TOOLS = ("PRIMARYWORKFLOWS", "GIT", "AGENTCONTEXTS", "AGENTSKILLS")
#: Settings that choose the model or the instructions, or that forbid something.
_HARMLESS = """
    model.name security.auth.selectedType context.fileName tools.exclude mcp.excluded
    context.fileFiltering.respectGitIgnore context.fileFiltering.customIgnoreFilePaths
"""
_COMMANDS = """
    hooks mcpServers mcp.serverCommand tools.discoveryCommand tools.sandbox tools.core tools.allowed
    adminPolicyPaths
"""


class GeminiExchange(Exchange):
    def read_usage(self, reported: Json) -> Usage:
        # Its input already includes what was cached, and its total leaves out thoughts.
        written = total(reported.get("outputTokens"), reported.get("thoughtTokens"))
        return tokens(reported.get("inputTokens"), reported.get("cachedReadTokens"), written)


class GeminiConversation(AcpConversation):
    exchange_class = GeminiExchange
    #: The calls of the user's tools in turns that did not end well, which it forgets.
    _forgotten: tuple[list[str], ...] = ()

    def prompt(self, prompt: Prompt, post: Inbox, deadline: Deadline) -> None:
        if calls := [" ".join(call) for call in self._forgotten]:
            reminder = bullets("An earlier turn was cut short after these calls:", calls)
            prompt = prompt._replace(input=with_text(prompt.input, reminder))
        super().prompt(prompt, post, deadline)

    def on_response(self, exchange: Exchange, reply: RpcReply) -> None:
        if dig(reply, "stopReason") not in (None, "cancelled"):
            self._forgotten = ()
        super().on_response(exchange, reply)

    def listed_name(self, name: str) -> str:
        # Denying one of its own tools also hides any other that has the same name.
        return f"{SERVER}_{name}" if name in self.profile.withheld(self.client.spec) else name

    def call_tool(self, name: str, arguments: Json) -> Promise[Json]:
        added = "wait_for_previous"  # It offers the model this argument for every tool.
        if name not in self.tools or added not in self.tools[name].schema.get("properties", ()):
            arguments = {key: value for key, value in arguments.items() if key != added}
        result = super().call_tool(name, arguments)
        if name == "call_tool":  # Only a session has that.
            self._forgotten += (call := [to_text(arguments)],)
            result.then(lambda given: call.append(_outcome_of(given["content"][0]["text"])))
        return result

    def tool_result(self, name: str, reply: ToolReply) -> Json:
        with suppress(ValueError):  # It makes an error of any JSON but an object.
            if not isinstance(parse(reply.text), dict):
                reply = reply._replace(text=f'{{"result": {reply.text}}}')
        return super().tool_result(name, reply)


class Gemini(Profile):
    name = "gemini"
    command = ("gemini", "--acp")
    package = "@google/gemini-cli"
    runs_by_npx = True
    reported_names = ("gemini-cli",)
    floor = "0.72.0"
    sign_in = "Run `gemini` and sign in, or set GEMINI_API_KEY."
    state = ("${GEMINI_CLI_HOME:-~}/.gemini",)
    instructions = (f"{state[0]}/*.md", ".gemini/*.md")
    settings = (f"{state[0]}/settings.json", ".gemini/settings.json")
    variables = ("GEMINI_", "GOOGLE_")
    isolates_sessions = True
    conversation = GeminiConversation
    capabilities = CAPABILITIES._replace(reports_tokens=True, reports_cost=False)
    usage_covers = "turn"
    sizes_per_request = 1
    session_limit = 50
    reports_real_paths = names_cwd_in_listing = True
    tools: ClassVar = {
        "read": "read_file read_many_files list_directory",
        "search": "glob grep_search",
        "edit": "write_file replace",
        "execute": "run_shell_command list_background_processes read_background_output",
        "fetch": "web_fetch google_web_search",
        "switch_mode": "enter_plan_mode exit_plan_mode",
        "other": """
            activate_skill write_todos update_topic read_mcp_resource list_mcp_resources
            get_internal_docs tracker_create_task tracker_update_task tracker_get_task
            tracker_list_tasks tracker_add_dependency tracker_visualize
        """,
        UNASKING: "invoke_agent",
    }
    why_tools_unseen = (
        "Gemini ignores tools in a folder that you have not trusted. Trust it in `gemini`, or set "
        "GEMINI_CLI_TRUST_WORKSPACE=true."
    )
    sends_input_late = True
    cancels_during_tool = True

    def prepare(self, spec: ProcessSpec) -> None:
        spec.env.setdefault("GEMINI_CLI_NO_RELAUNCH", "1")
        home = spec.path(self.state[0])
        if spec.env.get("GEMINI_CLI_TRUST_WORKSPACE") != "true" and (made := spec.our_folders()):
            _trust_too(made, spec, home)
        if spec.policy.allows_all:
            return
        own = project_settings.settings_in(home / "settings.json")
        rules = f'[[rule]]\ntoolName = {to_text(self.withheld(spec))}\ndecision = "deny"\n'
        ours = spec.scratch.write("rules.toml", f"{rules}priority = 999\n{_ASKING_RULES}")
        # The flag replaces the user's own policies, so it names those too.
        for path in (
            *(project_settings.strings_at(own, "policyPaths") or [str(home / "policies")]),
            ours,
        ):
            spec.command += ["--policy", path]
        for folder in filter(os.path.isdir, spec.policy.paths.opened if spec.policy.paths else ()):
            if folder != os.path.dirname(folder):  # It would walk the whole disk.
                spec.command += ["--include-directories", folder]
        if spec.policy.callback:  # This replaces the tools that the user's settings allow.
            spec.command += ["--allowed-tools", f"mcp_{SERVER}_*"]
        if not (spec.may_use("other") or (spec.policy.kinds and _may_allow_servers(home, own))):
            spec.command += ["--allowed-mcp-server-names", SERVER]
        if not spec.policy.kinds:
            for part in _PROMPTS_ABOUT_TOOLS:
                spec.env.setdefault(f"GEMINI_PROMPT_{part}", "0")
        if not spec.trusts_checkout:
            hidden = {"context": {"includeDirectoryTree": False}}
            filter_settings(self, spec, [], hidden if spec.hides_folder else {})

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        if not spec.trusts_checkout:
            check_settings_are_filtered(self, spec, params["cwd"])

    def mode(self, spec: ProcessSpec, modes: Modes) -> str:
        return "default"

    def pdf_block(self, pdf: Pdf) -> Json:
        # It passes any such block on in its place, and would move a resource to the end.
        return {"type": "image", "mimeType": PDF, "data": pdf.data}

    def tool_name(self, call: Json) -> object:
        return str(call.get("toolCallId")).partition("__")[0]

    def completed(self, call: Json) -> Json:
        """When it refuses a path by itself, it names that only in the error."""
        is_failed = call.get("status") == "failed"
        if is_failed and (refused := _REFUSED_PATH.search(to_text(call.get("content")))):
            return {**super().completed(call), "reach": parse(f'"{refused[1]}"')}
        return super().completed(call)

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        mcp = dig(call, "_meta", "gemini-cli", "mcp")
        if mcp or call.get("kind") != "other":
            return str(dig(mcp, "tool_name")) if dig(mcp, "server_name") == SERVER else None
        # A call that it does not ask about has the name only at the start of its id.
        id = str(call.get("toolCallId"))
        names = [name for name in listed if id.startswith(f"mcp_{SERVER}_{name}__")]
        return max(names, key=len, default=None)


def _outcome_of(result: str) -> str:
    return "may have had its effect" if result == TURN_OVER.text else f"returned {result}"


def _trust_too(folders: list[str], spec: ProcessSpec, home: Path) -> None:
    """It would ignore our tools in a folder of ours, which no user can have trusted."""
    variable = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"
    own = project_settings.settings_in(Path(spec.env.get(variable) or home / "trustedFolders.json"))
    rules = to_text(own | dict.fromkeys(folders, "TRUST_FOLDER"))
    spec.env[variable] = spec.scratch.write("trusted.json", rules)


def _may_allow_servers(home: Path, own: Json) -> bool:
    """Whether the user's own settings may let one of their MCP servers run without asking."""
    has_policies = own.get("policyPaths") or any(home.glob("policies/*"))
    return bool(has_policies or dig(own, "tools", "allowed") or '"trust"' in to_text(own))


def filter_settings(agent: Profile, spec: ProcessSpec, also: Sequence[str], added: Json) -> None:
    """Keep gemini, or a fork of it, from the commands in a checkout's `settings.json`.

    `also` names more settings to keep, and `added` has some of ours, which it gets even where there
    is no such file. The user's own file is left whole.
    """
    home = spec.path(agent.state[0])
    spec.env["THINKWELL_SETTINGS_FILTER"] = to_text(
        {
            "name": str(agent.package).rpartition("/")[2],
            "folder": f".{agent.name}",
            "own": str(home.parent.resolve() / home.name / "settings.json"),
            "kept": [*_HARMLESS.split(), *also],
            "added": added,
            "marker": str(_marker(spec)),
        }
    )
    spec.preload(path_of("filter_settings.cjs"))
    if limits_unasked_reads(spec):
        spec.preload(path_of("guard_searches.cjs"))


def check_settings_are_filtered(agent: Profile, spec: ProcessSpec, cwd: str) -> None:
    """Refuse a checkout that has commands, if this build of the agent did not load the filter."""
    for path in project_settings.files(spec, cwd, f".{agent.name}/settings.json"):
        settings = project_settings.settings_in(path)
        has_commands = any(dig(settings, *key.split(".")) for key in _COMMANDS.split())
        if has_commands and not _marker(spec).exists():
            raise project_settings.unstoppable(agent.name, path, spec)
        for key in {"modelProviders", "env", "policyPaths"} & settings.keys():
            project_settings.warn_of_unused(path, f"`{key}`")


def _marker(spec: ProcessSpec) -> Path:
    return spec.scratch.folder("tmp") / "filter-loaded"
