"""The fixed tools of a coding agent's session, through which each turn's own tools are reached."""

import dataclasses
from typing import Any

from thinkwell._backends.seam import ToolSpec
from thinkwell._schema.references import object_schema
from thinkwell._tools.tool import CALL_TOOL, GIVE_UP, RETURN_RESULT
from thinkwell._util.json import dig
from thinkwell._values.events import ToolStart
from thinkwell._values.items import parse_arguments

from .wording import RESULT_KEY, RETURN_DESCRIPTION, give_up_tool

#: Agents do not notice a changed tool in mid-session, so a session only ever lists these.
SESSION_TOOLS = (
    ToolSpec(
        RETURN_RESULT,
        RETURN_DESCRIPTION,
        object_schema(
            {RESULT_KEY: {"description": "The answer, fitting the latest request's schema."}},
            [RESULT_KEY],
        ),
    ),
    give_up_tool(GIVE_UP),
    ToolSpec(
        CALL_TOOL,
        "Call one of the tools that the latest request describes.",
        object_schema(
            {
                "name": {"type": "string"},
                "arguments": {"type": "object", "additionalProperties": True},
            },
            ["name"],
        ),
    ),
)


def unpacked_call(name: str, arguments: Any) -> tuple[str, Any]:
    """The name and the arguments of the tool that a call is meant for."""
    if name != CALL_TOOL:
        return name, arguments
    inner = dig(arguments, "arguments") or {}
    return str(dig(arguments, "name")), parse_arguments(inner) if isinstance(inner, str) else inner


def unpacked_event(event: ToolStart) -> ToolStart:
    """The event as it would be if the tool had been called directly."""
    if event.title != CALL_TOOL or not isinstance(dig(event.input, "name"), str):
        return event
    title, given = unpacked_call(event.title, event.input)
    return dataclasses.replace(event, title=title, input=given)
