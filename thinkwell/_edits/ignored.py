"""The files that git ignores. They are in no snapshot, but commands need some of them."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

#: An entry up to this size is copied, since tools rewrite such files. A larger one is only shown.
_MOST_BYTES, _MOST_FILES = 2**20, 200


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
        elif path.name != "__pycache__" and not os.path.exists(path / "CACHEDIR.TAG"):
            found.append(Ignored(name, "large" if stamps_if_small(path) is None else "small"))
    return found


def is_environment(path: Path) -> bool:
    return any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def stamps_if_small(path: Path) -> set[tuple[Path, int, int]] | None:
    """The size and the time of each of its files, or None if it is large or cannot be read."""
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


def link_packages(source: Path, target: Path, original: Path, copy: Path) -> None:
    """Link each package of a `node_modules`. One that is the project's own leads to the copy."""
    target.mkdir()
    for package in source.iterdir():
        real = Path(os.path.realpath(package))
        if package.name.startswith(("@", ".bin")) and package.is_dir():
            link_packages(package, target / package.name, original, copy)
        elif (
            real.is_relative_to(original) and "node_modules" not in real.relative_to(original).parts
        ):
            (target / package.name).symlink_to(copy / real.relative_to(original))
        else:
            (target / package.name).symlink_to(package)
