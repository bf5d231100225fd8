"""Schemas that were made elsewhere: by hand, by a `SchemaProvider` or by pydantic."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from thinkwell._errors import SchemaError, shorten
from thinkwell._util.json import Json, to_text
from thinkwell._util.secrets import holds_secret

from .ambiguous_unions import check_distinct
from .checker import load_validator
from .field import Field, Inexpressible, blaming, describe, is_reading_pydantic
from .marks import Choices, UncheckedPattern, choice_key, class_object
from .patterns import has_nested_choices, searcher
from .references import follow, retarget, transform
from .shapes import Shape, goes_by_name, legend, spellings, unchanged


def is_foreign(source: Any) -> bool:
    return hasattr(source, "to_json_schema") or _is_pydantic(source)


def foreign_shape(source: Any) -> Shape:
    if _is_pydantic(source):
        _vet_generated(schema := _pydantic_schema(source))
        is_hashable = source.__hash__ is not None
        return Shape(schema, lambda data: source.model_validate_json(to_text(data)), is_hashable)
    if checker := getattr(source, "_checker", None):  # It came from `schema_of`.
        return Shape(checker.schema, checker.build, hashable=False)
    return Shape(vetted(source.to_json_schema()), unchanged, hashable=False)


def vetted(schema: object) -> Json:
    """A private copy of the schema, which is valid and refers to nothing outside itself."""
    if not isinstance(schema, dict):
        raise SchemaError(f"A JSON Schema must be a dict. Got {schema!r}.")
    try:
        text = json.dumps(schema, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise SchemaError(f"A JSON Schema must hold only JSON values: {error}.") from None
    return _vetted(text)


@functools.lru_cache(256)
def _vetted(text: str) -> Json:
    schema: Json = json.loads(text)
    for pattern in _patterns_in(schema):
        try:
            searcher(pattern)
        except ValueError as error:
            raise SchemaError(f"The pattern {shorten(pattern)!r} is invalid: {error}.") from None
    load_validator().check_schema(schema)
    if '"unevaluatedProperties"' in text:
        transform(schema, _refuse_slow_keys)

    def existing(reference: str) -> str:
        follow(schema, reference)
        return reference

    return retarget(schema, existing)


def _vet_generated(schema: Json) -> None:
    """Like `vetted`, but each kind of node is checked once. Thousands would take seconds."""
    kinds: dict[str, Json] = {}

    def note(node: Json) -> Json:
        if isinstance(node.get("$ref"), str):
            follow(schema, node["$ref"])
        rules = _without_unchecked_pattern(node).items()
        kind = {key: value for key, value in rules if not _is_surely_valid(key, value)}
        kinds[repr(kind)] = kind
        return {}

    transform(schema, note)
    try:
        vetted({"allOf": [*kinds.values()]})
    except SchemaError:  # Its message must have the place in the real schema.
        vetted(transform(schema, _without_unchecked_pattern))


def _is_surely_valid(keyword: str, value: Any) -> bool:
    """A schema within the value has been replaced by `{}`."""
    if keyword in ("properties", "$defs"):
        return isinstance(value, dict) and all(each == {} for each in value.values())
    if keyword in ("required", "enum"):
        is_text = isinstance(value, list) and all(isinstance(each, str) for each in value)
        return is_text and len({*value}) == len(value)
    return keyword in ("title", "description", "$ref", "const") and isinstance(value, str)


def _refuse_slow_keys(node: Json) -> Json:
    """For `unevaluatedProperties`, `jsonschema` matches these with `re` itself."""
    for pattern in filter(has_nested_choices, node.get("patternProperties", ())):
        raise SchemaError(
            f"Beside unevaluatedProperties, the pattern {shorten(pattern)!r} could take hours to "
            "match. Simplify it, or use additionalProperties."
        )
    return node


def checked_by_its_author(schema: Json) -> Json:
    """Like `vetted`, but a pattern that Python cannot read is left for its author to check."""
    unreadable = set(filter(_python_cannot_read, _patterns_in(schema)))
    marked: Json = transform(schema, lambda node: _leave_to_author(node, unreadable))
    vetted(transform(marked, _without_unchecked_pattern))
    return marked


def _patterns_in(schema: Json) -> list[str]:
    found: list[object] = []

    def note(node: Json) -> Json:
        keyed = node.get("patternProperties")
        found.extend([node.get("pattern"), *(keyed if isinstance(keyed, dict) else ())])
        return node

    transform(schema, note)
    return [pattern for pattern in found if isinstance(pattern, str)]


def _without_unchecked_pattern(node: Json) -> Json:
    return {key: value for key, value in node.items() if not isinstance(value, UncheckedPattern)}


def _is_pydantic(source: Any) -> bool:
    return isinstance(source, type) and hasattr(source, "model_json_schema")


def _pydantic_schema(model: Any) -> Json:
    """A model's schema, with what pydantic leaves out of it."""
    token = is_reading_pydantic.set(True)
    try:
        schema: Json = _closed_schema(model)
    finally:
        is_reading_pydantic.reset(token)
    with blaming(model.__name__):
        rules = list(_rules_of(model))
        if any(isinstance(rule.get("default"), Field) for rule in rules):
            raise Inexpressible("a thinkwell.Field is a default here. Put it in Annotated[...]")
        patterns = {rule["pattern"] for rule in rules if isinstance(rule.get("pattern"), str)}
        unreadable = set(filter(_python_cannot_read, patterns))
        schema = transform(schema, lambda node: _leave_to_author(node, unreadable))
        _complete(schema, model)
        classes = _classes_by_name(rules)
        for name, definition in schema.get("$defs", {}).items():
            if len(found := classes[name]) == 1:
                _complete(definition, *found)
            elif "enum" in definition and any(goes_by_name(cls) for cls in found):
                raise Inexpressible(f"two of its enums are called {name}. Rename one")
        transform(schema, lambda node: _checked(schema, node))
    return dict(schema)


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


