"""Finds the files that a tool call is about."""

import os
import re
from collections.abc import Iterator

from thinkwell._util.json import Json, dig

_PATH_KEY = re.compile(
    "((file|notebook|absolute|dir|old|new|move|source|destination|target)_?)?paths?"
    "|file_?name|target_?file|source|destination",
    re.IGNORECASE,
)


def paths_of(call: Json, cwd: str) -> tuple[str, ...]:
    """Each path that the call names, absolute and with no link or `..` that could mislead."""
    given = call.get("rawInput")
    named = [
        *(dig(each, "path") for each in _listed(call.get("locations"))),
        *(dig(each, "path") for each in _listed(call.get("content"))),
        *(_paths_in(given) if isinstance(given, dict) else ()),
    ]
    paths = [path for path in named if isinstance(path, str) and path and "\0" not in path]
    # Some agents expand a leading `~` and some do not, so both readings count.
    readings = [reading for path in paths for reading in (path, os.path.expanduser(path))]
    return tuple(dict.fromkeys(os.path.realpath(os.path.join(cwd, each)) for each in readings))


def _paths_in(given: Json) -> Iterator[object]:
    for key, value in given.items():
        if _PATH_KEY.fullmatch(key):
            yield from _listed(value)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
