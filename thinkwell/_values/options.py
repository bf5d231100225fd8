"""The options of a call, and the checks that hold for every agent."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

from typing_extensions import NotRequired, TypedDict

from thinkwell._util.arguments import check_choice, check_count, check_keys, check_seconds

from .budget import Budget, check_budget

Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
CacheMode: TypeAlias = Literal["use", "refresh", "replay"]
ToolErrors: TypeAlias = Literal["report", "raise"]
ToolChoice: TypeAlias = Literal["auto", "required"] | Mapping[str, Any]
Capability: TypeAlias = Literal[
    "web_search", "web_fetch", "code_execution", "file_search", "remote_mcp"
]


class Thinking(TypedDict):
    """How hard the model reasons. `enabled` gates the other two."""

    enabled: bool
    effort: NotRequired[Effort]
    budget_tokens: NotRequired[int]


class ResponseFormat(TypedDict):
    """Asks for JSON. The other keys go with the type "json_schema"."""

    type: Literal["json_object", "json_schema"]
    schema: NotRequired[dict[str, Any]]
    name: NotRequired[str]
    description: NotRequired[str]
    strict: NotRequired[bool]


class PromptCache(TypedDict):
    """Asks the vendor to cache the prompt. It is only a hint, unless `strict`."""

    mode: Literal["auto", "off"]
    ttl: NotRequired[Literal["short", "extended"]]
    key: NotRequired[str]
    strict: NotRequired[bool]


class NativeTool(TypedDict):
    """A tool that the vendor runs."""

    capability: Capability
    options: NotRequired[Mapping[str, Any]]


class DataHandling(TypedDict, total=False):
    """Permissions for the features that let your data be kept or passed on."""

    allow_provider_caching: bool
    allow_provider_tools: bool
    allow_third_party_tools: bool


class Options(TypedDict, total=False):
    """What a backend is asked to honour. A key is absent, never None, when it was not given."""

    model: str
    thinking: Thinking
    temperature: float
    max_output_tokens: int
    response_format: ResponseFormat
    tool_choice: ToolChoice
    vendor_options: Mapping[str, Any]
    prompt_cache: PromptCache
    native_tools: Sequence[NativeTool]
    data_handling: DataHandling
    previous_response_id: str
    continuation_token: str
    skip_context_limit_check: bool


class PlanOptions(TypedDict, total=False):
    """The options of `Plan.run`, `Plan.stream`, `Plan.record` and `Agent.map`."""

    timeout: float | None
    retries: int
    model: str | None
    thinking: Effort | Thinking | None
    tool_errors: ToolErrors
    temperature: float | None
    budget: Budget | None
    cache_mode: CacheMode | None


def check_plan_options(options: PlanOptions) -> None:
    check_keys("A plan's run", options, PlanOptions)
    check_seconds("timeout", options.get("timeout"))
    check_count("retries", options.get("retries", 0), 0)
    check_choice("tool_errors", options.get("tool_errors", "report"), get_args(ToolErrors))
    if options.keys() - {"timeout", "retries"}:  # Most runs have no others, and should be quick.
        check_budget(options.get("budget"))
        check_choice("cache_mode", options.get("cache_mode") or "use", get_args(CacheMode))
        chosen_by(options)


def chosen_by(options: PlanOptions) -> Options:
    """Those of a plan's options that a backend is to honour."""
    chosen = model_options(options.get("model"), options.get("thinking"))
    if (temperature := options.get("temperature")) is not None:
        check_temperature("temperature", temperature)
        chosen["temperature"] = temperature
    return chosen


def check_temperature(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 2:
        raise ValueError(f"{name} must be a number from 0 to 2. Got {value!r}.")


def chosen_tool(options: Options) -> str | None:
    """The name of the one tool that `tool_choice` demands, if it does."""
    choice = options.get("tool_choice", "auto")
    return None if isinstance(choice, str) else str(choice["function"]["name"])


def model_options(model: str | None, thinking: Effort | Thinking | None) -> Options:
    options: Options = {}
    if model is not None:
        if not isinstance(model, str) or not model:
            raise TypeError(f"model must be a model's name. Got {model!r}.")
        options["model"] = model
    if thinking is not None:
        options["thinking"] = _thinking(thinking)
    return options


def _thinking(given: Effort | Thinking) -> Thinking:
    thinking: Thinking = {"enabled": True, "effort": given} if isinstance(given, str) else given
    check_keys("thinking", thinking, Thinking)
    check_choice("thinking's effort", thinking.get("effort", "none"), get_args(Effort))
    check_count("thinking's budget_tokens", thinking.get("budget_tokens", 0), 0)
    return thinking.copy() if thinking["enabled"] else {"enabled": False}
