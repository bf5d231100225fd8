"""Keeps the package's layout out of pickles, so that it can change, and keeps old ones loading."""

import sys
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

#: Pickles from earlier releases name these private modules, whose classes have since moved. They
#: also name `_batch`, `_errors`, `_schema.field` and `_skills`, which therefore keep theirs.
_MOVED = {
    "_edits.merging": "_edits.changes",
    "_events": "_values.events",
    "_items": "_values.items",
    "_permissions": "_values.permissions",
    "_progress": "_batch.progress",
    "_response": "_values.response",
    "_usage": "_values.usage",
}


def claim_classes(module: str, names: list[str]) -> None:
    """Make the classes that a public module exports report it as their home."""
    for name in names:
        value = getattr(sys.modules[module], name)
        if isinstance(value, type) and value.__module__.startswith("thinkwell._"):
            value.__module__ = module


def keep_old_pickles_loading() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"thinkwell.{old}"] = sys.modules[f"thinkwell.{new}"]


def loads_older_pickles(cls: Class) -> Class:
    """Let a frozen dataclass load a pickle from before its last fields, which get their defaults.

    It is a decorator because Python 3.10 overwrites a `__setstate__` in the class's body.
    """

    def restore(instance: Any, state: list[Any]) -> None:
        instance.__init__(*state)

    cls.__setstate__ = restore  # type: ignore[attr-defined]
    return cls
