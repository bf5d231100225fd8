"""Works out the command and the environment that start an agent, and starts it."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from thinkwell._errors import AgentError, UnsupportedError, fatal
from thinkwell._runtime.host import current_folder
from thinkwell._runtime.programs import Command, split_command
from thinkwell._values.permissions import Policy

from .agents import AGENTS, profile_for_command
from .process import Process
from .profile import Profile
from .start import Start


class Launch(NamedTuple):
    """Everything needed to start an agent's process, now or after a crash."""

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

    @classmethod
    def of(
        cls,
        name: str | None,
        cmd: Command | None,
        env: dict[str, str],
        *,
        timeout: float | None,
        policy: Policy,
        writable: Sequence[str] | None,
        share_process: bool | None,
        copies: Callable[[], Path] | None,
    ) -> "Launch":
        path = env.get("PATH", os.defpath)
        words = [] if cmd is None else split_command(cmd)
        profile = AGENTS[name] if name else profile_for_command(words)
        command = _locate(words, path) if words else usual_command(profile, path)
        launch = cls(
            profile,
            command,
            env,
            current_folder(),
            timeout,
            policy,
            writable,
            share_process,
            copies,
        )
        return launch.with_profile(profile)

    def with_profile(self, profile: Profile) -> "Launch":
        if self.share_process and profile.isolates_sessions is False:
            raise UnsupportedError(
                f"In a shared process, {profile.name} gives one session's answer to another. "
                "Leave out share_process=."
            )
        return self._replace(profile=profile)

    @property
    def shares_process(self) -> bool:
        chosen = self.share_process
        return bool(self.profile.isolates_sessions if chosen is None else chosen)

    @property
    def is_on_trial(self) -> bool:
        """Whether a process serves another session only where that is seen to be safe."""
        return self.profile.isolates_sessions is None and not self.shares_process

    def start(self) -> tuple[Process, Start]:
        start = Start(list(self.command), self._environment(), "", self.policy, self.copies)
        try:
            start.cwd = self.cwd if self.cwd and os.path.isdir(self.cwd) else start.usual_folder()
            if self.writable is not None:
                from .confinement import confine  # ctypes is slow to import.

                confine(start, self.writable, self.profile)
            self.profile.prepare(start)
            if not self.takes_arguments:
                start.command = list(self.command)
            return Process(start), start
        except BaseException:
            start.scratch.remove()
            raise

    def _environment(self) -> dict[str, str]:
        env = dict(self.inherited)
        # A proxy would otherwise get the calls that are meant for the tool server.
        for spelling, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
            hosts = self.inherited.get(spelling) or self.inherited.get(other)
            env[spelling] = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
        return env

    def __repr__(self) -> str:
        return f"<Launch {self.profile.name}>"  # The environment holds keys.


def usual_command(profile: Profile, path: str) -> list[str]:
    program, *arguments = profile.command
    if found := shutil.which(program, path=path):
        return [os.path.abspath(found), *arguments]
    if profile.package and profile.runs_by_npx and (npx := shutil.which("npx", path=path)):
        return [os.path.abspath(npx), "-y", profile.package, *arguments]
    missing = f"neither `{program}` nor `npx` is" if profile.runs_by_npx else f"`{program}` is not"
    raise fatal(AgentError(f"Cannot start {profile.name}: {missing} on PATH. {profile.install}"))


def _locate(words: list[str], path: str) -> list[str]:
    program, *arguments = words
    if found := shutil.which(os.path.expanduser(program), path=path):
        return [os.path.abspath(found), *arguments]
    problem = "is not executable" if os.path.exists(program) else "was not found on PATH"
    advice = "Install it, or check cmd= and THINKWELL_AGENT_CMD."
    if program == "npx":
        advice = "Install Node.js, which has it."
    raise fatal(AgentError(f"Cannot start the agent: `{program}` {problem}. {advice}"))
