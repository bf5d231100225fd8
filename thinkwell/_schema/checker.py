"""Checks JSON against a schema, mends what is certain, and builds the Python value."""

import copy
import importlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from thinkwell._errors import shorten
from thinkwell._util.json import Json, parse

from .references import follow, wrap

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

NESTING_LIMIT = 64
_MOST_PROBLEMS = 20
_COMBINATORS = ("anyOf", "oneOf", "allOf")


class Invalid(Exception):
    """A value does not fit its schema."""

    def __init__(self, value: Any, problems: list[str]) -> None:
        if (excess := len(problems) - _MOST_PROBLEMS) > 0:
            problems = [*problems[:_MOST_PROBLEMS], f"and {excess} more"]
        super().__init__("\n".join(f"- {problem}" for problem in problems))
        self.value = value
        self.problems = problems


class Checked(NamedTuple):
    data: Any  # As JSON, after mending.
    value: Any  # With the declared Python types.


def load_validator() -> Any:
    return importlib.import_module(".validation", __package__)


class Checker:
    """A schema, and the function that turns JSON that fits it into a Python value."""

    def __init__(self, schema: Json, build: Callable[[Any], Any]) -> None:
        self._source = schema
        self._validator: Validator | None = None
        self.build = build
        #: The schema as an agent sees it.
        self.schema = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
        #: Whether the schema can stand as a tool's arguments without a wrapper.
        self.is_plain_object = (
            schema.get("type") == "object"
            and "properties" in schema
            and not schema.keys() & {*_COMBINATORS, "$ref", "enum", "not", "if"}
            and schema.get("additionalProperties", False) is False
        )

    def as_arguments(self, key: str) -> Json:
        return self.schema if self.is_plain_object else wrap(self.schema, key)

    def check(self, data: Any) -> Checked:
        """Raise `Invalid`, with each problem by path, unless the data fits or can be mended."""
        try:
            return self._check(data)
        except Invalid:
            if (inner := self._inside_stray_key(data)) is None:
                raise
            try:
                checked = self._check(inner)
                if isinstance(checked.data, dict) and checked.data:
                    return checked
            except Invalid:
                pass
            raise

    def check_under(self, key: str, arguments: Any) -> Checked:
        """Check the value in `{key: value}`."""
        if not isinstance(arguments, dict) or arguments.keys() != {key}:
            raise Invalid(arguments, [f'$: send an object whose only key is "{key}"'])
        return self.check(arguments[key])

    def _check(self, data: Any) -> Checked:
        while errors := self._errors(data):
            mended = _parse_embedded_json(data, errors)
            if mended is data:
                describe = load_validator().describe
                raise Invalid(data, [problem for error in errors for problem in describe(error)])
            data = mended
        try:
            return Checked(data, self.build(data))
        except (ValueError, TypeError, ArithmeticError, AssertionError) as error:
            # The type's own checks, such as `__post_init__`, count as validation.
            raise Invalid(data, [f"$: {shorten(str(error) or repr(error), 1000)}"]) from error

    def _errors(self, data: Any) -> "list[ValidationError]":
        if problems := list(_beyond_json(data, ())):
            raise Invalid(data, problems)
        self._validator = self._validator or load_validator().validator_for(self._source)
        try:
            return list(self._validator.iter_errors(data))
        except RecursionError:
            raise Invalid(data, ["$: the value or its schema is nested too deeply"]) from None

    def _inside_stray_key(self, data: Any) -> Any:
        if not isinstance(data, dict) or len(data) != 1:
            return None
        [(key, inner)] = data.items()
        return None if self._declares(self._source, key, ()) else inner

    def _declares(self, schema: Any, key: str, followed: tuple[str, ...]) -> bool:
        if not isinstance(schema, dict):
            return False
        if key in schema.get("properties", ()) or schema.get("additionalProperties", False):
            return True
        branches = [branch for word in _COMBINATORS for branch in schema.get(word, ())]
        if "$ref" in schema and schema["$ref"] not in followed:
            branches.append(follow(self._source, schema["$ref"]))
            followed = (*followed, schema["$ref"])
        return any(self._declares(branch, key, followed) for branch in branches)


def _beyond_json(data: Any, path: tuple[str | int, ...]) -> Iterator[str]:
    """Find what `json` parses and `jsonschema` passes, but no caller wants."""
    if isinstance(data, float) and not math.isfinite(data):
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        yield f"${where}: {data} is not a finite number"
    elif isinstance(data, dict | list):
        if len(path) == NESTING_LIMIT:
            yield f"$: the value is nested more than {NESTING_LIMIT} levels deep"
            return
        for step, inner in data.items() if isinstance(data, dict) else enumerate(data):
            if isinstance(inner, float | dict | list):
                yield from _beyond_json(inner, (*path, step))


def _parse_embedded_json(data: Any, errors: "list[ValidationError]") -> Any:
    """Parse each array or object that was sent as text. With none, return `data` itself."""
    found = dict(_embedded_json(errors))
    if not found:
        return data
    root = [copy.deepcopy(data)]
    for path, parsed in found.items():
        *parents, last = (0, *path)
        holder: Any = root
        for step in parents:
            holder = holder[step]
        holder[last] = parsed
    return root[0]


def _embedded_json(errors: "Iterable[ValidationError]") -> Iterator[tuple[tuple[Any, ...], Any]]:
    for error in errors:
        yield from _embedded_json(error.context or ())
        if error.validator == "type" and isinstance(error.instance, str):
            try:
                parsed = parse(error.instance)
            except ValueError:
                continue
            kind = {"dict": "object", "list": "array"}.get(type(parsed).__name__)
            wanted: Any = error.validator_value
            if kind and kind in wanted:
                yield tuple(error.absolute_path), parsed
