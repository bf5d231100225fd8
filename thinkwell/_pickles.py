"""Keeps the package's layout out of tracebacks, reprs and pickles, so that it is free to change."""

import sys

from ._batch import progress
from ._edits import changes
from ._values import events, items, permissions, response, usage

#: Pickles from earlier releases name these private modules. They also name
#: `_batch`, `_errors`, `_schema.field` and `_skills`, which therefore keep their classes.
_FORMER_MODULES = {
    "_edits.merging": changes,
    "_events": events,
    "_items": items,
    "_permissions": permissions,
    "_progress": progress,
    "_response": response,
    "_usage": usage,
}


def claim_classes(module: str, names: list[str]) -> None:
    """Make the classes that a public module exports report it as their home."""
    for name in names:
        value = getattr(sys.modules[module], name)
        if isinstance(value, type) and value.__module__.startswith("thinkwell._"):
            value.__module__ = module


def keep_old_pickles_loading() -> None:
    sys.modules.update({f"thinkwell.{name}": module for name, module in _FORMER_MODULES.items()})
