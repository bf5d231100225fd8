"""One line after the user's text, which names the answer's fields and their choices again.

With the schema only ahead of the item, a small model tends to take each first choice.
"""

import re
from collections.abc import Sequence
from typing import Any

from thinkwell._schema.references import follow
from thinkwell._util.json import Json, dig, to_text

_LONGEST = 300
_DEEPEST = 5


def recap(schema: Json) -> str:
    """The line, or nothing if no required field has choices, or if it would not be short."""
    # Optional fields are left out, since the model would fill in any that it is reminded of.
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    fields = {name: _in_words(schema, dig(schema, "properties", name)) for name in required}
    if not any(fields.values()):
        return ""
    said = [f"{name} ({words})" if words else name for name, words in fields.items()]
    line = f"Answer as JSON with {_listed(said, 'and')}."
    return line if len(line) <= _LONGEST else ""


def _in_words(root: Json, field: Any) -> str:
    opening, values = "", _values(root, field)
    if not values and dig(field, "type") == "array" and "prefixItems" not in field:
        opening, values = "a list of any of ", _values(root, field.get("items"))
    return opening + _listed([_word(each) for each in values], "or") if values[1:] else ""


def _values(root: Json, node: Any, depth: int = 0) -> list[Any]:
    """All that a schema allows, or nothing if it is open. A part of them would mislead."""
    if not isinstance(node, dict) or depth > _DEEPEST:
        return []
    if "const" in node or node.get("type") == "null":
        return [node.get("const")]
    if "enum" in node:
        return list(node["enum"])
    if "$ref" in node:
        return _values(root, follow(root, node["$ref"]), depth + 1)
    members = node.get("anyOf") or node.get("oneOf") or ()
    branches = [_values(root, member, depth + 1) for member in members]
    return [value for branch in branches for value in branch] if all(branches) else []


def _word(value: Any) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"(?!null$|true$|false$|\d+$)[\w-]+", value)
    return str(value) if is_plain else to_text(value)


def _listed(words: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if words[1:] else words[0]
