"""From a name, a command or an environment override to an agent."""

import os
from typing import Any

from typing_extensions import Unpack

from ._agent import Agent
from ._config import Config, split_name
from ._connect import connect
from ._keywords import AgentOptions, takes_agent_options

#: What was meant for another agent. Above all, no key may reach another vendor.
_SET_ASIDE = ("thinking", "api_key", "base_url", "headers", "context_window", "vendor_options")


@takes_agent_options
def open(
    name: str | None = None, *, model: str | None = None, **options: Unpack[AgentOptions]
) -> Agent:
    """Start an agent, and block until it is ready.

    `THINKWELL_AGENT_CMD`, and then `THINKWELL_AGENT`, win over `name` and `cmd`.

    Args:
        name: A coding agent: "claude", "codex", "gemini", "opencode", "copilot", "kimi", "goose",
            "qwen", "kilo", "auggie" or "kiro". Or a model connector: "openai", "anthropic",
            "google", "openai-compatible", "ollama" or "local". Add ":MODEL" to choose the model.
        model: The model that the agent uses.
    """
    given: dict[str, Any] = dict(options)
    if name is not None:
        name, model = split_name(name, model)
    if override := os.environ.get("THINKWELL_AGENT_CMD", "").strip():
        if given.get("cmd") != override:
            name, model, given = None, None, {**_for_another_agent(given), "cmd": override}
    elif override := os.environ.get("THINKWELL_AGENT", "").strip():
        other_name, other_model = split_name(override)
        if other_name != name:
            model, given = None, _for_another_agent(given)
        name, model, given = other_name, other_model or model, {**given, "cmd": None}
    return Agent(*connect(Config.of(name, model, given)))


def _for_another_agent(given: dict[str, Any]) -> dict[str, Any]:
    its_own = _SET_ASIDE if given.get("prices") == "auto" else (*_SET_ASIDE, "prices")
    return {keyword: value for keyword, value in given.items() if keyword not in its_own}
