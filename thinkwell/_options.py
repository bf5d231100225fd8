"""The keywords that users pass, with the type, the default and the check of each."""

import copy
import inspect
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, cast, get_args

from typing_extensions import TypedDict

from ._budgets.budget import Budget
from ._budgets.prices import PriceList
from ._records.run import Run
from ._runtime.programs import Command
from ._tools.tool import ToolSource
from ._util.arguments import (
    check_choice,
    check_count,
    check_env,
    check_keys,
    check_seconds,
    check_text,
)
from ._util.json import dig
from ._values.backend_options import (
    CacheMode,
    Capability,
    DataHandling,
    Effort,
    NativeTool,
    Options,
    PromptCache,
    ResponseFormat,
    Thinking,
    ToolChoice,
    ToolErrors,
)
from ._values.permissions import Permissions

Function = TypeVar("Function", bound=Callable[..., Any])
Shape = TypeVar("Shape", bound=Mapping[str, Any])


class AnyAgent(Protocol):
    """A `thinkwell.Agent`."""

    def resume_session(self, saved: str) -> Any: ...


class _CommonOptions(TypedDict, total=False):
    thinking: Effort | Thinking | None
    temperature: float | None
    timeout: float | None
    budget: Budget | None


class _RequestOptions(_CommonOptions, total=False):
    max_output_tokens: int | None
    response_format: ResponseFormat | None
    vendor_options: Mapping[str, Any] | None
    prompt_cache: PromptCache | None
    native_tools: Sequence[NativeTool] | None
    data_handling: DataHandling | None


class PlanOptions(_CommonOptions, total=False):
    """The options of `Plan.run`, `Plan.stream`, `Plan.record` and `Agent.map`."""

    retries: int
    model: str | None
    tool_errors: ToolErrors
    give_up: bool
    cache_mode: CacheMode | None


class RunOptions(_RequestOptions, total=False):
    """The options of `Agent.run` and `Agent.stream`. None stands for the agent's own."""

    continuation_token: str | None
    tool_errors: ToolErrors


class DirectOptions(_RequestOptions, total=False):
    """The options of `Agent.run_direct` and `Agent.stream_direct`."""

    continuation_token: str | None
    instructions: str | None
    include_tools: bool
    tools: Sequence[ToolSource] | None
    tool_choice: ToolChoice | None
    previous_response_id: str | None
    skip_context_limit_check: bool


class AgentOptions(_RequestOptions, total=False):
    """The keywords of `thinkwell.open()` and `Agent.create()`.

    For any agent:
        instructions: The system prompt.
        tools: Functions that `run`, `stream` and every plan may call.
        thinking: How hard the model reasons, from "none" to "max".
        env: Additions to the agent's environment. A value of None removes a variable.
        timeout: The seconds allowed for start-up, and for each session's creation.
        stop_at_result: End a one-off turn at its first valid result, to save a model request.
        cache: A SQLite file in which the answers of one-off plans are kept.
        cache_mode: When a stored answer is served. "use": while the files that the agent read are
            unchanged. "recheck": the same, and your tools give the same results again. "resume":
            always. "replay": always, and nothing is asked. "refresh" and "off": never.
        log: A file to which each finished run is added as a line of JSON, or a function of a `Run`.
        budget: A limit on all that the agent spends.
        prices: Dollars for a million tokens, a dict of those by model, or "auto". They give a cost
            where none is reported.
        requests_per_minute: The most that all threads may send, retries included.
        max_wait: The seconds that work may wait for a limit to lift or an outage to end: 120.
        fallback: Another open agent, which takes a one-off plan that this one cannot answer.

    For a coding agent:
        cmd: Any ACP program, as a list or as a string. It is never given to a shell.
        permissions: Which of its own tools it may use: "none", "read", "all", a set of ACP tool
            kinds, or a function from a `PermissionRequest` to a bool. A set, "read" included,
            holds only within the working directory.
        readable: More folders and files that it may read. `["/"]` opens everything.
        writable: The only folders that the kernel lets it write in, besides its own state and
            temporary folders. `[]` is read-only.
        sandbox: False goes on without the kernel's confinement, where that would be needed.
        share_process: Whether open sessions may share a process. By default they do only on the
            agents where that is known to be safe.

    For a model API:
        api_key, base_url: By default, the vendor's usual variables give them.
        headers: More HTTP headers, as for a gateway. Their values are treated as secrets.
        context_window: The model's limit in tokens, where Thinkwell's guess is wrong.
        max_iterations: The rounds of tool calls that a model may have in one turn.

    The others are defaults for the options of `run` and `run_direct`.
    """

    instructions: str | None
    tools: Iterable[ToolSource]
    env: Mapping[str, str | None] | None
    stop_at_result: bool
    cache: str | os.PathLike[str] | None
    cache_mode: CacheMode
    log: str | os.PathLike[str] | Callable[[Run[Any]], object] | None
    prices: PriceList | None
    requests_per_minute: float | None
    max_wait: float | None
    fallback: AnyAgent | None
    cmd: Command | None
    permissions: Permissions
    readable: Iterable[str | os.PathLike[str]] | None
    writable: Iterable[str | os.PathLike[str]] | None
    sandbox: bool
    share_process: bool | None
    api_key: str | None
    base_url: str | None
    headers: Mapping[str, str] | None
    context_window: int | None
    max_iterations: int


_LONGEST_START = 3600
# An option that is not listed here is None by default.
PLAN_DEFAULTS: PlanOptions = {"retries": 2, "tool_errors": "auto", "give_up": True}
AGENT_DEFAULTS: AgentOptions = {
    "tools": (),
    "timeout": 120,
    "stop_at_result": True,
    "cache_mode": "use",
    "permissions": "read",
    "sandbox": True,
    "max_iterations": 50,
}


