"""A git repository of our own, which holds trees of files byte for byte."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from thinkwell._errors import EditError

from .changes import LINK, Blob, Change, Content
from .git import join_names, output_of, run_git
from .pack import store_files

#: With these, a file is stored and checked out byte for byte, whatever `.gitattributes` says.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding diff=thinkwell\n"
_CONFIG = """\
[core]
repositoryformatversion = 0
filemode = true
compression = 0
fsync = none
protectNTFS = false
packedGitWindowSize = 4m
packedGitLimit = 32m
[user]
name = Thinkwell
email = thinkwell@localhost
"""
#: What a tree gains, changes and, with None, loses.
Updates = Mapping[str, Blob | None]


@dataclass(frozen=True, eq=False)
class Tree:
    id: str
    #: By the path from the top.
    files: Mapping[str, Blob]

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.files)

    @cached_property
    def links(self) -> dict[str, Blob]:
        return {name: blob for name, blob in self.files.items() if blob.mode == LINK}

    def differences(self, other: "Tree") -> list[str]:
        if self.id == other.id:
            return []
        return sorted({name for name, _ in self.files.items() ^ other.files.items()})

    def _updated(self, id: str, updates: Updates) -> "Tree":
        return Tree(id, {name: blob for name, blob in {**self.files, **updates}.items() if blob})


EMPTY = Tree("4b825dc642cb6eb9a060e54bf8d69288fbee4904", {})


def folders_of(names: Iterable[str]) -> set[str]:
    """All that are above them, with an empty name for the top."""
    folders = {""}
    for name in names:
        while (name := name.rpartition("/")[0]) not in folders:
            folders.add(name)
    return folders


def parse_diff(listing: bytes) -> dict[str, Blob | None]:
    """Read what `git diff-tree -r -z` prints."""
    rows = re.findall(r":\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0", os.fsdecode(listing))
    return {name: Blob(int(mode, 8), id) if int(mode) else None for mode, id, name in rows}


class Repository:
    """It is in `path`, for the files under `top`. One thread at a time may use its index."""

    def __init__(self, path: Path, top: Path, *, borrows_from: "Repository | None" = None) -> None:
        self.path, self.top = path, top
        self._indexed: str | None = EMPTY.id
        for folder in ("objects/info", "objects/pack", "refs/heads", "info"):
            (path / folder).mkdir(parents=True)
        (path / "HEAD").write_text("ref: refs/heads/main\n")
        (path / "config").write_text(_CONFIG)
        (path / "info/attributes").write_text(_ATTRIBUTES)
        if borrows_from:
            (path / "objects/info/alternates").write_bytes(bytes(borrows_from.path / "objects"))
            (path / "info/exclude").write_bytes((borrows_from.path / "info/exclude").read_bytes())

    def git(self, *words: str, input: bytes = b"") -> bytes:
        where = f"--git-dir={self.path}", f"--work-tree={self.top}"
        ran = run_git(self.top, *where, *words, input=input)
        if refused := re.search(rb"^Ignoring path (.*)", ran.stderr, re.MULTILINE):
            raise EditError(f"Git cannot hold a file named {os.fsdecode(refused[1])}. Rename it.")
        return output_of(ran)

    def store(self, folder: Path, names: Iterable[str]) -> dict[str, Blob]:
        return store_files(folder, names, self.path / "objects/pack")

    def store_content(self, content: Content) -> Blob:
        id = self.git("hash-object", "-w", "--stdin", input=content.data)
        return Blob(content.mode, id.decode().strip())

    def read(self, blobs: Iterable[Blob | None]) -> dict[Blob, Content]:
        if not (wanted := {blob: None for blob in blobs if blob}):
            return {}
        ids = "\n".join(blob.id for blob in wanted).encode()
        output, contents, at = self.git("cat-file", "--batch=%(objectsize)", input=ids), {}, 0
        for blob in wanted:
            start = output.index(b"\n", at) + 1
            end = start + int(output[at:start])
            contents[blob], at = Content(blob.mode, output[start:end]), end + 1
        return contents

    def sizes(self, blobs: Iterable[Blob]) -> list[int]:
        ids = "\n".join(blob.id for blob in blobs).encode()
        return [*map(int, self.git("cat-file", "--batch-check=%(objectsize)", input=ids).split())]

    def load_index(self, tree: Tree) -> None:
        """It has no times of files, so git never reads one to see whether it has changed."""
        if self._indexed != tree.id:
            self._indexed = None
            self.git("read-tree", tree.id)
            self._indexed = tree.id

    def updated(self, tree: Tree, updates: Updates) -> Tree:
        if not (updates := {k: v for k, v in updates.items() if tree.files.get(k) != v}):
            return tree
        self.load_index(tree)
        self._indexed = None
        gone = [f"0 {'0' * 40}\t{name}" for name, blob in updates.items() if not blob]
        # Git adds names far sooner if they come in its own order.
        new = [f"{it.mode:o} {it.id}\t{name}" for name in sorted(updates) if (it := updates[name])]
        self.git("update-index", "-z", "--index-info", input=join_names([*gone, *new]))
        return tree._updated(self._write_tree(), updates)

    def patched(self, tree: Tree, patch: str, prefix: str) -> Tree:
        if not patch:
            return tree
        self.load_index(tree)
        self._indexed = None
        words = "apply", "--cached", "--whitespace=nowarn", f"--directory={prefix}"
        self.git(*words, input=patch.encode())
        id = self._write_tree()
        return tree._updated(id, parse_diff(self.git("diff-tree", "-r", "-z", tree.id, id)))

    def write_files(self, tree: Tree, names: Iterable[str], index_to: Path | None) -> None:
        """`index_to` gets an index that has their times."""
        self.load_index(tree)
        quickly = "-c", "checkout.workers=0", "-c", "core.bigFileThreshold=4m"
        words = "checkout-index", "--force", *["--index"] * bool(index_to), "-z", "--stdin"
        self.git(*quickly, *words, input=join_names(names))
        if index_to:
            (self.path / "index").rename(index_to)
            self._indexed = EMPTY.id

    def changes(self, old: Tree, new: Tree, prefix: str) -> list[Change]:
        """With paths from the folder at `prefix`, outside of which there are none."""
        sides = {
            name.removeprefix(prefix): (old.files.get(name), new.files.get(name))
            for name in old.differences(new)
            if name.startswith(prefix)
        }
        contents = self.read(blob for pair in sides.values() for blob in pair)
        return [
            Change(name, before and contents[before], after and contents[after])
            for name, (before, after) in sides.items()
        ]

    def patch(self, old: Tree, new: Tree, prefix: str) -> str:
        """Text, in which a file that is not UTF-8 is written as git writes a binary one."""

        def sections(*settings: str) -> list[bytes]:
            words = "diff-tree", "-p", "-M", "--binary", f"--relative={prefix}"
            return re.split(rb"(?m)^(?=diff --git )", self.git(*settings, *words, old.id, new.id))

        readable = sections("-c", "core.quotePath=false") if old.id != new.id else []
        if not all(map(_is_utf8, readable)):
            encoded = sections("-c", "diff.thinkwell.binary=true")
            readable = [a if _is_utf8(a) else b for a, b in zip(readable, encoded, strict=True)]
        return b"".join(readable).decode(errors="replace")

    def _write_tree(self) -> str:
        self._indexed = self.git("write-tree", "--missing-ok").decode().strip()
        return self._indexed


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
