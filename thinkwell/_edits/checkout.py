"""A tree's files on disk. It finds what has changed by one look at each, and writes only that."""

import os
import shutil
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from thinkwell._runtime.file_times import changed_at, disk_time, wait_for_tick
from thinkwell._runtime.threads import Deadline, Promise

from .repository import EMPTY, Repository, Tree, folders_of
from .temp_dir import remove_folder

_SECONDS_TO_LEAVE = 2

#: None is for a file that could change again and look the same.
Stamp = tuple[int, int, int] | None


class Scan(NamedTuple):
    #: The files of the tree that may be different, or are gone.
    changed: dict[str, Stamp]
    #: The outermost entries that are not of the tree.
    strays: list[str]


class Checkout:
    """A batch hands one on from edit to edit. In between, its files are in its `home`."""

    def __init__(self, home: Path, prefix: str) -> None:
        self.home, self.top = home, home / "files"
        self.tree = EMPTY
        #: Each is done when a process that could write in it has ended.
        self.processes: list[Promise[str]] = []
        self._prefix = prefix
        self._stamps: dict[str, Stamp] = {}
        self._first_tree: str | None = None
        (self.top / prefix).mkdir(parents=True)
        self._folder_mode = self.top.stat().st_mode

    def wait_until_left(self) -> bool:
        deadline, processes, self.processes = Deadline(_SECONDS_TO_LEAVE), self.processes, []
        return all(map(deadline.wait_for, processes)) and not _may_be_in_use(self.top)

    def move_to(self, top: Path) -> None:
        """With a new path, nothing that remembers the last edit's path can reach it."""
        self.top.rename(top)
        self.top = top

    def copy_index(self, tree: Tree, to: Path) -> bool:
        """One with the times of the files spares the agent's git from reading them all."""
        return tree.id == self._first_tree and bool(shutil.copy2(self.home / "index", to))

    def scan(self) -> Scan:
        now, stamps = disk_time(), self._stamps
        changed: dict[str, Stamp] = {}
        folders, strays, due = self.tree.folders | folders_of([self._prefix]), [], [""]
        present = set()
        for prefix in due:  # The list grows as it is read.
            path = f"{self.top}/{prefix}"
            if os.lstat(path).st_mode != self._folder_mode:  # The agent may have closed it.
                os.chmod(path, stat.S_IMODE(self._folder_mode))
            for entry in _entries(path):
                name, found = prefix + entry.name, entry.stat(follow_symlinks=False)
                if name in stamps and not stat.S_ISDIR(found.st_mode):
                    present.add(name)
                    stamp = found.st_ino, found.st_size, found.st_ctime_ns
                    if stamp != stamps[name]:
                        changed[name] = stamp if changed_at(found) < now else None
                elif name in folders and stat.S_ISDIR(found.st_mode):
                    due.append(f"{name}/")
                elif name != ".git":
                    strays.append(name)
        return Scan(changed | dict.fromkeys(stamps.keys() - present), strays)

    def adopt(self, tree: Tree, stamps: dict[str, Stamp]) -> None:
        """The files have been read as this tree. `stamps` are from before that."""
        self.tree, known = tree, self._stamps | stamps
        self._stamps = {name: known.get(name) for name in tree.files}

    def note_written(self, names: Iterable[str]) -> None:
        """These are now as the tree has them, or stand in for that."""
        wait_for_tick()
        now = disk_time()
        for name in names:
            found = os.lstat(f"{self.top}/{name}")
            stamp = found.st_ino, found.st_size, found.st_ctime_ns
            self._stamps[name] = stamp if changed_at(found) < now else None

    def reset(self, repository: Repository, tree: Tree, kept: Collection[str] = ()) -> None:
        """Make the files those of the tree. Of all else, only `.git` and the strays `kept` stay."""
        changed, strays = self.scan()
        for name in {*strays} - {*kept}:
            remove_entry(self.top / name)
        due = {*changed, *self.tree.differences(tree)}
        for name in due & self._stamps.keys():
            path = self.top / name
            if os.path.realpath(path.parent) == str(path.parent) and os.path.lexists(path):
                remove_entry(path)
        for name in sorted(self.tree.folders - tree.folders, reverse=True):
            with suppress(OSError):
                (self.top / name).rmdir()
        self.adopt(tree, {})
        if due := due & tree.files.keys():
            is_first = self._first_tree is None
            repository.write_files(tree, sorted(due), self.home / "index" if is_first else None)
            self._first_tree = self._first_tree or tree.id
            self.note_written(due)
        (self.top / self._prefix).mkdir(parents=True, exist_ok=True)


def _may_be_in_use(folder: Path) -> bool:
    """A process that works there, such as a daemon that was left, would move with the folder."""
    if not os.path.exists("/proc/self/cwd"):
        return True
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if f"{os.readlink(f'/proc/{process}/cwd')}/".startswith(f"{folder}/"):
                return True
    return False


def _entries(folder: str) -> list["os.DirEntry[str]"]:
    with os.scandir(folder) as entries:
        return list(entries)


def remove_entry(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_folder(path)
    if os.path.lexists(path):
        path.unlink()


def open_up(path: str) -> None:
    """Let us read all that is there. Git would pass over a folder that it cannot search."""
    if os.geteuid() and not os.path.islink(path) and os.path.exists(path):
        needed = stat.S_IRWXU if os.path.isdir(path) else stat.S_IRUSR
        if (mode := os.stat(path).st_mode) & needed != needed:
            os.chmod(path, stat.S_IMODE(mode) | needed)
        for entry in _entries(path) if os.path.isdir(path) else ():
            open_up(entry.path)
