"""The key of a plan: a hash of all that its answer depends on, and of nothing about this machine.

It leaves out Thinkwell's own wording, so that a release which rewords a prompt keeps its hits.
Any change to what is hashed loses every stored answer.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from thinkwell._config import Config
from thinkwell._plans.parts import PlanParts
from thinkwell._skills.shelf import skill_files
from thinkwell._skills.skill import LoadedSkill, Unreadable, read_text
from thinkwell._tools.tool import Tool
from thinkwell._turns.task import Task
from thinkwell._util.command import split_command
from thinkwell._util.json import Json
from thinkwell._util.secrets import without_authorizations

_SECRET_FLAG = re.compile(r"(^--?|[-_])(api[-_]?key|token|secret|password)$", re.IGNORECASE)
_WITHOUT_EFFECT = ("prompt_cache", "data_handling")


class Keys:
    def __init__(self, config: Config, folder: Path) -> None:
        self._folder = folder
        self._tools = config.tools
        server = config.base_url or config.env.get("OPENAI_BASE_URL")
        self._agent = {
            "name": config.name,
            "command": config.cmd and self._command(split_command(config.cmd)),
            # Such a server may answer with its one model, whatever name it is given.
            "server": server if config.name == "openai-compatible" else None,
            "permissions": sorted(config.policy.kinds),
            "instructions": config.instructions,
        }

    def of(self, request: PlanParts, task: Task) -> str:
        options = {k: v for k, v in task.prompt.options.items() if k not in _WITHOUT_EFFECT}
        facts = {
            "agent": self._agent,
            "options": without_authorizations(_canonical(options)),
            "cwd": request.cwd and self._relative(request.cwd),
            "text": request.text(),
            "images": [image.image_url for image in request.images],
            "schema": request.checker.schema,
            "tools": [_tool(tool) for tool in (*self._tools, *request.tools)],
            "skills": [_skill(skill) for skill in request.skills],
        }
        return hashlib.sha256(_canonical(facts).encode()).hexdigest()

    def _command(self, words: list[str]) -> list[str]:
        portable = [os.path.basename(words[0])]
        for before, word in pairwise(words):
            name, equals, value = word.partition("=") if "=" in word else (before, "", word)
            if _SECRET_FLAG.search(name):
                value = ""
            elif os.path.isabs(value) and Path(value).resolve().is_relative_to(self._folder):
                value = self._relative(value)
            portable.append(name + equals + value if equals else value)
        return portable

    def _relative(self, path: str) -> str:
        return Path(os.path.relpath(os.path.realpath(path), self._folder)).as_posix()


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=dict)


def _tool(tool: Tool) -> Json:
    return {
        "name": tool.spec.name,
        "description": tool.spec.description,
        "input": tool.spec.schema,
        "output": tool.output and tool.output.schema,
        "advertised": tool.advertised,
    }


def _skill(skill: LoadedSkill) -> Json:
    files = {}
    for name in skill_files(skill):
        assert skill.folder
        with suppress(Unreadable):  # Then the agent cannot read it either.
            files[name] = hashlib.sha256(read_text(skill.folder / name).encode()).hexdigest()
    return {
        "name": skill.name,
        "description": skill.description,
        "body": skill.body,
        "tools": [_tool(tool) for tool in skill.tools],
        "files": files,
    }
