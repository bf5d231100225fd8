"""opencode. Short of "all", a plugin of ours sets its rules: see `programs/opencode_rules.js`."""

from pathlib import Path
from typing import ClassVar

from thinkwell._backends.seam import Ended, Setup
from thinkwell._backends.unsupported import takes_no_pdf
from thinkwell._errors import ThinkwellError, UnsupportedError, per_item
from thinkwell._runtime.threads import Promise
from thinkwell._util.json import Json, dig, section, to_text
from thinkwell._values.items import Pdf

from .. import project_settings
from ..process_spec import ProcessSpec
from ..profile import CAPABILITIES, UNASKING, VENDORS, Modes, Profile
from ..programs import path_of
from ..rpc import Failure, Gone
from ..session.conversation import AcpConversation
from ..session.exchange import Exchange, ItemisedExchange, embedded_pdf
from ..tool_matching import Listed, with_our_prefix

XDG_FOLDERS = (
    "${XDG_CONFIG_HOME:-~/.config}",
    "${XDG_CACHE_HOME:-~/.cache}",
    "${XDG_DATA_HOME:-~/.local/share}",
    "${XDG_STATE_HOME:-~/.local/state}",
)
#: These are not tools, but further questions about a call of any.
_QUESTIONS = ("external_directory", "doom_loop")
_RESULT_LIMIT = 500_000
_PROMPT_WITHOUT_TOOLS = "You answer one request from a program, using only the tools that it lends."


class OpenCodeExchange(ItemisedExchange):
    def error(self, reply: Failure | Gone) -> ThinkwellError:
        """Our plugins stop a request by failing it, with these words."""
        said = to_text(reply.error) if isinstance(reply, Failure) else ""
        if "rules are not in force" in said:
            self.client.retire()  # Only a new process has them again.
        if "The model takes no PDF." in said:
            return takes_no_pdf("This agent's model")
        if "The model takes no image." in said:
            cure = 'If it can see, add "image" to its modalities.input in the agent\'s settings.'
            return per_item(UnsupportedError(f"This agent's model takes no images. {cure}"))
        return super().error(reply)


class OpenCodeConversation(AcpConversation):
    exchange_class = OpenCodeExchange

    def end_turn(self, exchange: Exchange, tool: str, content: Json, result: Promise[Json]) -> None:
        if exchange.is_watched:  # Our plugin is slower than cancelling, but loses no usage.
            result.resolve({**content, "_meta": {"thinkwell/endTurn": True}})
            return
        super().end_turn(exchange, tool, content, result)
        # It takes long to confirm that, and with no other call its response would bring nothing.
        if exchange.activity.started == 1:
            exchange.post(Ended("cancelled"))


