"""Finds the answer in what the agent sent: a call of `return_result`, or its last message."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ._json import parse
from ._prompt import RESULT_KEY
from ._schema import Checked, Checker, Invalid

_MOST_CANDIDATES = 200
_FENCED = re.compile(r"```(?:json)?[ \t]*\r?\n(.*)\n```", re.DOTALL)
# Brackets within a sentence, as in "string[]" or "see [1]", are no answer.
_OPENING = re.compile(r"(?:^|: )[ \t]*([\[{])", re.MULTILINE)
_LINE_END = re.compile(r"[ \t\r.]*$", re.MULTILINE)
_decode_at = json.JSONDecoder().raw_decode


class Expected(NamedTuple):
    """The answer that a turn must end with."""

    checker: Checker
    #: Whether the agent was told to send it as `{"result": ...}`.
    wrapped: bool

    def from_call(self, arguments: Any) -> Checked:
        if self.wrapped:
            return self.checker.check_under(RESULT_KEY, arguments)
        return self.checker.check(arguments)

    def from_text(self, text: str) -> Checked | None:
        """The one valid JSON value in the text. Raise `Invalid` if it has only invalid ones."""
        valid, invalid = [], []
        for value in _json_values(text):
            try:
                valid.append(self._from_value(value))
            except Invalid as fault:
                invalid.append(fault)
        if len(valid) > 1:
            raise Invalid(valid[-1].data, ["$: the message holds several answers; give just one"])
        if invalid and not valid:
            raise invalid[-1]
        return valid[0] if valid else None

    def _from_value(self, value: Any) -> Checked:
        if self.wrapped and isinstance(value, dict) and value.keys() == {RESULT_KEY}:
            return self.from_call(value)
        return self.checker.check(value)


def _json_values(text: str) -> list[Any]:
    text = text.strip()
    fenced = _FENCED.fullmatch(text)
    with suppress(ValueError):
        return [parse(fenced[1] if fenced else text)]
    try:
        return list(_values_in_prose(text))
    except (ValueError, RecursionError):
        return []


def _values_in_prose(text: str) -> Iterator[Any]:
    position = 0
    for _ in range(_MOST_CANDIDATES):
        if not (opening := _OPENING.search(text, position)):
            return
        try:
            value, position = _decode_at(text, opening.start(1))
        except json.JSONDecodeError as error:
            # If that began as JSON, what follows is a piece of a broken answer, not an answer.
            if any(mark in text[opening.end() : error.pos] for mark in '"[{'):
                raise
            position = opening.end()
        else:
            if _LINE_END.match(text, position):
                yield value
    raise ValueError("too many brackets to tell which is the answer")
