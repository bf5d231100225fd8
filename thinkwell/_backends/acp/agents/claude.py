"""Claude Code."""

import glob
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import ClassVar

from thinkwell._backends.seam import Correction, Setup
from thinkwell._runtime.threads import Promise
from thinkwell._sandbox.path_rules import DOTENV_NAMES, PathRules
from thinkwell._util.json import Json, dig
from thinkwell._values.items import Pdf
from thinkwell._values.usage import Usage, total

from .. import project_settings
from ..process_spec import ProcessSpec
from ..profile import CAPABILITIES, UNASKING, Modes, Profile
from ..searches import limits_unasked_reads
from ..session.conversation import AcpConversation
from ..session.exchange import Exchange, embedded_pdf
from ..session.tool_calls import permission_request
from ..tool_matching import SERVER, Listed

_RESULT_LIMIT = 500_000
#: Anthropic's prices, as multiples of that of plain input.
_INPUT_WEIGHTS = {
    "input_tokens": 1,
    "cache_read_input_tokens": 0.1,
    "cache_creation_input_tokens": 1.25,
}
_OUTPUT_WEIGHT = 5
_GUESSED_PRICES = {"haiku": 1, "sonnet": 3, "opus": 5}


class ClaudeExchange(Exchange):
    """It tells its cost only when a turn ends. Turns that share a budget need to know sooner."""

    #: Dollars for a million tokens of input. A guess stands until a turn has shown the model's own.
    input_prices: ClassVar[dict[str, float]] = {}
    _model = ""
    _weight = _estimate = 0.0

    def on_model_event(self, event: Json) -> None:
        if event["type"] == "message_start":
            self._model, usage = event["message"]["model"], event["message"]["usage"]
            weight = sum(n * (usage.get(key) or 0) for key, n in _INPUT_WEIGHTS.items())
        elif event["type"] == "message_delta":
            weight = _OUTPUT_WEIGHT * event["usage"]["output_tokens"]
        else:
            return
        guess = next((price for name, price in _GUESSED_PRICES.items() if name in self._model), 10)
        cost = weight * self.input_prices.get(self._model, guess) / 1e6
        self._weight, self._estimate = self._weight + weight, self._estimate + cost
        self.post(Correction(Usage(cost=cost), Usage()))

    def on_usage(self, update: Json) -> None:
        if self._weight and (cost := total(dig(update, "cost", "amount"))):
            if cost > self._tally.cost:
                self.input_prices[self._model] = 1e6 * (cost - self._tally.cost) / self._weight
            self.post(Correction(Usage(), Usage(cost=self._estimate)))
            self._weight = self._estimate = 0
        super().on_usage(update)


