"""A shape pairs a type's schema with the way back from JSON to that type."""

import copy
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID

from thinkwell._util.json import Json

from .field import Inexpressible
from .formats import parse_date, parse_datetime, parse_time
from .references import object_schema


class Shape(NamedTuple):
    schema: Json
    #: Takes JSON that fits the schema.
    build: Callable[[Any], Any]
    hashable: bool = True

    def described(self, description: str | None) -> "Shape":
        if not description:
            return self
        return self._replace(schema={**self.schema, "description": description})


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
    UUID: Shape(_text("uuid"), UUID),
    Path: Shape({"type": "string"}, Path),
    PurePath: Shape({"type": "string"}, PurePath),
    Decimal: Shape({"anyOf": [{"type": "number"}, _text("decimal")]}, lambda n: Decimal(str(n))),
}


def choice(options: Sequence[Any]) -> Shape:
    """A `Literal`'s values or an `Enum`'s members."""
    values = [option.value if isinstance(option, Enum) else option for option in options]
    kinds = {type(value) for value in values}
    if not values or not kinds <= {str, int, float, bool, type(None)}:
        raise Inexpressible("its choices must be strings, numbers, booleans or None")
    # True equals 1 in Python, but not in JSON.
    by_value = {(type(v) is bool, v): option for v, option in zip(values, options, strict=True)}
    shared_type = SCALARS[kinds.pop()].schema if len(kinds) == 1 else {}
    return Shape({**shared_type, "enum": values}, lambda data: by_value[type(data) is bool, data])


def collection(container: type, item: Shape) -> Shape:
    schema: Json = {"type": "array", "items": item.schema}
    if container in (set, frozenset):
        if not item.hashable:
            raise Inexpressible("a set cannot hold these unhashable items. Use a list")
        schema["uniqueItems"] = True
    hashable = container in (tuple, frozenset) and item.hashable
    return Shape(schema, lambda data: container(map(item.build, data)), hashable)


def fixed_tuple(items: Sequence[Shape]) -> Shape:
    prefix = {"prefixItems": [item.schema for item in items]} if items else {}
    return Shape(
        {"type": "array", **prefix, "minItems": len(items), "maxItems": len(items)},
        lambda data: tuple(item.build(value) for item, value in zip(items, data, strict=True)),
        all(item.hashable for item in items),
    )


def mapping(key: Shape, value: Shape) -> Shape:
    if key.schema and key.schema.get("type") != "string":
        raise Inexpressible("the keys of a JSON object are strings. Use dict[str, ...] or a list")
    schema: Json = {"type": "object", "additionalProperties": value.schema or True}
    if len(key.schema) > 1:
        schema["propertyNames"] = key.schema
    return Shape(
        schema, lambda data: {key.build(k): value.build(v) for k, v in data.items()}, False
    )


def record(fields: Mapping[str, Shape], required: list[str], extra: Shape | None = None) -> Shape:
    """A dict with known keys. Other keys are invalid, unless `extra` gives their shape."""
    schema = object_schema({name: field.schema for name, field in fields.items()}, required)
    if extra:
        schema["additionalProperties"] = extra.schema or True
    return Shape(
        schema,
        lambda data: {name: fields.get(name, extra or ANY).build(v) for name, v in data.items()},
        False,
    )


def union(branches: Sequence[Shape], fits: Callable[[Json], Callable[[Any], bool]]) -> Shape:
    """The first branch that fits builds the value."""
    # Every int fits a float too, so `float | int` would otherwise never give an int.
    ordered = sorted(branches, key=lambda branch: branch.build is float)
    tests = [(fits(branch.schema), branch.build) for branch in ordered[:-1]]

    def build(data: Any) -> Any:
        return next((build for test, build in tests if test(data)), ordered[-1].build)(data)

    return Shape(
        {"anyOf": [branch.schema for branch in branches]},
        build,
        all(branch.hashable for branch in branches),
    )
