"""Finds the JSON values that a message offers as its answer."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from thinkwell._util.json import parse

_MOST_CANDIDATES = 200
_FENCED = re.compile(r"```(?:json)?[ \t]*\r?\n(.*)\n```", re.DOTALL)
# Brackets within a sentence, as in "string[]" or "see [1]", are no answer.
_OPENING = re.compile(r"(?:^|: )[ \t]*([\[{])", re.MULTILINE)
_LINE_END = re.compile(r"[ \t\r.]*$", re.MULTILINE)
_decode_at = json.JSONDecoder().raw_decode


def json_values(text: str) -> list[Any]:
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
