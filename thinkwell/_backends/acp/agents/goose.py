"""goose. Its tools come in extensions, and its requests have no kind."""

import os
import re
from collections.abc import Callable, Collection
from typing import ClassVar

from thinkwell._backends.seam import Setup
from thinkwell._util.json import Json, dig

from .. import project_settings
from ..process_spec import ProcessSpec
from ..profile import CAPABILITIES, VENDORS, Modes, Profile, Request
from ..session.conversation import AcpConversation
from ..session.exchange import CHUNKS, Exchange
from ..tool_matching import Listed, with_our_prefix

_EXTENSIONS = "_goose/unstable/session/extensions"
_PLUGINS = ".agents/plugins/**/*"
_IMAGE_SUFFIX = re.compile(r"\.(png|jpe?g|gif|webp)", re.IGNORECASE)
_LONGEST_PATH = 1024
_RESULT_LIMIT = 500_000


class GooseExchange(Exchange):
    #: Whether the model has written anything since goose last gave its context's size.
    _has_new_output = False

    def on_update(self, update: Json) -> None:
        self._has_new_output |= update["sessionUpdate"] in (*CHUNKS, "tool_call")
        super().on_update(update)

    def on_usage(self, update: Json) -> None:
        # It gives the size again with no request in between, which must not count twice.
        is_new, self._has_new_output = self._has_new_output, False
        super().on_usage(update if is_new else {**update, "used": None})

    def failure(self, stop_reason: object) -> str | None:
        is_error = self.last_text.startswith("Ran into this error: ")
        return self.last_text if is_error and stop_reason == "end_turn" else None


class GooseConversation(AcpConversation):
    exchange_class = GooseExchange


class Goose(Profile):
    name = "goose"
    command = ("goose", "acp")
    package = "@aaif/goose-acp"
    reported_names = ("goose",)
    floor = "1.52.0"
    sign_in = "Run `goose configure`."
    state = (
        "${GOOSE_PATH_ROOT:-~/.config/goose}",
        "${XDG_CONFIG_HOME:-~/.config}/goose",
        "${XDG_DATA_HOME:-~/.local/share}/goose",
        "${XDG_STATE_HOME:-~/.local/state}/goose",
    )
    instructions = (
        *(f"{folder}/{name}" for folder in state[:2] for name in (".goosehints", "AGENTS.md")),
        "~/.agents/AGENTS.md",
    )
    settings = (f"{state[0]}/config/config.yaml", f"{state[1]}/config.yaml")
    variables = ("GOOSE_", "CONTEXT_FILE", "DATABRICKS_", "LITELLM_", *VENDORS)
    isolates_sessions = True
    conversation = GooseConversation
    capabilities = CAPABILITIES._replace(reports_tokens=True)
    usage_covers = "last request"
    sizes_per_request = 1
    tools: ClassVar = {
        "read": "read",
        "search": "tree",
        "edit": "write edit",
        "execute": "shell",
        "fetch": "read_image",  # It takes a URL too.
    }
    result_limit = (_RESULT_LIMIT, "characters")
    # It keeps one only for the models in its catalogue, and does not say which those are.
    drops_images_in = ("prompts", "results")
    cancels_during_tool = True

    def prepare(self, spec: ProcessSpec) -> None:
        spec.env["GOOSE_MAX_TOOL_RESPONSE_SIZE"] = str(_RESULT_LIMIT)
        # It runs the hooks of the folder that it starts in.
        if spec.trusts_checkout or self.start_in_empty_folder(spec):
            return
        if path := next(project_settings.files(spec, spec.cwd, _PLUGINS), None):
            raise project_settings.unstoppable(self.name, path, spec)

    def client_capabilities(self, spec: ProcessSpec) -> Json:
        return {"fs": {"readTextFile": True}}  # Otherwise it can read only through its shell.

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        params["_meta"] = {"sessionTitle": "Thinkwell"}  # It saves a model request.
        if not _keeps_users_servers(spec, params["cwd"]):
            ours = {"type": "mcp", "server": params["mcpServers"][0]}
            offered = self.offered(spec) or ["none"]  # An empty list would mean all.
            its_own = {"type": "builtin", "name": "developer", "available_tools": offered}
            params["_meta"]["enabledExtensions"] = [ours, its_own]

    def set_up_session(self, request: Request, spec: ProcessSpec, cwd: str) -> None:
        if _keeps_users_servers(spec, cwd) and not spec.policy.allows_all:
            # Its other extensions start subagents that never ask, or add extensions.
            for entry in request(f"{_EXTENSIONS}/list", {})["extensions"]:
                key = entry["extensionKey"]
                if dig(entry, "extension", "type") != "mcp" and key != "developer":
                    request(f"{_EXTENSIONS}/remove", {"extensionKey": key})

    def mode(self, spec: ProcessSpec, modes: Modes) -> str:
        return "approve"

    def plain_pieces(self, text: str, commands: Callable[[], Collection[str] | None]) -> list[str]:
        """It attaches any image whose path is in the text. An invisible joiner spoils the path."""

        def spoiled(suffix: re.Match[str]) -> str:
            line = text[max(0, suffix.end() - _LONGEST_PATH) : suffix.end()].rpartition("\n")[2]
            is_file = any(os.path.isfile(line[slash.start() :]) for slash in re.finditer("/", line))
            return f"\u2060{suffix[0]}" if is_file else suffix[0]

        return [_IMAGE_SUFFIX.sub(spoiled, text)]

    def tool_name(self, call: Json) -> object:
        return dig(call, "_meta", "goose", "toolCall", "toolName")

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        return with_our_prefix(str(self.tool_name(call)), listed)


def _keeps_users_servers(spec: ProcessSpec, cwd: str) -> bool:
    """They start together with those of the checkout's plugins, or not at all."""
    has_plugins = any(project_settings.files(spec, cwd, _PLUGINS))
    return spec.may_use("other") and (spec.trusts_checkout or not has_plugins)
