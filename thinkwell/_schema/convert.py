"""Walks a type annotation and gives its shape."""

import dataclasses
import functools
import types
import typing
from collections import abc
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum
from typing import Annotated, Any, TypeVar, get_args, get_origin

import typing_extensions
from typing_extensions import is_typeddict

from thinkwell._util.json import Json, to_text

from . import shapes
from .ambiguous_unions import check_distinct, told_apart
from .field import Field, Inexpressible, blaming, constrain, describe, fields_in
from .foreign_schemas import foreign_shape, is_foreign
from .marks import ClassObject, class_object
from .members import Member, is_record, members_of, own_docstring, shown_default
from .references import as_definition, without_identity
from .scope import LITERAL, WRAPPERS, Binding, Scope, forms
from .shapes import Shape

_ALIAS = forms("TypeAliasType")
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
_CONTAINERS: dict[Any, type] = {
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((set, abc.Set, abc.MutableSet), set),
    frozenset: frozenset,
}
#: A part of more characters than this is defined once, in case it is used many times.
_LONGEST_IN_PLACE = 10_000


class Converter:
    """Converts one root type."""

    def __init__(self, place: str) -> None:
        self._definitions = Definitions()
        #: What is being converted, as an error would name it.
        self._place = place
        self._unions: list[tuple[str, Json]] = []

    def whole_schema(self, root: Shape) -> Json:
        schema = self._definitions.expanded(root.schema)
        if self._definitions.schemas:
            schema = {**schema, "$defs": self._definitions.schemas}
        for place, union in self._unions:  # Only now are recursive types complete.
            with blaming(place):
                check_distinct(schema, union)
        return schema

    def convert(self, annotation: Any, scope: Scope) -> Shape:
        annotation = scope.resolve(annotation)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)

        def inner(argument: Any) -> Shape:
            return self.convert(argument, scope)

        if is_foreign(annotation):
            return self._definitions.embedded(annotation, foreign_shape(annotation))
        if not isinstance(origin, abc.Hashable):
            raise Inexpressible(
                f"{origin!r} is not a type. Pass a JSON Schema to schema_of() first"
            )
        if origin in shapes.SCALARS:
            return shapes.SCALARS[origin]
        if origin is Annotated:
            return functools.reduce(self._annotated, arguments[1:], inner(arguments[0]))
        if origin in WRAPPERS and arguments:
            return inner(arguments[0])
        if origin in LITERAL:
            return _with_legend(shapes.choice(arguments))
        if origin in (typing.Union, types.UnionType):
            return self._union([inner(argument) for argument in arguments])
        if origin in _CONTAINERS:
            return shapes.collection(_CONTAINERS[origin], inner(arguments[0] if arguments else Any))
        if origin in _MAPPINGS:
            return shapes.mapping(*map(inner, arguments if len(arguments) == 2 else (str, Any)))
        if origin is tuple:
            if not hasattr(annotation, "__args__") or arguments[1:] == (...,):
                return shapes.collection(tuple, inner(arguments[0] if arguments else Any))
            return shapes.fixed_tuple([inner(argument) for argument in arguments if argument != ()])
        if isinstance(origin, TypeVar):
            binding = scope.bindings.get(origin)
            return binding.shape if binding else inner(_stand_in(origin))
        if isinstance(origin, dataclasses.InitVar):
            return inner(origin.type)
        if hasattr(origin, "__supertype__"):
            return inner(origin.__supertype__)
        if isinstance(origin, type) and issubclass(origin, Enum):
            shape = _with_legend(shapes.enumeration(origin))
            return _described(shape, own_docstring(origin))
        if isinstance(origin, _ALIAS) or is_record(origin):
            return self._named(self._enter(annotation, scope))
        raise Inexpressible(
            f"{getattr(origin, '__name__', origin)} has no JSON form. Use a TypedDict, a "
            "dataclass, an Enum, a Literal, a scalar, or a container or union of those"
        )

    def record(
        self, members: Iterable[Member], place: Callable[[str], str], extra: Shape | None = None
    ) -> Shape:
        """The shape of a dict of these members. `place` names one of them for an error."""
        members, fields, outer_place = list(members), {}, self._place
        for member in members:
            self._place = place(member.name)
            with blaming(self._place):
                shape = self.convert(member.annotation, member.scope)
                fields[member.name] = self._with_notes(shape, member)
        self._place = outer_place
        shape = shapes.record(fields, [each.name for each in members if each.is_required], extra)
        makers = {each.name: each.make_default for each in members if each.make_default}

        def build(data: Json) -> Any:
            return shape.build(data) | {n: make() for n, make in makers.items() if n not in data}

        return shape._replace(build=build) if makers else shape

    def _enter(self, annotation: Any, outer: Scope) -> Scope:
        owner = get_origin(annotation) or annotation
        bound = [Binding(self.convert(a, outer), outer.identify(a)) for a in get_args(annotation)]
        variables = getattr(owner, "__parameters__", ())
        return Scope(outer.resolved, owner, dict(zip(variables, bound, strict=False)))

    def _named(self, scope: Scope) -> Shape:
        owner, bound = scope.owner, scope.bindings.values()
        key = owner, *((to_text(each.shape.schema), each.identity) for each in bound)

        def convert() -> Shape:
            if is_record(owner):
                return self._class(scope, key)
            return self.convert(owner.__value__, scope)

        return self._definitions.shape(key, owner.__name__, convert)

    def _class(self, scope: Scope, key: Hashable) -> Shape:
        cls = scope.owner
        extra = getattr(cls, "__extra_items__", None)
        is_open = extra not in (None, *forms("NoExtraItems", "Never"))
        shape = self.record(
            members_of(scope, self._enter),
            lambda name: f"{cls.__name__}.{name}",
            self.convert(extra, scope) if is_open else None,
        )
        shape = _described(shape, own_docstring(cls))
        if is_typeddict(cls):
            return shape
        schema = {**shape.schema, "type": class_object(cls.__name__, key)}
        return Shape(schema, lambda data: cls(**shape.build(data)), cls.__hash__ is not None)

    def _annotated(self, shape: Shape, note: object) -> Shape:
        whole = self._definitions.expanded(shape.schema)
        for field in fields_in(note, [each.get("type") for each in whole.get("anyOf", [whole])]):
            if field != Field(field.description):
                whole = self._definitions.expanded(shape.schema)
                shape = shape._replace(schema=constrain(whole, field))
            shape = _described(shape, field.description)
        return shape

    def _with_notes(self, shape: Shape, member: Member) -> Shape:
        shape = functools.reduce(self._annotated, filter(None, member.notes), shape)
        default = shown_default(member)
        return shape._replace(schema=shape.schema | default) if default else shape

    def _union(self, branches: Sequence[Shape]) -> Shape:
        classes = [each.schema for each in branches if _class_of(each)]
        if len(classes) > 1:
            branches = [
                self._among(classes, each) if _class_of(each) else each for each in branches
            ]
        union = shapes.union(branches)
        self._unions.append((self._place, union.schema))
        return self._definitions.shared(union)

    def _among(self, classes: list[Json], shape: Shape) -> Shape:
        """Among several classes, the name of each is part of what it means."""
        schema = told_apart({"$defs": self._definitions.schemas}, shape.schema, classes)
        return shape._replace(schema={"title": _class_of(shape), **schema})


