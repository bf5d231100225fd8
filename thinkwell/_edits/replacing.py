"""Replaces files in the user's folder: all of them or none, and without losing a save.

Each new file is first written as a spare beside its place, so whatever can fail for want of space
fails before anything has changed. It is then swapped with the old one, which is checked after that,
when nobody can save over it any more. A journal lets the next call finish after a kill.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from thinkwell._errors import EditError
from thinkwell._runtime.file_swaps import is_open_for_writing, rename_if_free, swap
from thinkwell._util.json import parse, to_bytes

from .changes import LINK, PLAIN, PROGRAM, Change, Content
from .file_rights import copy_rights, predecessors, write_draft
from .repository import folders_of


class SavedMeanwhile(Exception):
    """The file that it names is no longer as it was read. All steps have been undone."""


def read_content(path: Path) -> Content | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if stat.S_ISLNK(mode := path.lstat().st_mode):
            return Content(LINK, os.readlink(bytes(path)))
        if stat.S_ISREG(mode):
            return Content(PROGRAM if mode & stat.S_IXUSR else PLAIN, path.read_bytes())
    return None


def fingerprint(content: Content | None) -> str | None:
    """Without the mode, which not every disk keeps."""
    return content and hashlib.sha256(content.data).hexdigest()


class Row(NamedTuple):
    path: str
    before: str | None
    after: str | None
    #: It holds the new file until the step is taken, and then the old one.
    spare: str


class Journal:
    """A file at the top of the folder. It is ready once all the new files have been written."""

    def __init__(self, path: Path, edit: str, rows: Sequence[Row]) -> None:
        self.path, self.edit, self.rows = path, edit, rows

    @classmethod
    def left_in(cls, folder: Path) -> Iterator["Journal"]:
        for path in sorted(folder.glob(".thinkwell-*.journal*")):
            if path.suffix != ".journal" and not path.lstat().st_size:
                path.unlink()
            with suppress(OSError, ValueError, LookupError, TypeError):
                stored = parse(path.read_text())
                if stored["inode"] == path.lstat().st_ino:  # Or it came with a checkout.
                    yield cls(path, stored["edit"], [Row(*row) for row in stored["rows"]])

    @property
    def is_ready(self) -> bool:
        return self.path.suffix == ".journal"

    def write(self) -> None:
        with self.path.open("xb") as file:
            inode = os.fstat(file.fileno()).st_ino
            file.write(to_bytes({"inode": inode, "edit": self.edit, "rows": self.rows}))

    def mark_ready(self) -> None:
        self.path.rename(self.path.with_suffix(""))
        self.path = self.path.with_suffix("")

    def remove(self) -> None:
        """With its spares, unless one holds what somebody saved."""
        folder, saves = self.path.parent, []
        for path, before, after, spare in self.rows:
            for file in (folder / spare, folder / f"{spare}.old"):
                if self.is_ready and fingerprint(read_content(file)) not in (None, before, after):
                    saves.append(f"One version of {path} is in {file}.")
                elif os.path.lexists(file):
                    file.unlink()
        for path, _, after, _ in self.rows:
            with suppress(OSError):  # As git does, remove the folders that are left empty.
                for parent in Path(path).parents[:-1] if not after else ():
                    (folder / parent).rmdir()
        for file in (self.path.with_suffix(""), self.path)[self.is_ready :]:
            file.unlink(missing_ok=True)
        if saves:
            problem = "A file was saved twice while an edit was being applied."
            raise EditError(f"{problem} {' '.join(saves)} Compare the two, and apply it again.")


def replace_files(folder: Path, steps: Sequence[Change], edit: str) -> None:
    """Raise `SavedMeanwhile` if a file is not as a step's `before` has it."""
    steps, name = _in_order(steps), f".thinkwell-{os.urandom(6).hex()}"
    written = {step.path for step in steps if step.after}
    rows = [
        Row(path, fingerprint(old), fingerprint(new), f"{_room(folder, path, written)}{name}-{n}")
        for n, (path, old, new) in enumerate(steps)
    ]
    journal = Journal(folder / f"{name}.journal.new", edit, rows)
    origins = predecessors(folder, steps)
    replacement = _Replacement(folder, origins, [row.path for row in rows if not row.after])
    try:
        journal.write()
        for step, row in zip(steps, rows, strict=True):
            if step.after:
                origin = origins.get(step.path)
                write_draft(folder / row.spare, step.after, folder / origin if origin else None)
        journal.mark_ready()
        for row in rows:
            replacement.take(row)
        for row in rows:  # A writer may have had the old file open.
            replacement.confirm(row)
    except BaseException:
        try:
            replacement.undo()
        except OSError as error:
            problem = f"The edit was applied only in part, and could not be undone: {error}."
            raise EditError(f"{problem} Mend that, and apply it again.") from error
        journal.remove()
        raise
    try:
        journal.remove()
    except KeyboardInterrupt:  # It has come too late to undo the edit, so finish it.
        journal.remove()
        raise