class ClaudeConversation(AcpConversation):
    exchange_class = ClaudeExchange

    def on_extension(self, method: str, params: Json) -> None:
        if method == "_claude/sdkMessage" and isinstance(self._exchange, ClaudeExchange):
            self._exchange.on_model_event(params["message"]["event"])

    def on_permission(self, params: Json, answer: Callable[[bool | None], None]) -> None:
        """It may read the user's skills, and the long results that it has put aside itself."""
        request = permission_request(params.get("toolCall") or {}, self.workplace)
        home = glob.escape(str(self.client.spec.path(Claude.state[0]).resolve()))
        own = [f"{home}/{name}/*" for name in ("skills", "plugins", f"projects/*/{self.id}")]
        are_own = [any(fnmatch(path, pattern) for pattern in own) for path in request.paths]
        if request.kind == "read" and are_own and all(are_own):
            return answer(True)
        return super().on_permission(params, answer)

    def list_tools(self) -> list[Json]:
        # Without these, it hides our tools behind a search step and cuts their results short.
        meta = {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": _RESULT_LIMIT}
        return [{**tool, "_meta": meta} for tool in super().list_tools()]

    def end_turn(self, exchange: Exchange, tool: str, content: Json, result: Promise[Json]) -> None:
        result.resolve({**content, "_meta": {"claude/endTurn": True}})


class Claude(Profile):
    name = "claude"
    command = ("claude-agent-acp",)
    package = "@agentclientprotocol/claude-agent-acp"
    runs_by_npx = True
    reported_names = ("@agentclientprotocol/claude-agent-acp",)
    floor = "0.99.0"
    sign_in = "Run `claude` and sign in with /login, or set ANTHROPIC_API_KEY."
    state = ("${CLAUDE_CONFIG_DIR:-~/.claude}",)
    instructions = tuple(
        f"{folder}/{name}"
        for folder in (*state, ".claude")
        for name in ("CLAUDE.md", "rules/**/*.md", "skills/*/SKILL.md", "agents/*.md")
    )
    settings = (f"{state[0]}/settings.json", ".claude/settings.json", ".claude/settings.local.json")
    variables = ("ANTHROPIC_", "CLAUDE_CODE_USE", "CLAUDE_CODE_EFFORT", "MAX_THINKING")
    isolates_sessions = True
    conversation = ClaudeConversation
    capabilities = CAPABILITIES._replace(reports_tokens=True, reports_cost=True, stops_cleanly=True)
    usage_covers = "turn"
    sizes_per_request = 2
    tools: ClassVar = {
        "read": "Read Skill",
        "search": "Glob Grep",
        "think": "Agent",
        "edit": "Write Edit NotebookEdit",
        "execute": "Bash PowerShell Monitor Workflow TaskStop",
        "fetch": "WebFetch WebSearch",
        "switch_mode": "EnterPlanMode ExitPlanMode",
        UNASKING: "CronCreate CronDelete EnterWorktree Agent(isolation:*)",
    }
    result_limit = (_RESULT_LIMIT, "characters")
    sends_input_late = True

    def prepare(self, spec: ProcessSpec) -> None:
        spec.env.pop("CLAUDECODE", None)  # It will not start inside another Claude Code.
        spec.env["MAX_MCP_OUTPUT_TOKENS"] = str(_RESULT_LIMIT)  # For a result that has an image.
        if not spec.policy.allows_all:  # It writes its memory files without asking.
            spec.env.setdefault("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1")
        if not spec.trusts_checkout:
            spec.scratch.folder("empty")  # Now, since sessions may start at once.
        if spec.hides_folder:
            spec.env["CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS"] = "1"
        if spec.sandbox:
            spec.env["CLAUDE_CODE_TMPDIR"] = spec.env["TMPDIR"]

    def prepare_session(self, params: Json, spec: ProcessSpec, setup: Setup) -> None:
        options: Json = {
            "allowedTools": [f"mcp__{SERVER}"],
            "verbatimPrompts": True,  # Or `@path` in a quoted text would send that file.
            # Each of these saves a model request.
            "title": "Thinkwell",
            "promptSuggestions": False,
        }
        if not setup.persistent:
            options["persistSession"] = False
        if setup.cost_limit:
            options["maxBudgetUsd"] = setup.cost_limit
        if not spec.policy.kinds:
            # The user's own settings may hold the login.
            options |= {"tools": [], "settingSources": ["user"], "strictMcpConfig": True}
        elif not spec.policy.allows_all:
            options["disallowedTools"] = self.withheld(spec)
            if not spec.may_use("other"):
                options["tools"] = self.offered(spec)
                options["strictMcpConfig"] = not (spec.trusts_checkout or _allows_servers(spec))
            if not spec.trusts_checkout:
                options["projectConfigRoot"] = str(spec.scratch.folder("empty"))
                options["settings"] = self._settings(spec, params["cwd"])
            else:
                options["settings"] = {"permissions": {"ask": self.always_asked(spec)}}
        raw = {"emitRawSDKMessages": [{"type": "stream_event"}]} if setup.estimates_cost else {}
        params["_meta"] = {"claudeCode": {"options": options, **raw}}

    def mode(self, spec: ProcessSpec, modes: Modes) -> str:
        return "default"

    def tool_name(self, call: Json) -> object:
        return dig(call, "_meta", "claudeCode", "toolName") or call.get("name")

    def completed(self, call: Json) -> Json:
        """A skill is read by its name, and so has no path to be judged by."""
        call = super().completed(call)
        return {**call, "reach": "."} if self.tool_name(call) == "Skill" else call

    def always_asked(self, spec: ProcessSpec) -> list[str]:
        return [name for name in super().always_asked(spec) if name != "Skill"]

    def pdf_block(self, pdf: Pdf) -> Json:
        return embedded_pdf(pdf)

    def our_tool(self, call: Json, listed: Listed) -> str | None:
        server, name = dig(call, "_meta", "claudeCode", "mcpServer", "name"), self.tool_name(call)
        is_ours = server == SERVER if server else str(name).startswith(f"mcp__{SERVER}__")
        return str(name).removeprefix(f"mcp__{SERVER}__") if is_ours else None

    def _settings(self, spec: ProcessSpec, cwd: str) -> Json:
        """With the checkout's settings out of its sight, hand on the rules that restrict it."""
        rules: dict[str, list[str]] = {"deny": [], "ask": []}
        for path in project_settings.files(
            spec, cwd, ".claude/settings.json", ".claude/*.local.json"
        ):
            settings = project_settings.settings_in(path)
            for verdict, kept in rules.items():
                listed = project_settings.strings_at(settings, "permissions", verdict)
                kept += [_anchored(rule, path.parents[1]) for rule in listed]
            for key in {"env", "apiKeyHelper"} & settings.keys():
                project_settings.warn_of_unused(path, f"`{key}`")
        # These outrank the user's own rules that allow.
        rules["ask"] += [*self.always_asked(spec), *["mcp__*"] * bool(spec.policy.callback)]
        if limits_unasked_reads(spec) and (paths := spec.policy.paths):
            rules["deny"] = [*_dotenv_denials(paths, cwd), *rules["deny"]]
        return {"permissions": rules, "disableSkillShellExecution": True}


def _allows_servers(spec: ProcessSpec) -> bool:
    """Whether the user's own rules let one of their MCP servers run without asking."""
    settings = project_settings.settings_in(spec.path(f"{Claude.state[0]}/settings.json"))
    return any(
        "mcp__" in rule for rule in project_settings.strings_at(settings, "permissions", "allow")
    )


def _dotenv_denials(paths: PathRules, cwd: str) -> Iterator[str]:
    """Only a denial keeps its searches out of a file. It takes exceptions only below `cwd`."""
    here = Path(cwd).resolve()
    others = [Path(path) for path in paths.opened if Path(path).is_dir()]
    for name in DOTENV_NAMES:
        yield f"Read({name})"
        yield from (f"Read(/{_literal(it)}/**/{name})" for it in others if it != here)
    for path in map(Path, paths.open_dotenv_files(cwd)):
        if path.is_relative_to(here):
            yield f"Read(!/{_literal(path.relative_to(here))})"


def _anchored(rule: str, folder: Path) -> str:
    """`Read(/x)` is relative to the project that has the rule, and `Read(//x)` is absolute."""
    return re.sub(r"^(Read|Edit|Write)\(/(?!/)", lambda it: f"{it[1]}(/{_literal(folder)}/", rule)


def _literal(path: Path) -> str:
    """On Windows it takes `C:/Users` as `/c/Users`."""
    posix = re.sub(r"^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", path.as_posix())
    return re.sub(r"[][*?]", r"\\\g<0>", posix if path.drive else path.as_posix())
