"""One edit's private copy of a snapshot, and the changes that are made in it."""

import logging
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from thinkwell._errors import EditError, shorten

from .changes import LEFTOVER, Blob, Change, NotPatchable
from .checkout import Checkout, open_up, remove_entry
from .git import split_names
from .ignored import Ignored, is_environment, is_litter
from .repository import Repository, Tree, folders_of
from .shown import ShownEntries
from .snapshot import Snapshot
from .temp_dir import remove_folder
from .three_way import merge

log = logging.getLogger("thinkwell")

_SIZE_LIMIT = 256 * 2**20
_TOOLS_FOLDER = re.compile(r"(^|/)(\.[^/]+|__pycache__|node_modules)/")


class Copy:
    """It has two repositories. The agent gets one as `.git`, to use as it likes. Changes are read
    with the other, which is out of its reach, since a repository's settings can run commands.
    """

    def __init__(self, snapshot: Snapshot, base: Tree) -> None:
        """Its changes are those since `base`. Nothing is made until `begin`."""
        self.snapshot, self.base = snapshot, base
        self._home = snapshot.temp_dir.new_place("copies")
        self._private = snapshot.temp_dir.new_place("private")
        self.top = self._home / (snapshot.top.name or "copy")
        self.folder = self.top / snapshot.prefix
        self.checkout: Checkout | None = None
        self.shown = ShownEntries(self.top, self._private)
        #: For each link that would not lead where it did, the target that it has here.
        self.redirected: dict[str, str] = {}
        #: What the agent has left that is in no tree.
        self._strays: list[str] = []

    @property
    def ignored(self) -> list[Ignored]:
        """The original's, but for any that a branch tracks."""
        return [entry for entry in self.snapshot.ignored if entry.name not in self.base.files]

    def begin(self, patch: str = "") -> Tree:
        """Return the base with this patch. No file is there until `check_out`."""
        self.top.mkdir(parents=True)
        self._ours = Repository(self._private, self.top, borrows_from=self.snapshot.repository)
        return self._ours.patched(self.base, patch, self.snapshot.prefix)

    def check_out(self, tree: Tree) -> None:
        if spare := self.snapshot.take_spare():
            with suppress(OSError, EditError):  # The last edit may have left anything there.
                return self._fill(spare, tree)
            remove_folder(self.top)
        home = self.snapshot.repository.path / "checkouts" / self._home.name
        return self._fill(Checkout(home, self.snapshot.prefix), tree)

    def git_file(self) -> Path:
        """A `.git` as a linked worktree has it, which leads to the agent's repository."""
        (path := self._private / "git-file").write_bytes(b"gitdir: %s/.git\n" % bytes(self.top))
        return path

    def current_tree(self) -> Tree:
        """Read the files. Raise `NotPatchable` if the agent has to mend something first."""
        files = self._intact_checkout()
        stamps, strays = files.scan()
        for name in (*stamps, *strays):
            open_up(f"{self.top}/{name}")
        self.shown.end_attempt()
        new = self._new_files(files.tree) if strays else []
        gone = {name for name in stamps if not self._is_in_place(name)}
        blobs = self._ours.store(self.top, [*stamps.keys() - gone, *new])
        updates = {name: self._unredirected(name, blobs.get(name)) for name in (*stamps, *new)}
        tree = self._ours.updated(files.tree, updates)
        self._check_size(tree)
        files.adopt(tree, stamps)
        self._strays = files.scan().strays if {*new} - {*strays} else strays
        return tree

    def go_to(self, tree: Tree) -> None:
        """Make the files those of the tree, and undo all that a check has done."""
        # Python would take a compiled file for that of a new one with the same size and second.
        kept = [name for name in self._strays if not name.endswith("__pycache__")]
        if self.checkout:
            self._intact_checkout().reset(self._ours, tree, kept)
            self._redirect_links(self.checkout)
            self.shown.note_state()
            self.shown.end_attempt()

    def drop_strays(self) -> list[str]:
        """Remove what the agent has built, and empty folders, so that no check passes by those.

        What it has installed stays, since a check has no network.
        """
        dropped = [
            name
            for name in self._strays
            if not (name in self._intact_checkout().tree.files or self.shown.accounts_for(name))
            if not (name in self.shown or is_environment(path := self.top / name))
            if not (path.is_dir() and _TOOLS_FOLDER.search(f"{path.name}/"))
        ]
        for name in dropped:
            remove_entry(self.top / name)
        return dropped

    def undo_changes_to_files(self) -> None:
        """Between checks. What one has built stays, for the next to use."""
        changed, strays = (files := self._intact_checkout()).scan()
        if changed:
            files.reset(self._ours, files.tree, strays)
            self._redirect_links(files)

    def rebase(self, tree: Tree, onto: Tree) -> tuple[Tree, dict[str, Change]]:
        """Make the tree's changes on another base, and move the files there.

        Also return each conflict, as the new base's side and the edit's.
        """
        changes = self._ours.changes(self.base, tree, "")
        theirs = self._ours.read(onto.files.get(change.path) for change in changes)
        updates: dict[str, Blob | None] = {}
        conflicts = {}
        for name, before, after in changes:
            now = theirs[onto.files[name]] if name in onto.files else None
            merged, is_clean = merge(before, now, after)
            updates[name] = (
                tree.files.get(name)
                if merged == after
                else merged and self._ours.store_content(merged)
            )
            if not is_clean:
                conflicts[name] = Change(name, now, after)
        staying = onto.files.keys() - {name for name, blob in updates.items() if not blob}
        folders = folders_of(staying)
        for name, _, after in changes:  # One side may have a file where the other has a folder.
            if updates[name] and (name in folders or not staying.isdisjoint(folders_of([name]))):
                updates[name], conflicts[name] = None, Change(name, None, after)
        self.base, tree = onto, self._ours.updated(onto, updates)
        self.go_to(tree)
        if self.checkout:
            self._make_agents_repository(self.checkout)
        return tree, conflicts

    def changes(self, tree: Tree) -> list[Change]:
        return self._ours.changes(self.base, tree, self.snapshot.prefix)

    def patch(self, tree: Tree) -> str:
        return self._ours.patch(self.base, tree, self.snapshot.prefix)

    def remove(self, *, may_be_used_again: bool = False) -> None:
        files, self.checkout = self.checkout, None
        if files and may_be_used_again and self.top.resolve() == self.top:
            self.snapshot.keep_spare(files)
        elif files:
            remove_folder(files.home)
        remove_folder(self._home)
        remove_folder(self._private)

    def _fill(self, files: Checkout, tree: Tree) -> None:
        files.move_to(self.top)
        files.reset(self._ours, tree)
        self._redirect_links(files)
        self._make_agents_repository(files)
        self.checkout = files

    def _make_agents_repository(self, files: Checkout) -> None:
        path = self.top / ".git"
        # The folder itself stays, since the agent's sandbox may have it mounted.
        is_folder = path.is_dir() and not path.is_symlink()
        open_up(str(path))
        for entry in list(path.iterdir()) if is_folder else [path]:
            remove_entry(entry)
        Repository(path, self.top, borrows_from=self.snapshot.repository)
        (path / "refs/heads/main").write_text(self.snapshot.commit_of(self.base))
        self.shown.tell_agents_repository()
        if self.base.files and not files.copy_index(self.base, path / "index"):
            self._ours.load_index(self.base)
            shutil.copy(self._private / "index", path)

    def _intact_checkout(self) -> Checkout:
        for folder in (*reversed(self.folder.relative_to(self._home).parents), self.folder):
            if (path := self._home / folder).is_symlink() or not path.is_dir():
                break
            path.chmod(path.stat().st_mode | 0o700)
        else:
            if self.checkout:
                return self.checkout
        raise EditError("The agent removed or replaced its copy of the folder. Try again.")

    def _is_in_place(self, name: str) -> bool:
        """A folder above it may have been replaced with a link."""
        return os.path.realpath(folder := (self.top / name).parent) == str(folder)

    def _new_files(self, tree: Tree) -> list[str]:
        self._ours.load_index(tree)
        names = self._list("--others")
        if nested := [name for name in names if name.endswith("/")]:
            where = self.top / nested[0] / ".git"
            raise NotPatchable(f"A patch cannot hold a repository. Remove {where}.")
        if strays := [name for name in names if not name.startswith(self.snapshot.prefix)]:
            raise NotPatchable(f"{self.top / strays[0]} is outside the working directory. Move it.")
        if reserved := [name for name in names if LEFTOVER.search(name)]:
            raise NotPatchable(f"Thinkwell keeps the name {reserved[0]} for itself. Rename it.")
        names += self._ignored_work()
        if sum(os.lstat(self.top / name).st_size for name in names) > _SIZE_LIMIT:
            raise NotPatchable(f"The new files are over {_SIZE_LIMIT >> 20} MiB. Remove some.")
        return names

    def _check_size(self, tree: Tree) -> None:
        if not (names := self.base.differences(tree)):
            return
        for side in (tree, self.base):
            blobs = {name: side.files[name] for name in names if name in side.files}
            sizes = dict(zip(blobs, self._ours.sizes(blobs.values()), strict=True))
            if sum(sizes.values()) > _SIZE_LIMIT:
                raise NotPatchable(
                    f"The changed files are over {_SIZE_LIMIT >> 20} MiB. The largest is "
                    f"{max(sizes, key=sizes.__getitem__)}. Put it back as it was."
                )

    def _list(self, *kind: str) -> list[str]:
        return split_names(self._ours.git("ls-files", "-z", "--exclude-standard", *kind))

    def _ignored_work(self) -> list[str]:
        """The new ignored files that stand beside one which the user tracks although it is ignored.

        Any other that is not a tool's litter is work which the patch would lose.
        """
        ignored = self._list("--others", "--ignored", "--directory")
        lost = [name for name in ignored if not self.shown.accounts_for(name.rstrip("/"))]
        changed = [name.rstrip("/") for name in lost if name.rstrip("/") in self.shown]
        wanted = []
        if new := [name for name in lost if name not in changed and not _TOOLS_FOLDER.search(name)]:
            places = set(map(os.path.dirname, self._list("--cached", "--ignored")))
            wanted = [name for name in new if name[-1] != "/" and os.path.dirname(name) in places]
            lost = sorted({*lost} - {*wanted})
        if work := [name for name in lost if not is_litter(self.top, self.folder, name)]:
            self.shown.disregard_changes(changed)  # It has no way to put those back.
            raise NotPatchable(
                f"Git ignores {shorten(str(work))}, so what you did there is in no patch. Move "
                "what is needed to a path that is not ignored, and remove whatever else you made "
                "there. If that cannot be done, give up."
            )
        if litter := [name for name in lost if not _TOOLS_FOLDER.search(name)]:
            log.warning("These files are ignored, and so not in the edit: %s", shorten(str(litter)))
        return wanted

    def _redirect_links(self, files: Checkout) -> None:
        """A link leads where it did, or into the copy if that was the original. No patch has it."""
        self.redirected = {}
        for name, target in self.snapshot.link_targets(self.base).items():
            if files.tree.files.get(name) != self.base.files[name]:
                continue
            way = os.path.join(os.path.dirname(name.removeprefix(self.snapshot.prefix)), target)
            if os.path.normpath(way).startswith(("/", "../")) or os.path.normpath(way) == "..":
                real = Path(os.path.realpath(self.snapshot.folder / way))
                if real.is_relative_to(self.snapshot.folder):
                    target = str(self.folder / real.relative_to(self.snapshot.folder))
                elif not os.path.isabs(target):
                    target = str(real)
                self.redirected[name] = target
                (self.top / name).unlink()
                (self.top / name).symlink_to(target)
        if self.redirected:
            files.note_written(self.redirected)

    def _unredirected(self, name: str, blob: Blob | None) -> Blob | None:
        """The link as it was, if we redirected it, though the agent may have moved it."""
        if blob and self.redirected and os.path.islink(path := self.top / name):
            target = os.readlink(path)
            for link, redirected in self.redirected.items():
                is_moved = name not in self.base.files and not os.path.lexists(self.top / link)
                if redirected == target and (link == name or is_moved):
                    return self.base.files[link]
        return blob
