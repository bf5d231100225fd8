"""Narrows a schema to what a vendor can enforce while it decodes.

What is taken out goes into the description, and the whole schema is still checked afterwards.
"""

from collections.abc import Callable, Collection
from typing import Any

from thinkwell._schema.marks import UncheckedPattern
from thinkwell._schema.references import transform, without_identity
from thinkwell._util.json import Json, to_text

_STRUCTURE = ("type", "properties", "required", "items", "anyOf", "$ref", "$defs", "enum", "const")
_COMMON = (*_STRUCTURE, "title", "description", "additionalProperties")
# Without one of these, the rest of a schema would mean something else.
_ESSENTIAL = {"allOf", "prefixItems", "patternProperties", "definitions", "if", "dependentSchemas"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


class _TooRich(Exception):
    pass


def for_openai(schema: Json) -> Json | None:
    def keeps(keyword: str, value: Any) -> bool:
        if keyword == "pattern":
            has_lookaround = "(?" in value.replace("(?:", "")
            return not has_lookaround and not isinstance(value, UncheckedPattern)
        return keyword in (*_BOUNDS, "minItems", "maxItems")

    nodes: list[Json] = []
    narrowed = _narrow(schema, keeps, nodes)
    objects = [node for node in nodes if "properties" in node]
    is_fit = (
        schema.get("type") == "object"
        and "anyOf" not in schema
        and all(node["properties"].keys() == set(node["required"]) for node in objects)
        and sum(len(node["properties"]) for node in objects) <= 5000
        and _depth(schema) <= 10
    )
    return narrowed if is_fit else None


def for_anthropic(schema: Json) -> Json | None:
    def keeps(keyword: str, value: Any) -> bool:
        return (keyword, value) in (("minItems", 0), ("minItems", 1), ("format", "uri"))

    nodes: list[Json] = []
    narrowed = _narrow(schema, keeps, nodes)
    optional = sum(
        len(node.get("properties", ())) - len(node.get("required", ())) for node in nodes
    )
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes)
    may_recur = '"$ref"' in to_text(schema.get("$defs")) or {"$ref": "#"} in nodes
    return None if may_recur or optional > 24 or unions > 16 else narrowed


def in_words(node: Json, keywords: Collection[str]) -> Json:
    """Move these keywords of a schema into its description."""
    moved = {key: node.pop(key) for key in list(node) if key in keywords}
    if moved := without_identity(moved):
        node["description"] = f"{node.get('description', '')} {to_text(moved)}".strip()
    return node


def _narrow(schema: Json, keeps: Callable[[str, Any], bool], nodes: list[Json]) -> Json | None:
    def is_kept(keyword: str, value: Any) -> bool:
        return (
            keyword in _COMMON
            or (keyword == "format" and value in _FORMATS)
            or keeps(keyword, value)
        )

    def change(node: Json) -> Json:
        nodes.append(node := _closed(node))
        return in_words(node, [key for key in node if not is_kept(key, node[key])])

    try:
        narrowed: Json = transform(schema, change)
    except _TooRich:
        return None
    return narrowed


def _closed(node: Json) -> Json:
    if reference := node.get("$ref"):
        is_near = reference == "#" or reference.rpartition("/")[0] == "#/$defs"
        if not is_near or node.keys() - {"$ref", "description", "title", "default"}:
            raise _TooRich
        return {"$ref": reference}
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    kind = node.get("type")
    kinds = kind if isinstance(kind, list) else [kind]
    inner = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items", {})]
    if (
        node.keys() & _ESSENTIAL
        or not (kind or "anyOf" in node)
        or not all(isinstance(each, dict) for each in inner)
        or ("array" in kinds and "items" not in node)
    ):
        raise _TooRich
    if "object" not in kinds:
        return node
    required = node.get("required", [])
    if (
        "properties" not in node
        or node.get("additionalProperties", False) is not False
        or set(required) - node["properties"].keys()
    ):
        raise _TooRich
    return {**node, "required": required, "additionalProperties": False}


def _depth(node: Any) -> int:
    inner = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return max(map(_depth, inner), default=0) + (isinstance(node, dict) and "properties" in node)
