"""Checks JSON against a schema, mends what is certain, and builds the Python value.

Data can fail to fit the schema, or fit it and be refused by a type's own constructor, as in
`__post_init__`. Either error is told as a *problem*: a line of text with a path.
"""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from thinkwell._errors import shorten
from thinkwell._util.json import Json, JsonPath, at, parse_leniently

from .marks import FlagNames, LabelledRow, MemberName, choice_key, is_alias
from .references import follow, has_plain_keys, without_identity

if TYPE_CHECKING:
    from .validation import Examination, Validator

NESTING_LIMIT = 64
_MOST_PROBLEMS = 20
_COMBINATORS = ("anyOf", "oneOf", "allOf")
_ABSENT = object()
#: A value under any other key, such as "error" or "example", is not offered as the answer.
_ANSWER_KEYS = """
    answer finalanswer result finalresult response output value data json properties
    arguments args parameters params
""".split()  # noqa: SIM905
#: What a constructor raises to reject its arguments.
REJECTIONS = (ValueError, TypeError, ArithmeticError, AssertionError)


class Invalid(Exception):
    """A value does not fit its schema."""

    uses_retry = True

    def __init__(self, value: Any, problems: list[str]) -> None:
        if (excess := len(problems) - _MOST_PROBLEMS) > 0:
            problems = [*problems[:_MOST_PROBLEMS], f"and {excess} more"]
        super().__init__("\n".join(f"- {problem}" for problem in problems))
        self.value = value
        self.problems = problems


class Checked(NamedTuple):
    data: Any  # As JSON, after mending.
    value: Any  # With the declared Python types.


@functools.cache
def load_validator() -> Any:
    from . import validation

    return validation


class Checker:
    """A schema, and the function that turns JSON that fits it into a Python value."""

    def __init__(self, schema: Json, build: Callable[[Any], Any], name: str = "") -> None:
        self._names = {*_ANSWER_KEYS, _bare(name), _bare(str(schema.get("title", "")))} - {""}
        self.name = name
        self._source = schema
        self._validator: Validator | None = None
        self._build = build
        #: The schema as an agent sees it.
        self.schema = without_identity(schema)
        #: Whether the schema can stand as a tool's arguments without a wrapper.
        self.is_plain_object = (
            schema.get("type") == "object"
            and "properties" in schema
            and not schema.keys() & {*_COMBINATORS, "$ref", "enum", "not", "if"}
            and schema.get("additionalProperties", False) is False
            and has_plain_keys(schema)
        )

    def check(self, data: Any, *, null_is_absent: bool = False) -> Checked:
        """Raise `Invalid`, with each problem by path, unless the data fits or can be mended.

        With `null_is_absent`, an optional key that does not take null may still hold it.
        """
        try:
            return self._check(data, null_is_absent)
        except Invalid:
            if (inner := self._inside_stray_key(data)) is None:
                raise
            try:
                checked = self._check(inner, null_is_absent)
                if isinstance(checked.data, dict) and checked.data:
                    return checked
            except Invalid:
                pass
            raise

    def check_under(
        self, key: str | None, arguments: Any, *, null_is_absent: bool = False
    ) -> Checked:
        """Check the value in `{key: value}` or, with no key, the arguments themselves."""
        # An object that is wrapped only for the sake of its keys may as well come bare.
        is_bare = isinstance(arguments, dict) and not has_plain_keys(self._source)
        if key is None or (is_bare and arguments.keys() != {key}):
            return self.check(arguments, null_is_absent=null_is_absent)
        if not isinstance(arguments, dict) or arguments.keys() != {key}:
            raise Invalid(arguments, [f'$: send an object whose only key is "{key}"'])
        return self.check(arguments[key], null_is_absent=null_is_absent)

    def build(self, data: Any) -> Any:
        """Make the value of data that is known to fit."""
        with self._examination():
            return self._build(data)

    def _check(self, data: Any, null_is_absent: bool) -> Checked:
        for rounds_left in reversed(range(NESTING_LIMIT)):  # A cure may uncover another slip.
            if problems := list(_beyond_json(data, ())):
                raise Invalid(data, problems)
            try:
                with self._examination() as examination:
                    if not (schema_errors := examination.schema_errors(data)):
                        return self._built(data)
                    better = _mended(data, schema_errors.causes(), null_is_absent=null_is_absent)
                    if better is data or not rounds_left:
                        problems = schema_errors.problems()
                        break
                    data = better
            except RecursionError:
                raise Invalid(data, ["$: the value or its schema is nested too deeply"]) from None
        raise Invalid(data, problems)

    def _built(self, data: Any) -> Checked:
        try:
            return Checked(data, self._build(data))
        except REJECTIONS as error:
            raise Invalid(data, [at(*each) for each in constructor_errors(error)]) from error

    def _examination(self) -> "Examination":
        self._validator = self._validator or load_validator().Validator(self._source)
        return self._validator.examination()

    def _inside_stray_key(self, data: Any) -> Any:
        if not isinstance(data, dict) or len(data) != 1:
            return None
        [(key, inner)] = data.items()
        is_wrapper = _bare(key) in self._names and not self._declares(self._source, key, ())
        return inner if is_wrapper else None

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


