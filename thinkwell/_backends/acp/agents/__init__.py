"""What is peculiar to each known agent. To add one, write its file and list it here."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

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


def profile_for_command(words: Sequence[str]) -> Profile:
    """A guess, which the agent's own report can correct."""
    return next((profile for profile in AGENTS.values() if _starts(words, profile)), Profile())


def profile_for_report(name: object) -> Profile | None:
    return next((profile for profile in AGENTS.values() if name in profile.reported_names), None)


def _starts(words: Sequence[str], profile: Profile) -> bool:
    """Whether a command runs this agent: itself, after a word such as `env`, or by its package."""
    last_words = tuple(map(os.path.basename, words[-len(profile.command) :]))
    if Path(words[0]).stem == profile.command[0] or last_words == profile.command:
        return True
    package = re.compile(rf"(.*/node_modules/)?{re.escape(profile.package or '')}([@/].*)?")
    return bool(profile.package) and any(map(package.fullmatch, words[1:]))
