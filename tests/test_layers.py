"""Imports go downward only, and never round in a circle."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from itertools import count

from support.host import ROOT

#: From the bottom up. A part imports only from lower rows. The rest of the root is on top.
LAYERS = [
    ["_errors", "_pickles", "_version"],
    ["_util", "_runtime"],
    ["_values"],
    ["_schema", "_sandbox"],
    ["_backends"],
    ["_backends.acp", "_backends.models"],
    ["_budgets"],
    ["_tools"],
    ["_skills", "_edits", "_mcp"],
    ["_turns"],
    ["_answers"],
    ["_records", "_cache"],
    ["_options", "_streams"],
    ["_plans", "_calls", "_scoring"],
    ["_batch"],
    ["_connect"],
]
HEIGHTS = {part: height for height, parts in enumerate(LAYERS) for part in parts}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in (ROOT / "thinkwell").rglob("*.py")
}


def place(module):
    """The height and the name of the part that a module is in."""
    parts = [part for part in HEIGHTS if f"{module}.".startswith(f"thinkwell.{part}.")]
    return max(((HEIGHTS[part], part) for part in parts), default=(len(LAYERS), "root"))


def names_imported(module):
    """Also inside a function, or only for a type checker."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{source}.{alias.name}" for alias in node.names)


def imports():
    """Each pair of our modules of which the first imports the second."""
    for module in MODULES:
        for name in names_imported(module):
            owners = name, name.rpartition(".")[0]
            files = (each + ending for each in owners for ending in ("", ".__init__"))
            if (imported := next(filter(MODULES.get, files), module)) != module:
                yield module, imported


def test_imports_go_downward():
    upward = [
        f"{module} imports {imported}"
        for module, imported in imports()
        if place(imported) != place(module) and place(imported)[0] >= place(module)[0]
    ]
    assert upward == []


def test_no_folder_has_a_cycle():
    """Within a folder, a subfolder counts as one piece."""
    needs = defaultdict(set)
    for pair in imports():
        paths = [module.split(".") for module in pair]
        depth = next(n for n in count(1) if paths[0][:n] != paths[1][:n])
        importer, imported = (".".join(path[:depth]) for path in paths)
        needs[importer].add(imported)
    order = list(TopologicalSorter(needs).static_order())  # It raises, and names the cycle.
    assert order.index("thinkwell._errors") < order.index("thinkwell._agent")
