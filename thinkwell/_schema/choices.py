"""The shapes of `Literal`s and `Enum`s. A member is shown by its name unless its value is text."""

import functools
import operator
import re
from collections.abc import Sequence
from enum import Enum, Flag
from typing import Any

from thinkwell._util.json import to_text

from .field import Inexpressible
from .marks import Choices, choice_key
from .shapes import SCALARS, Shape, collection, union

JSON_SCALARS = (str, int, float, bool, type(None))


@functools.lru_cache(256)
def goes_by_name(cls: type[Enum]) -> bool:
    return not all(isinstance(member.value, str) for member in cls.__members__.values())


def choice(options: Sequence[Any]) -> Shape:
    shown = Choices(map(_shown, options))
    kinds = {type(value) for value in shown}
    if not shown or not kinds.issubset(JSON_SCALARS):
        raise Inexpressible("its choices must be strings, numbers, booleans or None")
    by_key = dict(zip(map(choice_key, shown), options, strict=True))
    if len(by_key) < len(shown):
        raise Inexpressible("two of its choices look the same in JSON. Leave one out")
    owner = type(options[0])
    if issubclass(owner, Enum) and all(type(option) is owner for option in options):
        shown.owner = owner
    shown.aliases = {
        choice_key(alias): value
        for value, option in zip(shown, options, strict=True)
        for alias in spellings(option)
    }
    shared_type = SCALARS[kinds.pop()].schema if len(kinds) == 1 else {}
    return Shape({**shared_type, "enum": shown}, lambda data: by_key[choice_key(data)])


def enumeration(cls: type[Enum]) -> Shape:
    # Iterating would leave out the flags that are named combinations, and the one for none.
    one = choice(list(dict.fromkeys(cls.__members__.values())))
    if not issubclass(cls, Flag):
        return one
    several = collection(list, one)

    def combine(data: Any) -> Any:
        return functools.reduce(operator.or_, several.build(data), cls(0))

    return union([one, Shape(several.schema, combine)])


def spellings(option: object) -> list[Any]:
    """A member's value and all its names."""
    if not isinstance(option, Enum):
        return []
    names = [name for name, member in type(option).__members__.items() if member is option]
    return [*names, option.value] if isinstance(option.value, JSON_SCALARS) else names


def legend(options: Sequence[Any], shown: Sequence[Any]) -> str:
    """The names of the members whose JSON does not say what they mean."""
    return ", ".join(
        f"{to_text(value)} is {option.name}"
        for option, value in zip(options, shown, strict=True)
        if isinstance(option, Enum) and _letters(option.name) != _letters(value)
    )


def _shown(option: object) -> Any:
    if isinstance(option, Enum):
        return option.name if goes_by_name(type(option)) else option.value
    return option


def _letters(text: object) -> str:
    return re.sub(r"[\W_]", "", str(text)).casefold()
