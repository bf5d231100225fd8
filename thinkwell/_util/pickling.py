"""Keeps old pickles loading."""

from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def loads_older_pickles(cls: Class) -> Class:
    """Let a frozen dataclass load a pickle from before its last fields, which get their defaults.

    It is a decorator because Python 3.10 overwrites a `__setstate__` in the class's body.
    """

    def restore(instance: Any, state: list[Any]) -> None:
        instance.__init__(*state)

    cls.__setstate__ = restore  # type: ignore[attr-defined]
    return cls
