"""What an agent is started with, now or after a crash."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from thinkwell._errors import UnsupportedError
from thinkwell._values.permissions import Policy

from .process.process import Process, ProcessSpec
from .profile import Profile


@dataclass(frozen=True, repr=False)  # The environment holds keys.
class LaunchConfig:
    profile: Profile
    command: list[str]
    inherited: dict[str, str]
    cwd: str | None
    timeout: float | None
    policy: Policy
    writable: Sequence[str] | None
    #: The user's choice, if any.
    share_process: bool | None
    copies: Callable[[], Path] | None
    #: False for a wrapper that fails on the arguments which the profile adds.
    takes_arguments: bool = True

    def __post_init__(self) -> None:
        if self.share_process and self.profile.isolates_sessions is False:
            raise UnsupportedError(
                f"In a shared process, {self.profile.name} gives one session's answer to another. "
                "Leave out share_process=."
            )

    @property
    def shares_process(self) -> bool:
        chosen = self.share_process
        return bool(self.profile.isolates_sessions if chosen is None else chosen)

    @property
    def is_on_trial(self) -> bool:
        """Whether a process serves another session only where that is seen to be safe."""
        return self.profile.isolates_sessions is None and not self.shares_process

    def start(self) -> tuple[Process, ProcessSpec]:
        spec = ProcessSpec(list(self.command), self._environment(), "", self.policy, self.copies)
        try:
            spec.cwd = self.cwd if self.cwd and os.path.isdir(self.cwd) else spec.usual_folder()
            if self.writable is not None:
                from .process.confinement import confine  # ctypes is slow to import.

                confine(spec, self.writable, self.profile.state)
            self.profile.prepare(spec)
            if not self.takes_arguments:
                spec.command = list(self.command)
            return Process(spec), spec
        except BaseException:
            spec.scratch.remove()
            raise

    def _environment(self) -> dict[str, str]:
        env = dict(self.inherited)
        # A proxy would otherwise get the calls that are meant for the tool server.
        for spelling, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
            hosts = self.inherited.get(spelling) or self.inherited.get(other)
            env[spelling] = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
        return env
