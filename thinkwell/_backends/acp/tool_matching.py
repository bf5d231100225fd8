"""Tells a call of one of our tools from a call of the agent's own, which needs permission.

ACP has no field for a tool's name. Agents put it in `_meta`, which the model cannot write, or in
the title, which it often can. So a title counts only if nothing else says that the call is another.
"""

import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from thinkwell._backends.seam import ToolSpec
from thinkwell._util.json import Json

SERVER = "thinkwell"
#: Our tools, by the names that the agent is shown.
Listed: TypeAlias = Mapping[str, ToolSpec]

_PREFIX = re.compile(f"(mcp[-_.:/]+)?{SERVER}(__|[-_./:])")
_COMMAND_KEYS = {"command", "commands", "cmd", "script"}
#: Without our prefix, a tool of ours with such a name cannot be told from the agent's own.
_USUAL_NAME = re.compile(
    "(web_?)?(bash|shell|terminal|exec|execute|run|read|write|edit|create|delete|remove|move|apply"
    "|fetch|search)"
    "(_(shell|bash|to|text))?(_?(file|command|patch|diff|url|code)s?)?",
    re.IGNORECASE,
)


def guess_our_tool(call: Json, listed: Listed) -> str | None:
    """The name of our tool that a call is for, by the ways in which agents are seen to say so."""
    names = list(_names_in(call.get("_meta")))
    for name in names:
        if ours := with_our_prefix(name, listed):
            return ours
    if call.get("kind") not in (None, "other"):
        return None
    for name in names or [str(call.get("title")), str(call.get("firstTitle"))]:
        ours = with_our_prefix(name, listed)
        if ours and not _foreign_keys(call, listed[ours]) & _COMMAND_KEYS:
            return ours
        is_bare = name in listed and not _USUAL_NAME.fullmatch(name)
        if is_bare and not _foreign_keys(call, listed[name]):
            return name
    return None


def named_in_title(call: Json, listed: Listed) -> str | None:
    """Our tool in a call's title, whatever kind the agent has guessed from the tool's name."""
    ours = with_our_prefix(str(call.get("firstTitle")), listed)
    return None if not ours or _foreign_keys(call, listed[ours]) & _COMMAND_KEYS else ours


def with_our_prefix(name: str, listed: Listed) -> str | None:
    """The listed tool that has this name once the server's is put before it."""
    prefix = _PREFIX.match(name)
    return name[prefix.end() :] if prefix and name[prefix.end() :] in listed else None


def _names_in(meta: object) -> Iterator[str]:
    for key, value in meta.items() if isinstance(meta, dict) else ():
        if key in ("toolName", "tool_name") and isinstance(value, str):
            yield value
        elif key not in ("input", "arguments", "args", "rawInput"):  # The model writes those.
            yield from _names_in(value)


def _foreign_keys(call: Json, tool: ToolSpec) -> set[str]:
    """The keys in a call's input that our tool does not take."""
    given = call.get("rawInput")
    return given.keys() - tool.schema.get("properties", ()) if isinstance(given, dict) else set()
