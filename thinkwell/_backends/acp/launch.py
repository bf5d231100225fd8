"""Works out the command and the environment that start an agent."""

import os
import shutil
from typing import NamedTuple

from thinkwell._errors import AgentError, fatal
from thinkwell._util.command import Command, split_command
from thinkwell._values.permissions import Policy

from .profiles import AGENTS, Profile, profile_for_command


class Launch(NamedTuple):
    """Everything needed to start an agent's process, now or after a crash."""

    profile: Profile
    command: list[str]
    inherited: dict[str, str]
    cwd: str
    timeout: float | None
    #: Only to set the agent up so that it asks. Its requests are decided above the seam.
    policy: Policy

    @classmethod
    def of(
        cls,
        name: str | None,
        cmd: Command | None,
        env: dict[str, str],
        timeout: float | None,
        policy: Policy,
    ) -> "Launch":
        path = env.get("PATH", os.defpath)
        words = [] if cmd is None else split_command(cmd)
        profile = AGENTS[name] if name else profile_for_command(words)
        command = _locate(words, path) if words else usual_command(profile, path)
        return cls(profile, command, env, os.getcwd(), timeout, policy)

    def environment(self) -> dict[str, str]:
        env = dict(self.inherited)
        # A proxy would otherwise get the calls that are meant for the tool server.
        for spelling, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
            hosts = self.inherited.get(spelling) or self.inherited.get(other)
            env[spelling] = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
        self.profile.prepare(env, self.policy)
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
