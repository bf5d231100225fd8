"""Reads a model's message: which part is reasoning, and which JSON values it offers."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from .json import lenient_decoder, parse_leniently

_MOST_CANDIDATES = 200
_TAGS = "think|thinking|thought|reasoning|seed:think"
_END_OF_REASONING = re.compile(rf"</(?:{_TAGS})\s*>|\[/THINK]", re.IGNORECASE)
_START_OF_REASONING = re.compile(rf"<(?:{_TAGS})>|\[THINK]", re.IGNORECASE)
# A value begins a line, or follows a colon or a fence. Brackets within a sentence, as in
# "string[]" or "see [1]", are none.
_LANDMARK = re.compile(
    rf"(?P<end>{_END_OF_REASONING.pattern})"
    rf"|^[ \t]*(?P<start>{_START_OF_REASONING.pattern})"
    r"|(?P<fence>(?:```|~~~)(?:json[c5]?)?\s{0,200})(?=[-\d\"\[{]|true|false|null)"
    r"|(?:^|: )[ \t]*`?(?=[\[{])",
    re.IGNORECASE | re.MULTILINE,
)
_LINE_END = re.compile(r"[ \t\r.`~]*$", re.MULTILINE)
_MESSAGE_END = re.compile(r"[\s.`~]*\Z")


class Reading(NamedTuple):
    #: Where the reasoning ends, and the message proper begins.
    start: int = 0
    #: The values in the message proper that stand by themselves.
    values: tuple[Any, ...] = ()
    #: Whether the last of them ends the message.
    ends_with_value: bool = False
    #: What is wrong with something that began as JSON.
    syntax_error: str | None = None


def read(message: str) -> Reading:
    """Only a tag outside any JSON value ends the reasoning. One inside a string is data."""
    start = 0
    for _ in range(_MOST_CANDIDATES):
        reading = _read_from(message, start)
        if isinstance(reading, Reading):
            return reading
        start = reading
    return Reading(start)


def _read_from(message: str, start: int) -> Reading | int:
    """Read on from the end of some reasoning. If more of it follows, return where that ends."""
    text = message[start:].lstrip("\ufeff").strip()
    offset = len(message.rstrip()) - len(text)
    with suppress(ValueError):
        return Reading(start, (parse_leniently(text),), ends_with_value=True)
    values: list[Any] = []
    position, value_end = 0, None
    for _ in range(_MOST_CANDIDATES):
        if not (landmark := _LANDMARK.search(text, position)):
            ends_with_value = value_end is not None and bool(_MESSAGE_END.match(text, value_end))
            return Reading(start, tuple(values), ends_with_value)
        position = landmark.end()
        if landmark["end"]:
            return offset + position
        if landmark["start"]:
            end = _END_OF_REASONING.search(text, position)
            return offset + end.end() if end else Reading(len(message))
        try:
            value, position = lenient_decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            # If that began as JSON, what follows is a piece of a broken answer, not an answer.
            if any(mark in text[position + 1 : error.pos + 1] for mark in "\"'[{"):
                return _broken(text, position, offset, Reading(start, syntax_error=str(error)))
            position += 1
        except (ValueError, RecursionError):
            break
        else:
            if _LINE_END.match(text, position):
                values.append(value)
                value_end = position
    return _broken(text, position, offset, Reading(start))


def _broken(text: str, position: int, offset: int, otherwise: Reading) -> Reading | int:
    """Text that cannot be read spoils the message, unless it turns out to be reasoning."""
    end = _END_OF_REASONING.search(text, position)
    return offset + end.end() if end else otherwise