class OpenCode(Profile):
    name = "opencode"
    command: tuple[str, ...] = ("opencode", "acp")
    package = "opencode-ai"
    reported_names: tuple[str, ...] = ("OpenCode",)
    floor = "1.19.5"
    sign_in = "Run `opencode auth login`."
    state: tuple[str, ...] = tuple(f"{folder}/opencode" for folder in XDG_FOLDERS)
    isolates_sessions = False
    conversation = OpenCodeConversation
    capabilities = CAPABILITIES._replace(reports_tokens=True, reports_cost=True)
    usage_covers = "last request"
    tools: ClassVar = {
        "read": "read",
        "search": "glob grep",
        "edit": "edit",
        "execute": "bash",
        "fetch": "webfetch websearch",
        "other": "skill",
        UNASKING: "task",  # A subagent's questions never reach the client, so its turn would hang.
    }
    result_limit = (_RESULT_LIMIT, "bytes")
    sends_input_late = True
    cancels_during_tool = True

    # What a fork may change.
    main_agents: tuple[str, ...] = ("build",)
    settings_names: tuple[str, ...] = ("opencode.json", "opencode.jsonc")
    settings_folders: tuple[str, ...] = (".", ".opencode")
    server_files: tuple[str, ...] = ()

    def __init__(self) -> None:
        own = self.state[0]
        self.instructions = (f"{own}/AGENTS.md", f"{own}/agent*/*.md", "~/.claude/CLAUDE.md")
        self.instructions += tuple(f"{it}/rules/*.md" for it in self.settings_folders[1:])
        names = ("config.json", *self.settings_names)
        self.settings = (*(f"{own}/{name}" for name in names), *self._settings_files())
        self.variables = (f"{self.name.upper()}_", *VENDORS)

    def prepare(self, spec: ProcessSpec) -> None:
        self.start_in_empty_folder(spec)  # It writes a file in the `.git` of that folder.
        prefix = self.name.upper()
        config = spec.json_variable(f"{prefix}_CONFIG_CONTENT")
        if spec.policy.allows_all:
            rules = {"**": "allow", "question": "deny"} | spec.json_variable(f"{prefix}_PERMISSION")
            spec.env[f"{prefix}_PERMISSION"] = to_text(rules)
            # The last matching rule wins. A key named in `tools` moves to the front, before the
            # user's rules, and "**" matches what "*" does without replacing the user's "*".
            config["tools"] = {"**": True, "todowrite": True} | section(config, "tools")
        else:
            self._add_plugin(config, spec)
        plugins = [Path(path_of(f"opencode_{job}.js")).as_uri() for job in ("usage", "media")]
        config["plugin"] = [*config.get("plugin", ()), *plugins]
        # With any plugin it asks npm for a package, and offline would retry for two minutes.
        spec.env.setdefault("npm_config_fetch_retries", "0")
        # Snapshots serve only its undo. When one is slow, kilo waits for a reply that cannot come.
        config.setdefault("snapshot", False)
        config["tool_output"] = {"max_lines": _RESULT_LIMIT + 1, "max_bytes": _RESULT_LIMIT}
        section(section(config, "agent"), "title").setdefault("disable", True)
        spec.env[f"{prefix}_CONFIG_CONTENT"] = to_text(config)

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        if spec.trusts_checkout:
            return
        for path in project_settings.files(spec, params["cwd"], *self._settings_files()):
            settings = project_settings.settings_in(path)
            named = [*(settings.get("plugin") or ()), *(settings.get("plugins") or ())]
            # Our plugin can blank the checkout's own files, but not a package that it names.
            if not all(isinstance(each, str) and each.startswith("./") for each in named):
                raise project_settings.unstoppable(self.name, path, spec)

    def mode(self, spec: ProcessSpec, modes: Modes) -> None:
        """Its modes are personas, and have no bearing on whether it asks."""

    def pdf_block(self, pdf: Pdf) -> Json:
        return embedded_pdf(pdf)

    def tool_name(self, call: Json) -> object:
        return call.get("firstTitle")

    def completed(self, call: Json) -> Json:
        """Before a tool uses a path outside, it asks about that folder, with no kind."""
        if dig(call, "rawInput", "parentDir"):
            return {**super().completed(call), "locations": []}
        return super().completed(call)

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        is_mcp = call.get("kind") in (None, "other")
        return with_our_prefix(str(call.get("title")), listed) if is_mcp else None

    def _add_plugin(self, config: Json, spec: ProcessSpec) -> None:
        prefix, policy = self.name.upper(), spec.policy
        if spec.env.get(f"{prefix}_PURE", "") not in ("", "0", "false") or "--pure" in spec.command:
            raise UnsupportedError(
                f"{self.name} holds to {policy!r} only through a plugin. Start it without --pure "
                f"and {prefix}_PURE."
            )
        options = {
            "offered": [*self.offered(spec), *_QUESTIONS],
            "withheld": self.withheld(spec),
            "harmless": ["todowrite"] if policy.kinds else [],
            "offersUnlisted": policy.always_allows("other") and spec.trusts_checkout,
            "asksAlways": bool(policy.callback),
            "alwaysAsked": self.always_asked(spec),
            "keepsServers": spec.may_use("other"),
            "keepsRuledServers": bool(policy.kinds),
            "trustsCheckout": spec.trusts_checkout,
            "mainAgents": self.main_agents,
            "settingsFiles": self._settings_files(),
            "serverFiles": self.server_files,
            "instructionFiles": ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"],
            "fixedKeys": list(config),
        }
        plugin = [Path(path_of("opencode_rules.js")).as_uri(), options]
        config["plugin"] = [*config.get("plugin", ()), plugin]
        if isinstance(config.get("permission"), str):
            config["permission"] = {"*": config["permission"]}
        section(config, "permission")["***"] = "deny"  # Until the plugin has set the rules.
        section(config, "experimental").setdefault("continue_loop_on_deny", True)
        if not spec.trusts_checkout:
            spec.env[f"{prefix}_DISABLE_PROJECT_CONFIG"] = "1"
            config |= {"formatter": False, "lsp": False}  # They run the checkout's programs.
        if not policy.kinds:
            main = section(section(config, "agent"), "build")
            main.setdefault("prompt", _PROMPT_WITHOUT_TOOLS)

    def _settings_files(self) -> list[str]:
        return [
            f"{where}/{name}" for where in self.settings_folders for name in self.settings_names
        ]
