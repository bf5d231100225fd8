"""The files that git ignores. They are in no snapshot, but commands need some of them."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

#: An entry up to this size is copied, since tools rewrite such files. A larger one is only shown.
_MOST_BYTES, _MOST_FILES = 2**20, 200

_LITTER = re.compile(
    r"""
    (^|/) ( __pycache__ | node_modules | htmlcov
          | [^/]+\.egg-info | \.[\w-]*cache[\w-]*
          | \.(tox|nox|venv|eggs|hypothesis|gradle|next|turbo|nyc_output)
          | \.(claude|codex|gemini|opencode|kilo|kilocode|qwen|kimi-code|goose) ) /
    | \.(log|py[co]|o|so|class|tsbuildinfo) $
    | (^|/) (\.coverage(\.[^/]*)? | coverage\.xml | \.DS_Store | \.eslintcache) $
    """,
    re.VERBOSE,
)

#: Beside none of these files, a folder of such a name may well be source, as `src/build` is.
_OUTPUT = re.compile(r"(^|/)(build|dist|target|coverage)/")
_PROJECT_FILE = re.compile(
    r"package\.json|pyproject\.toml|setup\.py|Cargo\.toml|pom\.xml|build\..+|Makefile|CMakeLists\.txt"
)

#: The size and the time of each file.
Stamps: TypeAlias = set[tuple[Path, int, int]]


class Ignored(NamedTuple):
    #: From the top of the repository.
    name: str
    #: An "environment" is a virtual one, or conda's.
    kind: Literal["environment", "node_modules", "small", "large"]


def classify(top: Path, names: Iterable[str]) -> list[Ignored]:
    """Leave out caches, which tools make again."""
    found = []
    for name in names:
        if is_environment(path := top / name):
            found.append(Ignored(name, "environment"))
        elif path.name == "node_modules" and path.is_dir():
            found.append(Ignored(name, "node_modules"))
        elif not is_cache(path):
            found.append(Ignored(name, "large" if stamps_if_small(path) is None else "small"))
    return found


def is_environment(path: Path) -> bool:
    return any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def is_cache(path: Path) -> bool:
    return path.name == "__pycache__" or os.path.exists(path / "CACHEDIR.TAG")


def is_litter(top: Path, folder: Path, name: str) -> bool:
    """Whether an ignored entry is what tools leave behind. A folder's name ends in a slash."""
    if output := _OUTPUT.search(name):
        place = top / name[: output.start()]
        if place == folder or any(map(_PROJECT_FILE.fullmatch, os.listdir(place))):
            return True
    return bool(_LITTER.search(name)) or is_cache(top / name) or is_environment(top / name)


def stamps_if_small(path: Path) -> Stamps | None:
    """None if it is large, or cannot be read."""
    stamps, size, due = set(), 0, [path]
    try:
        for each in due:  # The list grows as it is read.
            if each.is_dir() and not each.is_symlink():
                due += each.iterdir()
            elif each.is_symlink() or each.is_file():
                stamps.add((each, (status := each.lstat()).st_size, status.st_mtime_ns))
                size += status.st_size
            if size > _MOST_BYTES or len(due) > _MOST_FILES:
                return None
    except OSError:
        return None
    return stamps


def copy_small(source: Path, target: Path, is_closed: Callable[[str], bool]) -> None:
    if source.is_dir() and not source.is_symlink():
        target.mkdir()
        for inner in source.iterdir():
            copy_small(inner, target / inner.name, is_closed)
        return
    can_be_copied = source.is_symlink() or (source.is_file() and os.access(source, os.R_OK))
    if can_be_copied and not is_closed(str(source)):
        shutil.copy2(source, target, follow_symlinks=False)


def link_packages(source: Path, target: Path, leads_to: Callable[[Path], Path]) -> None:
    """Link each package of a `node_modules`, so that tools can still add their caches to it."""
    target.mkdir()
    for package in source.iterdir():
        if package.name.startswith(("@", ".bin")) and package.is_dir():
            link_packages(package, target / package.name, leads_to)
        elif not package.name.startswith((".cache", ".vite", ".tmp")):
            (target / package.name).symlink_to(leads_to(package))
