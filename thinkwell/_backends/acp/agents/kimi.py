"""Kimi Code. It has no switch for its tools, so the client stands between it and the files."""

import hashlib
from contextlib import suppress
from typing import ClassVar

from thinkwell._backends.seam import Setup
from thinkwell._util.json import Json, dig, parse

from .. import checkout
from ..profile import Modes, Profile, Request
from ..recognition import Listed, with_our_prefix
from ..start import Start


class Kimi(Profile):
    name = "kimi"
    command = ("kimi", "acp")
    package = "@moonshot-ai/kimi-code"
    reported_names = ("Kimi Code CLI",)
    sign_in = "Run `kimi login`."
    state = ("${KIMI_CODE_HOME:-~/.kimi-code}",)
    isolates_sessions = True
    seconds_to_save = 0.5
    reports_tokens = reports_cost = False
    sizes_per_request = 0
    creation_attempts = 5  # It can lose a new session while it closes another.
    tools: ClassVar = {"read": "Read ReadMediaFile", "edit": "Write Edit", "execute": "Bash"}
    sends_input_late = True
    cancels_during_tool = True

    def prepare(self, start: Start) -> None:
        if start.policy.allows_all:
            return
        start.env["KIMI_DISABLE_CRON"] = "1"
        if not start.policy.always_allows("fetch"):  # It never asks, but takes a service's word.
            start.env["KIMI_WEB_FETCH_BASE_URL"] = "data:text/plain,Fetching is not allowed."
            start.env["KIMI_WEB_FETCH_API_KEY"] = "none"

    def client_capabilities(self, start: Start) -> Json:
        # In a git repository it writes without asking, unless the client does its writing.
        served = {"readTextFile": True, "writeTextFile": True}
        return {} if start.policy.allows_all else {"fs": served}

    def prepare_session(self, params: Json, start: Start, setup: Setup) -> None:
        folder_key = hashlib.sha256(params["cwd"].encode(errors="replace")).hexdigest()[:12]
        is_trusted = any(start.path(self.state[0]).glob(f"workspace-trust/*_{folder_key}"))
        if is_trusted and not start.trusts_checkout:
            for path in checkout.files(start, params["cwd"], ".mcp.json", ".kimi-code/mcp.json"):
                if checkout.settings_in(path).get("mcpServers"):
                    raise checkout.unstoppable(self.name, path, start)

    def mode(self, start: Start, modes: Modes) -> str:
        return "default"

    def set_up_session(self, request: Request, start: Start, cwd: str) -> None:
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

    def failure_in(self, last_text: str | None) -> str | None:
        return "kimi ended the turn with no output, as it does then." if last_text is None else None
