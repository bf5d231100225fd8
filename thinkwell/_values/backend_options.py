"""What a backend is asked to honour, and the shapes of those options that are dicts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from typing_extensions import NotRequired, TypedDict

from thinkwell._errors import UnsupportedError

Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
CacheMode: TypeAlias = Literal["use", "recheck", "resume", "replay", "refresh", "off"]
ToolErrors: TypeAlias = Literal["auto", "report", "raise"]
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


def chosen_tool(options: Options) -> str | None:
    """The name of the one tool that `tool_choice` demands, if it does."""
    choice = options.get("tool_choice", "auto")
    return None if isinstance(choice, str) else str(choice["function"]["name"])


def check_consent(options: Options) -> None:
    """Refuse a feature that lets data be kept or passed on, unless `data_handling` allows it."""
    for feature, permission in _needs(options):
        if not options.get("data_handling", {}).get(permission):
            raise UnsupportedError(
                f"{feature} lets others keep or see your data. To agree to that, pass "
                f'data_handling={{"{permission}": True}}.'
            )


def _needs(options: Options) -> Iterator[tuple[str, str]]:
    if "prompt_cache" in options and options["prompt_cache"]["mode"] == "auto":
        yield "prompt_cache", "allow_provider_caching"
    for tool in options.get("native_tools", ()):
        yield tool["capability"], "allow_provider_tools"
        if tool["capability"] == "remote_mcp":
            yield "remote_mcp", "allow_third_party_tools"
