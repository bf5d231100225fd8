"""Sets up `jsonschema`. It is slow to import, so this module is imported late."""

import functools
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import jsonschema
import referencing
from jsonschema import ValidationError
from jsonschema.protocols import Validator

from thinkwell._errors import SchemaError, shorten
from thinkwell._util.json import Json

from .formats import PARSERS

_DOLLAR = re.compile(r"\\.|\[\^?]?(?:\\.|[^]\\])*]|\$")  # Escapes and classes are passed over.
_formats = jsonschema.FormatChecker(("email", "ipv4", "ipv6", "regex"))


def _parses(parser: Callable[[str], object], value: object) -> bool:
    if isinstance(value, str):
        parser(value)
    return True


for _name, _parser in PARSERS.items():
    _formats.checks(_name, raises=ValueError)(functools.partial(_parses, _parser))


def _multiple_of(validator: Any, step: float, value: Any, schema: Json) -> Iterator[Exception]:
    # In binary floating point, 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


@functools.lru_cache(256)
def _compiled(pattern: str) -> re.Pattern[str]:
    # Python's `$` also matches before a last newline. JSON Schema's does not.
    exact = _DOLLAR.sub(lambda found: r"\Z" if found[0] == "$" else found[0], pattern)
    return re.compile(pattern if "(?m" in pattern else exact)


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[Exception]:
    if isinstance(value, str) and not _compiled(pattern).search(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@functools.cache
def _dialect(uri: str) -> Any:
    validators: Any = jsonschema.validators
    base = validators.validator_for({"$schema": uri}, jsonschema.Draft202012Validator)
    return validators.extend(base, {"multipleOf": _multiple_of, "pattern": _pattern})


def validator_for(schema: Json) -> Validator:
    # With an empty registry, a `$ref` can never be fetched.
    dialect = _dialect(schema.get("$schema", ""))
    validator: Validator = dialect(schema, format_checker=_formats, registry=referencing.Registry())
    return validator


def check_schema(schema: Json) -> None:
    try:
        _dialect(str(schema.get("$schema", ""))).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise SchemaError(
            f"The JSON Schema is invalid at {error.json_path}: {shorten(error.message)}. "
            "Correct it, or describe the value with a TypedDict."
        ) from None


def describe(error: ValidationError) -> Iterator[str]:
    """Say what is wrong, by path. In a union, speak of the branch that came closest."""
    branches: dict[object, list[ValidationError]] = {}
    for inner in error.context or ():
        branches.setdefault(inner.relative_schema_path[0], []).append(inner)
    near = [errors for errors in branches.values() if not any(map(_is_another_type, errors))]
    if near:
        for inner in min(near, key=_distance):
            yield from describe(inner)
        return
    detail = error.cause or "; ".join(shorten(inner.message, 100) for inner in error.context or ())
    yield f"{error.json_path}: {shorten(error.message)}" + (f" ({detail})" if detail else "")


def _is_another_type(error: ValidationError) -> bool:
    return error.validator == "type" and not error.relative_path


def _distance(errors: list[ValidationError]) -> tuple[int, int]:
    wrong_tags = sum(error.validator in ("const", "enum") for error in errors)
    return wrong_tags, len(errors)
