"""Reads `jsonschema`'s errors, to say what is wrong and to find what might be mended."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from jsonschema import ValidationError

from thinkwell._errors import shorten

from .faults import Path, at
from .marks import is_alias


class NoBranchFits(ValidationError):
    """A union's error. Why each branch failed is worked out only if someone asks."""

    def __init__(self, validator: Any, branches: list[Any], value: Any) -> None:
        super().__init__("is not valid under any of the given schemas")
        self._attempts = [functools.partial(validator.descend, value, each) for each in branches]

    @functools.cached_property
    def branches(self) -> list[list[ValidationError]]:
        """The errors of each branch, and of each branch of a union among them."""
        found = []
        for attempt in self._attempts:
            match errors := list(attempt()):
                case [NoBranchFits() as inner] if not inner.path:
                    found += inner.branches
                case _:
                    found.append(errors)
        return found


class OptionalNull(ValidationError):
    """A key that may be left out holds null, which its type does not take."""

    def __init__(self, key: str) -> None:
        message = "null is not allowed here. Give a value, or leave the key out"
        super().__init__(message, validator="null", path=[key], instance=None)


class Misfits:
    def __init__(self, errors: list[ValidationError]) -> None:
        self._errors = errors

    def problems(self) -> list[str]:
        """Say what is wrong, by path. In a union, speak of the branch that came closest."""
        return list(_problems(self._errors, ()))

    def causes(self) -> Iterator[tuple[Path, ValidationError]]:
        """Each error, with those of every branch of a union that may have been meant."""
        return _causes(self._errors, (), set())


def _problems(errors: Iterable[ValidationError], base: Path) -> Iterator[str]:
    for error in errors:
        path = (*base, *error.path)
        if not isinstance(error, NoBranchFits):
            yield at(path, shorten(error.message) + (f" ({error.cause})" if error.cause else ""))
        elif near := [each for each in error.branches if not any(map(_is_another_type, each))]:
            yield from _problems(min(near, key=lambda each: (_wrong_tags(each), len(each))), path)
        else:
            reasons = "; ".join(shorten(each[0].message, 100) for each in error.branches)
            yield at(path, f"{shorten(repr(error.instance))} {error.message} ({reasons})")


def _causes(
    errors: Iterable[ValidationError], base: Path, seen: set[tuple[int, Path]]
) -> Iterator[tuple[Path, ValidationError]]:
    for error in errors:
        path = (*base, *error.path)
        if not isinstance(error, NoBranchFits):
            yield path, error
        elif (id(error.schema), path) not in seen:
            seen.add((id(error.schema), path))
            for branch in error.branches:
                if not _wrong_tags(branch):
                    yield from _causes(branch, path, seen)


def _is_another_type(error: ValidationError) -> bool:
    return error.validator == "type" and not error.path


def _wrong_tags(errors: list[ValidationError]) -> int:
    """How many of an object's keys that allow only certain values have another."""
    return sum(len(error.path) == 1 and _is_wrong_tag(error) for error in errors)


def _is_wrong_tag(error: Any) -> bool:
    if error.validator != "enum":
        return bool(error.validator == "const")
    return not is_alias(error.validator_value, error.instance)