def _rules_of(model: Any) -> Iterator[Json]:
    """Each node of the description that pydantic validates by."""
    pending = [getattr(model, "__pydantic_core_schema__", None)]
    while pending:
        if type(node := pending.pop()) is dict:
            yield node
            pending += node.values()
        elif isinstance(node, list | tuple):
            pending += node


def _classes_by_name(rules: list[Json]) -> dict[str, set[Any]]:
    """pydantic names a definition for its class or, if two share a name, for its full name."""
    classes = defaultdict(set)
    for rule in rules:
        cls = rule.get("cls")
        if rule.get("type") in ("model", "dataclass", "enum") and isinstance(cls, type):
            for name in (cls.__name__, f"{cls.__module__}.{cls.__qualname__}"):
                classes[re.sub(r"[^a-zA-Z0-9._-]", "_", name).replace(".", "__")].add(cls)
    return classes


def _complete(node: Json, cls: Any) -> None:
    """Add to the schema of this class what only the class knows."""
    if "enum" in node and hasattr(cls, "__members__"):
        shown = node["enum"] = Choices(node["enum"])
        members = [each for each in dict.fromkeys(cls.__members__.values()) if each.value in shown]
        shown.owner = cls
        shown.aliases = {choice_key(name): m.value for m in members for name in spellings(m)}
        node |= describe(node, legend(members, [each.value for each in members]))
    elif properties := node.get("properties"):
        for name, inner in properties.items():
            if holds_secret(name, inner.get("default")):
                del inner["default"]
        for name, field in getattr(cls, "model_fields", {}).items():
            key = field.validation_alias if isinstance(field.validation_alias, str) else name
            for note in field.metadata:
                if isinstance(note, str) and key in properties:
                    properties[key] = describe(properties[key], note)
    if "properties" in node:
        node["type"] = class_object(cls.__name__, cls)


def _leave_to_author(node: Json, patterns: set[str]) -> Json:
    if isinstance(node.get("pattern"), str) and node["pattern"] in patterns:
        node["pattern"] = UncheckedPattern(node["pattern"])
    if len(keyed := node.get("patternProperties", {})) == 1 and patterns.issuperset(keyed):
        [(pattern, values)] = node.pop("patternProperties").items()
        names = {**node.get("propertyNames", {}), "pattern": UncheckedPattern(pattern)}
        node |= {"propertyNames": names, "additionalProperties": values}
    return node


def _python_cannot_read(pattern: str) -> bool:
    if re.search(r"\[:\^?[a-z]+:]|&&|--|~~|\[\[", pattern):  # It would misread these, and warn.
        return True
    try:
        searcher(pattern)
    except ValueError:
        return True
    return False


def _checked(root: Json, node: Json) -> Json:
    if "anyOf" in node:
        check_distinct(root, node)
    return node
