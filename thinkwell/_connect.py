"""Starts the backend that a configuration names."""

from collections.abc import Callable

from ._backends.acp import AGENTS, start_agent
from ._backends.models import CONNECTORS, start_model
from ._backends.seam import Backend
from ._config import Config
from ._schema import load_validator
from ._turns.engine import Engine

#: While `testing.fake` is in force, its backend stands in for every other.
stand_ins: list[Callable[[], Backend]] = []


def connect(config: Config) -> Engine:
    if stand_ins:
        return Engine(stand_ins[-1](), config, None)  # A scripted answer must never be cached.
    start, cache = _starter(config), None
    if config.cache is not None:
        from ._cache import Cache, NoAgent  # sqlite3 is slow to import.

        cache = Cache(config)
        if config.cache_mode == "replay":
            return Engine(NoAgent(), config, cache)
    backend = start(config)
    try:
        backend.check(config.options)
        if not backend.is_model:
            load_validator()  # While the agent starts.
        backend.wait_until_ready()
    except BaseException:
        backend.close()
        raise
    return Engine(backend, config, cache)


def split_name(name: str, model: str | None = None) -> tuple[str, str | None]:
    """Read "agent" or "agent:model"."""
    if not isinstance(name, str):
        raise TypeError(f"An agent's name is a string. To run {name!r}, pass it as cmd=.")
    agent, _, named_model = name.partition(":")
    if named_model and model not in (None, named_model):
        raise ValueError(f"{name!r} and model={model!r} name different models. Give just one.")
    return agent, named_model or model


def _starter(config: Config) -> Callable[[Config], Backend]:
    name = config.name
    if name in AGENTS or (name is None and config.cmd is not None):
        return start_agent
    if name in CONNECTORS:
        return start_model
    problem = "Say which agent to open" if name is None else f"There is no agent {name!r}"
    raise ValueError(
        f"{problem}. Pass one of these names to open(), or set THINKWELL_AGENT to it: "
        f"{', '.join([*AGENTS, *CONNECTORS])}. For any other ACP program, pass cmd=."
    )
