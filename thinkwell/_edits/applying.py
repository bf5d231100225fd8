"""Makes a set of changes in the user's folder: all of them, or none.

They are merged with what has changed there since the copy was made.

New files are first written to a staging folder, and the old ones are then moved aside into it. So
whatever can fail for want of space fails before anything has changed, and undoing is only renaming.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from thinkwell._errors import EditError
from thinkwell._runtime.file_locks import unlock, wait_for_lock
from thinkwell._runtime.threads import Deadline
from thinkwell._util.text import bullets

from .changes import LINK, PLAIN, PROGRAM, Change, Content
from .git import run_git

_LOCKED_SECONDS = 30


def apply(folder: Path, changes: Sequence[Change], made: dict[str, Change]) -> None:
    """`made` has the steps of earlier calls for this edit, and gets those of this one."""
    try:
        with _locked(folder):
            if steps := _steps_for(folder, changes, made):
                _make(folder, steps)
                made.update({step.path: step for step in steps})
    except OSError as error:
        raise EditError(f"The edit could not be applied, so nothing changed: {error}") from error


def apply_to_copy(folder: Path, changes: Sequence[Change], made: dict[str, Change]) -> None:
    """Nobody else uses a new copy, so there is nothing to lock."""
    _make(folder, _steps_for(folder, changes, made))


def _make(folder: Path, steps: Sequence[Change]) -> None:
    staging = folder / f".thinkwell-{os.urandom(6).hex()}"
    undo: list[Callable[[], None]] = []

    def move(source: Path, target: Path) -> None:
        # Noted first, since Ctrl-C could come between the two.
        undo.append(lambda: None if os.path.lexists(source) else os.rename(target, source))
        os.rename(source, target)

    def make_folder(path: Path) -> None:
        undo.append(lambda: path.rmdir() if path.is_dir() else None)
        path.mkdir()

    try:
        staging.mkdir(0o700)
        drafts = _write_drafts(folder, steps, staging)
        for number, step in enumerate(sorted(steps, key=lambda step: step.after is not None)):
            path = folder / step.path
            if os.path.lexists(path):
                move(path, staging / f"old-{number}-{path.name[:50]}")
            if step.after:
                for missing in [each for each in reversed(path.parents) if not each.exists()]:
                    make_folder(missing)
                move(drafts[step.path], path)
    except BaseException:
        try:
            for action in reversed(undo):
                action()
        except OSError as error:
            problem = f"The edit was applied only in part, and could not be undone: {error}."
            raise EditError(f"{problem} The files that it replaced are in {staging}.") from error
        shutil.rmtree(staging, ignore_errors=True)
        raise
    try:
        _tidy(folder, steps, staging)
    except BaseException:  # Ctrl-C has come too late to undo the edit, so finish it.
        _tidy(folder, steps, staging)
        raise


def _tidy(folder: Path, steps: Sequence[Change], staging: Path) -> None:
    shutil.rmtree(staging, ignore_errors=True)
    for step in steps:
        with suppress(OSError):  # As git does, remove the folders that are left empty.
            for parent in Path(step.path).parents[:-1]:
                (folder / parent).rmdir()


def _write_drafts(folder: Path, steps: Sequence[Change], staging: Path) -> dict[str, Path]:
    renamed = {step.before: step.path for step in steps if not step.after}
    drafts = {}
    for number, (path, before, after) in enumerate(steps):
        if after:
            source = path if before and before.mode != LINK else renamed.get(after)
            drafts[path] = staging / f"new-{number}"
            _write(drafts[path], after, folder / source if source else None)
    return drafts


def _write(path: Path, content: Content, predecessor: Path | None) -> None:
    """It gets the permissions of the file that it replaces, but for whether it can be run."""
    if content.mode == LINK:
        os.symlink(content.data, path)
        return
    path.write_bytes(content.data)
    rights = stat.S_IMODE((predecessor or path).stat().st_mode)
    if content.mode != PROGRAM and rights & stat.S_IXUSR:
        rights &= ~0o111
    elif content.mode == PROGRAM and not rights & stat.S_IXUSR:
        rights |= (rights & 0o444) >> 2  # Whoever may read it may run it.
    path.chmod(rights)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Edits of one folder, or of one and another within it, take turns, also across processes."""
    patience = Deadline(_LOCKED_SECONDS)
    with ExitStack() as held:
        for each in [*(p for p in reversed(folder.parents) if os.access(p, os.R_OK)), folder]:
            held.callback(os.close, descriptor := os.open(each, os.O_RDONLY))
            held.callback(unlock, descriptor)
            if not wait_for_lock(descriptor, patience, shared=each != folder):
                raise TimeoutError(f"{each} stayed locked for {_LOCKED_SECONDS} s")
        yield


class _Conflict(Exception):
    pass


def _steps_for(folder: Path, changes: Sequence[Change], made: Mapping[str, Change]) -> list[Change]:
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
