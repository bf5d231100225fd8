"""All that `open()` and `Agent.create()` are told, in one value."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from ._tools.tool import Tool
from ._util.checks import check_choice, check_count, check_seconds, check_text
from ._util.command import Command
from ._values.options import CacheMode, Options
from ._values.permissions import READING, Policy


@dataclass(frozen=True, repr=False)  # It holds keys.
class Config:
    name: str | None
    options: Options
    cmd: Command | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    timeout: float | None = 120
    policy: Policy = field(default_factory=lambda: Policy("read"))
    stop_at_result: bool = True
    cache: str | os.PathLike[str] | None = None
    cache_mode: CacheMode = "use"
    tools: Sequence[Tool] = ()
    instructions: str | None = None
    writable: Sequence[str] | None = None
    share_process: bool | None = None
    # The rest is for model APIs.
    api_key: str | None = None
    base_url: str | None = None
    context_window: int | None = None
    max_iterations: int = 50

    def __post_init__(self) -> None:
        check_seconds("timeout", self.timeout)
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
        return {
            key: value for key, value in {**os.environ, **self.env}.items() if value is not None
        }

    def _check_cache(self) -> None:
        check_choice("cache_mode", self.cache_mode, get_args(CacheMode))
        if self.cache is None:
            if self.cache_mode != "use":
                raise ValueError(f"cache_mode={self.cache_mode!r} needs a file. Pass cache=.")
        elif not isinstance(self.cache, str | os.PathLike):
            raise TypeError(f'cache must be a path, such as "answers.db". Got {self.cache!r}.')
        elif not self.policy.kinds <= READING:
            raise ValueError(
                "A cached answer would skip the work that these permissions allow. Leave out "
                'cache=, or pass permissions="read" or "none".'
            )
