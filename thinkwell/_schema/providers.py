"""Gives the checker for a type, a JSON Schema or a function's parameters."""

import functools
import inspect
import json
from collections.abc import Callable
from inspect import Parameter
from typing import Any, Generic, NoReturn, Protocol, TypeVar, overload

from typing_extensions import Self, TypeForm

from thinkwell._errors import SchemaError, shorten
from thinkwell._util.json import Json, to_text

from .checker import Checker
from .convert import Converter
from .field import blaming
from .foreign_schemas import checked_by_its_author, foreign_shape, is_foreign, vetted
from .members import Member, described_names, member_for, parameters_of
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


def checker_for_server(schema: Json) -> Checker:
    """For the input of an MCP tool. Its server checks that too."""
    return Checker(checked_by_its_author(schema), unchanged)


def _convert(source: Any) -> Checker:
    if isinstance(source, str):
        raise TypeError(
            f"Expected a type, and got the text {shorten(source, 60)!r}. A prompt goes in "
            "text(): agent.think(str).text(...)."
        )
    name = source.__name__ if isinstance(source, type) else shorten(repr(source))
    if is_foreign(source):
        return _checker_by(lambda _: foreign_shape(source), name)
    return _checker_by(lambda converter: converter.convert(source, Scope({})), name)


def _checker_by(convert: Callable[[Converter], Shape], name: str) -> Checker:
    """The checker of the shape that `convert` gives. Errors call the whole by this name."""
    converter = Converter(name)
    try:
        with blaming(name):
            shape = convert(converter)
            return Checker(converter.whole_schema(shape), shape.build, name)
    except RecursionError:
        raise SchemaError(
            f"{name} expands without end. Let it refer to itself through a TypedDict or a "
            "dataclass, with the same type arguments."
        ) from None


_convert_class = functools.lru_cache(256)(_convert)


class Parameters:
    """Checks a JSON object against a function's signature, and calls the function with it."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        try:
            self._parameters = list(parameters_of(function).values())
        except ValueError:
            raise SchemaError(f"The tool {name} has no signature. Wrap it in a def.") from None
        self._function = function
        self._spread: str | None = None
        inner = function.func if isinstance(function, functools.partial) else function
        # What a partial has bound is its author's business, not the agent's.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        scope, remarks = Scope({}, inspect.unwrap(inner)), described_names(inspect.getdoc(inner))

        def place(parameter: str) -> str:
            return f"The parameter {parameter} of the tool {name}"

        fields = getattr(inner, "__dataclass_fields__", {}) if isinstance(inner, type) else {}
        members, keywords = [], None
        for each in self._parameters:
            metadata = getattr(fields.get(each.name), "metadata", None)
            with blaming(place(each.name)):
                member = member_for(each, scope, (remarks.get(each.name), metadata), function)
            if each.kind is each.VAR_KEYWORD:
                keywords = member
            elif each.kind is each.VAR_POSITIONAL:
                if _is_meant_for_the_agent(each):
                    self._spread = each.name
                    members.append(_as_list(member))
            elif each.name not in bound:
                members.append(member)

        def convert(converter: Converter) -> Shape:
            with blaming(place(keywords.name if keywords else "")):
                extra = keywords and converter.convert(keywords.annotation, scope)
            return converter.record(members, place, extra)

        self.checker = _checker_by(convert, f"The tool {name}")

    def call(self, arguments: Json) -> Any:
        spread = arguments.pop(self._spread, []) if self._spread else []
        kinds = [Parameter.POSITIONAL_ONLY, *([Parameter.POSITIONAL_OR_KEYWORD] if spread else [])]
        leading = [arguments.pop(p.name, p.default) for p in self._parameters if p.kind in kinds]
        return self._function(*leading, *spread, **arguments)


def _is_meant_for_the_agent(star: Parameter) -> bool:
    """A wrapper's `*args` is not, but `*numbers` and `*args: int` are."""
    is_typed = star.annotation not in (star.empty, Any, object, "Any", "object")
    return is_typed or star.name.strip("_") not in ("", "a", "args")


def _as_list(member: Member) -> Member:
    item = member.annotation
    return member._replace(annotation=list[item], is_required=False)  # type: ignore[valid-type]
