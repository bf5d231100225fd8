"""Descriptions and constraints, for use in `Annotated`."""

import math
import re
from dataclasses import KW_ONLY, dataclass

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


class Inexpressible(Exception):
    """A type has no JSON Schema. The message gives the reason and the cure."""


@dataclass(frozen=True)
class Field:
    """A description and constraints for a value: `Annotated[int, Field(minimum=0)]`."""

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


def constrain(schema: Json, field: Field) -> Json:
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
    return schema if field.description is None else {**schema, "description": field.description}


def _with_keyword(schema: Json, keyword: str, value: object, types: tuple[str, ...]) -> Json | None:
    """Add the keyword wherever it applies, or return None if that is nowhere."""
    if "anyOf" not in schema:
        return {**schema, keyword: value} if schema.get("type") in types else None
    branches = schema["anyOf"]
    if types == _NUMBERS:  # A decimal written as text would slip past a bound.
        branches = [branch for branch in branches if branch.get("format") != "decimal"]
    changed = [_with_keyword(branch, keyword, value, types) for branch in branches]
    if not any(changed):
        return None
    return {**schema, "anyOf": [new or old for new, old in zip(changed, branches, strict=True)]}
