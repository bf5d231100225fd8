"""Keeps the `$defs` of one schema, so that its size grows no faster than its types do."""

from collections.abc import Callable, Hashable

from thinkwell._util.json import Json, to_text

from .field import describe
from .references import as_definition, without_identity
from .shapes import Shape

#: A part of more characters than this is defined once, in case it is used many times.
_LONGEST_IN_PLACE = 10_000


class Definitions:
    """Models and vendors do best without `$ref`, so a type is written in place where it can be."""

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
