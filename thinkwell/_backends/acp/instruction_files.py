"""Agents load a checkout's instruction files without asking, through any link or `@import`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from thinkwell._errors import UnsupportedError, per_item
from thinkwell._sandbox.access import is_within
from thinkwell._sandbox.path_rules import PathRules, list_files, walk_files

from . import project_settings
from .process_spec import ProcessSpec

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
    top = str(project_settings.repository_top(here))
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
        with open(real, "rb") as file:
            text = file.read(_MOST_BYTES).decode(errors="replace")
        places = {os.path.dirname(path), os.path.dirname(real)}
        imported = (os.path.join(it, name) for name in _IMPORT.findall(text) for it in places)
        # No tested agent imports a path that is plainly outside the repository.
        due += [(each, named_in) for each in imported if is_within(os.path.normpath(each), top)]


def _below(cwd: str, top: str) -> Iterator[str]:
    names = _NAMES.split()
    if os.path.exists(os.path.join(top, ".git")):
        patterns = [f":(glob)**/{name}" for name in names]
        yield from list_files(cwd, "--cached", "--others", "--exclude-standard", *patterns)
        return
    yield from (path for path in walk_files(cwd) if os.path.basename(path) in names)
