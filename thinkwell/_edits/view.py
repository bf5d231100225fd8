"""How a process that runs commands sees a copy: where it is, and which ignored files are in it.

Under bubblewrap the copy is mounted at the original's path, so whatever names that path gets the
copy. Otherwise it stays where it is, and the ways that lead back to the original are redirected.
"""

import os
import re
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from thinkwell._backends.seam import CopyView
from thinkwell._errors import EditError
from thinkwell._runtime.threads import Promise
from thinkwell._sandbox.access import Access, Mode, Sandbox, is_within
from thinkwell._sandbox.path_rules import PathRules

from .copy import Copy
from .ignored import Ignored, copy_small, is_environment, link_packages

_REDIRECT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "redirect")
#: Bubblewrap takes 9,000 arguments.
_MOST_MOUNTS = 2000
_BEFORE_PATH = r"(?<![\w./-])"


class View(CopyView):
    def __init__(self, copy: Copy, sandbox: Sandbox | None, readable: tuple[str, ...]) -> None:
        self.sandbox = sandbox
        self.is_mounted = bool(sandbox and sandbox.can_mount)
        self._copy, self._snapshot = copy, copy.snapshot
        self._rules = PathRules(readable)
        self.original, self.top = str(copy.snapshot.folder), copy.snapshot.top
        #: The process's working directory.
        self.folder = self.original if self.is_mounted else str(copy.folder)
        self._modes: dict[str, Mode] = {
            str(copy.snapshot.temp_dir.root): "hide",
            str(copy.snapshot.repository.path / "objects"): "read",
            _REDIRECT: "read",
        }
        self._mounts: dict[str, str] = {}

    def set_up(self) -> "View":
        """Put the ignored files in the copy, or the ways to them."""
        if self.is_mounted:
            self._mount_copy()
            self._mount_ignored()
        else:
            self._modes[str(self._copy.top)] = "write"
            self._link_ignored()
        return self

    def access(self, elsewhere: Mapping[str, Mode], needed: Mapping[str, Mode]) -> Access:
        modes = {
            path: mode for path, mode in elsewhere.items() if not is_within(path, self.original)
        }
        if modes["/"] != "hide":
            modes[self.original] = "read"
        if modes["/"] == "write":
            modes[str(self.top)] = "read"
            # Or a write through a link would change a real file, and be in no patch.
            for path in self.linked_outside():
                modes.setdefault(path, "read")
        return Access({**modes, **self._modes, **needed}, self._mounts, has_own_pids=True)

    def note_process(self, ended: Promise[str]) -> None:
        if self._copy.checkout:
            self._copy.checkout.processes.append(ended)

    def linked_outside(self) -> list[str]:
        """The files and folders elsewhere that the copy's links lead to."""
        targets = map(os.path.realpath, self._copy.redirected.values())
        return [
            path
            for path in targets
            if (os.path.isfile(path) or os.path.isdir(path))
            and not (is_within(path, str(self._copy.top)) or is_within(self.original, path))
        ]

    def start_folder(self, wanted: str) -> str:
        is_missing = self.is_mounted and not os.path.isdir(self._on_host(wanted))
        return self.folder if is_missing else wanted

    def real_path(self, path: str) -> str:
        real = os.path.realpath(self._on_host(path))
        return _moved(real, str(self._copy.folder), self.folder)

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

    def pythons(self) -> list[str]:
        """That of each of the folder's environments, which may be a link to elsewhere."""
        names = [name for name, kind in self._copy.ignored if kind == "environment"]
        return [str(self.top / name / "bin/python") for name in names]

    def redirected(self, text: str) -> str:
        """Any text, with the copy's path for the original's, however that is spelled."""

        def through_links(path: str) -> str:
            for folder in map(str, [*reversed(Path(path).parents), Path(path)]):
                if is_within(real := os.path.realpath(folder), self.original):
                    return _moved(real, self.original, self.folder) + path[len(folder) :]
            return path

        if os.path.isabs(text) and os.path.lexists(text):  # It may have spaces.
            return through_links(text)
        plain = rf"{_BEFORE_PATH}{re.escape(self.original)}(?![\w.-])"
        text = re.sub(plain, lambda _: self.folder, text)
        return re.sub(rf"{_BEFORE_PATH}(/[\w.-]+)+", lambda it: through_links(it[0]), text)

    def _on_host(self, path: str) -> str:
        return _moved(path, self.folder, str(self._copy.folder))

    def _mount_copy(self) -> None:
        """Bubblewrap follows a link in a mount's source, so no folder above one may be writable."""
        copy = self._copy
        self._mounts[self.original] = str(copy.folder)
        self._modes[self.original] = self._modes[str(copy.folder)] = "write"
        if self._snapshot.prefix:
            git, agents_git = str(self.top / ".git"), str(copy.top / ".git")
            self._mounts[git] = str(copy.git_file()) if os.path.isfile(git) else agents_git
            self._modes[git] = self._modes[agents_git] = "write"
            copy.shown.ignore_all_but(self._snapshot.prefix)

    def _mount_ignored(self) -> None:
        shown, entries = self._copy.shown, self._copy.ignored
        if sum(entry.kind != "small" for entry in entries) > _MOST_MOUNTS:
            raise EditError(
                f"{self.original} has over {_MOST_MOUNTS} large ignored files, scattered among "
                "others. Move them into one ignored folder."
            )
        shown.ignore(entry.name for entry in entries)
        has_overlays = self.sandbox and self.sandbox.has_overlays
        for name, kind in entries:
            source = self.top / name
            if not is_within(str(source), self.original):
                self._modes[str(source)] = "scratch"
            elif kind == "small" or source.is_symlink():
                self._copy_in(name)
            elif kind == "node_modules" and not has_overlays:
                aside = self._snapshot.temp_dir.root / "packages" / name
                self._modes[str(aside)], self._mounts[str(aside)] = "read", str(source)
                self._link_packages(name, aside)
            elif not self._rules.closes_if_untracked(str(source)) or source.is_dir():
                if shown.make_room(name):
                    self._modes[str(source)] = "scratch"
                if kind == "large":
                    self._modes |= dict.fromkeys(self._rules.closed_files(str(source)), "hide")

    def _link_ignored(self) -> None:
        """Other ignored folders stay out, since a build's files name the original's sources."""
        shown, entries = self._copy.shown, [*self._copy.ignored, *self._nested_environments()]
        shown.ignore(entry.name for entry in entries)
        for name, kind in entries:
            source = self.top / name
            is_file = not source.is_dir() and not self._rules.closes_if_untracked(str(source))
            if kind == "small" and is_file:
                self._copy_in(name)
            elif kind == "node_modules":
                self._modes[os.path.realpath(source)] = "read"
                self._link_packages(name, source)
            elif kind == "environment" or is_file:
                self._modes[os.path.realpath(source)] = "read"
                shown.put(name, partial(os.symlink, source))

    def _copy_in(self, name: str) -> None:
        is_closed = self._rules.closes_if_untracked
        self._copy.shown.put(name, partial(copy_small, self.top / name, is_closed=is_closed))

    def _link_packages(self, name: str, seen_at: Path) -> None:
        source = self.top / name

        def leads_to(package: Path) -> Path:
            real = os.path.realpath(package)
            if "node_modules" in os.path.relpath(real, self.top):
                return seen_at / package.relative_to(source)
            return Path(_moved(real, self.original, self.folder))  # It is one of a workspace.

        self._copy.shown.put(name, partial(link_packages, source, leads_to=leads_to))

    def _nested_environments(self) -> list[Ignored]:
        """Those in use that lie deeper in an ignored folder, as in `.pixi` or `.direnv`."""
        used = {Path(sys.prefix), *(Path(folder).parent for folder in os.get_exec_path())}
        ignored = [self.top / entry.name for entry in self._copy.ignored]
        return [
            Ignored(str(path.relative_to(self.top)), "environment")
            for path in used
            if any(folder in path.parents for folder in ignored) and is_environment(path)
        ]


def _moved(path: str, old: str, new: str) -> str:
    return new + path[len(old) :] if f"{path}/".startswith(f"{old}/") else path