def _described(shape: Shape, text: str | None) -> Shape:
    return shape._replace(schema=describe(shape.schema, text))


def _with_legend(shape: Shape) -> Shape:
    shown = shape.schema.get("enum", [])
    return _described(shape, shapes.legend(list(map(shape.build, shown)), shown))


def _class_of(shape: Shape) -> str | None:
    kind = shape.schema.get("type")
    return kind.name if isinstance(kind, ClassObject) else None


def _stand_in(variable: Any) -> Any:
    """The type for a type variable that was given no argument."""
    default = getattr(variable, "__default__", typing_extensions.NoDefault)
    if default is not typing_extensions.NoDefault:
        return default
    if variable.__constraints__:
        return typing.Union[variable.__constraints__]  # noqa: UP007
    return variable.__bound__ or Any


class Definitions:
    """Keeps the `$defs` of one schema, so that its size grows no faster than its types do.

    Models and vendors do best without `$ref`, so a type is written in place where it can be.
    """

    def __init__(self) -> None:
        self.schemas: Json = {}
        self._names: dict[Hashable, str] = {}
        #: The types being converted, outermost first: each one's name, and a slot for its shape.
        self._open: dict[Hashable, tuple[str, list[Shape]]] = {}
        self._finished: dict[Hashable, Shape] = {}

    def shape(self, key: Hashable, name: str, convert: Callable[[], Shape]) -> Shape:
        """The shape of a class or an alias: the only types that can contain themselves."""
        if key in self._open:
            keys = list(self._open)
            for inner in keys[keys.index(key) :]:  # These form a cycle.
                self._reference(inner, self._open[inner][0])
            return self._forward_reference(key, name)
        if key not in self._finished:
            shape = self._convert(key, name, convert)
            is_long = self._open and len(to_text(shape.schema)) > _LONGEST_IN_PLACE
            is_defined = is_long or key in self._names
            self._finished[key] = self._define(key, name, shape) if is_defined else shape
        return self._finished[key]

    def shared(self, union: Shape) -> Shape:
        """Define a union of recursive types once, since each of them may hold it."""
        references = sum("$ref" in branch for branch in union.schema["anyOf"])
        if self._open and references > 2:  # With fewer, that would save nothing.
            return self._define(to_text(union.schema), "Choice", union)
        return union

    def embedded(self, source: object, shape: Shape) -> Shape:
        """Place a whole schema inside ours, with its references still pointing into it."""
        reference = self._reference(id(source), getattr(source, "__name__", "Schema"))
        name = self._names[id(source)]
        schema = without_identity(shape.schema)
        if (moved := as_definition(schema, name)) == schema:
            return shape._replace(schema=schema)
        self.schemas[name] = moved
        return shape._replace(schema=reference)

    def expanded(self, schema: Json) -> Json:
        """The schema itself in place of a reference to it, if it is finished."""
        target = self.schemas.get(schema.get("$ref", "").removeprefix("#/$defs/"))
        if target is None or "$defs" in target:
            return schema
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "description")}
        return describe(target | rest, schema.get("description"))

    def _convert(self, key: Hashable, name: str, convert: Callable[[], Shape]) -> Shape:
        self._open[key] = name, []
        shape = convert()
        self._open.pop(key)[1].append(shape)
        return shape

    def _forward_reference(self, key: Hashable, name: str) -> Shape:
        """The shape of a type that is still being converted."""
        _, slot = self._open[key]
        return Shape(self._reference(key, name), lambda data: slot[0].build(data))

    def _define(self, key: Hashable, name: str, shape: Shape) -> Shape:
        reference = self._reference(key, name)
        self.schemas[self._names[key]] = shape.schema
        return shape._replace(schema=reference)

    def _reference(self, key: Hashable, wanted: str) -> Json:
        if key not in self._names:
            is_taken = wanted in self._names.values()
            self._names[key] = f"{wanted}-{len(self._names)}" if is_taken else wanted
        return {"$ref": f"#/$defs/{self._names[key]}"}
