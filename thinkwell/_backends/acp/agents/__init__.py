"""What is peculiar to each known agent. To add one, write its file and list it here."""

import os
import re
from collections.abc import Sequence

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
    program = os.path.splitext(os.path.basename(words[0]))[0]
    packages = {re.sub(r"(?<=.)@.*", "", word) for word in words[1:]}
    known = (p for p in AGENTS.values() if program == p.command[0] or p.package in packages)
    return next(known, Profile())


def profile_for_report(name: object) -> Profile | None:
    return next((profile for profile in AGENTS.values() if name in profile.reported_names), None)
