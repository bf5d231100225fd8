"""Reads a model's message: which part is reasoning, and which JSON values it offers.

The reader goes from one landmark to the next, and steps over each JSON value whole. So a tag or a
fence inside a string is data. At each end of reasoning, it forgets what it has read.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from .json import parse_at

_MOST_LANDMARKS = 5000
_TAGS = "think|thinking|thought|reasoning|seed:think"
_REASONING_ENDS = rf"</(?:{_TAGS})\s{{0,9}}>|\[/THINK]"
_FENCE = "(?:```|~~~)"
_ANY_VALUE = r'(?=[-\d"\[{]|true|false|null)'
_BRACKET = r"""(?=\{|\[\s{0,200}(?:[-\d"'\[\]{]|true|false|null))"""
_FLAGS = re.IGNORECASE | re.MULTILINE

_FIRST_VALUE = re.compile(rf"[\s\ufeff]*(?:{_FENCE}(?:json)?\s*|`)?{_ANY_VALUE}", _FLAGS)
# Brackets within a sentence, as in "string[]" or "see [1]", do not begin a value.
_LANDMARK = re.compile(
    rf"(?P<reasoning_ends>{_REASONING_ENDS})"
    rf"|(?<!`)(?P<reasoning_begins><(?:{_TAGS})>|\[THINK])"
    rf"|{_FENCE}(?:json\s{{0,200}}{_ANY_VALUE}|\w{{0,20}}\s{{0,200}}{_BRACKET})"
    rf"|(?P<code>{_FENCE}[a-z]+)"
    rf"|(?:^|(?<!Action Input): )[ \t]{{0,200}}`?{_BRACKET}",
    _FLAGS,
)
_END_OF_REASONING = re.compile(_REASONING_ENDS, _FLAGS)
_END_OF_BLOCK = re.compile(f"{_FENCE}|{_REASONING_ENDS}", _FLAGS)
_END_OF_MESSAGE = re.compile(r"[\s.`~]*\Z")
_MEANT_AS_JSON = re.compile(
    r"""\[(?:[-+.,\d\s]|true|false|null){0,9999}["'\[{]|\{\s*(?:["']|\w+\s*:)"""
)


@dataclass
class Reading:
    #: Where the reasoning ends, and the message proper begins.
    start: int = 0
    #: The values in the message proper.
    values: list[Any] = field(default_factory=list)
    #: Whether the last of them ends the message, and whether it is also all that it holds.
    ends_with_value: bool = False
    is_only_a_value: bool = False
    #: What is wrong with JSON that no value follows.
    syntax_error: str | None = None


def read(message: str) -> Reading:
    reader = _Reader(message)
    for _ in range(_MOST_LANDMARKS):
        if not reader.step():
            return reader.reading
    return Reading(reader.reading.start, syntax_error="it has too many brackets to find one value")


class _Reader:
    def __init__(self, message: str) -> None:
        self._text = message
        self.reading = Reading()
        self._position = 0
        self._is_at_start = True

    def step(self) -> bool:
        """Read on past the next landmark, and say whether there was one."""
        if self._is_at_start:
            self._is_at_start = False
            if first := _FIRST_VALUE.match(self._text, self._position):
                self._read_value(first.end())
                self.reading.is_only_a_value = self.reading.ends_with_value
                return True
        if not (landmark := _LANDMARK.search(self._text, self._position)):
            return False
        if landmark["reasoning_ends"]:
            self._begin_at(landmark.end())
        elif landmark["reasoning_begins"]:
            end = _END_OF_REASONING.search(self._text, landmark.end())
            self._begin_at(end.end() if end else len(self._text))
        elif landmark["code"]:
            self._leave_block(landmark.end())
        else:
            self._read_value(landmark.end())
        return True

    def _begin_at(self, position: int) -> None:
        self.reading, self._position, self._is_at_start = Reading(position), position, True

    def _read_value(self, start: int) -> None:
        reading, self._position = self.reading, start + 1
        try:
            value, end = parse_at(self._text, start)
        except ValueError as error:
            if _MEANT_AS_JSON.match(self._text, start):
                # What follows is a piece of the broken value, and must not pass for a value.
                reading.syntax_error = str(error)
                self._leave_block(start)
            return
        is_last = bool(_END_OF_MESSAGE.match(self._text, end))
        if is_last or isinstance(value, dict | list):  # A number or a quote may begin a sentence.
            reading.values.append(value)
            reading.ends_with_value, reading.syntax_error, self._position = is_last, None, end

    def _leave_block(self, position: int) -> None:
        end = _END_OF_BLOCK.search(self._text, position)
        self._position = end.start() if end else len(self._text)
