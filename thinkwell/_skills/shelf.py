"""The three tools through which an agent uses a plan's skills."""

import functools
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Annotated, Any

from thinkwell._backends.seam import ToolReply
from thinkwell._errors import shorten
from thinkwell._tools.tool import SKILL_TOOLS, BadCall, Tool, make_tool
from thinkwell._util.json import Json, to_text
from thinkwell._util.text import bullets, paragraphs, quote_block

from .skill import LoadedSkill, Unreadable, inside, list_files, read_text

_MOST_FILES = 200


class SkillShelf:
    """Serves a plan's skills. The docstrings of its three tools are what the agent reads."""

    def __init__(self, skills: Sequence[LoadedSkill]) -> None:
        self._skills = {skill.name: skill for skill in skills}

    def catalogue(self) -> str:
        opening = (
            "You have these skills. When one fits the task, first load its instructions by calling "
            "the `activate_skill` tool that takes a `skill_name`.\n"
        )
        entries = [f"{skill.name}: {skill.description}" for skill in self._skills.values()]
        return opening + "".join(quote_block(entry, "skill").text for entry in entries)

    def tools(self) -> list[Tool]:
        return [
            _template(name)._replace(handler=_by_keywords(getattr(self, name)))
            for name in SKILL_TOOLS
        ]

    def activate_skill(self, skill_name: str) -> str:
        """Load a skill's instructions, with a list of its files and tools."""
        skill = self._find(skill_name)
        files = list(islice(list_files(skill.folder), _MOST_FILES + 1)) if skill.folder else []
        if len(files) > _MOST_FILES:
            files[-1] = "(and more)"
        tools = [
            f"{name}: {description}\n  Input: {to_text(schema)}"
            for name, description, schema in (tool.spec for tool in skill.tools)
        ]
        return paragraphs(
            skill.body,
            bullets("Files, for `read_skill_file`:", files),
            bullets("Tools, for `call_skill_tool`:", tools),
        )

    def read_skill_file(
        self, skill_name: str, path: Annotated[str, "Relative to the skill's folder"]
    ) -> str:
        """Read a text file that belongs to a skill."""
        folder = self._find(skill_name).folder
        try:
            if folder is None:
                raise Unreadable("this skill has no files")
            if "\0" in path or not (file := inside(folder, path)):
                raise Unreadable("it is outside the skill's folder")
            return read_text(file)
        except Unreadable as reason:
            raise BadCall(f"Cannot read {shorten(path)!r}: {reason}.") from None

    def call_skill_tool(
        self, skill_name: str, tool_name: str, input: dict[str, Any] | None = None
    ) -> ToolReply:
        """Call a tool that belongs to a skill."""
        tools = {tool.spec.name: tool for tool in self._find(skill_name).tools}
        if tool_name not in tools:
            offered = ", ".join(tools) or "none"
            raise BadCall(f"This skill has no tool {shorten(tool_name)!r}. It has: {offered}.")
        return tools[tool_name](input or {})

    def _find(self, name: str) -> LoadedSkill:
        if name not in self._skills:
            offered = ", ".join(self._skills)
            raise BadCall(f"There is no skill {shorten(name)!r}. There are: {offered}.")
        return self._skills[name]


@functools.cache
def _template(name: str) -> Tool:
    """One of the three tools, made once, since its schema is the same for every shelf."""
    return make_tool([getattr(SkillShelf(()), name)])._replace(advertised=False)


def _by_keywords(method: Callable[..., object]) -> Callable[[Json], object]:
    return lambda arguments: method(**arguments)
