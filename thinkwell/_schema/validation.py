"""Sets up `jsonschema`, and reads its errors. It is slow to import, so this is imported late."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from itertools import chain
from typing import Any

import jsonschema
import referencing
from jsonschema import ValidationError

from thinkwell._errors import SchemaError, shorten
from thinkwell._util.json import Json, JsonPath, at, dig, to_text

from .ambiguous_unions import Candidate, candidates_in, resolved
from .formats import PARSERS
from .marks import ClassObject, UncheckedPattern, is_alias
from .patterns import searcher
from .references import transform

_formats = jsonschema.FormatChecker(("email", "ipv4", "ipv6", "regex"))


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


class SchemaErrors:
    def __init__(self, errors: list[ValidationError]) -> None:
        self._errors = errors

    def problems(self) -> list[str]:
        """Say what is wrong, by path. In a union, speak of the branch that came closest."""
        return list(_problems(self._errors, ()))

    def causes(self) -> Iterator[tuple[JsonPath, ValidationError]]:
        """Each error, with those of every branch of a union that may have been meant."""
        return _causes(self._errors, (), set())


def _problems(errors: Iterable[ValidationError], base: JsonPath) -> Iterator[str]:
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
    errors: Iterable[ValidationError], base: JsonPath, seen: set[tuple[int, JsonPath]]
) -> Iterator[tuple[JsonPath, ValidationError]]:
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


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[Exception]:
    if isinstance(pattern, UncheckedPattern):
        return
    if isinstance(value, str) and not searcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _keys_matching(pattern: str, value: Any) -> list[str]:
    return list(filter(searcher(pattern), value)) if isinstance(value, dict) else []


def _pattern_properties(validator: Any, rules: Json, value: Any, schema: Json) -> Iterator[Any]:
    for pattern, inner in rules.items():
        for name in _keys_matching(pattern, value):
            yield from validator.descend(value[name], inner, path=name, schema_path=pattern)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Json) -> Any:
    if patterns := schema.get("patternProperties"):
        matched = [name for pattern in patterns for name in _keys_matching(pattern, value)]
        schema = {"properties": dict.fromkeys([*schema.get("properties", ()), *matched])}
    usual = jsonschema.Draft202012Validator.VALIDATORS["additionalProperties"]
    return usual(validator, rule, value, schema)


def _properties(validator: Any, properties: Json, value: Any, schema: Json) -> Iterator[Exception]:
    for name, inner in properties.items() if isinstance(value, dict) else ():
        if name not in value:
            continue
        errors = validator.descend(value[name], inner, path=name, schema_path=name)
        if value[name] is not None or name in schema.get("required", ()):
            yield from errors
        elif next(errors, None):
            yield OptionalNull(name)


def _any_of(validator: Any, branches: list[Any], value: Any, schema: Json) -> Iterator[Exception]:
    if not any(fits(branch, value, validator) for branch in branches):
        yield NoBranchFits(validator, branches, value)
    elif len(classes := _examination.get().classes_for(schema, value)) > 1:
        yield ValidationError(
            f"it fits both {classes[0]} and {classes[1]}. Give the keys that show which you mean"
        )


def _one_of(validator: Any, branches: list[Any], value: Any, schema: Json) -> Iterator[Exception]:
    fitting = sum(fits(branch, value, validator) for branch in branches)
    if not fitting:
        yield NoBranchFits(validator, branches, value)
    elif fitting > 1:
        yield ValidationError(f"{value!r} fits {fitting} of the choices, and must fit just one")


@functools.cache
def _dialect(uri: str) -> Any:
    validators: Any = jsonschema.validators
    base = validators.validator_for({"$schema": uri}, jsonschema.Draft202012Validator)
    ours = {
        "additionalProperties": _additional_properties,
        "anyOf": _any_of,
        "multipleOf": _multiple_of,
        "oneOf": _one_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "properties": _properties,
    }
    return validators.extend(base, ours)


def check_schema(schema: Json) -> None:
    validators: Any = jsonschema.validators
    dialect = {"$schema": str(schema.get("$schema", ""))}
    try:
        validators.validator_for(dialect, jsonschema.Draft202012Validator).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise SchemaError(
            f"The JSON Schema is invalid at {error.json_path}: {shorten(error.message)}. "
            "Correct it, or describe the value with a TypedDict."
        ) from None


def _without_dialects(schema: Json) -> Json:
    def strip(node: Json) -> Json:
        return {key: value for key, value in node.items() if key != "$schema"}

    root = strip(schema)  # Only a foreign schema has more, and a type's must keep its identity.
    stripped: Json = transform(root, strip) if '"$schema"' in to_text(root) else root
    return stripped


class Validator:
    def __init__(self, schema: Json) -> None:
        # At a `$ref` to a schema that names its dialect, `jsonschema` would drop our keywords.
        self.root = _without_dialects(schema)
        # With an empty registry, a `$ref` can never be fetched.
        self.engine = _dialect(schema.get("$schema", ""))(
            self.root, format_checker=_formats, registry=referencing.Registry()
        )
        #: For each union, by its id.
        self.candidates: dict[int, list[Candidate]] = {}

    def examination(self) -> "Examination":
        return Examination(self)


class Examination:
    """The check of one value. It remembers whether each part fits each branch of a union.

    `jsonschema` alone would try every branch anew at every level, which takes exponential time.
    """

    def __init__(self, validator: Validator) -> None:
        self.validator = validator
        self.verdicts: dict[tuple[int, int], bool] = {}

    def __enter__(self) -> "Examination":
        self._token = _examination.set(self)
        return self

    def __exit__(self, *exc_info: object) -> None:
        _examination.reset(self._token)

    def schema_errors(self, value: Any) -> SchemaErrors | None:
        errors = list(self.validator.engine.iter_errors(value))
        return SchemaErrors(errors) if errors else None

    def classes_for(self, union: Json, value: Any) -> list[str]:
        """The names of the union's classes that the value could stand for."""
        known = self.validator.candidates
        if id(union) not in known:
            known[id(union)] = list(chain(*candidates_in(self.validator.root, union)))
        fitting = [candidate for candidate in known[id(union)] if fits(candidate.schema, value)]
        if not value:  # An empty list is the same, whatever it might have held.
            fitting = [
                candidate
                for candidate in fitting
                if isinstance(candidate.schema.get("type"), ClassObject)
            ]
        rivals = [candidate.schema for candidate in fitting]
        meant = [each for each in fitting if not is_outranked(each.schema, rivals, value)]
        return list({candidate.identity: candidate.name for candidate in meant}.values())


_examination: ContextVar[Examination] = ContextVar("examination")


def fits(schema: Any, value: Any, validator: Any = None) -> bool:
    """Whether a part of the value under examination fits a part of its schema."""
    examination, key = _examination.get(), (id(schema), id(value))
    if key not in examination.verdicts:
        errors = (validator or examination.validator.engine).descend(value, schema)
        examination.verdicts[key] = next(errors, None) is None
    return examination.verdicts[key]


def is_outranked(schema: Json, rivals: Iterable[Json], value: Any) -> bool:
    """Whether a class fits only by taking unknown keys, for which another has fields."""
    if (ours := _fields_used(schema, value)) is None or len(ours) == len(value):
        return False
    return any(ours < (_fields_used(each, value) or ours) and fits(each, value) for each in rivals)


def _fields_used(schema: Json, value: Any) -> set[str] | None:
    schema = resolved(_examination.get().validator.root, schema)
    is_class = isinstance(value, dict) and isinstance(dig(schema, "type"), ClassObject)
    return value.keys() & schema.get("properties", ()) if is_class else None
