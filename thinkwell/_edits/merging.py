"""Works out what an edit's changes come to, in a folder that may have changed since its copy."""

import os
import stat
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from thinkwell._errors import EditError
from thinkwell._util.text import bullets

from .git import run_git

LINK, PROGRAM, PLAIN = 0o120000, 0o100755, 0o100644


class Content(NamedTuple):
    #: One of git's three modes.
    mode: int
    #: For a link, its target.
    data: bytes


class Change(NamedTuple):
    """None is for a file that does not exist."""

    path: str
    before: Content | None
    after: Content | None


class _Conflict(Exception):
    pass


def steps_for(folder: Path, changes: Sequence[Change], made: Mapping[str, Change]) -> list[Change]:
    """What to do to the files as they are now. `made` has the steps that this edit has made."""
    deleted = {folder / change.path for change in changes if not change.after}
    steps, conflicts = [], []
    for path, before, after in changes:
        try:
            now = _read(folder, path, deleted)
            if path in made and now not in (made[path].before, before):
                if now != made[path].after:  # Merged twice, a change could be made twice.
                    raise _Conflict
            elif (merged := _merge(before, now, after)) != now:
                steps.append(Change(path, now, merged))
        except _Conflict:
            conflicts.append(path)
    if conflicts:
        problem = f"Nothing was applied, since these conflict with what is now in {folder}:"
        advice = "Run the plan again or, if an ignored file is in the way, move that."
        raise EditError(f"{bullets(problem, conflicts)}\n{advice}", files=conflicts)
    return steps


def _read(folder: Path, name: str, deleted: set[Path]) -> Content | None:
    """The file, if there is one. It is a conflict if its place is blocked by what is to stay."""
    path = folder / name
    for parent in (folder / each for each in reversed(Path(name).parents)):
        if parent.is_symlink() or parent.is_file():
            if parent in deleted or path in deleted:
                return None
            raise _Conflict  # Writing through a link could leave the folder.
    if path.is_symlink():
        return Content(LINK, os.readlink(bytes(path)))
    if path.is_file():
        return Content(PROGRAM if path.stat().st_mode & stat.S_IXUSR else PLAIN, path.read_bytes())
    if path.is_dir() and path not in deleted:
        inside = (each for each in path.rglob("*") if each.is_symlink() or not each.is_dir())
        if not deleted.issuperset(inside):
            raise _Conflict
    return None


def _merge(before: Content | None, now: Content | None, after: Content | None) -> Content | None:
    if now in (before, after):
        return after
    if not (before and now and after) or LINK in (before.mode, now.mode, after.mode):
        raise _Conflict
    mode = now.mode if after.mode == before.mode else after.mode
    if before.data in (now.data, after.data) or now.data == after.data:
        return Content(mode, now.data if after.data == before.data else after.data)
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"now": now, "before": before, "after": after}
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content.data)
        ran = run_git(Path(scratch), "merge-file", "--stdout", *sides)
    if ran.returncode:
        raise _Conflict
    return Content(mode, ran.stdout)
