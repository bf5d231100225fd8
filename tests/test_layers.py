"""Imports go downward only."""

import ast
from importlib.util import resolve_name

from support.host import ROOT

#: From the bottom up. A part imports only from lower rows. The rest of the root is on top.
LAYERS = [
    ["_errors", "_version"],
    ["_util", "_runtime"],
    ["_values"],
    ["_schema"],
    ["_backends"],
    ["_backends.acp", "_backends.models"],
    ["_tools"],
    ["_skills", "_edits", "_mcp"],
    ["_turns"],
    ["_runs"],
    ["_cache"],
    ["_plans", "_calls"],
    ["_batch"],
]
HEIGHTS = {part: height for height, parts in enumerate(LAYERS) for part in parts}


def place(module):
    """The height and the name of the part that a module is in."""
    parts = [part for part in HEIGHTS if f"{module}.".startswith(f"thinkwell.{part}.")]
    return max(((HEIGHTS[part], part) for part in parts), default=(len(LAYERS), "root"))


def imports(path, package):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


def test_imports_go_downward():
    upward = []
    for path in (ROOT / "thinkwell").rglob("*.py"):
        package = ".".join(path.parent.relative_to(ROOT).parts)
        here = place(f"{package}.{path.stem}")
        for name in imports(path, package):
            there = place(name)
            if name.startswith("thinkwell") and there != here and there[0] >= here[0]:
                upward.append(f"{path.relative_to(ROOT)} imports {name}")
    assert upward == []
