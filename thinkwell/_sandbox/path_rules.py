"""Where a set of kinds holds: in the working directory, and in what the user has opened."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from thinkwell._runtime.host import environment_for_children, without_git_hook_variables
from thinkwell._runtime.programs import run_program
from thinkwell._values.permissions import EDITING, Objection, PermissionRequest

from .access import is_within

#: The names of the files that are closed unless git tracks them, as globs.
DOTENV_NAMES = (".env", ".env.*")
#: Requests that cannot be judged unless they name a path.
_ABOUT_FILES = EDITING | {"read", "search"}
_GIT_SECONDS = 10
_MOST_FOLDERS = 1000


class PathRules(NamedTuple):
    """All of its paths are real ones."""

    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()

    @property
    def limits_reading(self) -> bool:
        return os.path.realpath("/") not in self.readable

    @property
    def opened(self) -> tuple[str, ...]:
        """What can be read besides the working directory. An agent reads a file to edit it."""
        return *self.readable, *self.writable

    def objection_to(self, request: PermissionRequest, cwd: str) -> Objection | None:
        # A tool for fetching may take a file as well as an address.
        if request.kind not in _ABOUT_FILES and request.kind != "fetch":
            return None
        judge = self.objection_to_change if request.kind in EDITING else self.objection_to_read
        if request.kind in _ABOUT_FILES and not request.paths and judge("/", cwd):
            keyword = "writable" if request.kind in EDITING else "readable"
            reason = "it names no path, and so may reach outside the working directory"
            return _objection(reason, f'{keyword}=["/"]')
        return next(filter(None, (judge(path, cwd) for path in request.paths)), None)

    def objection_to_read(self, path: str, cwd: str) -> Objection | None:
        if self.limits_reading and not is_within(path, os.path.realpath(cwd), *self.opened):
            reason = f"{path} is outside the working directory, {cwd}"
            return _objection(reason, f"readable=[{path!r}]")
        return self._objection_to_dotenv(path)

    def objection_to_change(self, path: str, cwd: str) -> Objection | None:
        if not is_within(path, os.path.realpath(cwd), *self.writable):
            folder = next(filter(os.path.isdir, (path, *map(str, PurePath(path).parents))), path)
            reason = f"{path} is outside the working directory, {cwd}"
            return _objection(reason, f'writable=[".", {folder!r}]')
        folders = [str(each) for each in PurePath(path).parents if each.name.lower() == ".git"]
        if folders and not {folders[0], "/"} & {*self.writable}:
            reason = f"{path} is git's own, and may hold commands that git will run"
            return _objection(reason, f'writable=[".", {folders[0]!r}]')
        return self._objection_to_dotenv(path)

    def is_closed(self, path: str) -> bool:
        if not (self.closes_if_untracked(path) and os.path.isfile(path)):
            return False
        return not list_files(os.path.dirname(path), f":(literal){os.path.basename(path)}")

    def closed_files(self, folder: str) -> list[str]:
        """For a sandbox to hide."""
        return list(filter(self.is_closed, walk_files(folder)))

    def closes_if_untracked(self, path: str) -> bool:
        name = os.path.basename(path).lower()  # As a disk that ignores case would find it.
        is_dotenv = name == ".env" or name.startswith(".env.")
        return is_dotenv and self.limits_reading and path not in self.readable

    def open_dotenv_files(self, cwd: str) -> list[str]:
        """The exceptions, for an agent that is told to close all of `DOTENV_NAMES`."""
        named = [path for path in self.readable if PathRules().closes_if_untracked(path)]
        patterns = [f":(glob)**/{name}" for name in DOTENV_NAMES]
        return [*named, *list_files(os.path.realpath(cwd), *patterns)]

    def _objection_to_dotenv(self, path: str) -> Objection | None:
        if self.is_closed(path):
            reason = f"{path} may hold secrets: it is a .env file that git does not track"
            return _objection(reason, f"readable=[{path!r}]")
        return None


def _objection(reason: str, keyword: str) -> Objection:
    return Objection(reason, f"To allow it, pass open() {keyword}.", is_about_path=True)


def walk_files(folder: str) -> Iterator[str]:
    """Those of its first folders, since it may be a whole disk. Installed packages are left out."""
    for place, inner, names in islice(os.walk(folder), _MOST_FOLDERS):
        inner[:] = [name for name in inner if name[0] != "." and name != "node_modules"]
        yield from (os.path.join(place, name) for name in names)


def list_files(folder: str, *words: str) -> list[str]:
    """What `git ls-files` lists: by default the tracked files, and outside a repository none."""
    import subprocess  # It is slow to import.

    command = ["git", "-C", folder, "-c", "core.fsmonitor=", "ls-files", "-z", *words]
    env = without_git_hook_variables(environment_for_children())
    with suppress(OSError, subprocess.TimeoutExpired):
        names = os.fsdecode(run_program(command, b"", env, _GIT_SECONDS).stdout).split("\0")
        return [os.path.join(folder, name) for name in names[:-1]]
    return []
