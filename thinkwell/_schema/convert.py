"""Walks a type annotation and gives its shape."""

import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections import abc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Annotated, Any, TypeVar, get_args, get_origin

import typing_extensions
from typing_extensions import Format, get_annotations, is_typeddict

from thinkwell._errors import SchemaError
from thinkwell._util.json import Json, to_text

from . import shapes
from .checker import Checker, load_validator
from .field import Field, Inexpressible, constrain
from .foreign import foreign_shape, is_foreign
from .references import as_definition
from .scope import Scope
from .shapes import Shape


def _forms(*names: str) -> tuple[Any, ...]:
    """Both modules' versions of each construct, since they are not always the same object."""
    modules = (typing, typing_extensions)
    return tuple(getattr(m, name) for m in modules for name in names if hasattr(m, name))


_LITERAL = _forms("Literal")
_ALIAS = _forms("TypeAliasType")
_REQUIRED = _forms("Required")
_NOT_REQUIRED = _forms("NotRequired")
_WRAPPERS = _forms("Annotated", "Required", "NotRequired", "ReadOnly", "Final")
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
_CONTAINERS: dict[Any, type] = {
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((set, abc.Set, abc.MutableSet), set),
    frozenset: frozenset,
}


class Converter:
    """Converts one root type. Only types that contain themselves go into `$defs`."""

    def __init__(self) -> None:
        self._definitions: Json = {}
        self._names: dict[object, str] = {}
        self._in_progress: dict[object, list[Shape]] = {}

    def checker(self, shape: Shape) -> Checker:
        definitions = {"$defs": self._definitions} if self._definitions else {}
        return Checker({**shape.schema, **definitions}, shape.build)

    def convert(self, annotation: Any, scope: Scope) -> Shape:
        annotation = scope.resolve(annotation)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)

        def inner(argument: Any) -> Shape:
            return self.convert(argument, scope)

        if is_foreign(annotation):
            return self._embed(annotation)
        if not isinstance(origin, abc.Hashable):
            raise Inexpressible(
                f"{origin!r} is not a type. Pass a JSON Schema to schema_of() first"
            )
        if origin in shapes.SCALARS:
            return shapes.SCALARS[origin]
        if origin is Annotated:
            return functools.reduce(_annotate, arguments[1:], inner(arguments[0]))
        if origin in _WRAPPERS and arguments:
            return inner(arguments[0])
        if origin in _LITERAL:
            return shapes.choice(arguments)
        if origin in (typing.Union, types.UnionType):
            return shapes.union([inner(argument) for argument in arguments], self._fits)
        if origin in _CONTAINERS:
            return shapes.collection(_CONTAINERS[origin], inner(arguments[0] if arguments else Any))
        if origin in _MAPPINGS:
            return shapes.mapping(*map(inner, arguments if len(arguments) == 2 else (str, Any)))
        if origin is tuple:
            if not hasattr(annotation, "__args__") or arguments[1:] == (...,):
                return shapes.collection(tuple, inner(arguments[0] if arguments else Any))
            return shapes.fixed_tuple([inner(argument) for argument in arguments if argument != ()])
        if isinstance(origin, TypeVar):
            return scope.bindings.get(origin) or inner(_stand_in(origin))
        if isinstance(origin, dataclasses.InitVar):
            return inner(origin.type)
        if hasattr(origin, "__supertype__"):
            return inner(origin.__supertype__)
        if isinstance(origin, type) and issubclass(origin, Enum):
            return shapes.choice(list(origin)).described(_docstring(origin))
        if isinstance(origin, _ALIAS) or _is_record(origin):
            return self._named(self._enter(origin, arguments, scope))
        raise Inexpressible(
            f"{getattr(origin, '__name__', origin)} has no JSON form. Use a TypedDict, a "
            "dataclass, an Enum, a Literal, a scalar, or a container or union of those"
        )

    def _enter(self, owner: Any, arguments: tuple[Any, ...], outer: Scope) -> Scope:
        bound = [self.convert(argument, outer) for argument in arguments]
        return Scope(owner, dict(zip(getattr(owner, "__parameters__", ()), bound, strict=False)))

    def _named(self, scope: Scope) -> Shape:
        """Convert a class or an alias: the only types that can refer to themselves."""
        owner = scope.owner
        key = (owner, *(to_text(shape.schema) for shape in scope.bindings.values()))
        if (finished := self._in_progress.get(key)) is not None:
            reference = {"$ref": f"#/$defs/{self._name(key, owner.__name__)}"}
            return Shape(reference, lambda data: finished[0].build(data))
        self._in_progress[key] = []
        shape = self._record(scope) if _is_record(owner) else self.convert(owner.__value__, scope)
        self._in_progress.pop(key).append(shape)
        if key in self._names:
            self._definitions[self._names[key]] = shape.schema
        return shape

    def _record(self, scope: Scope) -> Shape:
        cls = scope.owner
        parameters = None if is_typeddict(cls) else parameters_of(cls)
        fields, required = {}, []
        for name, (annotation, where) in self._declared(scope).items():
            if parameters is not None and name not in parameters:
                continue
            with blaming(f"{cls.__name__}.{name}"):
                fields[name] = self.convert(annotation, where)
            if (
                _is_required(annotation, where, name in cls.__required_keys__)
                if parameters is None
                else parameters[name].default is inspect.Parameter.empty
            ):
                required.append(name)
        shape = shapes.record(fields, required).described(_docstring(cls))
        if parameters is None:
            return shape
        return Shape(shape.schema, lambda data: cls(**shape.build(data)), cls.__hash__ is not None)

    def _declared(self, scope: Scope) -> dict[str, tuple[Any, Scope]]:
        """Each field's annotation, with the scope of the class that declared it."""
        cls = scope.owner
        found: dict[str, tuple[Any, Scope]] = {}
        for base in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
            if _is_record(origin := get_origin(base) or base):
                found |= self._declared(self._enter(origin, get_args(base), scope))
        for name, annotation in get_annotations(cls, format=Format.FORWARDREF).items():
            # A TypedDict repeats the annotations of its bases.
            if name not in found or found[name][0] != annotation:
                found[name] = annotation, scope
        return found

    def _embed(self, provider: Any) -> Shape:
        """Place a whole schema inside ours, with its references still pointing into it."""
        shape = foreign_shape(provider)
        name = self._name(id(provider), getattr(provider, "__name__", "Schema"))
        schema = {key: v for key, v in shape.schema.items() if key not in ("$schema", "$id")}
        moved = as_definition(schema, name)
        if moved == schema:
            return shape._replace(schema=schema)
        self._definitions[name] = moved
        return shape._replace(schema={"$ref": f"#/$defs/{name}"})

    def _name(self, key: object, wanted: str) -> str:
        if key not in self._names:
            taken = wanted in self._names.values()
            self._names[key] = f"{wanted}-{len(self._names)}" if taken else wanted
        return self._names[key]

    def _fits(self, schema: Json) -> Callable[[Any], bool]:
        # Built on first use, when the definitions are complete.
        validator = functools.cache(
            lambda: load_validator().validator_for({**schema, "$defs": self._definitions})
        )
        return lambda data: validator().is_valid(data)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    try:
        yield
    except Inexpressible as reason:
        raise SchemaError(f"{place} cannot be expressed as JSON Schema: {reason}.") from None


