"""The key of an answer: a hash of what was asked, and of nothing about this machine.

It leaves out Thinkwell's own wording, so that a release which rewords a prompt keeps its hits. Any
change to what is hashed loses every stored answer, so a new fact goes in `dependencies`.
"""

import os
import re
from collections.abc import Mapping, Sequence, Set
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from thinkwell._answers.plan_parts import PlanParts
from thinkwell._runtime.programs import Command, split_command
from thinkwell._sandbox.access import relative_name
from thinkwell._schema.references import wrap
from thinkwell._skills import LoadedSkill, file_digests
from thinkwell._tools.tool import Tool
from thinkwell._util.json import Json, canonical, digest
from thinkwell._util.secrets import is_secret, without_authorizations
from thinkwell._values.backend_options import Options
from thinkwell._values.items import Image, item_to_json

#: The flags whose values are left out. It is no guess, since a wrong one would join two agents.
_LOGIN_FLAG = re.compile(r"(^--?|[-_])(api[-_]?key|token|secret|password)$", re.IGNORECASE)
_WITHOUT_EFFECT = ("prompt_cache", "data_handling")


class Identity(NamedTuple):
    """What makes two agents the same."""

    name: str | None
    cmd: Command | None
    base_url: str | None
    allowed_kinds: Set[str]
    readable: Sequence[str]
    instructions: str | None
    headers: Mapping[str, str]
    #: What the key has only in part, such as the server's address, by its name for a person.
    route: Json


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
        if agent.readable:  # An answer from before a folder was opened must not be served after.
            self._agent["readable"] = sorted(map(self._portable, agent.readable))
        # A gateway may choose the model by a header.
        if routing := {k.lower(): v for k, v in agent.headers.items() if not is_secret(k, v)}:
            self._agent["headers"] = routing
        self.route = dict(agent.route)
        # Not every flag that ends in "token" is a login.
        flags = [part for word in split_command(agent.cmd or "-") for part in word.split("=", 1)]
        if settings := [
            pair for pair in pairwise(flags) if pair[0].endswith("token") and not is_secret(*pair)
        ]:
            self.route["the agent's command"] = settings

    def of(
        self, plan: PlanParts, agents_tools: Sequence[Tool], options: Options, workspace: Json
    ) -> str:
        """`workspace` has what the plan's workspace adds, such as the hash of an edit's files."""
        shaping = {name: value for name, value in options.items() if name not in _WITHOUT_EFFECT}
        attached = [each.content for each in plan.attachments]
        facts = {
            "agent": self._agent,
            "options": without_authorizations(canonical(shaping)),
            "cwd": plan.cwd and self._relative(plan.cwd),
            "text": plan.text(),
            "images": [each.image_url for each in attached if isinstance(each, Image)],
            "schema": plan.checker.schema,
            "tools": list(map(_of_tool, (*agents_tools, *plan.tools))),
            "skills": list(map(_of_skill, plan.skills)),
            **workspace,
        }
        if plan.examples:
            facts["examples"] = plan.examples
        if any(each.is_file for each in plan.attachments):
            facts["files"] = [
                (at, item_to_json(it.content)) for at, it in plan.placed_attachments()
            ]
        return digest(facts)

    def of_landing(self, plan_id: str, folder: Path) -> str:
        return digest({"plan": plan_id, "folder": self._relative(str(folder))})

    def _command(self, words: list[str]) -> list[str]:
        portable = [os.path.basename(words[0])]
        for before, word in pairwise(words):
            name, equals, value = word.partition("=") if "=" in word else (before, "", word)
            if _LOGIN_FLAG.search(name):
                value = ""
            elif os.path.isabs(value) and Path(value).resolve().is_relative_to(self._folder):
                value = self._relative(value)
            portable.append(name + equals + value if equals else value)
        return portable

    def _portable(self, path: str) -> str:
        if Path(path).is_relative_to(self._folder):
            return self._relative(path)
        home = os.path.realpath(os.path.expanduser("~"))
        return f"~{path.removeprefix(home)}" if Path(path).is_relative_to(home) else path

    def _relative(self, path: str) -> str:
        return relative_name(os.path.realpath(path), self._folder)


def _of_tool(tool: Tool) -> Json:
    takes = tool.input.schema
    return {
        "name": tool.spec.name,
        "description": tool.spec.description,
        "input": wrap(takes, tool.input_key) if tool.input_key else takes,
        "output": tool.output and tool.output.schema,
        "advertised": tool.advertised,
        **({"instructions": tool.instructions} if tool.instructions else {}),
    }


def _of_skill(skill: LoadedSkill) -> Json:
    return {
        "name": skill.name,
        "description": skill.description,
        "body": skill.body,
        "tools": list(map(_of_tool, skill.tools)),
        "files": file_digests(skill.folder) if skill.folder else {},
    }
