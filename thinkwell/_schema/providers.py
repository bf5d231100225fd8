"""The public face of schemas."""

import functools
import json
from collections.abc import Callable
from typing import Any, Generic, NoReturn, Protocol, TypeVar, overload

from typing_extensions import Self, TypeForm

from thinkwell._errors import SchemaError, shorten
from thinkwell._util.json import to_text

from .checker import Checker
from .convert import Converter
from .field import blaming
from .foreign import foreign_shape, is_foreign, vetted
from .scope import Scope
from .shapes import Shape, unchanged

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class SchemaProvider(Protocol):
    """Anything that can give a JSON Schema. `think()` and `tool()` take one in place of a type."""

    def to_json_schema(self) -> dict[str, Any]:
        """Return the schema."""
        ...


class Schema(Generic[T_co]):
    """What `schema_of` returns: a `SchemaProvider` that tells type checkers its value's type."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker

    def to_json_schema(self) -> dict[str, Any]:
        """Return the schema, as a copy that is yours to change."""
        return dict(json.loads(to_text(self._checker.schema)))

    def __reduce__(self) -> NoReturn:
        raise TypeError("A schema cannot be pickled. Send its type, or its to_json_schema().")

    def __deepcopy__(self, memo: object = None) -> Self:
        return self  # It never changes.

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"schema_of({self._checker.schema!r})"


@overload
def schema_of(source: dict[str, Any], /) -> Schema[Any]: ...
@overload
def schema_of(source: dict[str, Any], value_type: TypeForm[T], /) -> Schema[T]: ...
@overload
def schema_of(source: TypeForm[T], /) -> Schema[T]: ...
def schema_of(source: Any, value_type: Any = None, /) -> Schema[Any]:
    """Wrap a JSON Schema for `think()` and `tool()`, or convert a type to see its schema.

    `value_type` is only for type checkers: a value checked by a JSON Schema stays plain JSON.
    """
    if isinstance(source, dict):
        return Schema(Checker(vetted(source), unchanged))
    return Schema(checker_for(source))


def checker_for(source: Any) -> Checker:
    if isinstance(source, Schema):
        return source._checker
    # Only classes are remembered: `A | B` equals `B | A`, yet their order matters here.
    is_class = isinstance(source, type) and not hasattr(source, "__origin__")
    if is_class and not hasattr(source, "to_json_schema"):
        return _convert_class(source)
    return _convert(source)


def _convert(source: Any) -> Checker:
    if isinstance(source, str):
        raise TypeError(
            f"Expected a type, and got the text {shorten(source, 60)!r}. A prompt goes in "
            "text(): agent.think(str).text(...)."
        )
    name = source.__name__ if isinstance(source, type) else shorten(repr(source))
    if is_foreign(source):
        return checker_by(lambda _: foreign_shape(source), name)
    return checker_by(lambda converter: converter.convert(source, Scope({})), name)


def checker_by(convert: Callable[[Converter], Shape], name: str) -> Checker:
    """The checker of the shape that `convert` gives. Errors call the whole by this name."""
    converter = Converter(name)
    try:
        with blaming(name):
            shape = convert(converter)
            return Checker(converter.whole_schema(shape), shape.build)
    except RecursionError:
        raise SchemaError(
            f"{name} expands without end. Let it refer to itself through a TypedDict or a "
            "dataclass, with the same type arguments."
        ) from None


_convert_class = functools.lru_cache(256)(_convert)
