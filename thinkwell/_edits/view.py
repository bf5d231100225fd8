"""How a process that runs commands sees a copy: where it is, and which ignored files are in it.

Under bubblewrap the copy is mounted at the original's path, so whatever names that path gets the
copy. Otherwise it stays where it is, and the ways that lead back to the original are redirected.
"""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from thinkwell._backends.seam import CopyView
from thinkwell._errors import EditError
from thinkwell._sandbox.access import Access, Mode, Sandbox, is_within
from thinkwell._sandbox.path_rules import PathRules

from .copy import Copy
from .ignored import Ignored, copy_small, is_environment, link_packages

_REDIRECT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "redirect")
#: Bubblewrap takes 9,000 arguments.
_MOST_MOUNTS = 2000


class View(CopyView):
    """Making it puts the ignored files, or the ways to them, in the copy."""

    def __init__(self, copy: Copy, sandbox: Sandbox | None, readable: tuple[str, ...]) -> None:
        self.sandbox = sandbox
        self.is_mounted = bool(sandbox and sandbox.can_mount)
        self._copy, self._snapshot = copy, copy.snapshot
        self._is_closed = PathRules(readable).closes_if_untracked
        self.original, self._top = str(copy.snapshot.folder), copy.snapshot.repository.top
        #: The process's working directory.
        self.folder = self.original if self.is_mounted else str(copy.folder)
        self._modes: dict[str, Mode] = {
            str(copy.snapshot.temp_dir.root): "hide",
            str(copy.snapshot.repository.path / "objects"): "read",
            str(copy.top): "write",
            _REDIRECT: "read",
        }
        self._mounts: dict[str, str] = {}
        self._mount() if self.is_mounted else self._link()

    def access(self, around: Mapping[str, Mode], own: Mapping[str, Mode]) -> Access:
        modes = {path: mode for path, mode in around.items() if not is_within(path, self.original)}
        if modes["/"] != "hide":
            modes[self.original] = "read"
        if modes["/"] == "write":
            modes[str(self._top)] = "read"
        return Access({**modes, **self._modes, **own}, self._mounts, is_alone=True)

    def start_folder(self, wanted: str) -> str:
        in_copy = self._copy.folder / os.path.relpath(wanted, self.original)
        is_missing = self.is_mounted and is_within(wanted, self.original) and not in_copy.is_dir()
        return self.folder if is_missing else wanted

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        if self.is_mounted:
            return {**env}
        return {
            **env,
            "PYTHONPATH": os.pathsep.join(filter(None, [_REDIRECT, env.get("PYTHONPATH")])),
            "THINKWELL_ORIGINAL": self.original,
            "THINKWELL_COPY": self.folder,
            "UV_NO_SYNC": "1",  # Or it would install the copy into the user's environment.
        }

    def environments(self) -> list[str]:
        """The Python of each of the folder's environments, which may be a link to elsewhere."""
        names = [name for name, kind in self._snapshot.ignored if kind == "environment"]
        return [str(self._top / name / "bin/python") for name in names]

    def redirected(self, text: str) -> str:
        """A word or a variable's value, with the copy's path for the original's."""
        return self.mention_of_original().sub(lambda _: self.folder, text)

    def mention_of_original(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![\w./-]){re.escape(self.original)}(?![\w.-])")

    def _mount(self) -> None:
        copy = self._copy
        self._modes[self.original], self._mounts[self.original] = "write", str(copy.folder)
        if self._snapshot.prefix:
            git = str(self._top / ".git")
            self._modes[git], self._mounts[git] = (
                "write",
                str(copy.git_for(is_file=os.path.isfile(git))),
            )
        entries = self._snapshot.ignored
        if sum(entry.kind != "small" for entry in entries) > _MOST_MOUNTS:
            raise EditError(
                f"{self.original} has over {_MOST_MOUNTS} large ignored files, scattered among "
                "others. Move them into one ignored folder."
            )
        copy.ignore_too(entry.name for entry in entries)
        for name, kind in entries:
            source = self._top / name
            if kind == "small" or source.is_symlink():
                self._copy_in(name)
            elif copy.make_way_for(name) or not is_within(str(source), self.original):
                self._modes[str(source)] = "scratch"
        copy.note_shown()

    def _link(self) -> None:
        """Other ignored folders stay out, since a build's files name the original's sources."""
        copy, entries = self._copy, [*self._snapshot.ignored, *self._nested_environments()]
        copy.ignore_too(entry.name for entry in entries)
        for name, kind in entries:
            source, target = self._top / name, copy.top / name
            if kind == "small" and not source.is_dir():
                self._copy_in(name)
            elif kind in ("environment", "node_modules") or not source.is_dir():
                self._modes[os.path.realpath(source)] = "read"
                if not copy.make_way_for(name, afresh=True):
                    continue
                if kind == "node_modules":
                    link_packages(source, target, self._snapshot.folder, copy.folder)
                else:
                    target.symlink_to(source)
        copy.note_shown()

    def _copy_in(self, name: str) -> None:
        if self._copy.make_way_for(name, afresh=True):
            copy_small(self._top / name, self._copy.top / name, self._is_closed)

    def _nested_environments(self) -> list[Ignored]:
        """Those in use that lie deeper in an ignored folder, as in `.pixi` or `.direnv`."""
        used = {Path(sys.prefix), *(Path(folder).parent for folder in os.get_exec_path())}
        ignored = [self._top / entry.name for entry in self._snapshot.ignored]
        return [
            Ignored(str(path.relative_to(self._top)), "environment")
            for path in used
            if any(folder in path.parents for folder in ignored) and is_environment(path)
        ]
