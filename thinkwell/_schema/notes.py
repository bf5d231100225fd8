"""Reads what is written beside a type, in `Annotated` or a field's metadata, as `Field`s.

Other libraries' objects are known by their attributes, so none of those libraries is imported.
"""

import dataclasses
import inspect
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from .field import Field, Inexpressible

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
_WITHOUT_EFFECT = {"strict", "title", "examples"}
#: These libraries' notes are rules, so one that is not understood cannot be passed over.
_LIBRARIES_OF_RULES = ("annotated_types", "msgspec", "pydantic", "beartype")
_CURE = "Use thinkwell.Field, or plan.check(), or make the whole type a pydantic model"


def is_pydantic_field(value: object) -> bool:
    return hasattr(value, "default_factory") and hasattr(value, "validation_alias")


def fields_in(note: Any, *, is_on_list: bool) -> Iterator[Field]:
    """Raise `Inexpressible` for a rule that nothing would check. Pass over any other object."""
    if isinstance(note, Field | str):
        yield Field(note) if isinstance(note, str) else note
    elif is_pydantic_field(note):
        if note.validation_alias or not note.is_required():
            raise Inexpressible("a default or an alias in Annotated would be lost. Leave it out")
        for part in (note.description, *note.metadata):
            yield from fields_in(part, is_on_list=is_on_list)
    elif isinstance(note, Mapping):
        yield from (value for value in note.values() if isinstance(value, Field))
        yield _field_of(note, is_on_list)
    elif isinstance(note, re.Pattern):
        yield _field_of({"pattern": note}, is_on_list)
    elif inspect.isroutine(note) or note is Field:
        raise Inexpressible(f"nothing would call {note.__name__}. {_CURE}")
    elif type(note).__module__.startswith(_LIBRARIES_OF_RULES):
        given = _attributes(note)
        if not given or given.keys() - _SETTINGS.keys() - _WITHOUT_EFFECT:
            raise Inexpressible(f"nothing would check {note!r}. {_CURE}")
        yield _field_of(given, is_on_list)
    else:
        texts = (getattr(note, name, None) for name in ("description", "documentation", "help"))
        yield from (Field(text) for text in texts if isinstance(text, str))


def _attributes(note: object) -> dict[str, Any]:
    found = {name: getattr(note, name, None) for name in dir(note) if not name.startswith("_")}
    return {name: v for name, v in found.items() if v is not None and not inspect.ismethod(v)}


def _field_of(given: Mapping[Any, Any], is_on_list: bool) -> Field:
    settings: dict[str, Any] = {}
    for key, value in given.items():
        if key in _SETTINGS and value is not None and not isinstance(value, Field):
            # Other libraries have one word for the length of a text and of a list.
            name = _SETTINGS[key].replace("_length", "_items") if is_on_list else _SETTINGS[key]
            settings[name] = str(value) if name == "description" else _plain(value)
    try:
        return Field(**settings)
    except (TypeError, ValueError) as error:
        raise Inexpressible(f"{str(error).rstrip('.')}. {_CURE}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, re.Pattern) and value.flags == re.UNICODE:
        return value.pattern
    return float(value) if isinstance(value, Decimal) else value
