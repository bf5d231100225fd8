"""Agents load instruction files without asking or reporting, through any link or `@import`."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from thinkwell._errors import UnsupportedError, per_item
from thinkwell._sandbox.access import is_within
from thinkwell._sandbox.path_rules import PathRules, list_files, walk_files

from . import project_settings
from .process_spec import ProcessSpec
from .project_settings import repository_top

#: These are also loaded from a subfolder, once a file there is read.
_NAMES = """
    AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md GEMINI.md QWEN.md CONTEXT.md .goosehints
"""
_AT_THE_TOP = """
    .claude/CLAUDE.md .claude/rules/**/*.md .qwen/rules/**/*.md .github/copilot-instructions.md
    .github/instructions/**/*.md
"""
_IMPORT = re.compile(r"(?<!\S)@([\w./~-]*[\w-])")
_MOST_BYTES = 2**20


def refuse_leaks(spec: ProcessSpec, cwd: str, rules: PathRules) -> None:
    """Raise if one of them would bring the model a file that the rules close."""
    here = Path(cwd).resolve()
    top = str(repository_top(here))
    above = [*map(str, project_settings.files(spec, cwd, *_NAMES.split(), *_AT_THE_TOP.split()))]
    due = [(path, path) for path in {*above, *_below(str(here), top)}]
    seen = set()
    for path, named_in in due:  # The list grows as it is read.
        if (real := os.path.realpath(path)) in seen or not os.path.isfile(real):
            continue
        seen.add(real)
        # The instructions of the folders above are meant for this one, and bring their own files.
        origin = os.path.realpath(named_in)
        is_from_above = origin in above and not is_within(origin, str(here))
        folder = top if is_from_above else str(here)
        if real not in above and (objection := rules.objection_to_read(real, folder)):
            problem = f"The agent would load {real} as instructions, by way of {named_in}."
            raise per_item(UnsupportedError(f"{problem} That is refused because {objection}"))
        places = {os.path.dirname(path), os.path.dirname(real)}
        imported = (os.path.join(it, name) for name in _imports(real) for it in places)
        # No tested agent imports a path that is plainly outside the repository.
        due += [(each, named_in) for each in imported if is_within(os.path.normpath(each), top)]


def all_loaded(
    spec: ProcessSpec, cwd: str, read: Iterable[str], patterns: Iterable[str]
) -> dict[str, str]:
    """Those that it may load, in that folder and beside those files, under portable names."""
    patterns = [*_NAMES.split(), *patterns]
    due, names = [*find(spec, cwd, patterns)], [each for each in patterns if "/" not in each]
    here = os.path.realpath(cwd)
    folders = {str(it) for path in read for it in Path(path).parents if is_within(str(it), here)}
    for folder in sorted(folders - {here}):
        due += _found_in(folder, os.path.relpath(folder, here), names)
    found: dict[str, str] = {}
    seen = set()
    for name, path in due:  # The list grows as it is read.
        if os.path.isfile(path):
            found.setdefault(name, path)
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                due += _imported_by(spec, name, path, real)
    return found


def find(spec: ProcessSpec, cwd: str, patterns: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The name and the path of each file that matches. `Profile.instructions` has the form."""
    relative = []
    for pattern in patterns:
        if pattern.startswith(("~", "$", "/")):
            # The name has a variable's usual value, whatever that is here.
            top, rest = re.findall(r"(\$\{.*?\}|~|)/(.*)", pattern + "/" * ("/" not in pattern))[0]
            usual = re.sub(r"\$\{\w+:-(.*)\}", r"\1", top) or "/"
            yield from _found_in(str(spec.path(top or "/")), usual, [rest])
        else:
            relative.append(pattern)
    here, home = Path(os.path.realpath(cwd)), str(spec.path("~"))
    for depth, folder in enumerate(map(str, (here, *here.parents))):
        yield from _found_in(folder, "~" if folder == home else "../" * depth, relative)
        if any(each[0] == "*" for each in relative) and Path(folder) == repository_top(here):
            relative = [each for each in relative if each[0] != "*"]  # It would walk the disk.


def _found_in(folder: str, shown_as: str, patterns: Iterable[str]) -> Iterator[tuple[str, str]]:
    for pattern in patterns:
        # Each hit looks for many files, nearly all of which are missing. This tells that soonest.
        fixed = pattern.partition("*")[0].rpartition("/")[0] if "*" in pattern else pattern
        if os.access(f"{folder}/{fixed}", os.F_OK):
            for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)):
                yield _portable(shown_as, name), os.path.join(folder, name)


def _imported_by(spec: ProcessSpec, name: str, path: str, real: str) -> Iterator[tuple[str, str]]:
    for each in _imports(real):
        if each.startswith(("~", "/")):
            yield each, str(spec.path(each))
            continue
        shown = _portable(os.path.dirname(name), each)
        yield shown, os.path.join(os.path.dirname(path), each)
        if os.path.islink(path):
            yield f"{shown}, beside the link's target,", os.path.join(os.path.dirname(real), each)


def _portable(folder: str, name: str) -> str:
    return os.path.join(folder, name).replace(os.sep, "/")


def _imports(path: str) -> list[str]:
    with suppress(OSError), open(path, "rb") as file:
        return _IMPORT.findall(file.read(_MOST_BYTES).decode(errors="replace"))
    return []


def _below(cwd: str, top: str) -> Iterator[str]:
    names = _NAMES.split()
    if os.path.exists(os.path.join(top, ".git")):
        patterns = [f":(glob)**/{name}" for name in names]
        yield from list_files(cwd, "--cached", "--others", "--exclude-standard", *patterns)
        return
    yield from (path for path in walk_files(cwd) if os.path.basename(path) in names)
