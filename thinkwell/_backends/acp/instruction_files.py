"""Agents load a checkout's instruction files without asking, through any link or `@import`."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from thinkwell._errors import UnsupportedError, per_item
from thinkwell._sandbox.access import is_within
from thinkwell._sandbox.path_rules import PathRules, list_files

from . import project_settings
from .process.process import ProcessSpec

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
#: Outside a repository there is no list of the files, and the folder may be a whole disk.
_MOST_FOLDERS = 1000


def refuse_leaks(spec: ProcessSpec, cwd: str, rules: PathRules) -> None:
    """Raise if one of them would bring the model a file that the rules close."""
    here = Path(cwd).resolve()
    top = str(next((each for each in (here, *here.parents) if (each / ".git").exists()), here))
    above = project_settings.files(spec, cwd, *_NAMES.split(), *_AT_THE_TOP.split())
    due = [(path, path) for path in {*map(str, above), *_below(str(here), top)}]
    seen = set()
    for path, named_in in due:  # The list grows as it is read.
        if (real := os.path.realpath(path)) in seen or not os.path.isfile(real):
            continue
        seen.add(real)
        if objection := rules.objection_to_read(real, top):
            problem = f"The agent would load {real} as instructions, by way of {named_in}."
            raise per_item(UnsupportedError(f"{problem} That is refused because {objection}"))
        with open(real, "rb") as file:
            text = file.read(_MOST_BYTES).decode(errors="replace")
        imported = (os.path.join(os.path.dirname(path), name) for name in _IMPORT.findall(text))
        # No tested agent imports a path that is plainly outside.
        due += [(each, named_in) for each in imported if is_within(os.path.normpath(each), top)]


def _below(cwd: str, top: str) -> Iterator[str]:
    names = _NAMES.split()
    if os.path.exists(os.path.join(top, ".git")):
        patterns = [f":(glob)**/{name}" for name in names]
        yield from list_files(cwd, "--cached", "--others", "--exclude-standard", *patterns)
        return
    for folder, inner, files in islice(os.walk(cwd), _MOST_FOLDERS):
        inner[:] = [name for name in inner if name[0] != "." and name != "node_modules"]
        yield from (os.path.join(folder, name) for name in names if name in files)
