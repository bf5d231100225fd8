"""Reads a message that is nothing but tool calls, which a model wrote out instead of making."""

import re
from collections.abc import Collection
from typing import Any

from thinkwell._util.json import parse_at
from thinkwell._util.prose import read
from thinkwell._values.items import parse_arguments

_WRAPPING = re.compile(
    r"[\s.]+|[`~]+(json|tool_call)?|</?tool(s|_call)?>|\[TOOL_CALLS]|<\|python_tag\|>",
    re.IGNORECASE,
)
_NAMESPACE = re.compile(r"^(functions\.|default_api[.:]|(mcp_+)?thinkwell[-_./]+)")
_ENVELOPES = ("function", "function_call", "tool_call", "tool_calls")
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
            value, end = parse_at(text, position)
        except ValueError:
            return []
        values.append(value)
        position = _after_wrapping(text, end)
    return calls_in(values, offered)


def calls_in(value: Any, offered: Collection[str]) -> list[tuple[str, Any]]:
    """The calls that a JSON value stands for, or nothing if it holds anything else."""
    if isinstance(value, list):
        found = [calls_in(each, offered) for each in value]
        return [call for calls in found for call in calls] if all(found) else []
    if not isinstance(value, dict):
        return []
    rest = {key: inner for key, inner in value.items() if key not in ("id", "type")}
    if len(rest) == 1 and rest.keys() <= {*_ENVELOPES}:
        return calls_in(list(rest.values()), offered)
    name = next((str(rest.pop(key)) for key in _NAME_KEYS if key in rest), "")
    name = name if name in offered else _NAMESPACE.sub("", name)
    if name not in offered:
        return []
    if rest.keys() in ({"reason"}, {"result"}):  # The only argument, beside the name.
        return [(name, rest)] if name in ("give_up", "return_result") else []
    # With no arguments at all, `{"name": "search"}` may well be an answer.
    if len(rest) != 1 or not rest.keys() <= {*_ARGUMENT_KEYS}:
        return []
    [arguments] = rest.values()
    return [(name, parse_arguments(arguments) if isinstance(arguments, str) else arguments)]


def _after_wrapping(text: str, position: int) -> int:
    while found := _WRAPPING.match(text, position):
        position = found.end()
    return position
