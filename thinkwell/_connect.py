"""Starts the backend that a configuration names, and gives each part its own settings."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from ._backends.seam import Backend, Capabilities
from ._config import Config
from ._edits import Workshop
from ._errors import UnsupportedError
from ._keywords import DEFAULTS
from ._runs.recorder import log_when_over
from ._runtime.host import current_folder
from ._schema import load_validator
from ._turns.engine import Engine
from ._turns.spending import check_measurable

if TYPE_CHECKING:
    from ._cache import Cache

#: While `testing.fake` is in force, its backend stands in for every other.
stand_ins: list[Callable[[], Backend]] = []


def connect(config: Config) -> "tuple[Engine, Cache | None]":
    workshop = Workshop(config.own_files)
    if stand_ins:  # A scripted answer must never be cached.
        return _engine(stand_ins[-1](), config, workshop), None
    (capabilities, start), cache = _find(config), None
    if config.cache is not None:
        from ._cache import Cache, Identity, NoAgent  # sqlite3 is slow to import.

        server = config.base_url or config.env.get("OPENAI_BASE_URL")
        agent = Identity(
            config.name,
            config.cmd,
            server,
            config.policy.kinds,
            config.instructions,
            config.headers or {},
        )
        cache = Cache(config.cache, config.cache_mode, agent)
        if config.cache_mode == "replay":
            return _engine(NoAgent(capabilities), config, workshop), cache
    with ExitStack() as on_failure:
        on_failure.callback(workshop.close)
        backend = start(config, workshop)
        on_failure.callback(backend.close)
        backend.check(config.options)
        if capabilities.starts_slowly:
            load_validator()
        backend.wait_until_ready()
        if config.budget:
            check_measurable([config.budget], config.pricer, backend.capabilities)
        engine = _engine(backend, config, workshop)
        on_failure.pop_all()
    return engine, cache


def _find(config: Config) -> tuple[Capabilities, Callable[[Config, Workshop], Backend]]:
    """What the backend will be able to do, and the function that imports and starts it."""
    from ._backends.models.connectors import CONNECTORS

    if (name := config.name) in CONNECTORS:
        return CONNECTORS[name].capabilities, _start_model
    from ._backends.acp.agents import AGENTS
    from ._backends.acp.profile import CAPABILITIES

    if name in AGENTS or (name is None and config.cmd is not None):
        return CAPABILITIES, _start_agent
    problem = "Say which agent to open" if name is None else f"There is no agent {name!r}"
    raise ValueError(
        f"{problem}. Pass one of these names to open(), or set THINKWELL_AGENT to it: "
        f"{', '.join([*AGENTS, *CONNECTORS])}. For any other ACP program, pass cmd=."
    )


def _start_agent(config: Config, workshop: Workshop) -> Backend:
    from ._backends.acp.agents import find_agent
    from ._backends.acp.backend import AcpBackend
    from ._backends.acp.launch import LaunchConfig

    for name in ("api_key", "base_url", "headers", "context_window", "max_iterations"):
        if getattr(config, name) != DEFAULTS[name]:
            raise UnsupportedError(f"A coding agent has settings of its own. Leave out {name}=.")
    env = config.environment()
    launch = LaunchConfig(
        *find_agent(config.name, config.cmd, env.get("PATH", os.defpath)),
        inherited=env,
        cwd=current_folder(),
        timeout=config.timeout,
        policy=config.policy,
        writable=config.writable,
        share_process=config.share_process,
        copies=partial(workshop.folder, "copies") if "edit" in config.policy.kinds else None,
    )
    return AcpBackend(launch)


def _start_model(config: Config, workshop: Workshop) -> Backend:
    from ._backends.models.backend import ModelBackend
    from ._backends.models.connectors import CONNECTORS
    from ._backends.models.loop import Limits
    from ._backends.models.provider import Access

    if config.cmd is not None:
        raise ValueError(
            f"{config.name} is a model connector, and runs no command. Leave out cmd=."
        )
    connector, model = CONNECTORS[str(config.name)], config.options.get("model")
    env, headers = config.environment(), config.headers or {}
    access = Access(model, env, config.api_key, config.base_url, config.timeout, headers)
    limits = Limits(config.context_window, config.max_iterations)
    return ModelBackend(connector.start(access), connector.capabilities, limits)


def _engine(backend: Backend, config: Config, workshop: Workshop) -> Engine:
    return Engine(
        backend,
        name=config.name or "custom",
        options=config.options,
        tools=config.tools,
        instructions=config.instructions,
        policy=config.policy,
        stop_at_result=config.stop_at_result,
        budget=config.budget,
        pricer=config.pricer,
        watchers=[partial(log_when_over, write=config.log)] if config.log is not None else [],
        workshop=workshop,
    )
