"""Qwen Code, a fork of Gemini CLI."""

import re
import sys
from collections.abc import Callable, Collection
from typing import ClassVar

from thinkwell._backends.seam import Setup
from thinkwell._util.json import Json, dig, section, to_text

from .. import project_settings
from ..process_spec import ProcessSpec
from ..profile import CAPABILITIES, UNASKING, VENDORS, Modes, Profile
from ..session.conversation import AcpConversation
from ..session.exchange import ItemisedExchange
from ..tool_matching import SERVER, Listed, with_our_prefix
from .gemini import check_settings_are_filtered, filter_settings

_SYSTEM_FOLDER = {
    "darwin": "/Library/Application Support/QwenCode",
    "win32": "C:/ProgramData/qwen-code",
}.get(sys.platform, "/etc/qwen-code")
#: With an older one, it rewrites the file.
_VERSION: Json = {"$version": 4}


class QwenConversation(AcpConversation):
    exchange_class = ItemisedExchange


class Qwen(Profile):
    name = "qwen"
    command = ("qwen", "--acp")
    package = "@qwen-code/qwen-code"
    reported_names = ("qwen-code",)
    floor = "0.24.4"
    sign_in = "Run `qwen` and sign in with /auth, or set OPENAI_API_KEY."
    state = ("${QWEN_HOME:-~/.qwen}", "${QWEN_RUNTIME_DIR:-~/.qwen}")
    instructions = tuple(
        f"{folder}/{name}" for folder in (state[0], ".qwen") for name in ("*.md", "rules/**/*.md")
    )
    settings = (f"{state[0]}/settings.json", ".qwen/settings.json")
    variables = ("QWEN_", *VENDORS)
    names_cwd_in_listing = True
    isolates_sessions = True
    conversation = QwenConversation
    capabilities = CAPABILITIES._replace(reports_tokens=True, reports_cost=False)
    usage_covers = "turn"
    sizes_per_request = 0
    session_limit = 50  # It cannot close them.
    tools: ClassVar = {
        "read": "read_file zoom_image list_directory",
        "search": "grep_search glob",
        "edit": "edit write_file notebook_edit",
        "execute": "run_shell_command monitor exec",
        "fetch": "web_fetch web_search",
        "other": "read_mcp_resource todo_write",
        UNASKING: """
            agent enter_worktree exit_worktree skill enter_plan_mode exit_plan_mode workflow
            create_sub_session ask_user_question cron_create cron_list cron_delete loop_wakeup
            list_agents task_stop send_message record_artifact report_findings get_goal update_goal
            tool_search tool_call save_memory image_gen lsp task_create task_update task_list
            team_create team_delete team_plan_approval request_shutdown artifact record_source
            propose_goal display_image
        """,
    }
    result_limit = (499_000, "characters")
    sends_input_late = True
    cancels_during_tool = True

    def prepare(self, spec: ProcessSpec) -> None:
        spec.env["QWEN_CODE_LEGACY_MCP_BLOCKING"] = "1"  # Or it lists our tools too late.
        spec.env.setdefault("QWEN_CODE_NO_RELAUNCH", "true")
        spec.env.setdefault("QWEN_DISABLE_AUTO_TITLE", "1")
        self._add_system_settings(spec)
        if spec.hides_folder:  # It has no switch for git's status, but does without one that fails.
            others = spec.env.get("GIT_CONFIG_PARAMETERS", "")
            spec.env["GIT_CONFIG_PARAMETERS"] = f"{others} 'status.showUntrackedFiles=fail'".strip()
        if not spec.policy.allows_all:
            spec.command += ["--approval-mode", "default"]
        if not spec.may_use("other"):
            spec.command += ["--allowed-mcp-server-names", SERVER]
        if not spec.trusts_checkout:
            rules = ["permissions.deny", "permissions.ask", "tools.disabled"]
            filter_settings(self, spec, rules, _VERSION)
            # No server in a checkout's .mcp.json is then approved.
            approvals = spec.scratch.folder("settings") / "no-approvals.json"
            spec.env["QWEN_CODE_MCP_APPROVALS_PATH"] = str(approvals)

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        if not spec.trusts_checkout:
            check_settings_are_filtered(self, spec, params["cwd"])

    def mode(self, spec: ProcessSpec, modes: Modes) -> str:
        return "default"

    def plain_pieces(self, text: str, commands: Callable[[], Collection[str] | None]) -> list[str]:
        """`@/image.png` attaches the file and `@mcp:name` a server, but not across two blocks."""
        return re.split(r"(?<=@)(?=[/~\\]|\w+:)", text)

    def tool_name(self, call: Json) -> object:
        return dig(call, "_meta", "toolName")

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        return with_our_prefix(str(self.tool_name(call)), listed)

    def _add_system_settings(self, spec: ProcessSpec) -> None:
        """These outrank all others. Our file replaces the system's, so it starts as a copy."""
        variable = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
        system = spec.path(spec.env.get(variable) or f"{_SYSTEM_FOLDER}/settings.json")
        settings: Json = _VERSION | project_settings.settings_in(system)
        section(section(settings, "tools"), "toolSearch")["enabled"] = False  # It hides our tools.
        # Unlike a rule that denies them, this does not also stop commands that read or write.
        disabled = project_settings.strings_at(settings, "tools", "disabled")
        settings["tools"]["disabled"] = [*disabled, *self.withheld(spec)]
        settings["tools"]["toolOutputBatchBudget"] = 0  # Or it cuts results at 200,000 characters.
        # It drops an image for a model that it does not know. So let the model's server decide.
        generation = section(section(settings, "model"), "generationConfig")
        section(generation, "modalities")["image"] = True
        if spec.hides_folder:
            settings["model"]["skipStartupContext"] = True
        # Each of these costs model requests, and the first three write without asking.
        for feature in ("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"):
            section(settings, "memory")[feature] = False
        section(settings, "ui")["enableFollowupSuggestions"] = False
        if ours := [*self.always_asked(spec), *["mcp__*"] * bool(spec.policy.callback)]:
            # These outrank the user's own rules that allow.
            asked = project_settings.strings_at(settings, "permissions", "ask")
            section(settings, "permissions")["ask"] = [*asked, *ours]
        spec.env[variable] = spec.scratch.write("settings.json", to_text(settings))
        defaults = system.with_name("system-defaults.json")
        spec.env.setdefault("QWEN_CODE_SYSTEM_DEFAULTS_PATH", str(defaults))
