"""Finds what a docstring says of each argument or attribute, in the three common styles."""

import inspect
import re
from itertools import takewhile

_SECTION = re.compile(
    r"((keyword|other) )?(args|arguments|params|parameters|attributes|fields)", re.IGNORECASE
)
_HEADING = re.compile(r"([A-Z][A-Za-z ]*):")
# Each gives the names, and the text on their own line.
_SPHINX = re.compile(r"[:@](?:param|parameter|arg|key|keyword|ivar|var) (?:[^:]* )?\**(\w+):(.*)")
_GOOGLE = re.compile(r"(?:[-*] )?[*`]*(\w+)[*`]*(?: ?\(.*?\))? ?(?::| -+ )(.*)")
_NUMPY = re.compile(r"\**(\w+(?:, \w+)*)(?: ?:.*)?()")


def own_docstring(cls: type) -> str | None:
    """The class's docstring, unless it was inherited or generated."""
    text = vars(cls).get("__doc__") or ""
    is_generated = text.startswith(f"{cls.__name__}(") or text == "An enumeration."
    return None if is_generated else inspect.cleandoc(text)


def described_names(docstring: str | None) -> dict[str, str]:
    lines = (docstring or "").splitlines()
    found: dict[str, str] = {}
    style, number = None, 0
    while number < len(lines):
        line, number = lines[number], number + 1
        text, following = line.strip(), "".join(lines[number : number + 1]).strip()
        if text and following.startswith("---"):
            style = _NUMPY if _SECTION.fullmatch(text) else None
        elif heading := _HEADING.fullmatch(text):
            style = _GOOGLE if _SECTION.fullmatch(heading[1]) else None
        elif entry := _SPHINX.fullmatch(text) or (style and style.fullmatch(text)):
            rest = _continuation(line, lines[number:])
            number += len(rest)
            for name in entry[1].split(", "):
                found.setdefault(name, " ".join(" ".join([entry[2], *rest]).split()))
    return found


def _continuation(line: str, later: list[str]) -> list[str]:
    return list(takewhile(lambda each: not each.strip() or _indent(each) > _indent(line), later))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
