"""Gathers what a type's own checks, such as `__post_init__`, say of each part of a value."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from thinkwell._errors import shorten

Path: TypeAlias = tuple[str | int, ...]
#: What a constructor raises to reject its arguments.
REJECTIONS = (ValueError, TypeError, ArithmeticError, AssertionError)


class Faults(ValueError):
    def __init__(self, found: list[tuple[Path, str]]) -> None:
        self.found = found


def build_each(parts: Iterable[tuple[str | int, Callable[[Any], Any], Any]]) -> list[Any]:
    """Build each part from its data. If any is rejected, raise the faults of them all."""
    values, found, cause = [], [], None
    for step, build, data in parts:
        try:
            values.append(build(data))
        except REJECTIONS as error:
            found += [((step, *path), text) for path, text in faults_in(error)]
            cause = cause or error.__cause__ or error
    if found:
        raise Faults(found) from cause
    return values


def faults_in(error: Exception) -> list[tuple[Path, str]]:
    if isinstance(error, Faults):
        return error.found
    if hasattr(error, "error_count") and hasattr(error, "errors"):  # From pydantic.
        return [(each["loc"], shorten(each["msg"], 1000)) for each in error.errors()]
    return [((), shorten(str(error) or repr(error), 1000))]


def at(path: Path, text: str) -> str:
    """A problem, as the agent and the user read it."""
    return f"${''.join(map(_step, path))}: {text}"


def _step(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]"
