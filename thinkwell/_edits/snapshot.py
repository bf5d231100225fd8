"""A folder's files as they were at one moment, but for those that git ignores.

The user's own repository is only read.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from thinkwell._runtime.threads import new_lock
from thinkwell._sandbox.path_rules import PathRules

from .changes import LEFTOVER, Blob
from .checkout import Checkout
from .git import join_names, output_of, run_git, split_names
from .ignored import Ignored, classify, is_cache, is_environment
from .repository import EMPTY, Repository, Tree
from .temp_dir import EditTempDir, remove_folder

#: Any run of Python makes these, also in a project that has no rule for them.
_ALWAYS_IGNORED = b"__pycache__/\n"


class Location(NamedTuple):
    """Where a folder stands in its repository. One that is in none is its own `top`."""

    top: Path
    #: From `top` to the folder: empty, or ending in a slash.
    prefix: str
    git_folder: Path


def _locate(folder: Path, empty_repository: Path) -> Location:
    ran = run_git(folder, "rev-parse", "--show-toplevel", with_users_settings=True)
    if b"not a git repository" not in ran.stderr:
        top = Path(os.fsdecode(output_of(ran)[:-1]))
        ignoring = run_git(folder, "check-ignore", "--quiet", ".", with_users_settings=True)
        if top.samefile(folder) or ignoring.returncode:  # A folder that it ignores is a plain one.
            # On a disk that ignores case, only git's spelling is sure to be the disk's.
            ran = run_git(folder, "rev-parse", "--show-prefix", with_users_settings=True)
            return Location(top, os.fsdecode(output_of(ran)[:-1]), top / ".git")
    return Location(folder, "", empty_repository)


def list_files(where: Location) -> Iterator[str]:
    """Paths from the top. A submodule's files count as the folder's own."""
    listing = _ask(where, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = dict.fromkeys(name.removesuffix("/") for name in split_names(listing))
    folders = {name.rpartition("/")[0] for name in names}
    here = f"{where.top}/{where.prefix}"
    # A tracked file's folder may have been replaced with a link.
    real = {name for name in folders if os.path.realpath(here + name) == (here + name).rstrip("/")}
    for name in (name for name in names if name.rpartition("/")[0] in real):
        if os.path.isfile(path := here + name) or os.path.islink(path):
            yield where.prefix + name
        elif os.path.exists(f"{path}/.git") and not _is_worktree(path):
            inner = list_files(Location(Path(path), "", Path(path, ".git")))
            yield from (f"{where.prefix}{name}/{each}" for each in inner)


def _is_worktree(folder: str) -> bool:
    """A linked one, which is another checkout of a repository and no part of the one around it."""
    with suppress(OSError):
        git_folder = Path(folder, ".git").read_bytes().removeprefix(b"gitdir:").strip()
        return Path(folder, os.fsdecode(git_folder), "commondir").exists()
    return False


def _list_ignored(where: Location) -> list[str]:
    """The outermost entries that a rule matches, from the top."""
    kinds = "--others", "--ignored", "--exclude-standard", "--directory", "--full-name"
    listed = {name.rstrip("/") for name in split_names(_ask(where, "ls-files", "-z", *kinds))}
    due = [name for name in listed if listed.isdisjoint(map(str, Path(name).parents))]
    found: list[str] = []
    while due:  # It also lists a folder that merely has nothing else, where new files do count.
        places = f"--git-dir={where.git_folder}", f"--work-tree={where.top}"
        words = *places, "check-ignore", "--no-index", "-z", "--stdin"
        ran = run_git(where.top, *words, input=join_names(due), with_users_settings=True)
        matched, paths = set(split_names(ran.stdout)), {name: where.top / name for name in due}
        due = []
        for name, path in paths.items():
            if name in matched or is_environment(path) or is_cache(path):
                found.append(name)
            elif path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK):
                due += [f"{name}/{inner}" for inner in os.listdir(path)]
    return sorted(found)


def _ignore_files_above(where: Location) -> list[str]:
    names = [f"{parent}/.gitignore".removeprefix("./") for parent in Path(where.prefix).parents]
    return [name for name in names if (where.top / name).is_file()]


def _other_ignore_rules(where: Location) -> bytes:
    """Those of the user's settings, and then those of the repository."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    answers = [
        _ask(where, "config", "--path", "--default", str(usual), "core.excludesFile"),
        _ask(where, "rev-parse", "--git-path", "info/exclude"),
    ]
    paths = [where.top / where.prefix / os.fsdecode(answer[:-1]) for answer in answers]
    return b"\n".join(path.read_bytes() for path in paths if path.is_file())


