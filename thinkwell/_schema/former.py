"""Converts a type as the first release did, so that the answers which it cached are still found.

A cache key holds the schema. Since that release, schemas have gained defaults, more descriptions
and a shorter form for recursive types, none of which makes a stored answer wrong.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from thinkwell._util.json import Json, to_text

from . import shapes
from .convert import Converter
from .definitions import Definitions
from .field import Field
from .foreign import former_shape
from .members import Member
from .scope import Scope
from .shapes import Shape

#: That release took longer to write out so many types than anyone would have waited.
_MOST_TYPES = 200_000


class TooLarge(Exception):
    pass


class FormerConverter(Converter):
    def __init__(self, place: str) -> None:
        super().__init__(place)
        self._definitions = _InPlace()

    def foreign(self, source: Any) -> Shape:
        return former_shape(source)

    def _key(self, scope: Scope) -> Hashable:
        return scope.owner, *(to_text(each.shape.schema) for each in scope.bindings.values())

    def _annotated(self, shape: Shape, note: object) -> Shape:
        return super()._annotated(shape, note) if isinstance(note, Field | str) else shape

    def _described(self, shape: Shape, text: str | None) -> Shape:
        return shape._replace(schema={**shape.schema, "description": text}) if text else shape

    def _with_legend(self, shape: Shape) -> Shape:
        return shape

    def _with_notes(self, shape: Shape, member: Member) -> Shape:
        return shape

    def _union(self, branches: Sequence[Shape]) -> Shape:
        return shapes.union(branches)


class _InPlace(Definitions):
    """Writes each type out wherever it is not inside itself, and defines it as last written.

    That takes factorial time, so the types that were written in converting one are kept, and are
    gone through again when it is met inside the same types.
    """

    def __init__(self) -> None:
        super().__init__()
        self._written: list[tuple[Hashable, Shape]] = []
        self._known: dict[Hashable, list[tuple[Hashable, Shape]]] = {}

    def shape(self, key: Hashable, name: str, convert: Callable[[], Shape]) -> Shape:
        if key in self._open:
            return self._forward_reference(key, name)
        setting, start = (key, frozenset(self._open)), len(self._written)
        if setting in self._known:
            self._written += self._known[setting]
        else:
            self._written.append((key, self._convert(key, name, convert)))
            self._known[setting] = self._written[start:]
        if len(self._written) > _MOST_TYPES:
            raise TooLarge
        for each, shape in dict(self._known[setting]).items():
            if each in self._names:
                self._define(each, name, shape)
        return self._written[-1][1]

    def expanded(self, schema: Json) -> Json:
        return schema