def read_options(
    who: str,
    shape: type[Shape],
    given: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
) -> Shape:
    """Check the options, and add the defaults. A None stays only in the place of a default."""
    check_keys(who, given, shape)
    options = dict(defaults or {})
    for name, value in given.items():
        if value is not None or name in options:
            if name in _CHECKS:
                _CHECKS[name](name, value)
            options[name] = value
    return cast(Shape, options)


def read_plan_options(given: Mapping[str, Any]) -> PlanOptions:
    return read_options("A plan's run", PlanOptions, given, PLAN_DEFAULTS)


def read_agent_options(model: str | None, given: Mapping[str, Any]) -> AgentOptions:
    if model is not None:
        _model("model", model)
    options = read_options("An agent", AgentOptions, given, AGENT_DEFAULTS)
    if _LONGEST_START < (options["timeout"] or 0) < math.inf:
        raise ValueError(
            f"timeout={options['timeout']} would allow over an hour for starting up. It is in "
            "seconds, and not in milliseconds. To limit a turn, pass timeout= to run()."
        )
    if "cache" not in options and options["cache_mode"] not in ("use", "off"):
        raise ValueError(f"cache_mode={options['cache_mode']!r} needs a file. Pass cache=.")
    return options


def for_backend(options: Mapping[str, Any], defaults: Options | None = None) -> Options:
    """A copy of those that a backend is to honour, laid over the agent's own."""
    own = {k: copy.deepcopy(v) for k, v in options.items() if k in Options.__annotations__}
    if "thinking" in own:
        thinking = _as_thinking(own["thinking"])
        own["thinking"] = thinking if thinking["enabled"] else {"enabled": False}
    if defaults and "vendor_options" in defaults and "vendor_options" in own:
        own["vendor_options"] = {**defaults["vendor_options"], **own["vendor_options"]}
    return cast(Options, {**(defaults or {}), **own})


def takes_agent_options(function: Function) -> Function:
    """Spell a function's `**options` out in its signature and its help, for a notebook."""
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    keywords = [
        options.replace(
            name=name, kind=options.KEYWORD_ONLY, default=AGENT_DEFAULTS.get(name), annotation=kind
        )
        for name, kind in AgentOptions.__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
    meanings = (inspect.getdoc(AgentOptions) or "").partition("\n")[2]
    function.__doc__ = f"{inspect.getdoc(function)}\n{meanings}"
    return function


def _as_thinking(given: Effort | Thinking) -> Thinking:
    return {"enabled": True, "effort": given} if isinstance(given, str) else given


# Each check is given the option's name and its value.


def _one_of(choices: Any) -> Callable[[str, Any], None]:
    return lambda name, value: check_choice(name, value, get_args(choices))


def _at_least(least: int) -> Callable[[str, Any], None]:
    return lambda name, value: check_count(name, value, least)


def _model(name: str, value: Any) -> None:
    if not isinstance(value, str) or not value:
        raise TypeError(f"{name} must be a model's name. Got {value!r}.")


def _thinking(name: str, value: Any) -> None:
    check_keys(name, thinking := _as_thinking(value), Thinking)
    check_choice(f"{name}'s effort", thinking.get("effort", "none"), get_args(Effort))
    check_count(f"{name}'s budget_tokens", thinking.get("budget_tokens", 0), 0)


def _temperature(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 2:
        raise ValueError(f"{name} must be a number from 0 to 2. Got {value!r}.")


def _amount(*, may_be_zero: bool) -> Callable[[str, Any], None]:
    def check(name: str, value: Any) -> None:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not (is_number and (value >= 0 if may_be_zero else value > 0)):
            least = "0 or more" if may_be_zero else "above 0"
            raise ValueError(f"{name} must be a number, {least}. Got {value!r}.")

    return check


def _budget(name: str, value: Any) -> None:
    if not isinstance(value, Budget):
        raise TypeError(f"{name} takes a thinkwell.Budget, such as Budget(cost=5). Got {value!r}.")


def _cache(name: str, value: Any) -> None:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f'{name} must be a path, such as "answers.db". Got {value!r}.')


def _log(name: str, value: Any) -> None:
    if inspect.iscoroutinefunction(value):
        raise TypeError(f"{name} takes a plain function. Nothing would await an async one.")
    if not (isinstance(value, str | os.PathLike) or callable(value)):
        raise TypeError(
            f'{name} takes a path, such as "runs.jsonl", or a function of a Run. Got {value!r}.'
        )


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


#: The other options are checked as they are made into something, such as `tools` and `prices`.
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "api_key": check_text,
    "base_url": check_text,
    "budget": _budget,
    "cache": _cache,
    "cache_mode": _one_of(CacheMode),
    "context_window": _at_least(1),
    "continuation_token": check_text,
    "data_handling": _data_handling,
    "env": check_env,
    "give_up": _switch,
    "instructions": check_text,
    "log": _log,
    "max_iterations": _at_least(1),
    "max_output_tokens": _at_least(1),
    "max_wait": _amount(may_be_zero=True),
    "model": _model,
    "native_tools": _native_tools,
    "previous_response_id": check_text,
    "prompt_cache": _prompt_cache,
    "requests_per_minute": _amount(may_be_zero=False),
    "response_format": _response_format,
    "retries": _at_least(0),
    "sandbox": _switch,
    "share_process": _switch,
    "skip_context_limit_check": _switch,
    "temperature": _temperature,
    "thinking": _thinking,
    "timeout": check_seconds,
    "tool_choice": _tool_choice,
    "tool_errors": _one_of(ToolErrors),
    "vendor_options": _vendor_options,
}
