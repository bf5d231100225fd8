"""Loads a skill, from a folder or from code."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from thinkwell._errors import SkillError, shorten
from thinkwell._tools.tool import Tool, ToolSource, tools_from

from .files import Unreadable, read_text
from .front_matter import read_front_matter

log = logging.getLogger("thinkwell")

_NAME_LIMIT = 64
_DESCRIPTION_LIMIT = 1024


@dataclass(frozen=True)
class Skill:
    """A skill that is defined in code.

    The prompt carries only `name` and `description`; the agent reads `body` if it activates the
    skill. Each of `tools` is a function, or a dict of `name`, `description` and `handler`.
    """

    name: str
    description: str
    body: str
    tools: Sequence[ToolSource] = ()

    def __post_init__(self) -> None:
        for field in ("name", "description", "body"):
            if not isinstance(value := getattr(self, field), str):
                raise SkillError(f"A skill's {field} must be a string. Got {value!r}.")
        if fault := _fault(self.name, self.description):
            raise SkillError(f"The skill {shorten(self.name)!r} is invalid: {fault}.")
        if not isinstance(self.tools, Iterable):
            raise SkillError(f"A skill's tools must be a list. Got {self.tools!r}.")
        object.__setattr__(self, "tools", tuple(self.tools))


SkillSource: TypeAlias = str | os.PathLike[str] | Skill | Mapping[str, Any]


class LoadedSkill(NamedTuple):
    name: str
    description: str
    body: str
    tools: tuple[Tool, ...] = ()
    folder: Path | None = None


def load_skill(source: SkillSource) -> LoadedSkill:
    if isinstance(source, str | os.PathLike):
        return _load_stored(Path(os.path.expanduser(source)).absolute())
    if isinstance(source, Mapping):
        if source.keys() - {"tools"} != {"name", "description", "body"}:
            raise SkillError(
                "A skill's dict has the keys name, description, body and perhaps tools. "
                f"Got {', '.join(map(str, source))}."
            )
        source = Skill(**source)
    if not isinstance(source, Skill):
        raise TypeError(f"skill() takes a path, a Skill or a dict. Got {source!r}.")
    try:
        tools = tools_from(source.tools)
    except (TypeError, ValueError) as error:
        raise SkillError(f"The skill {source.name!r} is invalid. {error}") from None
    return LoadedSkill(source.name, source.description, source.body, tools)


def find_skills(folder: str | os.PathLike[str]) -> list[str]:
    """The folders that have a `SKILL.md`. What is inside one of those belongs to its skill."""

    def refuse(error: OSError) -> None:
        raise SkillError(f"Cannot look for skills in {error.filename}: {error.strerror}.")

    found, seen = [], set()
    for place, inner, names in os.walk(Path(folder).expanduser(), onerror=refuse, followlinks=True):
        is_new = os.path.realpath(place) not in seen
        seen.add(os.path.realpath(place))
        is_skill = "SKILL.md" in names
        if is_new and is_skill:
            found.append(place)
        elif is_new and "skill.md" in map(str.lower, names):
            raise SkillError(f"The skill in {place} needs its file to be spelled SKILL.md.")
        inner[:] = sorted(set(inner) - {".git", "node_modules"}) if is_new and not is_skill else []
    if not found:
        raise SkillError(f"There is no SKILL.md under {folder}. Check the path.")
    return found


def _load_stored(path: Path) -> LoadedSkill:
    file = path if os.path.isfile(path) or path.name == "SKILL.md" else path / "SKILL.md"
    try:
        lines = [_without_trailing_space(line) for line in read_text(file).split("\n")]
        values, body = read_front_matter("\n".join(lines), ("name", "description"))
        for key in ("name", "description"):
            if not values.get(key, "").strip():
                raise ValueError(f"its front matter has no {key}; add a line `{key}: ...`")
    except (Unreadable, ValueError) as error:
        raise SkillError(f"Cannot load the skill {file}: {error}.") from None
    name, description = values["name"].strip(), values["description"].strip()
    if fault := _fault(name, description):
        log.warning("The skill %s is loaded, but %s.", file, fault)
    return LoadedSkill(name, description, body.strip("\n"), folder=file.parent.resolve())


def _without_trailing_space(line: str) -> str:
    bare = line.rstrip(" \t")
    return line[: len(bare) + 1] if bare.endswith("\\") else bare  # YAML can escape a space.


def _fault(name: str, description: str) -> str | None:
    if len(name) > _NAME_LIMIT or not re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", name):
        return f"its name should be 1 to {_NAME_LIMIT} lowercase letters, digits and inner hyphens"
    if not 0 < len(description.strip()) <= _DESCRIPTION_LIMIT:
        size = len(description.strip())
        return f"its description should have 1 to {_DESCRIPTION_LIMIT} characters, not {size}"
    return None
