"""What is peculiar to each known agent. To add one, write its file and list it here."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from thinkwell._errors import AgentError, fatal
from thinkwell._runtime.programs import Command, split_command

from ..profile import Profile
from .auggie import Auggie
from .claude import Claude
from .codex import Codex
from .copilot import Copilot
from .gemini import Gemini
from .goose import Goose
from .kilo import Kilo
from .kimi import Kimi
from .kiro import Kiro
from .opencode import OpenCode
from .qwen import Qwen

_KNOWN = (Claude, Codex, Gemini, OpenCode, Copilot, Kimi, Goose, Qwen, Kilo, Auggie, Kiro)
AGENTS = {profile.name: profile() for profile in _KNOWN}


def find_agent(name: str | None, cmd: Command | None, path: str) -> tuple[Profile, list[str]]:
    """The profile and the whole command for a name or a command. `path` is as PATH."""
    words = [] if cmd is None else split_command(cmd)
    profile = AGENTS[name] if name else _profile_for_command(words)
    return profile, _locate(words, path) if words else _usual_command(profile, path)


def profile_for_report(name: object) -> Profile | None:
    return next((profile for profile in AGENTS.values() if name in profile.reported_names), None)


def _profile_for_command(words: Sequence[str]) -> Profile:
    """A guess, which the agent's own report can correct."""
    return next((profile for profile in AGENTS.values() if _starts(words, profile)), Profile())


def _starts(words: Sequence[str], profile: Profile) -> bool:
    """Whether a command runs this agent: itself, after a word such as `env`, or by its package."""
    last_words = tuple(map(os.path.basename, words[-len(profile.command) :]))
    if Path(words[0]).stem == profile.command[0] or last_words == profile.command:
        return True
    package = re.compile(rf"(.*/node_modules/)?{re.escape(profile.package or '')}([@/].*)?")
    return bool(profile.package) and any(map(package.fullmatch, words[1:]))


def _usual_command(profile: Profile, path: str) -> list[str]:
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
