"""Makes a set of changes in the user's folder: all of them, or none."""

import os
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from thinkwell._errors import EditError
from thinkwell._util.locking import try_lock, unlock
from thinkwell._util.text import bullets
from thinkwell._util.waiting import Deadline

from .git import run_git

_LOCKED_SECONDS = 30
_LINK, _PROGRAM, _PLAIN = 0o120000, 0o100755, 0o100644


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


def apply(folder: Path, changes: Sequence[Change]) -> None:
    try:
        with _locked(folder):
            _make(folder, _steps(folder, changes))
    except OSError as error:
        raise EditError(f"The edit could not be applied, so nothing changed: {error}") from error


def _steps(folder: Path, changes: Sequence[Change]) -> list[Change]:
    """The changes, merged with those that the folder has had since. Deletions come first."""
    deleted = {folder / change.path for change in changes if not change.after}
    steps, conflicts = [], []
    for path, before, after in changes:
        try:
            now = _read(folder, path, deleted)
            if (merged := _merge(before, now, after)) != now:
                steps.append(Change(path, now, merged))
        except _Conflict:
            conflicts.append(path)
    if conflicts:
        problem = f"Nothing was applied, since these have changed in {folder} and conflict:"
        advice = "Run the plan again, to edit them as they are now."
        raise EditError(f"{bullets(problem, conflicts)}\n{advice}", files=conflicts)
    return sorted(steps, key=lambda step: step.after is not None)


def _read(folder: Path, name: str, deleted: set[Path]) -> Content | None:
    path = folder / name
    for parent in (folder / each for each in reversed(Path(name).parents)):
        if parent.is_symlink() or parent.is_file():
            if parent in deleted or path in deleted:
                return None
            raise _Conflict  # Writing through a link could leave the folder.
    if path.is_symlink():
        return Content(_LINK, os.readlink(bytes(path)))
    if path.is_file():
        return Content(
            _PROGRAM if path.stat().st_mode & stat.S_IXUSR else _PLAIN, path.read_bytes()
        )
    if path.is_dir() and path not in deleted and not deleted.issuperset(_files_in(path)):
        raise _Conflict
    return None


def _files_in(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())


def _merge(before: Content | None, now: Content | None, after: Content | None) -> Content | None:
    if now in (before, after):
        return after
    if not (before and now and after) or _LINK in (before.mode, now.mode, after.mode):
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


def _make(folder: Path, steps: Sequence[Change]) -> None:
    begun: list[tuple[Change, int | None]] = []
    try:
        for step in steps:
            path = folder / step.path
            rights = path.stat().st_mode if step.before and step.before.mode != _LINK else None
            begun.append((step, rights))
            _write(folder, step.path, step.after, rights)
    except BaseException:
        for step, rights in reversed(begun):
            if _read(folder, step.path, {folder / step.path}) != step.before:
                _write(folder, step.path, step.before, rights)
        raise


def _write(folder: Path, name: str, content: Content | None, rights: int | None) -> None:
    """Put a file in place at one stroke. It keeps the `rights` that it had, but for running it."""
    path = folder / name
    if content is None:
        path.unlink()
        with suppress(OSError):  # As git does, remove the folders that this leaves empty.
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".thinkwell-{os.urandom(6).hex()}")
    try:
        if content.mode == _LINK:
            os.symlink(content.data, draft)
        else:
            draft.touch(0o666 if rights is None else 0o600, exist_ok=False)
            draft.write_bytes(content.data)
            draft.chmod(_as_program(rights or draft.stat().st_mode, content.mode == _PROGRAM))
        if path.is_dir() and not path.is_symlink():
            path.rmdir()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _as_program(rights: int, is_program: bool) -> int:
    if bool(rights & stat.S_IXUSR) != is_program:
        rights = rights | (rights & 0o444) >> 2 if is_program else rights & ~0o111
    return stat.S_IMODE(rights)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Edits that are applied at once, by threads or processes, take turns."""
    descriptor, patience = os.open(folder, os.O_RDONLY), Deadline(_LOCKED_SECONDS)
    try:
        while not try_lock(descriptor):
            if patience.passed():
                raise TimeoutError(f"{folder} stayed locked for {_LOCKED_SECONDS} s")
            time.sleep(0.005)
        yield
    finally:
        unlock(descriptor)
        os.close(descriptor)
