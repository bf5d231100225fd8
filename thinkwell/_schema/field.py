"""Descriptions and constraints, for use in `Annotated`."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from typing import Any

from thinkwell._errors import SchemaError
from thinkwell._util.checks import check_count
from thinkwell._util.json import Json

# For each constraint, its JSON Schema keyword and the JSON types that it applies to.
_NUMBERS = ("number", "integer")
_KEYWORDS = {
    "minimum": ("minimum", _NUMBERS),
    "maximum": ("maximum", _NUMBERS),
    "exclusive_minimum": ("exclusiveMinimum", _NUMBERS),
    "exclusive_maximum": ("exclusiveMaximum", _NUMBERS),
    "multiple_of": ("multipleOf", _NUMBERS),
    "min_length": ("minLength", ("string",)),
    "max_length": ("maxLength", ("string",)),
    "pattern": ("pattern", ("string",)),
    "format": ("format", ("string",)),
    "min_items": ("minItems", ("array",)),
    "max_items": ("maxItems", ("array",)),
}

is_reading_pydantic = ContextVar("is_reading_pydantic", default=False)


class Inexpressible(Exception):
    """A type has no JSON Schema. The message gives the reason and the cure."""


@contextmanager
def blaming(place: str) -> Iterator[None]:
    try:
        yield
    except Inexpressible as reason:
        raise SchemaError(f"{place} cannot be expressed as JSON Schema: {reason}.") from None


@dataclass(frozen=True)
class Field:
    """A description and constraints for a value: `Annotated[int, Field(minimum=0)]`.

    It can also stand where a default would. The value is then still required.
    """

    description: str | None = None
    _: KW_ONLY
    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: float | None = None
    exclusive_maximum: float | None = None
    multiple_of: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    format: str | None = None
    min_items: int | None = None
    max_items: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None:
                continue
            if name in ("description", "pattern", "format"):
                if not isinstance(value, str):
                    raise TypeError(f"Field's {name} must be a string. Got {value!r}.")
            elif _KEYWORDS[name][1] != _NUMBERS:
                check_count(f"Field's {name}", value, 0)
            elif not isinstance(value, int | float) or not math.isfinite(value):
                raise TypeError(f"Field's {name} must be a finite int or float. Got {value!r}.")
        if self.multiple_of is not None and self.multiple_of <= 0:
            raise ValueError(f"Field's multiple_of must be above 0. Got {self.multiple_of!r}.")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"Field's pattern {self.pattern!r} is invalid: {error}.") from None

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> Any:
        """Count inside a pydantic model too, but leave its schema alone for other readers."""
        schema = handler(core_schema)
        if not is_reading_pydantic.get():
            return schema
        return describe(constrain(schema, self), self.description)


def constrain(schema: Json, field: Field) -> Json:
    """Add the field's constraints. Those that the schema has already still hold."""
    for name, (keyword, types) in _KEYWORDS.items():
        if (value := getattr(field, name)) is None:
            continue
        constrained = _with_keyword(schema, keyword, value, types)
        if constrained is None:
            raise Inexpressible(
                f"Field({name}=...) applies only to a JSON {types[0]}, so nothing would check it. "
                "Use min_length and max_length for text, and min_items and max_items for lists"
            )
        schema = constrained
    return schema


def describe(schema: Json, text: str | None) -> Json:
    """Add a description, before any that the schema has from its type."""
    earlier = schema.get("description", "")
    if not text or text == earlier:
        return schema
    return {**schema, "description": f"{text}\n{earlier}" if earlier else text}


def _with_keyword(schema: Json, keyword: str, value: Any, types: tuple[str, ...]) -> Json | None:
    """Add the keyword wherever it applies, or return None if that is nowhere."""
    if "anyOf" not in schema:
        return _tightened(schema, keyword, value) if schema.get("type") in types else None
    branches = schema["anyOf"]
    if any(branch.get("format") == "decimal" for branch in branches):
        # A decimal is a number or text, and in its other form would slip past the constraint.
        other = ("format", "decimal") if types == _NUMBERS else ("type", "number")
        branches = [branch for branch in branches if other not in branch.items()]
    changed = [_with_keyword(branch, keyword, value, types) for branch in branches]
    if not any(changed):
        return None
    return {**schema, "anyOf": [new or old for new, old in zip(changed, branches, strict=True)]}


def _tightened(schema: Json, keyword: str, value: Any) -> Json:
    earlier = schema.get(keyword, value)
    if "min" in keyword.lower():
        return {**schema, keyword: max(earlier, value)}
    if "max" in keyword.lower():
        return {**schema, keyword: min(earlier, value)}
    if earlier == value:
        return {**schema, keyword: value}
    return {**schema, "allOf": [*schema.get("allOf", ()), {keyword: value}]}
