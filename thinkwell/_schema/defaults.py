"""Decides whether a default is shown to the model."""

import json

from thinkwell._util.json import Json, to_text
from thinkwell._util.secret_names import may_be_secret

from .encode import to_data
from .members import NO_DEFAULT, Member

_LONGEST = 1000


def shown_default(member: Member) -> Json:
    """The `default` keyword, unless the value is no data, is very long or may be a secret."""
    value = member.default
    is_sentinel = type(value).__module__.startswith(("attr.", "dataclasses"))
    if value is NO_DEFAULT or is_sentinel:
        return {}
    try:
        data = to_data(value, for_check=True)
    except Exception:  # Whatever it is, it is no data.
        return {}
    text = to_text(data)
    is_lost = data is None and value is not None  # An infinity, say.
    if is_lost or len(text) > _LONGEST or holds_secret(member.name, data):
        return {}
    return {"default": json.loads(text)}


def holds_secret(name: str, data: object) -> bool:
    if isinstance(data, dict):
        return any(holds_secret(f"{name}.{key}", inner) for key, inner in data.items())
    if isinstance(data, list):
        return any(holds_secret(name, inner) for inner in data)
    return isinstance(data, str) and may_be_secret(name, data)
