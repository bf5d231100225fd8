"""Reading and writing JSON."""

import json
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

# ASCII survives any transport, and a half of a surrogate pair too.
_for_wire = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_for_reading = json.JSONEncoder(ensure_ascii=False).encode
_decode = json.JSONDecoder().decode


def parse(text: str) -> Any:
    """Like `json.loads`, but any bad input raises `ValueError`."""
    try:
        return _decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def to_bytes(value: Any) -> bytes:
    return _for_wire(value).encode()


def to_text(value: Any) -> str:
    """JSON for a model or a person to read."""
    return _for_reading(value)


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or None where a peer's message has another shape."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def without_none(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