def _ask(where: Location, *words: str) -> bytes:
    places = f"--git-dir={where.git_folder}", f"--work-tree={where.top}"
    return output_of(run_git(where.top / where.prefix, *places, *words, with_users_settings=True))


class Snapshot:
    """The store for one folder's edits. A subfolder keeps its place below an empty top, with the
    `.gitignore` files above it, so that in a copy the same files are ignored.
    """

    def __init__(
        self, folder: Path, temp_dir: EditTempDir, home: Path, rules: PathRules | None
    ) -> None:
        self.folder, self.temp_dir = folder, temp_dir
        self.repository = Repository(home, home)
        self.where = where = _locate(folder, home)
        self.top, self.prefix = where.top, where.prefix
        #: For the repository's index.
        self.lock = new_lock()
        self._rules = rules
        self._tree: Tree | None = None
        self._commits: dict[str, str] = {}
        self._link_targets: dict[Blob, str] = {}
        self._spares: list[Checkout] = []
        (home / "info/exclude").write_bytes(_ALWAYS_IGNORED + _other_ignore_rules(where))

    def working_tree(self) -> Tree:
        """The files as they were when this was first called."""
        with self.lock:
            if not self._tree:
                names = [*_ignore_files_above(self.where), *list_files(self.where)]
                self._tree = self.repository.updated(EMPTY, self.store_files(names))
            return self._tree

    def store_files(self, names: list[str]) -> dict[str, Blob]:
        """Those of the original, less our own and the closed ones."""
        top, rules = str(self.top), self._rules
        names = [name for name in names if not self.temp_dir.is_ours(f"{top}/{name}", top)]
        names = [name for name in names if not LEFTOVER.search(name)]
        if rules:
            names = [name for name in names if not rules.is_closed(f"{top}/{name}")]
        return self.repository.store(self.top, names)

    def commit_of(self, tree: Tree) -> str:
        """For the agent's repository."""
        if tree.id not in self._commits:
            id = self.repository.git("commit-tree", "-m", "Before the edit", tree.id)
            self._commits[tree.id] = id.decode().strip()
        return self._commits[tree.id]

    def link_targets(self, tree: Tree) -> dict[str, str]:
        read = self.repository.read({*tree.links.values()} - self._link_targets.keys())
        self._link_targets.update({blob: os.fsdecode(it.data) for blob, it in read.items()})
        return {name: self._link_targets[blob] for name, blob in tree.links.items()}

    def keep_spare(self, files: Checkout) -> None:
        """To undo an edit's changes costs far less than to make the next one's copy."""
        with suppress(OSError):  # Its batch may be over.
            files.move_to(files.home / "files")
            self._spares.append(files)

    def take_spare(self) -> Checkout | None:
        with suppress(IndexError):
            if (files := self._spares.pop(0)).wait_until_left():
                return files
            remove_folder(files.home)
        return None

    @cached_property
    def ignored(self) -> list[Ignored]:
        """The folder's ignored entries, and the installed packages in the folders above it."""
        top, names = self.where.top, _list_ignored(self.where)
        names = [name for name in names if not self.temp_dir.is_ours(f"{top}/{name}", str(top))]
        above = [
            str(parent / name)
            for parent in Path(self.prefix).parents
            for name in (".venv", "venv", "node_modules")
        ]
        installed = [each for each in classify(top, above) if each.kind not in ("small", "large")]
        return [*classify(top, names), *installed]
