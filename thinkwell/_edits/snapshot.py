"""A folder's files as they were at one moment, but for those that git ignores.

The user's own repository is only read.
"""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from thinkwell._sandbox.path_rules import PathRules

from .git import Repository, join_names, output_of, run_git, split_names
from .ignored import Ignored, classify, is_cache, is_environment
from .temp_dir import EditTempDir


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
        if top == folder or ignoring.returncode:  # A folder that it ignores is a plain one.
            prefix = "".join(f"{part}/" for part in folder.relative_to(top).parts)
            return Location(top, prefix, top / ".git")
    return Location(folder, "", empty_repository)


def _list_files(where: Location) -> Iterator[str]:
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
        elif os.path.exists(f"{path}/.git"):
            inner = _list_files(Location(Path(path), "", Path(path, ".git")))
            yield from (f"{where.prefix}{name}/{each}" for each in inner)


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
    """Its `tree` is git's hash of the files. A subfolder keeps its place below an empty top, with
    the `.gitignore` files above it, so that in a copy the same files are ignored.
    """

    def __init__(
        self, folder: Path, temp_dir: EditTempDir, home: Path, rules: PathRules | None
    ) -> None:
        self.folder, self.temp_dir = folder, temp_dir
        self.repository = store = Repository(home, folder)
        self._where = where = _locate(folder, home)
        self.prefix, store.top = where.prefix, where.top
        top = str(where.top)
        names = [*_ignore_files_above(where), *_list_files(where)]
        names = [name for name in names if not temp_dir.is_ours(f"{top}/{name}", top)]
        if rules:
            names = [name for name in names if not rules.is_closed(f"{top}/{name}")]
        (home / "info/exclude").write_bytes(_other_ignore_rules(where))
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

    @cached_property
    def ignored(self) -> list[Ignored]:
        """The folder's ignored entries, and the installed packages in the folders above it."""
        top, names = self._where.top, _list_ignored(self._where)
        names = [name for name in names if not self.temp_dir.is_ours(f"{top}/{name}", str(top))]
        above = [
            str(parent / name)
            for parent in Path(self.prefix).parents
            for name in (".venv", "venv", "node_modules")
        ]
        installed = [each for each in classify(top, above) if each.kind not in ("small", "large")]
        return [*classify(top, names), *installed]

    def _note_link(self, name: str) -> None:
        target = os.readlink(self.repository.top / name)
        real = Path(os.path.realpath(target))
        if os.path.isabs(target) and real.is_relative_to(self.folder):
            self.links_into_folder[name] = target, real.relative_to(self.folder)
