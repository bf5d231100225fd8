"""A private copy of a snapshot, and the changes that are made in it."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from thinkwell._errors import EditError, shorten

from .changes import Change, Content, NotPatchable
from .git import Repository, join_names, split_names
from .ignored import is_litter
from .shown import ShownEntries
from .snapshot import Snapshot
from .temp_dir import remove_folder

log = logging.getLogger("thinkwell")

_SIZE_LIMIT = 256 * 2**20
_IGNORED = "--others", "--ignored", "--directory"
_TOOLS_FOLDER = re.compile(r"(^|/)(\.[^/]+|__pycache__|node_modules)/")


class Copy:
    """It has two repositories. The agent gets one as `.git`, to use as it likes. Changes are read
    with the other, which is out of its reach, since a repository's settings can run commands.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._home = snapshot.temp_dir.new_place("copies")
        self._private = snapshot.temp_dir.new_place("private")
        self.top = self._home / (snapshot.repository.top.name or "copy")
        self.folder = self.top / snapshot.prefix
        self.is_checked_out = False
        self._ignored: list[str] = []
        self.shown = ShownEntries(self.top, self._private)

    def begin(self, patch: str = "") -> str:
        """Return the tree of the snapshot with this patch. No file is there until `check_out`."""
        snapshot = self.snapshot
        self.folder.mkdir(parents=True)
        self._ours = Repository(self._private, self.top, borrows_from=snapshot.repository)
        self._ours.git("read-tree", snapshot.tree)
        if not patch:
            return snapshot.tree
        words = "apply", "--cached", "--whitespace=nowarn", f"--directory={snapshot.prefix}"
        self._ours.git(*words, input=patch.encode())
        return self._ours.write_tree()

    def check_out(self) -> None:
        self._ours.git("-c", "checkout.workers=0", "checkout-index", "--all", "--index")
        theirs = Repository(self.top / ".git", self.top, borrows_from=self.snapshot.repository)
        (theirs.path / "refs/heads").mkdir()
        (theirs.path / "refs/heads/main").write_text(self.snapshot.commit)
        shutil.copy2(self._private / "index", theirs.path)
        self._redirect_links()
        self.is_checked_out = True

    def git_file(self) -> Path:
        """A `.git` as a linked worktree has it, which leads to the agent's repository."""
        (path := self._private / "git-file").write_bytes(b"gitdir: %s/.git\n" % bytes(self.top))
        return path

    def current_tree(self) -> str:
        if self.folder.resolve() != self.folder or not self.folder.is_dir():
            raise EditError("The agent removed or replaced its copy of the folder. Try again.")
        names = self._list("--others")
        if nested := [name for name in names if name.endswith("/")]:
            where = self.top / nested[0] / ".git"
            raise NotPatchable(f"A patch cannot hold a repository. Remove {where}.")
        if strays := [name for name in names if not name.startswith(self.snapshot.prefix)]:
            raise NotPatchable(f"{self.top / strays[0]} is outside the working directory. Move it.")
        if sum(os.lstat(self.top / name).st_size for name in names) > _SIZE_LIMIT:
            raise NotPatchable(f"The new files are over {_SIZE_LIMIT >> 20} MiB. Remove some.")
        self._add_ignored_files()
        self._redirect_links(back=True)
        self._ours.git("add", "--all")
        self._redirect_links()
        return self._ours.write_tree()

    def go_back_to(self, tree: str) -> None:
        """Undo what has been done since that was the current tree."""
        if self.folder.resolve() == self.folder:
            self._ours.git("read-tree", "--reset", "-u", tree)
            self._ours.git("clean", "-d", "--force", "--force")
            for name in set(self._list(*_IGNORED)) - set(self._ignored):
                path = self.top / name
                remove_folder(path) if name.endswith("/") else path.unlink(missing_ok=True)
            self.folder.mkdir(parents=True, exist_ok=True)
            self._redirect_links()
            self.shown.note_state()

    def remove(self) -> None:
        self.is_checked_out = False
        remove_folder(self._home)
        remove_folder(self._private)

    def _list(self, *kind: str) -> list[str]:
        return split_names(self._ours.git("ls-files", "-z", "--exclude-standard", *kind))

    def _add_ignored_files(self) -> None:
        """Add those that stand beside one which the user tracks although it is ignored.

        Any other that is not a tool's litter is work which the patch would lose.
        """
        self._ignored = self._list(*_IGNORED)
        self.shown.end_attempt()
        lost = [name for name in self._ignored if not self.shown.accounts_for(name.rstrip("/"))]
        changed = [name.rstrip("/") for name in lost if name.rstrip("/") in self.shown]
        if new := [name for name in lost if name not in changed and not _TOOLS_FOLDER.search(name)]:
            places = set(map(os.path.dirname, self._list("--cached", "--ignored")))
            wanted = [name for name in new if name[-1] != "/" and os.path.dirname(name) in places]
            self._ours.git("update-index", "--add", "-z", "--stdin", input=join_names(wanted))
            lost = sorted({*lost} - {*wanted})
        if work := [name for name in lost if not is_litter(self.top, name)]:
            self.shown.disregard_changes(changed)  # It has no way to put those back.
            raise NotPatchable(
                f"Git ignores {shorten(str(work))}, so what you did there is in no patch. Move "
                "what is needed to a path that is not ignored, and remove whatever else you made "
                "there. If that cannot be done, give up."
            )
        if litter := [name for name in lost if not _TOOLS_FOLDER.search(name)]:
            log.warning("These files are ignored, and so not in the edit: %s", shorten(str(litter)))

    def _redirect_links(self, *, back: bool = False) -> None:
        """A link into the original leads into the copy instead, but is no change in the patch."""
        for name, (target, inner) in self.snapshot.links_into_folder.items():
            link, redirected = self.top / name, str(self.folder / inner)
            old, new = (redirected, target) if back else (target, redirected)
            is_in_place = link.parent.resolve() == link.parent and link.is_symlink()
            if is_in_place and os.readlink(link) == old:
                link.unlink()
                link.symlink_to(new)

    def changes(self, tree: str) -> Iterator[Change]:
        within = f"--relative={self.snapshot.prefix}"
        listing = self._ours.git("diff-tree", "-r", "-z", within, self.snapshot.tree, tree)
        rows = re.findall(r":(\d+) (\d+) (\w+) (\w+) \w\0([^\0]+)\0", os.fsdecode(listing))
        blobs = self._blobs([id for _, _, *ids, _ in rows for id in ids if id.strip("0")])
        for old_mode, new_mode, old, new, path in rows:
            before = Content(int(old_mode, 8), blobs[old]) if old in blobs else None
            after = Content(int(new_mode, 8), blobs[new]) if new in blobs else None
            yield Change(path, before, after)

    def _blobs(self, ids: list[str]) -> dict[str, bytes]:
        output = self._ours.git("cat-file", "--batch=%(objectsize)", input="\n".join(ids).encode())
        blobs, at = {}, 0
        for id in ids:
            start = output.index(b"\n", at) + 1
            end = start + int(output[at:start])
            blobs[id], at = output[start:end], end + 1
        return blobs

    def patch(self, tree: str) -> str:
        """Text, in which a file that is not UTF-8 is written as git writes a binary one."""

        def sections(*settings: str) -> list[bytes]:
            words = "diff-tree", "-p", "-M", "--binary", f"--relative={self.snapshot.prefix}"
            patch = self._ours.git(*settings, *words, self.snapshot.tree, tree)
            return re.split(rb"(?m)^(?=diff --git )", patch)

        readable = sections("-c", "core.quotePath=false")
        if not all(map(_is_utf8, readable)):
            encoded = sections("-c", "diff.thinkwell.binary=true")
            readable = [a if _is_utf8(a) else b for a, b in zip(readable, encoded, strict=True)]
        return b"".join(readable).decode(errors="replace")


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
