"""Kimi Code. It has no switch for its tools, so the client stands between it and the files."""

import hashlib
import os
import time
from contextlib import suppress
from typing import ClassVar

from thinkwell._backends.seam import Setup
from thinkwell._errors import AgentError, is_fatal
from thinkwell._runtime.threads import Deadline
from thinkwell._util.json import Json, dig, parse

from .. import project_settings
from ..process_spec import ProcessSpec
from ..profile import CAPABILITIES, SHARED_SKILLS, VENDORS, Modes, Profile, Request
from ..rpc import RpcReply
from ..session.conversation import AcpConversation
from ..session.exchange import Exchange
from ..tool_matching import Listed, with_our_prefix

_CREATION_ATTEMPTS = 5
_OWN_FILES = ("*.md", "skills/*/SKILL.md")
#: How long after a turn it may take to have that on disk.
_SECONDS_TO_SAVE = 0.5


class KimiExchange(Exchange):
    def failure(self, stop_reason: object) -> str | None:
        is_silent = stop_reason == "end_turn" and not (self.last_text or self.denial_was_last)
        return "kimi ended the turn with no message, as it does then." if is_silent else None


class KimiConversation(AcpConversation):
    exchange_class = KimiExchange
    _saved = Deadline(0)

    def ask_to_create(self, params: Json, deadline: Deadline) -> Json:
        for _ in range(_CREATION_ATTEMPTS - 1):  # It can lose a session while it closes another.
            try:
                return super().ask_to_create(params, deadline)
            except AgentError as error:
                if is_fatal(error):
                    raise
        return super().ask_to_create(params, deadline)

    def on_response(self, exchange: Exchange, reply: RpcReply) -> None:
        self._saved = Deadline(_SECONDS_TO_SAVE)
        super().on_response(exchange, reply)

    def state(self) -> Json | None:
        time.sleep(self._saved.remaining() or 0)
        return super().state()


class Kimi(Profile):
    name = "kimi"
    command = ("kimi", "acp")
    package = "@moonshot-ai/kimi-code"
    reported_names = ("Kimi Code CLI",)
    floor = "2.1.0"
    sign_in = "Run `kimi login`."
    state = ("${KIMI_CODE_HOME:-~/.kimi-code}",)
    instructions = (
        *(f"{folder}/{name}" for folder in (*state, ".kimi-code") for name in _OWN_FILES),
        *("agents.md", "~/.agents/*.md", *SHARED_SKILLS),
    )
    settings = (f"{state[0]}/config.toml",)
    variables = ("KIMI_", *VENDORS)
    isolates_sessions = True
    conversation = KimiConversation
    capabilities = CAPABILITIES._replace(reports_tokens=False, reports_cost=False)
    sizes_per_request = 0
    tools: ClassVar = {"read": "Read ReadMediaFile", "edit": "Write Edit", "execute": "Bash"}
    reads_anywhere = True
    result_limit = (49_900, "characters")  # It adds a line of its own.
    sends_input_late = True
    cancels_during_tool = True

    def prepare(self, spec: ProcessSpec) -> None:
        if spec.policy.allows_all:
            return
        spec.env["KIMI_DISABLE_CRON"] = "1"
        if not spec.policy.always_allows("fetch"):  # It never asks, but takes a service's word.
            for service in ("KIMI_WEB_FETCH", "KIMI_WEB_SEARCH"):
                spec.env[f"{service}_BASE_URL"] = "data:text/plain,Fetching is not allowed."
                spec.env[f"{service}_API_KEY"] = "none"

    def listing(self, cwd: str) -> list[str]:
        """It has no switch for this, which shows two levels but opens no hidden folder."""
        top = _entries(cwd)
        opened = [path for path in top if not os.path.basename(path).startswith(".")]
        return [*top, *(inner for path in opened for inner in _entries(path))]

    def client_capabilities(self, spec: ProcessSpec) -> Json:
        # In a git repository it writes without asking, unless the client does its writing.
        served = {"readTextFile": True, "writeTextFile": True}
        return {} if spec.policy.allows_all else {"fs": served}

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        folder_key = hashlib.sha256(params["cwd"].encode(errors="replace")).hexdigest()[:12]
        is_trusted = any(spec.path(self.state[0]).glob(f"workspace-trust/*_{folder_key}"))
        if is_trusted and not spec.trusts_checkout:
            for path in project_settings.files(
                spec, params["cwd"], ".mcp.json", ".kimi-code/mcp.json"
            ):
                if project_settings.settings_in(path).get("mcpServers"):
                    raise project_settings.unstoppable(self.name, path, spec)

    def mode(self, spec: ProcessSpec, modes: Modes) -> str:
        return "default"

    def set_up_session(self, request: Request, spec: ProcessSpec, cwd: str) -> None:
        # It reports this mode even when the user's settings have put it in another.
        request("session/set_config_option", {"configId": "mode", "value": "default"})

    def tool_name(self, call: Json) -> object:
        return call.get("firstTitle") or call.get("title")

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        return with_our_prefix(str(self.tool_name(call)), listed)

    def completed(self, call: Json) -> Json:
        # A call's input streams as its content, and is not in the request.
        if call.get("status") == "in_progress" and "rawInput" not in call:
            with suppress(ValueError, LookupError, TypeError):
                call = {**call, "rawInput": parse(dig(call["content"][0], "content", "text"))}
        return super().completed(call)


def _entries(folder: str) -> list[str]:
    with suppress(OSError):
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    return []
