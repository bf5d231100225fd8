"""A private copy of a snapshot, and the changes that are made in it."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from typing import TypeVar

from thinkwell._errors import EditError, shorten

from .applying import Change, Content
from .edit import Edit
from .git import Repository, split_names
from .snapshot import Snapshot
from .workshop import remove_folder

log = logging.getLogger("thinkwell")

T = TypeVar("T")

_SIZE_LIMIT = 256 * 2**20
_ABSENT = "000000"


class Unfit(Exception):
    """The copy holds something that no patch can. The agent can be asked to mend that."""


class Copy:
    """It has two repositories. The agent gets one as `.git`, to use as it likes. Changes are read
    with the other, which is out of its reach, since a repository's settings can run commands.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._home = snapshot.workshop.new_place("copies")
        self._private = snapshot.workshop.new_place("private")
        self._top = self._home / (snapshot.repository.top.name or "copy")
        self.folder = self._top / snapshot.prefix

    def begin(self, patch: str = "") -> str:
        """Return the tree of the snapshot with this patch. No file is there until `check_out`."""
        snapshot = self._snapshot
        self.folder.mkdir(parents=True)
        self._ours = Repository(self._private, self._top, borrows_from=snapshot.repository)
        self._ours.git("read-tree", snapshot.tree)
        if not patch:
            return snapshot.tree
        words = "apply", "--cached", "--whitespace=nowarn", f"--directory={snapshot.prefix}"
        self._ours.git(*words, input=patch.encode())
        return self._ours.write_tree()

    def check_out(self) -> None:
        self._ours.git("-c", "checkout.workers=0", "checkout-index", "--all", "--index")
        theirs = Repository(self._top / ".git", self._top, borrows_from=self._snapshot.repository)
        (theirs.path / "refs/heads").mkdir()
        (theirs.path / "refs/heads/main").write_text(self._snapshot.commit)
        shutil.copy2(self._private / "index", theirs.path)

    def take_stock(self) -> str:
        """Return the tree of the files as they are now."""
        if self.folder.resolve() != self.folder or not self.folder.is_dir():
            raise EditError("The agent removed or replaced its copy of the folder. Try again.")
        names = split_names(self._ours.git("ls-files", "-z", "--others", "--exclude-standard"))
        if nested := [name for name in names if name.endswith("/")]:
            raise Unfit(f"A patch cannot hold a repository. Remove {self._top / nested[0]}/.git.")
        if sum(os.lstat(self._top / name).st_size for name in names) > _SIZE_LIMIT:
            raise Unfit(
                f"The new files are over {_SIZE_LIMIT >> 20} MiB. Remove what is not needed."
            )
        self._ours.git("add", "--all")
        return self._ours.write_tree()

    def go_back_to(self, tree: str) -> None:
        """Undo whatever was changed since, but for ignored files."""
        if self.folder.resolve() == self.folder:
            self._ours.git("read-tree", "--reset", "-u", tree)
            self._ours.git("clean", "-d", "--force", "--force")
            self.folder.mkdir(parents=True, exist_ok=True)

    def edit(self, value: T, tree: str) -> Edit[T]:
        changes = tuple(self._changes(tree))
        files = sorted(change.path for change in changes)
        original = self._snapshot.folder
        return Edit(value, self._patch(tree), files, self.folder, original, changes)

    def remove(self) -> None:
        remove_folder(self._home)
        remove_folder(self._private)

    def _changes(self, tree: str) -> Iterator[Change]:
        prefix = self._snapshot.prefix
        fields = split_names(self._ours.git("diff-tree", "-r", "-z", self._snapshot.tree, tree))
        rows = dict(zip(fields[1::2], (each[1:].split() for each in fields[::2]), strict=True))
        if strays := [path for path in rows if not path.startswith(prefix)]:
            log.warning("Changes outside the folder are left out: %s", shorten(repr(strays)))
        blobs = self._blobs([id for row in rows.values() for id in row[2:4] if id.strip("0")])
        for path, (old_mode, new_mode, old, new, _) in rows.items():
            if path.startswith(prefix):
                before = None if old_mode == _ABSENT else Content(int(old_mode, 8), blobs[old])
                after = None if new_mode == _ABSENT else Content(int(new_mode, 8), blobs[new])
                yield Change(path.removeprefix(prefix), before, after)

    def _blobs(self, ids: list[str]) -> dict[str, bytes]:
        output = self._ours.git("cat-file", "--batch=%(objectsize)", input="\n".join(ids).encode())
        blobs, at = {}, 0
        for id in ids:
            start = output.index(b"\n", at) + 1
            end = start + int(output[at:start])
            blobs[id], at = output[start:end], end + 1
        return blobs

    def _patch(self, tree: str) -> str:
        """Text, in which a file that is not UTF-8 is written as git writes a binary one."""

        def sections(*settings: str) -> list[bytes]:
            words = "diff-tree", "-p", "-M", "--binary", f"--relative={self._snapshot.prefix}"
            patch = self._ours.git(*settings, *words, self._snapshot.tree, tree)
            return re.split(rb"(?m)^(?=diff --git )", patch)

        readable = sections("-c", "core.quotePath=false")
        if not all(map(_is_utf8, readable)):
            encoded = sections("-c", "diff.thinkwell.binary=true")
            readable = [a if _is_utf8(a) else b for a, b in zip(readable, encoded, strict=True)]
        return b"".join(readable).decode(errors="replace")


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
