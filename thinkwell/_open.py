"""From a name, a command or an environment override to an agent."""

import os
from collections.abc import Iterable, Mapping

from ._agent import Agent
from ._config import Config
from ._connect import connect, split_name
from ._util.checks import check_folders
from ._util.command import Command
from ._values.options import CacheMode, Effort, Thinking, model_options
from ._values.permissions import Permissions, Policy


def open(
    name: str | None = None,
    *,
    cmd: Command | None = None,
    env: Mapping[str, str | None] | None = None,
    timeout: float | None = 120,
    model: str | None = None,
    thinking: Effort | Thinking | None = None,
    permissions: Permissions = "read",
    writable: Iterable[str | os.PathLike[str]] | None = None,
    share_process: bool | None = None,
    stop_at_result: bool = True,
    cache: str | os.PathLike[str] | None = None,
    cache_mode: CacheMode = "use",
) -> Agent:
    """Start an agent, and block until it is ready.

    Args:
        name: A coding agent: "claude", "codex", "gemini", "opencode", "copilot", "kimi", "goose",
            "qwen", "kilo", "auggie" or "kiro". Or a model connector: "openai", "anthropic",
            "google", "openai-compatible", "ollama" or "local". Add ":MODEL" to choose the model.
        cmd: Any ACP program, as a list or as a string. It is never given to a shell.
        env: Additions to the agent's environment. A value of None removes a variable.
        timeout: The seconds allowed for start-up, and for each session's creation.
        model: The model that the agent uses.
        thinking: How hard the model reasons, from "none" to "max".
        permissions: Which of its own tools the agent may use: "none", "read", "all", a set of
            ACP tool kinds, or a function from a `PermissionRequest` to a bool.
        writable: The only folders that the kernel lets the agent write in, besides its own state
            and temporary folders. `[]` is read-only. It needs Linux 6.2.
        share_process: Whether open sessions may share a process. By default they do only on the
            agents where that is known to be safe.
        stop_at_result: End a one-off turn at its first valid result, to save a model request.
        cache: A SQLite file in which the answers of one-off plans are kept.
        cache_mode: "use" the cache, "refresh" it by asking again, or only "replay" it.

    `THINKWELL_AGENT_CMD`, and then `THINKWELL_AGENT`, win over `name` and `cmd`.
    """
    if name is not None:
        name, model = split_name(name, model)
    if override := os.environ.get("THINKWELL_AGENT_CMD", "").strip():
        if cmd != override:
            name, cmd, model, thinking = None, override, None, None
    elif override := os.environ.get("THINKWELL_AGENT", "").strip():
        other_name, other_model = split_name(override)
        if other_name != name:
            model, thinking = None, None
        name, cmd, model = other_name, None, other_model or model

    options = model_options(model, thinking)
    config = Config(
        name,
        options,
        cmd,
        env or {},
        timeout,
        Policy(permissions),
        stop_at_result,
        cache,
        cache_mode,
        writable=None if writable is None else check_folders("writable", writable),
        share_process=share_process,
    )
    return Agent(*connect(config))
