"""Reads commits from the user's repository, and makes new ones, with the user's own filters.

It has an index and a folder of its own for that, so theirs stay untouched.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from thinkwell._errors import EditError, shorten

from .changes import Blob, Change
from .file_rights import write_draft
from .git import join_names, output_of, run_git
from .repository import EMPTY, Tree, parse_diff
from .snapshot import Location, Snapshot, list_files
from .temp_dir import remove_folder

_SUBMODULE = 0o160000
#: The user's settings may be for their disk and their index, and we use neither.
_OWN_SETTINGS = """
    core.splitIndex=false core.sparseCheckout=false index.sparse=false core.fileMode=true
""".split()  # noqa: SIM905


class Git(Protocol):
    def __call__(self, *words: str, input: bytes = b"") -> bytes: ...


class Commits:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        #: The names of those in the folder, as of the commit that was read last.
        self.submodules: set[str] = set()
        self._last: tuple[str | None, Tree] = None, EMPTY

    def git(self, *words: str, input: bytes = b"") -> str:
        ran = run_git(self._snapshot.top, *words, input=input, with_users_settings=True)
        return os.fsdecode(output_of(ran)).removesuffix("\n")

    def find(self, name: str) -> str | None:
        """The id of a commit, if the repository has it."""
        return self.ask("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")

    def ask(self, *words: str) -> str | None:
        """None if git says no."""
        ran = run_git(self._snapshot.top, *words, with_users_settings=True)
        return None if ran.returncode == 1 else os.fsdecode(output_of(ran)).removesuffix("\n")

    def tree_of(self, commit: str) -> Tree:
        """The folder's files as a checkout of it has them. Only what differs is read anew."""
        snapshot = self._snapshot
        with snapshot.lock:
            last, tree = self._last
            if commit == last:
                return tree
            differing = self._differences(last, commit)
            if last and any(os.path.basename(name) == ".gitattributes" for name in differing):
                tree, differing = EMPTY, self._differences(None, commit)
                self.submodules = set()
            wanted = {name: blob for name, blob in differing.items() if self._is_in_copy(name)}
            updates: dict[str, Blob | None] = dict.fromkeys(wanted)
            for name in self.submodules & wanted.keys():
                updates |= dict.fromkeys(it for it in tree.files if it.startswith(f"{name}/"))
            submodules = {n: it.id for n, it in wanted.items() if it and it.mode == _SUBMODULE}
            for name, id in submodules.items():
                updates |= self._store_submodule(name, id)
            if names := [name for name, blob in wanted.items() if blob and name not in submodules]:
                with self._staging(commit) as (git, folder):
                    git("checkout-index", "-z", "--stdin", input=join_names(names))
                    updates |= snapshot.repository.store(folder, names)
            self._last = commit, snapshot.repository.updated(tree, updates)
            self.submodules = self.submodules - wanted.keys() | submodules.keys()
            return self._last[1]

    def make(self, parent: str, changes: Sequence[Change], message: str) -> str | None:
        """As `git add` and `git commit` would. None if they would find nothing to commit."""
        prefix = self._snapshot.prefix
        written = {prefix + path: after for path, _, after in changes if after}
        deleted = [prefix + path for path, _, after in changes if not after]
        with self._staging(parent) as (git, folder):
            for name, content in written.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_draft(folder / name, content, None)
            if deleted:
                git("update-index", "--force-remove", "-z", "--stdin", input=join_names(deleted))
            git("update-index", "--add", "-z", "--stdin", input=join_names(written))
            tree = git("write-tree").decode().strip()
        if tree == self.git("rev-parse", f"{parent}^{{tree}}"):
            return None
        signing = ["-S"] if self.ask("config", "--bool", "commit.gpgSign") == "true" else []
        words = "-c", "i18n.commitEncoding=UTF-8", "commit-tree", *signing, "-p", parent, tree
        return self.git(*words, input=message.encode())

    def _differences(self, old: str | None, new: str) -> dict[str, Blob | None]:
        old = old or self.git("hash-object", "-t", "tree", "--stdin")
        words = "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new
        return parse_diff(os.fsencode(self.git(*words)))

    def _is_in_copy(self, name: str) -> bool:
        prefix = self._snapshot.prefix
        folder, slash, file = name.rpartition("/")
        is_rule = file == ".gitignore" and prefix.startswith(folder + slash)
        return name.startswith(prefix) or is_rule

    def _store_submodule(self, name: str, commit: str) -> dict[str, Blob]:
        """Its files are in no commit of this repository, so they come from the user's checkout."""
        path = self._snapshot.top / name
        if not (path / ".git").exists():
            return {}
        ask = partial(run_git, path, with_users_settings=True)
        if ask("diff", "--quiet", commit, "--").returncode:
            raise EditError(
                f"The submodule {name} is not as the branch has it. Put it at {commit}, with no "
                "changes of its own."
            )
        names = list_files(Location(path, "", path / ".git"))
        return self._snapshot.store_files([f"{name}/{each}" for each in names])

    @contextmanager
    def _staging(self, commit: str) -> Iterator[tuple[Git, Path]]:
        home = self._snapshot.temp_dir.new_place("private")
        places = f"--git-dir={self._snapshot.where.git_folder}", f"--work-tree={home}/files"
        settings = [word for setting in _OWN_SETTINGS for word in ("-c", setting)]

        def git(*words: str, input: bytes = b"") -> bytes:
            command = *places, *settings, *words
            ran = run_git(
                home / "files",
                *command,
                input=input,
                with_users_settings=True,
                index=home / "index",
            )
            # Git goes on without a filter that fails, unless that is marked as required.
            if re.search(rb"^error: |^Ignoring path", ran.stderr, re.MULTILINE):
                said = shorten(ran.stderr.decode(errors="replace").strip(), 2000)
                raise EditError(f"git failed: {said}\nA filter must work from any checkout.")
            return output_of(ran)

        try:
            (home / "files").mkdir(parents=True)
            git("read-tree", commit)
            yield git, home / "files"
        finally:
            remove_folder(home)
