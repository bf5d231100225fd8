"""Descriptions and constraints: `Field`, and what other libraries write beside a type.

Their objects are known by their attributes, so none of those libraries is imported.
"""

import dataclasses
import inspect
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any

from thinkwell._errors import SchemaError
from thinkwell._util.arguments import check_count
from thinkwell._util.json import Json

from .patterns import searcher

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
_WITHOUT_EFFECT = {"strict", "title", "examples"}
#: These libraries' notes are rules, so one that is not understood cannot be passed over.
_LIBRARIES_OF_RULES = ("annotated_types", "msgspec", "pydantic", "beartype")
_CURE = "Use thinkwell.Field, or plan.check(), or make the whole type a pydantic model"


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
            searcher(self.pattern or "")
        except ValueError as error:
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


_OURS = {each.name: each.name for each in dataclasses.fields(Field) if each.name != "format"}
#: For each setting that is understood, what `Field` calls it.
_SETTINGS = {
    **_OURS,
    "ge": "minimum",
    "gt": "exclusive_minimum",
    "le": "maximum",
    "lt": "exclusive_maximum",
    **dict.fromkeys(("doc", "documentation", "help"), "description"),
}


def is_pydantic_field(value: object) -> bool:
    return hasattr(type(value), "is_required") and hasattr(value, "validation_alias")


def is_rule(value: object) -> bool:
    """Whether it says something of a value, as opposed to being one."""
    is_foreign = type(value).__module__ in ("annotated_types", "msgspec") and not isinstance(
        value, type
    )
    return isinstance(value, Field) or (is_foreign and type(value).__name__ != "UnsetType")


def fields_in(note: Any, kinds: Collection[object]) -> Iterator[Field]:
    """Raise `Inexpressible` for a rule that nothing would check. Pass over any other object.

    `kinds` are the JSON types of the value that the note is on.
    """
    if isinstance(note, Field | str):
        yield Field(note) if isinstance(note, str) else note
    elif is_pydantic_field(note):
        if note.validation_alias or not note.is_required():
            raise Inexpressible("a default or an alias in Annotated would be lost. Leave it out")
        for part in (note.description, *note.metadata):
            yield from fields_in(part, kinds)
    elif isinstance(note, Mapping):
        rules = {key: v for key, v in note.items() if is_rule(v) or is_pydantic_field(v)}
        for rule in rules.values():
            yield from fields_in(rule, kinds)
        # Other libraries keep a date's format or a glob under "pattern".
        is_regex = re.search(r"^\^|\$$", str(_plain(note.get("pattern"))))
        skipped = {*rules} if is_regex else {*rules, "pattern"}
        yield _field_of({key: v for key, v in note.items() if key not in skipped}, kinds)
    elif isinstance(note, re.Pattern):
        yield _field_of({"pattern": note}, kinds)
    elif inspect.isroutine(note) or note is Field:
        raise Inexpressible(f"nothing would call {note.__name__}. {_CURE}")
    elif type(note).__module__.startswith(_LIBRARIES_OF_RULES):
        given = _attributes(note)
        if not given or given.keys() - _SETTINGS.keys() - _WITHOUT_EFFECT:
            raise Inexpressible(f"nothing would check {note!r}. {_CURE}")
        yield _field_of(given, kinds)
    else:
        texts = (getattr(note, name, None) for name in ("description", "documentation", "help"))
        yield from (Field(text) for text in texts if isinstance(text, str))


def _attributes(note: object) -> dict[str, Any]:
    found = {name: getattr(note, name, None) for name in dir(note) if not name.startswith("_")}
    return {name: v for name, v in found.items() if v is not None and not inspect.ismethod(v)}


def _field_of(given: Mapping[Any, Any], kinds: Collection[object]) -> Field:
    settings: dict[str, Any] = {}
    for key, value in given.items():
        if key in _SETTINGS and value is not None:
            name = _SETTINGS[key]
            settings[name] = str(value) if name == "description" else _plain(value)
            # Other libraries have one word for the length of a text and of a list.
            if name.endswith("_length") and "array" in kinds:
                length = settings[name] if "string" in kinds else settings.pop(name)
                settings[name.replace("_length", "_items")] = length
    try:
        return Field(**settings)
    except (TypeError, ValueError) as error:
        raise Inexpressible(f"{str(error).rstrip('.')}. {_CURE}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, re.Pattern) and value.flags == re.UNICODE:
        return value.pattern
    return float(value) if isinstance(value, Decimal) else value
