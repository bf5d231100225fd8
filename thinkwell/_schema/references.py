"""Walking a schema, and following and moving the `$ref`s inside it."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from thinkwell._errors import SchemaError
from thinkwell._util.json import Json, dig

_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAME_KEYWORDS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def transform(node: Any, change: Callable[[Json], Json]) -> Any:
    """Copy a schema, passing each schema within it through `change`, innermost first."""
    if isinstance(node, list):
        return [transform(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    copy: Json = {}
    for keyword, value in node.items():
        if keyword in _NAME_KEYWORDS and isinstance(value, dict):
            copy[keyword] = {name: transform(inner, change) for name, inner in value.items()}
        else:
            copy[keyword] = value if keyword in _DATA_KEYWORDS else transform(value, change)
    return change(copy)


def without_identity(schema: Json) -> Json:
    """Leave out the keywords that only the root of a document may have."""
    return {key: value for key, value in schema.items() if key not in ("$schema", "$id")}


def has_plain_keys(schema: Json) -> bool:
    """Whether Anthropic takes these keys at the top of a tool's input. Below that it takes any."""
    return all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in schema.get("properties", ()))


def has_optional_keys(schema: Json) -> bool:
    found: list[str] = []

    def note(node: Json) -> Json:
        found.extend(node.get("properties", {}).keys() - set(node.get("required") or ()))
        return node

    transform(schema, note)
    return bool(found)


def descriptions(schema: Json) -> dict[str, str]:
    """The description of each property that has one, at any depth, by its name."""
    found: dict[str, str] = {}

    def note(node: Json) -> Json:
        for name, inner in node.get("properties", {}).items():
            if text := dig(inner, "description"):
                found[name] = text
        return node

    transform(schema, note)
    return found


def choices_of(root: Json, node: Any, depth: int = 5) -> list[Any]:
    """All the values that a schema allows, or nothing if it is open."""
    if not isinstance(node, dict) or depth < 0:
        return []
    if "const" in node or node.get("type") == "null":
        return [node.get("const")]
    if "enum" in node:
        return list(node["enum"])
    if "$ref" in node:
        return choices_of(root, follow(root, node["$ref"]), depth - 1)
    members = node.get("anyOf") or node.get("oneOf") or ()
    branches = [choices_of(root, member, depth - 1) for member in members]
    return [value for branch in branches for value in branch] if all(branches) else []


def follow(root: Json, reference: str) -> Any:
    advice = 'Copy its target into "$defs", and refer to it as "#/$defs/NAME".'
    if reference != "#" and not reference.startswith("#/"):
        raise SchemaError(f"The $ref {reference!r} is not a path within the schema. {advice}")
    node: Any = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        try:
            node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            raise SchemaError(f"The $ref {reference!r} points to nothing. {advice}") from None
    return node


def inlined(root: Json, depth: int = 3) -> Json:
    """The schema with each reference replaced by its target, and theirs too, to this depth."""

    def expand(node: Any, depth: int) -> Any:
        def change(node: Json) -> Json:
            target = follow(root, node["$ref"]) if depth and "$ref" in node else None
            if not isinstance(target, dict):
                return node
            del node["$ref"]
            return {**expand(target, depth - 1), **node}

        return transform(
            {k: v for k, v in node.items() if k not in ("$defs", "definitions")}, change
        )

    whole: Json = expand(root, depth)
    return whole


def retarget(schema: Json, move: Callable[[str], str]) -> Json:
    def change(node: Json) -> Json:
        return {**node, "$ref": move(node["$ref"])} if "$ref" in node else node

    moved: Json = transform(schema, change)
    return moved


def as_definition(schema: Json, name: str) -> Json:
    """The schema with its references moved, so that it can stand in `$defs` under this name."""
    return retarget(schema, lambda reference: f"#/$defs/{name}{reference[1:]}")


def wrap(schema: Json, key: str) -> Json:
    """The schema of `{key: value}`. Definitions stay at the root, where vendors look for them."""

    def move(reference: str) -> str:
        stays = reference.startswith("#/$defs/")
        return reference if stays else f"#/properties/{key}{reference[1:]}"

    inner = retarget(schema, move)
    definitions = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
    return {**object_schema({key: inner}, [key]), **definitions}


def object_schema(properties: Json, required: list[str]) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
