"""Tells what a whole folder holds, less what git ignores and Thinkwell's own files.

Git's index has the hash of each file that is as it was committed. Only the others are read.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from thinkwell._edits.git import run_git, split_names
from thinkwell._errors import ThinkwellError
from thinkwell._runtime.file_times import status
from thinkwell._runtime.threads import new_lock
from thinkwell._sandbox.access import relative_name

from .files import MISSING, MOST_BYTES_HASHED, OURS, Files, Moment

#: Of the files that are not in git's index as they are.
_MOST_FILES, _MOST_BYTES = 100_000, 2**30
#: The user's settings must not make git overlook a change.
_STRICT = "-c", "core.trustctime=true", "-c", "core.checkStat=default"
#: A batch spends at most this share of its time on looking for changes in a folder.
_SHARE_OF_TIME = 0.1


class FolderScan:
    """A folder as it is from `began`, for as long as nothing has changed since."""

    def __init__(self, folder: str, files: Files) -> None:
        self.began = files.moment()
        self._folder, self._inside, self._files = folder, os.path.join(folder, ""), files
        #: By the path from the folder, with `/` as in git. One that is not yet known is empty.
        self._states: dict[str, str] = {}
        #: Where each leads, by its path.
        self.links: dict[str, str] = {}
        self._left_out: list[str] = []
        self._walked: list[str] = []
        self._repositories: list[str] = []
        self._files_left, self._bytes_left = _MOST_FILES, _MOST_BYTES
        self._add_folder("", may_be_in_git=_is_in_git(folder))

    @cached_property
    def state(self) -> str | None:
        """None if it is too large to check."""
        return self._digest() if self._has_room else None

    def other_ways_to(self, real: str) -> Iterator[str]:
        """The paths by which its links lead to this one."""
        for link, target in self.links.items():
            if (real + os.sep).startswith(target + os.sep):
                yield link + real.removeprefix(target)

    def has_changed(self, since: Moment) -> bool:
        return any(self._files.has_changed(path, since) for path in self._paths)

    @cached_property
    def newest(self) -> str:
        """The name of the file that changed last."""

        def changed_at(name: str) -> int:
            with suppress(OSError):
                return status(self._path(name), follow_symlinks=False).st_ctime_ns
            return 0

        return max(self._states, key=changed_at, default="")

    @property
    def _has_room(self) -> bool:
        return min(self._files_left, self._bytes_left) >= 0

    @cached_property
    def _paths(self) -> list[str]:
        """Its files, and its folders, in which a file may have been made or removed."""
        folders = {"", *self._walked}
        for prefix in self._repositories:  # Git lists no empty folder unless it is asked to.
            words = "ls-files", "-z", "--others", "--exclude-standard", "--directory"
            for name in _ask(self._path(prefix), *words) or ():
                inner = os.walk(self._path(prefix + name)) if name.endswith("/") else ()
                folders.update(os.path.relpath(place, self._folder) for place, *_ in inner)
        for name in (*self._states, *self._left_out):
            while (name := name.rpartition("/")[0]) not in folders:
                folders.add(name)
        return list(map(self._path, [*folders, *self._states]))

    def _path(self, name: str) -> str:
        return self._inside + name.rstrip("/").replace("/", os.sep) if name else self._folder

    def _add_folder(self, prefix: str, *, may_be_in_git: bool) -> None:
        due = [(prefix, may_be_in_git)]
        while due and self._has_room:
            prefix, may_be_in_git = due.pop()
            names = self._add_indexed(prefix) if may_be_in_git else None
            for name in self._entries(prefix) if names is None else names:
                path = self._path(prefix + name)
                self._files_left -= 1
                if os.path.isdir(path) and not os.path.islink(path):
                    due.append((f"{prefix}{name.rstrip('/')}/", os.path.exists(f"{path}/.git")))
                elif path not in self._files.own:
                    self._states[prefix + name] = ""
                    if os.path.islink(path):
                        self.links[path] = os.path.realpath(path)
                    with suppress(OSError):
                        size = os.path.getsize(path)
                        self._bytes_left -= size if size <= MOST_BYTES_HASHED else 0

    def _add_indexed(self, prefix: str) -> list[str] | None:
        """Add the files whose hash git has, and return the other names. None if git cannot say."""
        folder = self._path(prefix)
        rows = _ask(folder, "ls-files", "-z", "-v", "--stage", "--others", "--exclude-standard")
        # Unlike `git status`, this hands no changed file to a filter that the checkout names.
        words = "diff-files", "-z", "--name-only", "--relative", "--ignore-submodules"
        if rows is None or (changed := _ask(folder, *words)) is None:
            return None
        others = dict.fromkeys(changed)
        for row in rows:
            facts, _, name = ("", "", row[2:]) if row[0] == "?" else row.partition("\t")
            if facts.startswith("H 100") and name not in others:  # A plain file, as git has it.
                self._states[prefix + name] = facts[9:-2]
            else:
                others[name] = None
        for path in self._files.own:
            self._states.pop(path.removeprefix(self._inside).replace(os.sep, "/"), None)
        self._repositories.append(prefix)
        return list(others)

    def _entries(self, prefix: str) -> list[str]:
        self._walked.append(prefix)
        with suppress(OSError):
            return [name for name in os.listdir(self._path(prefix)) if name != ".git"]
        return []

    def _digest(self) -> str:
        for name in [name for name, state in self._states.items() if not state]:
            state = self._files.state(path := self._path(name))
            if path in self.links:
                self._states[name] = f"{relative_name(self.links[path], self._folder)}: {state}"
            elif state == MISSING or state.startswith(OURS):
                del self._states[name]
                self._left_out.append(name)
            else:
                self._states[name] = state
        listing = "\0".join(sorted(map("\0".join, self._states.items())))
        return f"folder:{hashlib.sha256(os.fsencode(listing)).hexdigest()[:40]}"


class FolderWatch:
    """Tells each run of a batch whether a folder held still while it ran.

    To look at every file for every run would cost more than quick runs do. So a run that ends just
    after a look is taken on trust, and is retracted if the next look finds a change.
    """

    def __init__(self, folder: str, files: Files) -> None:
        self._folder, self._files = folder, files
        self.scan = FolderScan(folder, files)
        self._still_since: int | None = None
        self._next_look = 0.0
        self._on_trust: list[Callable[[], None]] = []

    def state_since(self, start: Moment, retract: Callable[[], None]) -> str | None:
        """The state that the folder has had all the time, if it has had just one."""
        is_covered = self._still_since is not None and self._still_since <= start.time
        if self.scan.state is None:
            return None
        if is_covered and time.monotonic() < self._next_look:
            self._on_trust.append(retract)
            return self.scan.state
        began = time.monotonic()
        earliest = min(start, self.scan.began, key=lambda moment: moment.time)
        if self._settle(earliest):
            self._still_since = min(earliest.time, self._still_since or earliest.time)
        else:
            self.scan, self._still_since = FolderScan(self._folder, self._files), None
            if self.scan.state is None or self.scan.has_changed(start):
                return None
            self._still_since = start.time
        self._next_look = began + (time.monotonic() - began) / _SHARE_OF_TIME
        return self.scan.state

    def close(self) -> None:
        self._next_look = float("-inf")
        if self._on_trust:
            self._settle(self.scan.began)

    def _settle(self, since: Moment) -> bool:
        is_still = not self.scan.has_changed(since)
        on_trust, self._on_trust = self._on_trust, []
        for retract in () if is_still else on_trust:
            retract()
        return is_still


class FolderScans:
    """Those of one run or one batch."""

    def __init__(self, files: Files) -> None:
        #: Hold it from `state_since` until the answer is stored, so that it can be retracted.
        self.lock = new_lock()
        self._files = files
        self._watches: dict[str, FolderWatch] = {}

    def state(self, folder: str) -> str | None:
        with self.lock:  # One worker reads the files, and the others wait for it.
            return self.of(folder).scan.state

    def of(self, folder: str) -> FolderWatch:
        with self.lock:
            if (folder := os.path.realpath(folder)) not in self._watches:
                self._watches[folder] = FolderWatch(folder, self._files)
            return self._watches[folder]

    def close(self) -> None:
        with self.lock:
            for watch in self._watches.values():
                watch.close()


def history_state(folder: str) -> str:
    """What git's commands can tell of the repository that a folder is in, besides its files."""
    questions = [["show-ref", "--head"], ["symbolic-ref", "HEAD"], ["ls-files", "--stage", ":/"]]
    answers = b"".join(_output(folder, *words) or b"" for words in questions)
    return f"git:{hashlib.sha256(answers).hexdigest()[:40]}"


def history_files(folder: str) -> Iterator[str]:
    """A commit, a switch of branches or `git add` changes one of these."""
    for name in ("HEAD", "logs/HEAD", "index"):
        if path := _output(folder, "rev-parse", "--git-path", name):
            yield os.path.join(folder, os.fsdecode(path[:-1]))


def _is_in_git(folder: str) -> bool:
    """A folder that git ignores is not, since a search of it does find its files."""
    if os.path.exists(f"{folder}/.git"):
        return True
    with suppress(ThinkwellError):
        return run_git(folder, "check-ignore", "-q", ".", with_users_settings=True).returncode == 1
    return False


def _ask(folder: str, *words: str) -> list[str] | None:
    return None if (listing := _output(folder, *words)) is None else split_names(listing)


def _output(folder: str, *words: str) -> bytes | None:
    with suppress(ThinkwellError):  # Without git, every file counts.
        ran = run_git(folder, *_STRICT, *words, with_users_settings=True)
        return None if ran.returncode else ran.stdout
    return None
