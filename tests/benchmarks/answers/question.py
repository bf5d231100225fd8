"""A question with a known answer, in terms that every library can take."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

#: Stands for the answer when a library says that the model gave no valid one.
NO_VALUE = object()


class Question(NamedTuple):
    id: str
    text: str
    #: A Python type, or a JSON Schema as a dict.
    type: Any
    #: Is given the answer as plain JSON, or `NO_VALUE`.
    is_right: Callable[[Any], bool]
    tools: Sequence[Callable] = ()


def loosely(value):
    """A value without what the leaderboard ignores in text: case, spaces and some punctuation."""
    if isinstance(value, str):
        return "".join(c for c in value.lower().replace("'", '"') if c not in " ,./-_*^")
    return ("a bool", value) if isinstance(value, bool) else value
