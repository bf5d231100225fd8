"""The options of a call as users write them, and their checks."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast, get_args

from typing_extensions import TypedDict

from thinkwell._tools.tool import ToolSource
from thinkwell._util.arguments import check_choice, check_count, check_keys, check_text
from thinkwell._util.json import Json, dig
from thinkwell._values.budget import Budget
from thinkwell._values.options import (
    Capability,
    DataHandling,
    Effort,
    NativeTool,
    Options,
    PromptCache,
    ResponseFormat,
    Thinking,
    ToolChoice,
    check_temperature,
    model_options,
)


class RunOptions(TypedDict, total=False):
    """The options of `Agent.run` and `Agent.stream`. None stands for the agent's own."""

    thinking: Effort | Thinking | None
    temperature: float | None
    max_output_tokens: int | None
    response_format: ResponseFormat | None
    vendor_options: Mapping[str, Any] | None
    prompt_cache: PromptCache | None
    native_tools: Sequence[NativeTool] | None
    data_handling: DataHandling | None
    continuation_token: str | None
    timeout: float | None
    budget: Budget | None


class DirectOptions(RunOptions, total=False):
    """The options of `Agent.run_direct` and `Agent.stream_direct`."""

    instructions: str | None
    include_tools: bool
    tools: Sequence[ToolSource] | None
    tool_choice: ToolChoice | None
    previous_response_id: str | None
    skip_context_limit_check: bool


def read_options(given: Mapping[str, Any]) -> Options:
    """Check and copy those that a backend is to honour."""
    options: Json = dict(model_options(given.get("model"), given.get("thinking")))
    for name, value in given.items():
        if value is not None and name in _CHECKS:
            _CHECKS[name](name, value)
            options[name] = copy.deepcopy(value)
    return cast(Options, options)


def merged(agents: Options, calls: Options) -> Options:
    both = agents | calls
    if "vendor_options" in agents and "vendor_options" in calls:
        both["vendor_options"] = {**agents["vendor_options"], **calls["vendor_options"]}
    return both


def _switch(name: str, value: Any) -> None:
    check_choice(name, value, (True, False))


def _json_object(name: str, value: Any) -> None:
    try:
        json.dumps({**value}, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a dict of JSON data: {error}.") from None


def _vendor_options(name: str, value: Any) -> None:
    _json_object(name, value)
    for key in ("tools", "betas"):
        if not isinstance(value.get(key, ()), list | tuple):
            raise TypeError(f"{name}'s {key} must be a list.")
    if "stream" in value:
        raise ValueError(f"{name} cannot set stream. Call stream() or stream_direct() instead.")


def _response_format(name: str, value: Any) -> None:
    check_keys(name, value, ResponseFormat)
    check_choice(f"{name}'s type", value["type"], ("json_object", "json_schema"))
    if value["type"] == "json_object" and len(value) > 1:
        raise ValueError(f'A {name} with more than a type must have the type "json_schema".')
    if value["type"] == "json_schema" and not isinstance(value.get("schema"), dict):
        raise TypeError(
            f'{name} needs a "schema", as a dict. For a Python type T, use agent.think(T) or '
            "schema_of(T).to_json_schema()."
        )


def _tool_choice(name: str, value: Any) -> None:
    if value not in ("auto", "required") and not isinstance(dig(value, "function", "name"), str):
        raise ValueError(
            f'{name} must be "auto", "required" or {{"type": "function", "function": '
            f'{{"name": ...}}}}. Got {value!r}.'
        )


def _prompt_cache(name: str, value: Any) -> None:
    check_keys(name, value, PromptCache)
    check_choice(f"{name}'s mode", value["mode"], ("auto", "off"))
    check_choice(f"{name}'s ttl", value.get("ttl", "short"), ("short", "extended"))


def _native_tools(name: str, value: Any) -> None:
    if not isinstance(value, list | tuple):
        raise TypeError(f'{name} must be a list, such as [{{"capability": "web_search"}}].')
    for tool in value:
        check_keys("A native tool", tool, NativeTool)
        capability, options = tool["capability"], tool.get("options", {})
        check_choice("A native tool's capability", capability, get_args(Capability))
        _json_object("A native tool's options", options)
        if capability == "file_search" and not options.get("vector_store_ids"):
            raise ValueError('file_search needs "vector_store_ids" in its options.')
        is_server = options.get("name") and str(options.get("url")).startswith("https://")
        if capability == "remote_mcp" and not is_server:
            raise ValueError('remote_mcp needs a "name" and an HTTPS "url" in its options.')


def _data_handling(name: str, value: Any) -> None:
    check_keys(name, value, DataHandling)
    for key, allowed in value.items():
        _switch(key, allowed)


_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "temperature": check_temperature,
    "max_output_tokens": lambda name, value: check_count(name, value, 1),
    "response_format": _response_format,
    "vendor_options": _vendor_options,
    "prompt_cache": _prompt_cache,
    "native_tools": _native_tools,
    "data_handling": _data_handling,
    "continuation_token": check_text,
    "tool_choice": _tool_choice,
    "previous_response_id": check_text,
    "skip_context_limit_check": _switch,
}
