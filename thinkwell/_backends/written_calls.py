"""Reads a message that is nothing but tool calls, which a model wrote out instead of making."""

import re
from collections.abc import Collection
from typing import Any

from thinkwell._util.json import lenient_decoder
from thinkwell._util.prose import read
from thinkwell._values.items import parse_arguments

_WRAPPING = re.compile(
    r"\s+|```(json|tool_call)?|</?tool_call>|\[TOOL_CALLS]|<\|python_tag\|>", re.IGNORECASE
)
_NAMESPACE = re.compile(r"^(functions\.|default_api[.:]|(mcp_+)?thinkwell[-_./]+)")
_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def written_calls(message: str, offered: Collection[str]) -> list[tuple[str, Any]]:
    """The name and the arguments of each call, or nothing if the message holds anything else."""
    if not any(name in message for name in offered):
        return []
    text, values = message[read(message).start :], []
    position = _after_wrapping(text, 0)
    while position < len(text):
        try:
            value, position = lenient_decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
        position = _after_wrapping(text, position)
    calls = [_call_in(value, offered) for value in values]
    return [call for call in calls if call] if all(calls) else []


def _after_wrapping(text: str, position: int) -> int:
    while found := _WRAPPING.match(text, position):
        position = found.end()
    return position


def _call_in(value: Any, offered: Collection[str]) -> tuple[str, Any] | None:
    if not isinstance(value, dict):
        return None
    rest = {key: inner for key, inner in value.items() if key not in ("id", "type")}
    if rest.keys() == {"function"} and isinstance(rest["function"], dict):
        return _call_in(rest["function"], offered)
    name = next((str(rest.pop(key)) for key in _NAME_KEYS if key in rest), "")
    name = name if name in offered else _NAMESPACE.sub("", name)
    # With no arguments at all, `{"name": "search"}` may well be an answer.
    if name not in offered or len(rest) != 1 or not rest.keys() <= {*_ARGUMENT_KEYS}:
        return None
    [arguments] = rest.values()
    return name, parse_arguments(arguments) if isinstance(arguments, str) else arguments
