"""From an agent's name and options to a running backend, and the engine around it."""

import os
from collections.abc import Callable, Mapping, Set
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ._backends.limiter import Limiter
from ._backends.seam import Backend, Capabilities
from ._budgets.prices import read_prices
from ._edits import EditTempDir
from ._errors import UnsupportedError
from ._options import (
    AGENT_DEFAULTS,
    AgentOptions,
    for_backend,
    read_agent_options,
)
from ._plans.execution import Fallback, Storage
from ._plans.plan import Thinker
from ._records.recorder import log_when_over
from ._runtime.host import current_folder, environment_for_children
from ._sandbox.policy import Policy
from ._schema import load_validator
from ._tools.tool import tools_from
from ._turns.engine import Engine, OneOff, Watcher
from ._util.arguments import check_headers, check_paths
from ._util.json import Json
from ._util.secrets import names_a_secret, without_login
from ._util.text import paragraphs

if TYPE_CHECKING:
    from ._backends.models.provider import Access
    from ._cache import Cache, Identity


class StandIn(NamedTuple):
    """While `testing.fake` is in force, these take the place of every backend and cache file."""

    #: It is told whether the real agent would read files.
    backend: Callable[[bool], Backend]
    memory: Callable[[], dict[Any, Any]]


stand_ins: list[StandIn] = []


def connect(
    name: str | None, model: str | None, given: Mapping[str, Any]
) -> tuple[Engine, Storage]:
    # All that can be wrong with the options is found before anything starts.
    options = read_agent_options(model, given)
    policy, tools = _policy(options), tools_from(options["tools"])
    pricing = None if (prices := options.get("prices")) is None else read_prices(prices)
    limiter = Limiter(options.get("requests_per_minute"), options.get("max_wait"))
    second = _check_fallback(options.get("fallback"), policy)
    watchers = [_logger(options["log"])] if "log" in options else []
    honoured = for_backend(options, {"model": model} if model else {})
    options["headers"] = check_headers(options.get("headers"))
    edits = EditTempDir(own_files := _own_files(options))

    with ExitStack() as on_failure:
        on_failure.callback(edits.close)
        if stand_ins:
            from ._backends.models.connectors import CONNECTORS

            cache = _open_cache(name, options, policy, own_files)
            backend = stand_ins[-1].backend(name not in CONNECTORS and bool(policy.kinds))
        else:
            capabilities, is_model = _look_up(name, options)
            cache = _open_cache(name, options, policy, own_files)
            if options["cache_mode"] == "replay":
                from ._cache import NoAgent

                backend = NoAgent(capabilities)
            elif is_model:
                backend = _start_model(str(name), model, options, limiter)
            else:
                backend = _start_agent(name, options, policy, edits, own_files)
        on_failure.callback(backend.close)
        backend.check(honoured)
        if backend.capabilities.starts_slowly:
            load_validator()
        backend.wait_until_ready()
        engine = Engine(
            backend,
            name=name or "custom",
            options=honoured,
            tools=tools,
            instructions=options.get("instructions"),
            policy=policy,
            stop_at_result=options["stop_at_result"],
            budget=options.get("budget"),
            pricing=pricing,
            limiter=limiter,
            watchers=watchers,
            on_close=edits.close,
        )
        storage = Storage(cache, edits, partial(_borrow_cache, name, options, policy))
        if second:
            storage = storage._replace(fallback=_adopt(second, engine, cache, own_files))
        on_failure.pop_all()
    return engine, storage


def _check_fallback(agent: object, policy: Policy) -> Fallback | None:
    if agent is None:
        return None
    if not (isinstance(agent, Thinker) and isinstance(agent._scope, OneOff) and agent._storage):
        raise TypeError(f'fallback takes an open agent, such as open("codex"). Got {agent!r}.')
    second = Fallback(agent._scope, agent._storage)
    link: Fallback | None = second
    while link:
        engine = link.scope.engine
        if engine.closed:
            raise ValueError(
                f"The fallback {engine.name} is closed. Keep it open while this one is."
            )
        if engine.capabilities.has_files and (keyword := engine.policy.excess_over(policy)):
            raise ValueError(
                f"The fallback {engine.name} may do more than this agent may, by its {keyword}=. "
                "Open both with the same."
            )
        link = link.storage.fallback
    return second


def _adopt(second: Fallback, first: Engine, cache: "Cache | None", own_files: Set[str]) -> Fallback:
    """It, and its own fallbacks, get the first agent's instructions, and share its cache file."""
    engine, storage = second.scope.engine, second.storage
    try:
        engine.check_can_measure(first.budgets, engine.options)
    except UnsupportedError as error:
        raise UnsupportedError(f"The fallback {engine.name} shares the budget. {error}") from None
    texts = dict.fromkeys([engine.instructions or "", first.instructions or ""])
    scope = OneOff(engine, paragraphs(*texts))
    first.redact |= engine.redact
    storage.edits.own_files |= own_files
    if lender := cache or storage.cache:
        engine.backend.watch_origin()
        storage = storage._replace(cache=storage.borrow_cache(lender, scope.instructions))
    return Fallback(
        scope,
        storage._replace(
            fallback=storage.fallback and _adopt(storage.fallback, first, cache, own_files)
        ),
    )


def split_name(name: str, model: str | None = None) -> tuple[str, str | None]:
    """Read "agent" or "agent:model"."""
    if not isinstance(name, str):
        raise TypeError(f"An agent's name is a string. To run {name!r}, pass it as cmd=.")
    agent, _, named_model = name.partition(":")
    if named_model and model not in (None, named_model):
        raise ValueError(f"{name!r} and model={model!r} name different models. Give just one.")
    return agent, named_model or model


