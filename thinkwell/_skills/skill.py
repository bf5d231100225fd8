"""Loads a skill, and reads the files in its folder."""

import functools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from thinkwell._errors import SkillError, shorten
from thinkwell._runtime.file_times import disk_time, is_settled
from thinkwell._tools.tool import Tool, ToolSource, tools_from

from .front_matter import read_front_matter

log = logging.getLogger("thinkwell")

_NAME_LIMIT = 64
_DESCRIPTION_LIMIT = 1024
FILE_LIMIT = 2**20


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


class Unreadable(Exception):
    """A file of a skill cannot be given to an agent. The message says why."""


def read_text(path: Path) -> str:
    try:
        if not path.is_file():  # Opening a named pipe would hang.
            raise Unreadable("there is no such file")
        if path.stat().st_size > FILE_LIMIT:
            raise Unreadable(f"it is larger than {FILE_LIMIT >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Unreadable("it is binary, or text that is not saved as UTF-8") from None
    except OSError as error:
        raise Unreadable(error.strerror) from None
    if "\0" in text:
        raise Unreadable("it is binary, or text that is not saved as UTF-8")
    return text


def list_files(folder: Path) -> Iterator[str]:
    """The relative paths of a skill's files, without hidden ones."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        for name in sorted(files):
            path = Path(parent, name).relative_to(folder).as_posix()
            if name[0] != "." and path != "SKILL.md" and inside(folder, path):
                yield path


def inside(folder: Path, path: str) -> Path | None:
    """The file at this path, unless it or a link leads out of the folder."""
    try:
        file = (folder / path).resolve(strict=True)
    except (OSError, RuntimeError):  # Missing, or a loop of links.
        file = Path(os.path.normpath(folder / path))
        return file if file.is_relative_to(folder) and not os.path.exists(file) else None
    return file if file.is_relative_to(folder) else None


def file_digests(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file that an agent can read. An unchanged file is not read again."""
    digests = {}
    for name in list_files(folder):
        with suppress(Unreadable, OSError):
            now, status = disk_time(), (path := folder / name).stat()
            digest = _digest if is_settled(status, now) else _digest.__wrapped__
            digests[name] = digest(path, (status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
    return digests


@functools.lru_cache(4096)
def _digest(path: Path, version: tuple[int, int, int]) -> str:
    import hashlib  # Slow to import, and needed only with a cache.

    return hashlib.sha256(read_text(path).encode()).hexdigest()
