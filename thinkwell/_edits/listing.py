"""Asks git which files a folder has that are not ignored. It only reads the user's repository."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .git import output_of, run_git, split_names


class Location(NamedTuple):
    """Where a folder stands in its repository. One that is in none is its own `top`."""

    top: Path
    #: From `top` to the folder: empty, or ending in a slash.
    prefix: str
    git_folder: Path


def locate(folder: Path, empty_repository: Path) -> Location:
    ran = run_git(folder, "rev-parse", "--show-toplevel", with_users_settings=True)
    if b"not a git repository" not in ran.stderr:
        top = Path(os.fsdecode(output_of(ran)[:-1]))
        ignoring = run_git(folder, "check-ignore", "--quiet", ".", with_users_settings=True)
        if top == folder or ignoring.returncode:  # A folder that it ignores is a plain one.
            prefix = "".join(f"{part}/" for part in folder.relative_to(top).parts)
            return Location(top, prefix, top / ".git")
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
        elif os.path.exists(f"{path}/.git"):
            inner = list_files(Location(Path(path), "", Path(path, ".git")))
            yield from (f"{where.prefix}{name}/{each}" for each in inner)


def ignore_files_above(where: Location) -> list[str]:
    names = [f"{parent}/.gitignore".removeprefix("./") for parent in Path(where.prefix).parents]
    return [name for name in names if (where.top / name).is_file()]


def other_ignore_rules(where: Location) -> bytes:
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
