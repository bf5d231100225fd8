"""From a name, a command or an environment override to an agent."""

import os
from collections.abc import Mapping

from ._acp import AGENTS, Command, split_command, start_agent
from ._agent import Agent
from ._engine import Engine
from ._options import Effort, Thinking, check_seconds, model_options
from ._permissions import Permissions, Policy
from ._schema import load_validator


def open(
    name: str | None = None,
    *,
    cmd: Command | None = None,
    env: Mapping[str, str | None] | None = None,
    timeout: float | None = 120,
    model: str | None = None,
    thinking: Effort | Thinking | None = None,
    permissions: Permissions = "read",
    stop_at_result: bool = True,
) -> Agent:
    """Start an agent, and block until it is ready.

    Args:
        name: "claude", "codex", "gemini", "kiro", "opencode" or "auggie". Add ":MODEL" to choose
            the model.
        cmd: Any ACP program, as a list or as a string. It is never given to a shell.
        env: Additions to the agent's environment. A value of None removes a variable.
        timeout: The seconds allowed for start-up, and for each session's creation.
        model: The model that the agent uses.
        thinking: How hard the model reasons, from "none" to "max".
        permissions: Which of its own tools the agent may use: "none", "read", "all", a set of
            ACP tool kinds, or a function from a `PermissionRequest` to a bool.
        stop_at_result: End a one-off turn at its first valid result, to save a model request.

    `THINKWELL_AGENT_CMD`, and then `THINKWELL_AGENT`, win over `name` and `cmd`.
    """
    name, model = _split(name, model)
    if override := os.environ.get("THINKWELL_AGENT_CMD", "").strip():
        if cmd is None or split_command(cmd) != split_command(override):
            name, cmd, model, thinking = None, override, None, None
    elif override := os.environ.get("THINKWELL_AGENT", "").strip():
        other_name, other_model = _split(override, None)
        if other_name != name:
            model, thinking = None, None
        name, cmd, model = other_name, None, other_model or model

    if name not in AGENTS and (name is not None or cmd is None):
        problem = "Say which agent to open" if name is None else f"There is no agent {name!r}"
        raise ValueError(
            f"{problem}. Pass one of these names to open(), or set THINKWELL_AGENT to it: "
            f"{', '.join(AGENTS)}. For any other ACP program, pass cmd=."
        )
    check_seconds("timeout", timeout)
    policy, options = Policy(permissions), model_options(model, thinking)
    backend = start_agent(name, cmd, env or {}, timeout, policy, stop_at_result)
    try:
        backend.check(options)
        load_validator()  # While the agent starts.
        backend.wait_until_ready()
    except BaseException:
        backend.close()
        raise
    return Agent(name or "custom", Engine(backend, policy, options, stop_at_result=stop_at_result))


def _split(name: str | None, model: str | None) -> tuple[str | None, str | None]:
    if name is None:
        return None, model
    if not isinstance(name, str):
        raise TypeError(f"An agent's name is a string. To run {name!r}, pass it as cmd=.")
    agent, _, named_model = name.partition(":")
    if named_model and model not in (None, named_model):
        raise ValueError(f"{name!r} and model={model!r} name different models. Give just one.")
    return agent, named_model or model
