"""Works out what an edit does to the user's folder as that is now, and has it done."""

import os
import time
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from thinkwell._errors import EditError
from thinkwell._runtime.file_locks import unlock, wait_for_lock
from thinkwell._runtime.threads import Deadline
from thinkwell._util.json import digest
from thinkwell._util.text import bullets

from .changes import Change, Content
from .replacing import Journal, SavedMeanwhile, fingerprint, read_content, replace_files
from .three_way import merge

_LOCKED_SECONDS = 30
_ATTEMPTS = 4


def apply(folder: Path, changes: Sequence[Change], made: dict[str, Change]) -> None:
    """`made` has the steps of earlier calls for this edit, and gets those of this one."""
    edit = digest([[path, fingerprint(old), fingerprint(new)] for path, old, new in changes])
    try:
        with _locked(folder):
            for journal in Journal.left_in(folder):
                made |= _finish(folder, journal, changes if journal.edit == edit else ())
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    return _make(folder, changes, made, edit)
                except SavedMeanwhile as saved:
                    if attempt == _ATTEMPTS:
                        problem = f"Nothing was applied, since {saved} is being written."
                        advice = "Close it, and apply the edit again."
                        raise EditError(f"{problem} {advice}", files=[str(saved)]) from None
                    time.sleep(0.02 * attempt)
    except OSError as error:
        raise EditError(f"The edit could not be applied, so nothing changed: {error}") from error


def apply_to_copy(folder: Path, changes: Sequence[Change], made: Mapping[str, Change]) -> None:
    """Nobody else uses a new copy, so there is nothing to lock."""
    _make(folder, changes, {**made}, "")


def _make(folder: Path, changes: Sequence[Change], made: dict[str, Change], edit: str) -> None:
    if steps := _steps_for(folder, changes, made):
        replace_files(folder, steps, edit)
        made.update({step.path: step for step in steps})


def _finish(folder: Path, journal: Journal, changes: Sequence[Change]) -> dict[str, Change]:
    """Take the rest of the steps of a process that was killed. Return those among `changes`."""
    files = _Files(folder, [row.path for row in journal.rows if not row.after])
    steps, done = [], {}
    for path, before, after, spare in journal.rows if journal.is_ready else ():
        with suppress(_Conflict):  # It has been changed since, and stays so.
            now, draft = files.read(path), read_content(folder / spare) if after else None
            if fingerprint(now) == before and fingerprint(draft) == after:
                steps.append(Change(path, now, draft))
                now = draft
            if fingerprint(now) == after:
                done[path] = now
    if steps:
        replace_files(folder, steps, journal.edit)
    journal.remove()
    return {path: Change(path, old, done[path]) for path, old, _ in changes if path in done}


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
    files = _Files(folder, [change.path for change in changes if not change.after])
    steps, conflicts = [], []
    for path, before, after in changes:
        try:
            now = files.read(path)
            if path in made and now not in (made[path].before, before):
                if now != made[path].after:  # Merged twice, a change could be made twice.
                    raise _Conflict
                continue
            merged, is_clean = merge(before, now, after)
            if not is_clean:
                raise _Conflict
            if merged != now:
                steps.append(Change(path, now, merged))
        except _Conflict:
            conflicts.append(path)
    if conflicts:
        problem = f"Nothing was applied, since these conflict with what is now in {folder}:"
        advice = "Run the plan again or, if an ignored file is in the way, move that."
        raise EditError(f"{bullets(problem, conflicts)}\n{advice}", files=conflicts)
    return steps


class _Files:
    """Reads the folder for an edit that deletes these."""

    def __init__(self, folder: Path, deleted: Sequence[str]) -> None:
        self._folder = folder
        self._deleted = {folder / name for name in deleted}
        self._deleted_in_any_case = {name.casefold() for name in deleted}
        self._names_in = cache(lambda place: {*map(_composed, os.listdir(place))})

    def read(self, name: str) -> Content | None:
        """The file, if there is one. It is a conflict if what is to stay blocks its place."""
        path, deleted = self._folder / name, self._deleted
        steps = [self._folder / each for each in reversed(Path(name).parents[:-1])]
        for parent in steps:
            if parent.is_symlink() or parent.is_file():
                if parent in deleted or path in deleted:
                    return None
                raise _Conflict  # Writing through a link could leave the folder.
        if not os.path.lexists(path):
            return None
        # A disk that ignores case finds `utils.py` also where there is only `Utils.py`.
        is_exact = all(_composed(it.name) in self._names_in(it.parent) for it in (*steps, path))
        if not is_exact and name.casefold() in self._deleted_in_any_case:
            return None
        if path.is_dir() and not path.is_symlink() and path not in deleted:
            inside = (each for each in path.rglob("*") if each.is_symlink() or not each.is_dir())
            if not deleted.issuperset(inside):
                raise _Conflict
        return read_content(path)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
