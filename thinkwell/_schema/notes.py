"""Reads what is written beside a type, in `Annotated` or a field's metadata, as `Field`s.

Other libraries' objects are known by their attributes, so none of those libraries is imported.
"""

import dataclasses
import inspect
import re
from collections.abc import Collection, Iterator, Mapping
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