def _policy(options: AgentOptions) -> Policy:
    readable, writable = options.get("readable"), options.get("writable")
    return Policy(
        options["permissions"],
        () if readable is None else check_paths("readable", readable, takes_files=True),
        None if writable is None else check_paths("writable", writable),
        uses_sandbox=options["sandbox"],
    )


def _look_up(name: str | None, options: AgentOptions) -> tuple[Capabilities, bool]:
    """What the backend will be able to do, and whether it is a model's."""
    from ._backends.models.connectors import CONNECTORS

    if name in CONNECTORS:
        return CONNECTORS[name].capabilities, True
    from ._backends.acp.agents import AGENTS
    from ._backends.acp.profile import CAPABILITIES

    if name in AGENTS or (name is None and "cmd" in options):
        return CAPABILITIES, False
    problem = "Say which agent to open" if name is None else f"There is no agent {name!r}"
    raise ValueError(
        f"{problem}. Pass one of these names to open(), or set THINKWELL_AGENT to it: "
        f"{', '.join([*AGENTS, *CONNECTORS])}. For any other ACP program, pass cmd=."
    )


def _start_agent(
    name: str | None, options: AgentOptions, policy: Policy, edits: EditTempDir, own_files: Set[str]
) -> Backend:
    from ._backends.acp.agents import find_agent
    from ._backends.acp.backend import AcpBackend
    from ._backends.acp.launch import LaunchConfig

    for keyword in ("api_key", "base_url", "headers", "context_window", "max_iterations"):
        if options.get(keyword) != AGENT_DEFAULTS.get(keyword):
            raise UnsupportedError(f"A coding agent has settings of its own. Leave out {keyword}=.")
    env = _environment(options)
    launch = LaunchConfig(
        *find_agent(name, options.get("cmd"), env.get("PATH", os.defpath)),
        inherited=env,
        cwd=current_folder(),
        timeout=options["timeout"],
        policy=policy,
        share_process=options.get("share_process"),
        copies=partial(edits.folder, "copies") if "edit" in policy.kinds else None,
        is_cached="cache" in options,
        own_files=own_files,
    )
    return AcpBackend(launch)


def _start_model(name: str, model: str | None, options: AgentOptions, limiter: Limiter) -> Backend:
    from ._backends.models.backend import ModelBackend
    from ._backends.models.connectors import CONNECTORS
    from ._backends.models.loop import Limits

    if "cmd" in options:
        raise ValueError(f"{name} is a model connector, and runs no command. Leave out cmd=.")
    access = replace(_access(model, options), limiter=limiter)
    limits = Limits(options.get("context_window"), options["max_iterations"])
    return ModelBackend(CONNECTORS[name].start(access), CONNECTORS[name].capabilities, limits)


def _environment(options: AgentOptions) -> dict[str, str]:
    whole = {**environment_for_children(), **(options.get("env") or {})}
    return {key: value for key, value in whole.items() if value is not None}


def _access(model: str | None, options: AgentOptions) -> "Access":
    from ._backends.models.provider import Access

    return Access(
        model,
        _environment(options),
        options.get("api_key"),
        options.get("base_url"),
        options["timeout"],
        options["headers"] or {},
    )


def _own_files(options: AgentOptions) -> set[str]:
    """The real paths of the cache and the log, which change with every run."""
    given = [options.get("cache"), options.get("log")]
    paths = [os.path.expanduser(each) for each in given if isinstance(each, str | os.PathLike)]
    return {os.path.realpath(path) + ending for path in paths for ending in ("", "-journal")}


def _open_cache(
    name: str | None, options: AgentOptions, policy: Policy, own_files: Set[str]
) -> "Cache | None":
    if (path := options.get("cache")) is None:
        return None
    from ._cache import Backlog, Cache, MemoryStore, Store  # sqlite3 is slow to import.

    mode, agent = options["cache_mode"], _identity(name, options, policy)
    if stand_ins:
        return Cache(MemoryStore(path, stand_ins[-1].memory), mode, agent, own_files)
    return Cache(Backlog(Store(path, writes=mode != "replay")), mode, agent, own_files)


def _borrow_cache(
    name: str | None,
    options: AgentOptions,
    policy: Policy,
    lender: "Cache",
    instructions: str | None,
) -> "Cache":
    return lender.for_agent(_identity(name, options, policy)._replace(instructions=instructions))


def _identity(name: str | None, options: AgentOptions, policy: Policy) -> "Identity":
    from ._backends.models.connectors import CONNECTORS
    from ._cache import Identity

    if name in CONNECTORS:
        route = CONNECTORS[str(name)].route(_access(None, options))
    else:
        route = _settings_in(options.get("env") or {})
    return Identity(
        name,
        options.get("cmd"),
        options.get("base_url") or (options.get("env") or {}).get("OPENAI_BASE_URL"),
        policy.kinds,
        policy.readable,
        options.get("instructions"),
        options["headers"] or {},
        route,
    )


def _settings_in(env: Mapping[str, str | None]) -> Json:
    """Those of the user's variables for an agent that are no key, and not about this machine."""
    return {
        f"${name}": without_login(value)
        for name, value in env.items()
        if value and not (names_a_secret(name) or os.path.isabs(value))
    }


def _logger(log: Any) -> Watcher:
    if isinstance(log, str | os.PathLike):
        from ._records.log_file import LogFile

        log = LogFile(log)
    return partial(log_when_over, write=log)
