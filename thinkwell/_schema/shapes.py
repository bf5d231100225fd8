"""A shape pairs a type's schema with the way back from JSON to that type."""

import copy
import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from itertools import count, repeat
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID

from thinkwell._util.json import Json, to_text

from .checker import build_each, load_validator
from .field import Inexpressible
from .formats import DURATION, parse_date, parse_datetime, parse_duration, parse_time
from .marks import Choices, choice_key
from .references import object_schema

_WHOLE_NUMBER = "^(0|-?[1-9][0-9]*)$"
JSON_SCALARS = (str, int, float, bool, type(None))


class Shape(NamedTuple):
    schema: Json
    #: Takes JSON that fits the schema.
    build: Callable[[Any], Any]
    hashable: bool = True


def unchanged(data: Any) -> Any:
    return data


def _text(format: str) -> Json:
    return {"type": "string", "format": format}


ANY = Shape({}, copy.deepcopy)  # A `__post_init__` may change it, and the JSON must stay as it was.
NULL = Shape({"type": "null"}, unchanged)
SCALARS: dict[Any, Shape] = {
    Any: ANY,
    object: ANY,
    None: NULL,
    type(None): NULL,
    bool: Shape({"type": "boolean"}, unchanged),
    int: Shape({"type": "integer"}, int),
    float: Shape({"type": "number"}, float),
    str: Shape({"type": "string"}, unchanged),
    date: Shape(_text("date"), parse_date),
    time: Shape(_text("time"), parse_time),
    datetime: Shape(_text("date-time"), parse_datetime),
    timedelta: Shape(
        {**_text("duration"), "pattern": DURATION, "examples": ["P1DT2H30M"]}, parse_duration
    ),
    UUID: Shape(_text("uuid"), UUID),
    Path: Shape({"type": "string"}, Path),
    PurePath: Shape({"type": "string"}, PurePath),
    Decimal: Shape({"anyOf": [{"type": "number"}, _text("decimal")]}, lambda n: Decimal(str(n))),
}


def collection(container: type, item: Shape) -> Shape:
    schema: Json = {"type": "array", "items": item.schema}
    if container in (set, frozenset):
        if not item.hashable:
            raise Inexpressible("a set cannot hold these unhashable items. Use a list")
        schema["uniqueItems"] = True

    def build(data: list[Any]) -> Any:
        return container(build_each(zip(count(), repeat(item.build), data)))

    return Shape(schema, build, container in (tuple, frozenset) and item.hashable)


def fixed_tuple(items: Sequence[Shape]) -> Shape:
    prefix = {"prefixItems": [item.schema for item in items]} if items else {}
    builds = [item.build for item in items]
    return Shape(
        {"type": "array", **prefix, "minItems": len(items), "maxItems": len(items)},
        lambda data: tuple(build_each(zip(count(), builds, data, strict=False))),
        all(item.hashable for item in items),
    )


def mapping(key: Shape, value: Shape) -> Shape:
    key = _as_key(key)
    schema: Json = {"type": "object", "additionalProperties": value.schema or True}
    if len(key.schema) > 1:
        schema["propertyNames"] = key.schema

    def build(data: Json) -> dict[Any, Any]:
        keys = build_each((name, key.build, name) for name in data)
        if len(set(keys)) < len(keys):
            raise ValueError("two of its keys stand for the same thing")
        values = build_each((name, value.build, inner) for name, inner in data.items())
        return dict(zip(keys, values, strict=True))

    return Shape(schema, build, False)


def _as_key(key: Shape) -> Shape:
    """The keys of a JSON object are text, so a whole number is written as such."""
    kind, rest = key.schema.get("type"), key.schema.keys() - {"type", "description"}
    if not key.schema or kind == "string":
        return key
    if kind != "integer" or rest - {"enum"}:
        raise Inexpressible(
            "the keys of a JSON object are text, or plain ints written as text. Use those or a list"
        )
    digits = {"enum": list(map(str, key.schema["enum"]))} if rest else {"pattern": _WHOLE_NUMBER}
    return Shape({**key.schema, "type": "string", **digits}, lambda text: key.build(int(text)))


def record(fields: Mapping[str, Shape], required: list[str], extra: Shape | None = None) -> Shape:
    """A dict with known keys. Other keys are invalid, unless `extra` gives their shape."""
    schema = object_schema({name: field.schema for name, field in fields.items()}, required)
    if extra:
        schema["additionalProperties"] = extra.schema or True

    def build(data: Json) -> Json:
        parts = ((name, fields.get(name, extra or ANY).build, v) for name, v in data.items())
        return dict(zip(data, build_each(parts), strict=True))

    return Shape(schema, build, False)


def union(branches: Sequence[Shape]) -> Shape:
    """The first branch that fits builds the value."""
    *tested, last = sorted(branches, key=_priority)
    schemas = [branch.schema for branch in branches]

    def build(data: Any) -> Any:
        validation = load_validator()
        fitting = (each for each in tested if validation.fits(each.schema, data))
        meant = (it for it in fitting if not validation.is_outranked(it.schema, schemas, data))
        return next(meant, last).build(data)

    return Shape(
        {"anyOf": list(schemas)},
        build,
        all(branch.hashable for branch in branches),
    )


def _priority(branch: Shape) -> int:
    """Otherwise `float | int` would never give an int, nor `str | Colour` a colour."""
    if getattr(branch.schema.get("enum"), "owner", None):
        return 0
    return 2 if branch.build is float else 1


@functools.lru_cache(256)
def goes_by_name(cls: type[Enum]) -> bool:
    """A member is shown by its name, unless the values are text."""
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
