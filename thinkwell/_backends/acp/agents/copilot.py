"""GitHub Copilot CLI."""

import logging
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from thinkwell._backends.seam import Setup
from thinkwell._errors import UnsupportedError
from thinkwell._runtime.programs import python_command
from thinkwell._util.json import Json, to_text

from .. import project_settings
from ..process_spec import ProcessSpec
from ..profile import CAPABILITIES, UNASKING, Modes, Profile
from ..programs import path_of
from ..searches import dotenv_filter, limits_unasked_reads
from ..session.conversation import AcpConversation
from ..session.exchange import CHUNKS, Exchange
from ..session.tool_output import text_of
from ..tool_matching import SERVER, Listed, with_our_prefix

log = logging.getLogger("thinkwell")

_NOTICE = re.compile("Info: (Disabled tools: |Unknown tool name in |Request failed.*Retrying)")
_RESULT_LIMIT = 500_000
_SETTINGS = (".github/copilot/settings*.json", ".claude/settings*.json")


class CopilotExchange(Exchange):
    """It sends its own remarks, and its model's failures, as if the model had said them."""

    def on_update(self, update: Json) -> None:
        text = text_of(update["content"]) if update["sessionUpdate"] in CHUNKS else ""
        if _NOTICE.match(text):
            log.info("The agent remarked: %s", self.client.process.redact(text))
        else:
            super().on_update(update)

    def failure(self, stop_reason: object) -> str | None:
        is_error = stop_reason == "end_turn" and re.match(r"Error: \S+ \S", self.last_text)
        return self.last_text if is_error else None


class CopilotConversation(AcpConversation):
    exchange_class = CopilotExchange


class Copilot(Profile):
    name = "copilot"
    command = ("copilot", "--acp")
    package = "@github/copilot"
    reported_names = ("Copilot",)
    floor = "1.0.102"
    sign_in = "Run `copilot login`."
    state = (
        "${COPILOT_HOME:-~/.copilot}",
        "${XDG_CACHE_HOME:-~/.cache}/copilot",
        "${XDG_CACHE_HOME:-~/.cache}/Microsoft",
    )
    instructions = tuple(
        f"{folder}/{name}"
        for folder in (state[0], ".github")
        for name in ("copilot-instructions.md", "instructions/**/*.md")
    )
    settings = (f"{state[0]}/config.json", f"{state[0]}/settings.json", *_SETTINGS)
    variables = ("COPILOT_", "GH_HOST")
    isolates_sessions = True
    conversation = CopilotConversation
    capabilities = CAPABILITIES._replace(reports_tokens=True, reports_cost=False)
    usage_covers = "session"
    sizes_per_request = 1
    tools: ClassVar = {
        "read": "view",
        "search": "grep glob",
        "edit": "create edit apply_patch",
        "execute": "bash read_bash stop_bash list_bash powershell",
        "fetch": "web_fetch",
        "other": "skill mcp:*",
        UNASKING: "sql task lsp read_agent list_agents write_agent store_memory manage_schedule",
    }
    result_limit = (_RESULT_LIMIT, "bytes")
    drops_images_in = ("results",)
    cancels_during_tool = True

    def prepare(self, spec: ProcessSpec) -> None:
        spec.command.append(f"--allow-tool={SERVER}")
        spec.env["COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES"] = str(_RESULT_LIMIT + 1)
        if spec.policy.allows_all:
            return
        spec.env["COPILOT_ALLOW_ALL"] = "false"
        if spec.policy.paths:  # It uses whatever is in the temporary folder without asking.
            spec.env["TMPDIR"] = str(spec.scratch.folder("tmp"))
        if limits_unasked_reads(spec):
            spec.command += ["--plugin-dir", _plugin_for_dotenv(spec)]
        if any(word.startswith("--available-tools") for word in spec.command):
            withheld = [name for name in self.withheld(spec) if name != "mcp:*"]
            spec.command.append(f"--excluded-tools={','.join(withheld)}")
        else:
            spec.command.append(f"--available-tools={','.join([SERVER, *self.offered(spec)])}")
        if not spec.trusts_checkout:
            names = {name for _, name in _servers(spec, spec.cwd)} - {SERVER}
            spec.command += [f"--disable-mcp-server={name}" for name in sorted(names)]

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        if not spec.trusts_checkout and (path := next(_would_run(spec, params["cwd"]), None)):
            raise project_settings.unstoppable(self.name, path, spec)

    def mode(self, spec: ProcessSpec, modes: Modes) -> str | None:
        return next((mode for mode in modes.offered if mode.endswith("#agent")), None)

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        # The request has only the bare name, which a tool of another server may share.
        is_mcp = call.get("kind") in (None, "other")
        return with_our_prefix(str(call.get("firstTitle")), listed) if is_mcp else None


def _would_run(spec: ProcessSpec, cwd: str) -> Iterator[Path]:
    yield from project_settings.files(spec, cwd, ".github/hooks/**/*.json")
    config = project_settings.settings_in(spec.path(Copilot.state[0]) / "config.json")
    trusted = project_settings.strings_at(config, "trustedFolders")
    if any(Path(cwd).resolve().is_relative_to(Path(folder).resolve()) for folder in trusted):
        for path in project_settings.files(spec, cwd, *_SETTINGS):
            if project_settings.settings_in(path).get("hooks"):
                yield path
        for path, name in _servers(spec, cwd):
            if f"--disable-mcp-server={name}" not in spec.command:
                yield path


def _servers(spec: ProcessSpec, cwd: str) -> Iterator[tuple[Path, str]]:
    for path in project_settings.files(spec, cwd, ".mcp.json", ".github/mcp.json"):
        settings = project_settings.settings_in(path)
        names = (
            project_settings.strings_at(settings, "mcpServers")
            if "mcpServers" in settings
            else settings
        )
        yield from ((path, name) for name in names)


def _plugin_for_dotenv(spec: ProcessSpec) -> str:
    if os.name != "posix" or not (program := python_command(path_of("copilot_hook.py"))):
        raise UnsupportedError(
            "Keeping copilot from .env files needs Linux or macOS, with python3 on PATH. To let it "
            'read them, and all else, pass open() readable=["/"].'
        )
    hook = {
        "type": "command",
        "matcher": "view",
        "bash": shlex.join([*program, dotenv_filter(spec)]),
    }
    spec.scratch.write("hooks.json", to_text({"version": 1, "hooks": {"preToolUse": [hook]}}))
    manifest = spec.scratch.write("plugin.json", to_text({"name": SERVER, "hooks": "hooks.json"}))
    return str(Path(manifest).parent)
