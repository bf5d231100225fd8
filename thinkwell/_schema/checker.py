"""Checks JSON against a schema, mends what is certain, and builds the Python value.

*Misfits* are where data does not fit the schema, and *faults* are what a type's own constructor
says against data that does. Either is told as a *problem*: a line of text with a path.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from thinkwell._util.json import Json

from .faults import REJECTIONS, Path, at, faults_in
from .mending import mended
from .references import follow, without_identity

if TYPE_CHECKING:
    from .validation import Examination, Validator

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


@functools.cache
def load_validator() -> Any:
    from . import validation

    return validation


class Checker:
    """A schema, and the function that turns JSON that fits it into a Python value."""

    def __init__(self, schema: Json, build: Callable[[Any], Any]) -> None:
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
        if key is None:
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
                    if not (misfits := examination.misfits(data)):
                        return self._built(data)
                    better = mended(data, misfits.causes(), null_is_absent=null_is_absent)
                    if better is data or not rounds_left:
                        problems = misfits.problems()
                        break
                    data = better
            except RecursionError:
                raise Invalid(data, ["$: the value or its schema is nested too deeply"]) from None
        raise Invalid(data, problems)

    def _built(self, data: Any) -> Checked:
        try:
            return Checked(data, self._build(data))
        except REJECTIONS as error:
            raise Invalid(data, [at(*fault) for fault in faults_in(error)]) from error

    def _examination(self) -> "Examination":
        self._validator = self._validator or load_validator().Validator(self._source)
        return self._validator.examination()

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


def _beyond_json(data: Any, path: Path) -> Iterator[str]:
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
