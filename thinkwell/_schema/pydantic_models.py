"""The schemas of pydantic models, with what pydantic leaves out of them."""

import re
from collections.abc import Iterator
from typing import Any

from thinkwell._errors import SchemaError
from thinkwell._util.json import Json

from .choices import goes_by_name, legend, spellings
from .field import Field, Inexpressible, blaming, describe, is_reading_pydantic
from .marks import Choices, UncheckedPattern, choice_key, class_object
from .references import transform
from .rivals import check_distinct


def is_pydantic(source: Any) -> bool:
    return isinstance(source, type) and hasattr(source, "model_json_schema")


def full_schema(model: Any) -> Json:
    token = is_reading_pydantic.set(True)
    try:
        with blaming(model.__name__):
            classes = _classes_in(model)
            schema: Json = transform(_closed_schema(model), lambda node: _completed(node, classes))
            transform(schema, lambda node: _checked(schema, node))
            return schema
    finally:
        is_reading_pydantic.reset(token)


def former_schema(model: Any) -> Json:
    """As the first release showed it, unless that hid the names of a numbered enum."""
    classes = _classes_in(model).values()
    is_wrong = any(hasattr(cls, "__members__") and goes_by_name(cls) for cls in classes)
    return full_schema(model) if is_wrong else _closed_schema(model)


def _closed_schema(model: Any) -> Json:
    def close(node: Json) -> Json:
        # By default pydantic drops unknown keys in silence.
        is_open = "properties" in node and "additionalProperties" not in node
        return {**node, "additionalProperties": False} if is_open else node

    try:
        schema: Json = transform(model.model_json_schema(), close)
    except Exception as error:
        raise SchemaError(f"{model.__name__} has no JSON Schema: {error}") from error
    return schema


def _classes_in(model: Any) -> dict[str, Any]:
    """The models, dataclasses and enums that it is made of, by their titles."""
    found = {}
    for node in _dicts_in(getattr(model, "__pydantic_core_schema__", None)):
        if node.get("type") in ("model", "dataclass", "enum"):
            found[node["cls"].__name__] = node["cls"]
        elif node.get("type") == "default" and isinstance(node.get("default"), Field):
            raise Inexpressible("a thinkwell.Field is a default here. Put it in Annotated[...]")
    return found


def _dicts_in(node: object) -> Iterator[Json]:
    if type(node) is dict:
        yield node
        yield from _dicts_in(list(node.values()))
    elif isinstance(node, list | tuple):
        for inner in node:
            yield from _dicts_in(inner)


def _completed(node: Json, classes: dict[str, Any]) -> Json:
    if _is_alien(node.get("pattern", "")):
        node["pattern"] = UncheckedPattern(node["pattern"])
    if len(keyed := node.get("patternProperties", {})) == 1 and _is_alien(*keyed):
        [(pattern, values)] = node.pop("patternProperties").items()
        names = {**node.get("propertyNames", {}), "pattern": UncheckedPattern(pattern)}
        node |= {"propertyNames": names, "additionalProperties": values}
    cls: Any = classes.get(node.get("title", ""))
    if "enum" in node and hasattr(cls, "__members__"):
        return _with_names(node, list(dict.fromkeys(cls.__members__.values())))
    if cls and "properties" in node:
        node["type"] = class_object(cls.__name__, cls)
        properties = node["properties"]
        for name, field in getattr(cls, "model_fields", {}).items():
            for note in field.metadata:
                if isinstance(note, str) and (key := field.alias or name) in properties:
                    properties[key] = describe(properties[key], note)
    return node


def _with_names(node: Json, members: list[Any]) -> Json:
    shown = Choices(node["enum"])
    members = [member for member in members if member.value in shown]
    shown.aliases = {choice_key(name): m.value for m in members for name in spellings(m)}
    return describe({**node, "enum": shown}, legend(members, [m.value for m in members]))


def _is_alien(pattern: str) -> bool:
    """Whether Python cannot read a pattern as pydantic's own engine does."""
    if re.search(r"\[:\^?[a-z]+:]|&&|--|~~|\[\[", pattern):  # Python would only warn of these.
        return True
    try:
        re.compile(pattern)
    except re.error:
        return True
    return False


def _checked(root: Json, node: Json) -> Json:
    if "anyOf" in node:
        check_distinct(root, node)
    return node
