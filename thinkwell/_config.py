"""All that `open()` and `Agent.create()` are told, in one value."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ._options import Options, check_count, check_seconds, check_text
from ._permissions import Policy
from ._tools import Tool

Command: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True, repr=False)  # It holds keys.
class Config:
    name: str | None
    options: Options
    cmd: Command | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    timeout: float | None = 120
    policy: Policy = field(default_factory=lambda: Policy("read"))
    stop_at_result: bool = True
    tools: Sequence[Tool] = ()
    instructions: str | None = None
    # The rest is for model APIs.
    api_key: str | None = None
    base_url: str | None = None
    context_window: int | None = None
    max_iterations: int = 50

    def __post_init__(self) -> None:
        check_seconds("timeout", self.timeout)
        check_count("max_iterations", self.max_iterations, 1)
        if self.context_window is not None:
            check_count("context_window", self.context_window, 1)
        for name in ("instructions", "api_key", "base_url"):
            if (text := getattr(self, name)) is not None:
                check_text(name, text)
        for variable, value in self.env.items():
            if not isinstance(value, str | None):
                raise TypeError(f"env[{variable!r}] must be a string, or None to remove it.")

    def environment(self) -> dict[str, str]:
        return {
            key: value for key, value in {**os.environ, **self.env}.items() if value is not None
        }
