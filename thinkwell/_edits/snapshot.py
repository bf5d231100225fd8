"""A folder's files as they were at one moment."""

import os
from pathlib import Path

from .git import Repository, join_names, split_names
from .listing import ignore_files_above, list_files, locate, other_ignore_rules
from .workshop import Workshop


class Snapshot:
    """Its `tree` is git's hash of the files. A subfolder keeps its place below an empty top, with
    the `.gitignore` files above it, so that in a copy the same files are ignored.
    """

    def __init__(self, folder: Path, workshop: Workshop, home: Path) -> None:
        self.folder, self.workshop = folder, workshop
        self.repository = store = Repository(home, folder)
        where = locate(folder, home)
        self.prefix, store.top = where.prefix, where.top
        top = str(where.top)
        names = [*ignore_files_above(where), *list_files(where)]
        names = [name for name in names if not workshop.is_ours(f"{top}/{name}", top)]
        (home / "info/exclude").write_bytes(other_ignore_rules(where))
        # Taking every file for big sends them all into one pack, which is far quicker.
        adding = "-c", "core.bigFileThreshold=1", "update-index", "--add", "--remove", "-z"
        store.git(*adding, "--stdin", input=join_names(names))
        self.tree = store.write_tree()
        #: For each absolute link that leads into the folder: its target, and that from the folder.
        self.links_into_folder: dict[str, tuple[str, Path]] = {}
        for row in split_names(store.git("ls-files", "-z", "--stage")):
            if row.startswith("120000"):
                self._note_link(row.partition("\t")[2])
        self.commit = store.git("commit-tree", "-m", "Before the edit", self.tree).decode().strip()

    def _note_link(self, name: str) -> None:
        target = os.readlink(self.repository.top / name)
        real = Path(os.path.realpath(target))
        if os.path.isabs(target) and real.is_relative_to(self.folder):
            self.links_into_folder[name] = target, real.relative_to(self.folder)
