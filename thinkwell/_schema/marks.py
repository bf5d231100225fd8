"""Values that are plain JSON to a model, and tell the checker a little more.

A mark survives the copying of the dicts around it, but not a trip through JSON text.
"""

from collections.abc import Hashable
from typing import Any


class Choices(list[Any]):
    """The `enum` of a schema that was made from a type."""

    #: Other ways to write a choice, by `choice_key`, each with the choice that it stands for.
    aliases: dict[Hashable, Any]
    #: The `Enum` whose members these all are, if any.
    owner: type | None = None


def choice_key(value: object) -> Hashable:
    return type(value) is bool, value  # True equals 1 in Python, but not in JSON.


def is_alias(choices: object, value: object) -> bool:
    is_scalar = not isinstance(value, dict | list)
    return isinstance(choices, Choices) and is_scalar and choice_key(value) in choices.aliases


class ClassObject(str):
    """The `"type": "object"` of a schema whose data becomes an instance of a class."""

    name: str
    identity: Hashable


def class_object(name: str, identity: Hashable) -> ClassObject:
    mark = ClassObject("object")
    mark.name, mark.identity = name, identity
    return mark


class UncheckedPattern(str):
    """A `pattern` in a dialect that Python lacks. The library that wrote it also checks it."""


class LabelledRow(dict[str, Any]):
    """A Python sequence with its labels. Where a schema wants an array, it is that."""

    @property
    def bare(self) -> list[Any]:
        return list(self.values())


class MemberName(str):
    """The name of an enum's member. Where a schema wants its value, it is that."""

    bare: Any


class FlagNames(list[str | None]):
    """The names of the flags in a combination. Where a schema wants its value, it is that."""

    bare: Any
