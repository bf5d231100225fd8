"""Resolves annotations that were written as text, without reading any source file."""

import builtins
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, ForwardRef, NamedTuple

from .field import Inexpressible


class Scope(NamedTuple):
    """Where an annotation was written: in `owner`, whose type variables are bound as given."""

    owner: Any = None
    bindings: Mapping[Any, Any] = {}

    def resolve(self, annotation: Any) -> Any:
        # Text can hold text: a quoted name under `from __future__ import annotations`.
        for _ in range(5):
            if not isinstance(annotation, str | ForwardRef):
                return annotation
            annotation = self._evaluate(annotation)
        raise Inexpressible(f"{annotation!r} names a string. Annotate it with a type")

    def _evaluate(self, reference: str | ForwardRef) -> Any:
        text = reference if isinstance(reference, str) else reference.__forward_arg__
        try:
            return eval(text, {}, ChainMap(*self._namespaces(reference)))
        except Exception as error:
            raise Inexpressible(
                f"the annotation {text!r} cannot be resolved ({error}). Define or import that name "
                "at the top level of the module, outside `if TYPE_CHECKING`"
            ) from None

    def _namespaces(self, reference: str | ForwardRef) -> Iterator[Any]:
        owner = self.owner
        yield getattr(reference, "__extra_names__", None) or {}
        yield {variable.__name__: variable for variable in getattr(owner, "__type_params__", ())}
        if isinstance(owner, type):
            yield {name: inner for name, inner in vars(owner).items() if isinstance(inner, type)}
            yield {owner.__name__: owner}

        frames = list(_user_frames())
        enclosing = getattr(owner, "__qualname__", "").split(".<locals>.")[:-1]
        functions = {name.rpartition(".")[2] for name in enclosing}
        yield from (frame.f_locals for frame in frames if frame.f_code.co_name in functions)

        yield getattr(owner, "__globals__", {})
        module = getattr(reference, "__forward_module__", None) or getattr(owner, "__module__", "")
        yield vars(sys.modules.get(module, builtins))
        yield vars(builtins)
        # The caller comes last, so that its variables never shadow what the author meant.
        for caller in frames[:1]:
            yield from (caller.f_locals, caller.f_globals)


def _user_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if not str(frame.f_globals.get("__name__")).startswith("thinkwell."):
            yield frame
        frame = frame.f_back
