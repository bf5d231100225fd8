"""Reading and writing JSON."""

import json
from contextlib import suppress
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]
JsonPath: TypeAlias = tuple[str | int, ...]

DEPTH_LIMIT = 200
_TOO_DEEP = f"the JSON is nested more than {DEPTH_LIMIT} levels deep"

# ASCII survives any transport, and a half of a surrogate pair too.
_for_wire = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_for_reading = json.JSONEncoder(ensure_ascii=False).encode
_strict = json.JSONDecoder()
#: It takes a raw line break or tab inside a string, which models often write.
_lenient = json.JSONDecoder(strict=False)


def parse(text: str, decoder: json.JSONDecoder = _strict) -> Any:
    """Like `json.loads`, but any bad input raises `ValueError`."""
    try:
        value, end = decoder.raw_decode(text) if text[:1] == "{" else (None, -1)
        if end < 0 or text[end:] not in ("", "\r", "\n"):  # The general way costs a third more.
            value = decoder.decode(text)
        may_be_deep = (
            len(text) > 2 * DEPTH_LIMIT and text.count("[") + text.count("{") > DEPTH_LIMIT
        )
        if not (may_be_deep and _is_too_deep(value)):
            return value
    except RecursionError:
        pass
    raise ValueError(_TOO_DEEP)


def parse_leniently(text: str) -> Any:
    """Parse JSON that a model wrote."""
    return parse(text, _lenient)


def parse_at(text: str, start: int) -> tuple[Any, int]:
    """Parse the JSON that a model wrote at this place in a text. Also return where it ends."""
    with suppress(RecursionError):
        value, end = _lenient.raw_decode(text, start)
        if not _is_too_deep(value):
            return value, end
    raise ValueError(_TOO_DEEP)


def to_bytes(value: Any) -> bytes:
    try:
        return _for_wire(value).encode()
    except ValueError:  # A peer's NaN, which is not JSON, goes back to it as null.
        return _for_wire(json.loads(to_text(value), parse_constant=lambda _: None)).encode()


def to_text(value: Any) -> str:
    """JSON for a model or a person to read."""
    return _for_reading(value)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else to_text(value)


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=dict)


def digest(value: Any) -> str:
    """A hash that the order of keys does not affect. Caches and saved sessions have stored it."""
    import hashlib

    return hashlib.sha256(canonical(value).encode()).hexdigest()


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or None where a peer's message has another shape."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def without_none(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _is_too_deep(value: Any) -> bool:
    """What only just parses would overflow the stack of whoever handles it next."""
    level: list[Any] = [[value]]
    for _ in range(DEPTH_LIMIT + 1):
        parts = (node.values() if type(node) is dict else node for node in level)
        if not (level := [each for part in parts for each in part if type(each) in (dict, list)]):
            return False
    return True


def section(settings: Json, key: str) -> Json:
    """The object under a key, which is made if need be. A bare switch becomes its "enabled"."""
    if not isinstance(settings.setdefault(key, {}), dict):
        settings[key] = {"enabled": settings[key]}
    found: Json = settings[key]
    return found


def at(path: JsonPath, text: str) -> str:
    """A remark on one place in a value, as the agent and the user read it."""
    return f"${''.join(map(_step, path))}: {text}"


def _step(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]"