def _bare(name: str) -> str:
    """The same for `LineItem`, `line_item` and "Line item"."""
    return "".join(filter(str.isalnum, name)).casefold()


def _beyond_json(data: Any, path: JsonPath) -> Iterator[str]:
    """Find what `json` parses and `jsonschema` passes, but no caller wants."""
    if isinstance(data, float) and not math.isfinite(data):
        yield at(path, f"{data} is not a finite number")
    elif isinstance(data, dict | list):
        if len(path) == NESTING_LIMIT:
            yield f"$: the value is nested more than {NESTING_LIMIT} levels deep"
            return
        for step, inner in data.items() if isinstance(data, dict) else enumerate(data):
            if isinstance(inner, float | dict | list):
                yield from _beyond_json(inner, (*path, step))


def _mended(data: Any, causes: Iterable[tuple[JsonPath, Any]], *, null_is_absent: bool) -> Any:
    """A copy of the data in which each slip that has one cure is mended, or else `data` itself.

    Where the meaning is certain, the agent need not be asked again.
    """
    cures: dict[JsonPath, list[Any]] = {}
    for path, error in causes:
        for cure in _cures(error, null_is_absent):
            # An error about an object's key has the path of the object.
            if _value_at(data, path) is error.instance and cure not in cures.setdefault(path, []):
                cures[path].append(cure)
    certain = {path: found[0] for path, found in cures.items() if len(found) == 1}
    if not certain:
        return data
    root = [copy.deepcopy(data)]
    for path in certain:
        if not any(path[:length] in certain for length in range(len(path))):  # Not in another.
            *parents, last = (0, *path)
            if certain[path] is _ABSENT:
                del _value_at(root, parents)[last]
            else:
                _value_at(root, parents)[last] = certain[path]
    return root[0]


def _cures(error: Any, null_is_absent: bool) -> Iterator[Any]:
    sent, wanted = error.instance, error.validator_value
    if is_alias(wanted, sent):
        yield wanted.aliases[choice_key(sent)]
    elif error.validator == "null" and null_is_absent:
        yield _ABSENT
    elif error.validator not in ("type", "enum"):
        return
    elif isinstance(sent, LabelledRow | MemberName | FlagNames):
        yield sent.bare
    elif isinstance(sent, str) and error.validator == "type":
        with suppress(ValueError):  # An array or an object that was sent as text.
            parsed = parse_leniently(sent)
            kind = {"dict": "object", "list": "array"}.get(type(parsed).__name__)
            if kind and kind in wanted:
                yield parsed


def _value_at(data: Any, path: Iterable[Any]) -> Any:
    for step in path:
        data = data[step]
    return data


class ConstructorErrors(ValueError):
    def __init__(self, found: list[tuple[JsonPath, str]]) -> None:
        self.found = found


def build_each(parts: Iterable[tuple[str | int, Callable[[Any], Any], Any]]) -> list[Any]:
    """Build each part from its data. If any is rejected, raise the errors of them all."""
    values, found, cause = [], [], None
    for step, build, data in parts:
        try:
            values.append(build(data))
        except REJECTIONS as error:
            found += [((step, *path), text) for path, text in constructor_errors(error)]
            cause = cause or error.__cause__ or error
    if found:
        raise ConstructorErrors(found) from cause
    return values


def constructor_errors(error: Exception) -> list[tuple[JsonPath, str]]:
    if isinstance(error, ConstructorErrors):
        return error.found
    if hasattr(error, "error_count") and hasattr(error, "errors"):  # From pydantic.
        return [(each["loc"], shorten(each["msg"], 1000)) for each in error.errors()]
    return [((), shorten(str(error) or repr(error), 1000))]
