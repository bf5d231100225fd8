"""The keywords that `open()` and `Agent.create()` share."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from typing_extensions import TypedDict

from ._runs.run import Run
from ._runtime.programs import Command
from ._tools.tool import ToolSource
from ._values.budget import Budget
from ._values.options import (
    CacheMode,
    DataHandling,
    Effort,
    NativeTool,
    PromptCache,
    ResponseFormat,
    Thinking,
)
from ._values.permissions import Permissions
from ._values.prices import Prices

Function = TypeVar("Function", bound=Callable[..., Any])


class AgentOptions(TypedDict, total=False):
    """The keywords of `thinkwell.open()` and `Agent.create()`.

    For any agent:
        instructions: The system prompt.
        tools: Functions that `run`, `stream` and every plan may call.
        thinking: How hard the model reasons, from "none" to "max".
        env: Additions to the agent's environment. A value of None removes a variable.
        timeout: The seconds allowed for start-up, and for each session's creation.
        stop_at_result: End a one-off turn at its first valid result, to save a model request.
        cache: A SQLite file in which the answers of one-off plans are kept. With permissions
            beyond reading, only edits are.
        cache_mode: "use" the cache, "refresh" it by asking again, or only "replay" it.
        log: A file to which each finished run is added as a line of JSON, or a function of a `Run`.
        budget: A limit on all that the agent spends.
        prices: Dollars for a million tokens, or "auto". They give a cost where none is reported.

    For a coding agent:
        cmd: Any ACP program, as a list or as a string. It is never given to a shell.
        permissions: Which of its own tools it may use: "none", "read", "all", a set of ACP tool
            kinds, or a function from a `PermissionRequest` to a bool.
        writable: The only folders that the kernel lets it write in, besides its own state and
            temporary folders. `[]` is read-only. It needs Linux 6.2.
        share_process: Whether open sessions may share a process. By default they do only on the
            agents where that is known to be safe.

    For a model API:
        api_key, base_url: By default, the vendor's usual variables give them.
        headers: More HTTP headers, as for a gateway. Their values are treated as secrets.
        context_window: The model's limit in tokens, where Thinkwell's guess is wrong.
        max_iterations: The rounds of tool calls after which the model has to answer.

    The others are defaults for the options of `run` and `run_direct`.
    """

    instructions: str | None
    tools: Iterable[ToolSource]
    thinking: Effort | Thinking | None
    env: Mapping[str, str | None] | None
    timeout: float | None
    stop_at_result: bool
    cache: str | os.PathLike[str] | None
    cache_mode: CacheMode
    log: str | os.PathLike[str] | Callable[[Run[Any]], object] | None
    budget: Budget | None
    prices: Prices | Literal["auto"] | None
    cmd: Command | None
    permissions: Permissions
    writable: Iterable[str | os.PathLike[str]] | None
    share_process: bool | None
    api_key: str | None
    base_url: str | None
    headers: Mapping[str, str] | None
    context_window: int | None
    max_iterations: int
    temperature: float | None
    max_output_tokens: int | None
    response_format: ResponseFormat | None
    vendor_options: Mapping[str, Any] | None
    prompt_cache: PromptCache | None
    native_tools: Sequence[NativeTool] | None
    data_handling: DataHandling | None


DEFAULTS: dict[str, Any] = dict.fromkeys(AgentOptions.__annotations__) | {
    "tools": (),
    "timeout": 120,
    "stop_at_result": True,
    "cache_mode": "use",
    "permissions": "read",
    "max_iterations": 50,
}


def takes_agent_options(function: Function) -> Function:
    """Spell a function's `**options` out in its signature and its help, for a notebook."""
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    keywords = [
        options.replace(
            name=name, kind=options.KEYWORD_ONLY, default=DEFAULTS[name], annotation=kind
        )
        for name, kind in AgentOptions.__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
    meanings = (inspect.getdoc(AgentOptions) or "").partition("\n")[2]
    function.__doc__ = f"{inspect.getdoc(function)}\n{meanings}"
    return function
