"""Tells what a file holds, and whether it has changed since some moment.

The second question is answered by the file's change time. So a file that was changed and then
restored still counts as changed.
"""

import hashlib
import os
import stat
from collections.abc import Set
from contextlib import suppress
from typing import NamedTuple

from thinkwell._runtime.file_times import changed_at, disk_time, is_settled, status, wait_for_tick

MISSING = "missing"
#: A larger file is known by its size and its times, so that no hit waits for it to be read.
MOST_BYTES_HASHED = 16 * 2**20
#: Marks the state of a cache or a log, which changes with every run.
OURS = "ours:"


class Moment(NamedTuple):
    time: int
    #: The entries of each folder that has a cache or a log, whose own time then tells nothing.
    entries: dict[str, Set[str]]


class Files:
    """An agent's view of the disk. It reads a file again only once that has changed."""

    def __init__(self, own: Set[str]) -> None:
        """`own` has the real paths of the agent's cache and log."""
        self.own = own
        self._own_folders = set(map(os.path.dirname, own))
        self._states: dict[str, tuple[tuple[int, ...], str]] = {}

    def state(self, path: str) -> str:
        """Git's hash of the content, so that git's index can stand in for reading a file."""
        cache = path.removesuffix("-journal")  # On Windows another agent's stays beside its cache.
        if cache != path and self.state(cache).startswith(OURS):
            return OURS
        try:
            now, found = disk_time(), status(path)
            if not stat.S_ISREG(found.st_mode):
                return "no file"
            signature = found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns
            if found.st_size > MOST_BYTES_HASHED:
                return str(signature)
            if (known := self._states.get(path)) and known[0] == signature:
                return known[1]
            with open(path, "rb") as file:
                state = _hash(file.read(MOST_BYTES_HASHED + 1))
        except (FileNotFoundError, NotADirectoryError):
            return MISSING
        except OSError:
            return "unreadable"
        if is_settled(found, now):
            self._states[path] = signature, state
        return state

    def moment(self) -> Moment:
        """A change just before it may count as after it."""
        return Moment(disk_time(), {folder: self._entries(folder) for folder in self._own_folders})

    def exact_moment(self) -> Moment:
        """Wait for the disk's clock to tick, which takes a few milliseconds."""
        wait_for_tick()
        return self.moment()

    def has_changed(self, path: str, since: Moment) -> bool:
        """For a folder, whether it has gained or lost an entry."""
        try:
            found = status(path, follow_symlinks=False)
        except OSError:
            parent = os.path.dirname(path)
            return parent != path and self.has_changed(os.path.realpath(parent), since)
        if changed_at(found) < since.time:
            is_link = stat.S_ISLNK(found.st_mode) and not os.path.isdir(path)
            target = os.path.realpath(path) if is_link else path
            return not os.path.islink(target) and is_link and self.has_changed(target, since)
        if path in since.entries and self._has_written_in(path, since):
            return self._entries(path) != since.entries[path]
        return True

    def was_redirected(self, path: str, since: Moment) -> bool:
        """Whether a folder on the way to it has been moved there, or a link been replaced."""
        while path != (path := os.path.dirname(path)):
            with suppress(OSError):
                found = status(path, follow_symlinks=False)
                # A new entry sets both of a folder's times, and moving the folder sets only one.
                is_moved = stat.S_ISLNK(found.st_mode) or found.st_ctime_ns > found.st_mtime_ns
                if is_moved and changed_at(found) >= since.time:
                    return True
        return False

    def _has_written_in(self, folder: str, since: Moment) -> bool:
        for path in sorted(self.own, reverse=True):  # A journal goes after its file is written.
            with suppress(OSError):
                if os.path.dirname(path) == folder and changed_at(status(path)) >= since.time:
                    return True
        return False

    def _entries(self, folder: str) -> Set[str]:
        with suppress(OSError):
            own = {os.path.basename(path) for path in self.own if os.path.dirname(path) == folder}
            return {*os.listdir(folder)} - own
        return set()


def _hash(content: bytes) -> str:
    id = hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()
    is_cache = content.startswith(b"SQLite format 3") and content[68:72] == b"TWel"
    is_log = content.startswith(b'{"format": 1, "started": "')
    return OURS + id if is_cache or is_log else id
