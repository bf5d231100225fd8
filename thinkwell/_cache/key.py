"""The key of an answer: a hash of all that it depends on, and of nothing about this machine.

Any change to what is hashed loses every stored answer.
"""

import os
from collections.abc import Mapping, Set
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from thinkwell._runtime.programs import Command, split_command
from thinkwell._turns.task import Task
from thinkwell._util.json import Json, canonical, digest
from thinkwell._util.secrets import is_secret, names_a_secret, without_authorizations

_WITHOUT_EFFECT = ("prompt_cache", "data_handling")


class Identity(NamedTuple):
    """What makes two agents the same."""

    name: str | None
    cmd: Command | None
    base_url: str | None
    allowed_kinds: Set[str]
    instructions: str | None
    headers: Mapping[str, str]


class Keys:
    def __init__(self, agent: Identity, folder: Path) -> None:
        self._folder = folder
        self._agent: Json = {
            "name": agent.name,
            "command": agent.cmd and self._command(split_command(agent.cmd)),
            # Such a server may answer with its one model, whatever name it is given.
            "server": agent.base_url if agent.name == "openai-compatible" else None,
            "permissions": sorted(agent.allowed_kinds),
            "instructions": agent.instructions,
        }
        # A gateway may choose the model by a header.
        if routing := {k.lower(): v for k, v in agent.headers.items() if not is_secret(k, v)}:
            self._agent["headers"] = routing

    def of(self, task: Task, fingerprint: Json) -> str:
        options = {k: v for k, v in task.prompt.options.items() if k not in _WITHOUT_EFFECT}
        facts = {
            "agent": self._agent,
            "options": without_authorizations(canonical(options)),
            "cwd": task.cwd and self._relative(task.cwd),
            **fingerprint,
        }
        return digest(facts)

    def _command(self, words: list[str]) -> list[str]:
        portable = [os.path.basename(words[0])]
        for before, word in pairwise(words):
            name, equals, value = word.partition("=") if "=" in word else (before, "", word)
            if name.startswith("-") and names_a_secret(name):  # A mere guess could join two agents.
                value = ""
            elif os.path.isabs(value) and Path(value).resolve().is_relative_to(self._folder):
                value = self._relative(value)
            portable.append(name + equals + value if equals else value)
        return portable

    def _relative(self, path: str) -> str:
        return Path(os.path.relpath(os.path.realpath(path), self._folder)).as_posix()
