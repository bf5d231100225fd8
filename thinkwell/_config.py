"""All that `open()` and `Agent.create()` are told, in one value."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, get_args

from ._calls.options import read_options
from ._keywords import DEFAULTS, AgentOptions
from ._runs.run import Run
from ._runtime.host import environment_for_children
from ._runtime.programs import Command
from ._tools.tool import Tool, tools_from
from ._util.arguments import (
    check_choice,
    check_count,
    check_folders,
    check_headers,
    check_keys,
    check_seconds,
    check_text,
)
from ._values.budget import Budget, check_budget
from ._values.options import CacheMode, Options
from ._values.permissions import Policy
from ._values.prices import Pricer, pricer_for


@dataclass(frozen=True, repr=False)  # It holds keys.
class Config:
    name: str | None
    options: Options
    policy: Policy
    pricer: Pricer | None
    instructions: str | None
    tools: Sequence[Tool]
    env: Mapping[str, str | None]
    timeout: float | None
    stop_at_result: bool
    cache: str | os.PathLike[str] | None
    cache_mode: CacheMode
    log: Callable[[Run[Any]], object] | None
    #: The paths of the cache and the log.
    own_files: Sequence[str | os.PathLike[str]]
    budget: Budget | None
    # For coding agents.
    cmd: Command | None
    writable: Sequence[str] | None
    share_process: bool | None
    # For model APIs.
    api_key: str | None
    base_url: str | None
    headers: Mapping[str, str] | None
    context_window: int | None
    max_iterations: int

    @classmethod
    def of(cls, name: str | None, model: str | None, keywords: Mapping[str, Any]) -> "Config":
        check_keys("An agent", keywords, AgentOptions)
        given = {**DEFAULTS, **keywords}
        writable, prices = given["writable"], given["prices"]
        given |= {
            "name": name,
            "options": read_options({**given, "model": model}),
            "policy": Policy(given["permissions"]),
            "pricer": None if prices is None else pricer_for(prices),
            "tools": tools_from(given["tools"]),
            "env": given["env"] or {},
            "log": _log(given["log"]),
            "own_files": [
                path
                for path in (given["cache"], given["log"])
                if isinstance(path, str | os.PathLike)
            ],
            "writable": None if writable is None else check_folders("writable", writable),
            "headers": check_headers(given["headers"]),
        }
        return cls(**{field.name: given[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        check_seconds("timeout", self.timeout)
        check_budget(self.budget)
        check_choice("share_process", self.share_process, (True, False, None))
        check_count("max_iterations", self.max_iterations, 1)
        if self.context_window is not None:
            check_count("context_window", self.context_window, 1)
        for name in ("instructions", "api_key", "base_url"):
            if (text := getattr(self, name)) is not None:
                check_text(name, text)
        for variable, value in self.env.items():
            if not isinstance(value, str | None):
                raise TypeError(f"env[{variable!r}] must be a string, or None to remove it.")
        self._check_cache()

    def environment(self) -> dict[str, str]:
        whole = {**environment_for_children(), **self.env}
        return {key: value for key, value in whole.items() if value is not None}

    def _check_cache(self) -> None:
        check_choice("cache_mode", self.cache_mode, get_args(CacheMode))
        if self.cache is None:
            if self.cache_mode != "use":
                raise ValueError(f"cache_mode={self.cache_mode!r} needs a file. Pass cache=.")
        elif not isinstance(self.cache, str | os.PathLike):
            raise TypeError(f'cache must be a path, such as "answers.db". Got {self.cache!r}.')


def split_name(name: str, model: str | None = None) -> tuple[str, str | None]:
    """Read "agent" or "agent:model"."""
    if not isinstance(name, str):
        raise TypeError(f"An agent's name is a string. To run {name!r}, pass it as cmd=.")
    agent, _, named_model = name.partition(":")
    if named_model and model not in (None, named_model):
        raise ValueError(f"{name!r} and model={model!r} name different models. Give just one.")
    return agent, named_model or model


def _log(log: object) -> Callable[[Run[Any]], object] | None:
    if isinstance(log, str | os.PathLike):
        from ._runs.log_file import LogFile

        return LogFile(log)
    if inspect.iscoroutinefunction(log):
        raise TypeError("log takes a plain function. Nothing would await an async one.")
    if log is None or callable(log):
        return log
    raise TypeError(f'log takes a path, such as "runs.jsonl", or a function of a Run. Got {log!r}.')