def parameters_of(function: Callable[..., Any]) -> abc.Mapping[str, inspect.Parameter]:
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters


def _is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (is_typeddict(cls) or dataclasses.is_dataclass(cls))


def _is_required(annotation: Any, scope: Scope, by_default: bool) -> bool:
    # `__required_keys__` cannot see these markers in an annotation that is text.
    annotation = scope.resolve(annotation)
    origin = get_origin(annotation)
    if origin in _REQUIRED + _NOT_REQUIRED:
        return origin in _REQUIRED
    if origin in _WRAPPERS:
        return _is_required(get_args(annotation)[0], scope, by_default)
    return by_default


def _annotate(shape: Shape, note: object) -> Shape:
    if isinstance(note, Field):
        return shape._replace(schema=constrain(shape.schema, note))
    if type(note).__module__.startswith(("pydantic", "annotated_types")):
        raise Inexpressible(f"nothing would check {type(note).__name__}. Use thinkwell.Field")
    return shape.described(note) if isinstance(note, str) else shape


def _stand_in(variable: Any) -> Any:
    """The type for a type variable that was given no argument."""
    default = getattr(variable, "__default__", typing_extensions.NoDefault)
    if default is not typing_extensions.NoDefault:
        return default
    if variable.__constraints__:
        return typing.Union[variable.__constraints__]  # noqa: UP007
    return variable.__bound__ or Any


def _docstring(cls: type) -> str | None:
    text = vars(cls).get("__doc__") or ""
    generated = text.startswith(f"{cls.__name__}(") or text == "An enumeration."
    return None if generated else inspect.cleandoc(text)