def _in_order(steps: Sequence[Change]) -> list[Change]:
    """A file is deleted last, so that a renamed one is never missing, unless it is in the way."""
    written = {step.path.casefold() for step in steps if step.after}
    needed = written | folders_of(written)

    def is_in_the_way(name: str) -> bool:
        return name in needed or not written.isdisjoint(folders_of([name]))

    return sorted(
        steps, key=lambda it: 1 if it.after else 0 if is_in_the_way(it.path.casefold()) else 2
    )


def _room(folder: Path, name: str, written: set[str]) -> str:
    """The nearest folder above a file that is there and stays. It is on the same disk."""
    room = ""
    for part in name.split("/")[:-1]:
        path = folder / room / part
        if room + part in written or path.is_symlink() or not path.is_dir():
            break
        room += f"{part}/"
    return room


class _Replacement:
    """Each undoing is noted before its step, and goes by what it finds, since Ctrl-C may come."""

    def __init__(self, folder: Path, origins: dict[str, str], deleted: Sequence[str]) -> None:
        self._folder, self._origins = folder, origins
        self._old_folders = {name.casefold(): name for name in folders_of(deleted)}
        self._undoings: list[Callable[[], object]] = []

    def take(self, row: Row) -> None:
        path, spare = self._folder / row.path, self._folder / row.spare
        if row.before and fingerprint(read_content(path)) != row.before:
            raise SavedMeanwhile(row.path)
        try:
            if row.before and row.after:
                self._undoings.append(partial(self._swap_back, row))
                swap(spare, path)
            elif row.before:
                self._undoings.append(partial(self._bring_back, row))
                path.rename(spare)
            else:
                self._make_room(row.path)
                self._undoings.append(partial(self._take_away, row))
                rename_if_free(spare, path)
        except FileNotFoundError:
            raise SavedMeanwhile(row.path) from None
        except FileExistsError:
            if not path.is_file():
                raise
            raise SavedMeanwhile(row.path) from None
        self.confirm(row)

    def confirm(self, row: Row) -> None:
        spare = self._folder / row.spare
        if row.before and (is_open_for_writing(spare) or not self._holds(row.spare, row.before)):
            raise SavedMeanwhile(row.path)

    def undo(self) -> None:
        while self._undoings:
            self._undoings.pop()()

    def _holds(self, name: str, content: str | None) -> bool:
        return fingerprint(read_content(self._folder / name)) == content

    def _swap_back(self, row: Row) -> None:
        path, spare = self._folder / row.path, self._folder / row.spare
        # Unless it was never swapped, or somebody has saved over the new file too.
        if self._holds(row.path, row.after) and os.path.lexists(spare):
            if row.before == row.after or not self._holds(row.spare, row.after):
                swap(spare, path)
            if not self._holds(row.spare, row.after):
                swap(spare, path)

    def _bring_back(self, row: Row) -> None:
        with suppress(FileExistsError):
            if os.path.lexists(spare := self._folder / row.spare):
                rename_if_free(spare, self._folder / row.path)

    def _take_away(self, row: Row) -> None:
        path, spare = self._folder / row.path, self._folder / row.spare
        was_moved = not os.path.lexists(spare)
        if self._holds(row.path, row.after) and (was_moved or path.lstat().st_nlink > 1):
            path.unlink()

    def _make_room(self, name: str) -> None:
        """Make the folders above a new file, and remove an empty one that has its name."""
        path, origin = self._folder / name, Path(self._origins.get(name, ""))
        for empty, _, _ in os.walk(path, topdown=False) if not path.is_symlink() else ():
            self._undoings.append(partial(Path(empty).mkdir, os.stat(empty).st_mode, exist_ok=True))
            os.rmdir(empty)
        # A folder that is renamed keeps its rights.
        models = dict(zip(Path(name).parents, origin.parents[:-1], strict=False))
        for parent in reversed(Path(name).parents[:-1]):
            place = self._folder / parent
            old = self._folder / self._old_folders.get(str(parent).casefold(), parent)
            if not place.exists():
                self._undoings.append(partial(_remove_if_empty, place))
                place.mkdir(0o700 if parent in models else 0o777)
                copy_rights(place, self._folder / models[parent] if parent in models else None)
            elif old.name != place.name and place.name not in os.listdir(place.parent):
                self._undoings.append(partial(place.rename, old))
                old.rename(place)  # On a disk that ignores case.


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
