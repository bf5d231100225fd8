"""Resolves annotations that were written as text, without reading any source file."""

import builtins
import sys
import typing
from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping
from types import FrameType
from typing import Any, ForwardRef, NamedTuple, TypeVar, get_args, get_origin

import typing_extensions

from .field import Inexpressible
from .shapes import Shape


def forms(*names: str) -> tuple[Any, ...]:
    """Both modules' versions of each construct, since they are not always the same object."""
    modules = (typing, typing_extensions)
    return tuple(getattr(m, name) for m in modules for name in names if hasattr(m, name))


LITERAL = forms("Literal")
WRAPPERS = forms("Annotated", "Required", "NotRequired", "ReadOnly", "Final")


class Binding(NamedTuple):
    """What a type variable stands for."""

    shape: Shape
    identity: Hashable


class Scope(NamedTuple):
    """Where an annotation was written: in `owner`, whose type variables are bound as given."""

    #: What each text was found to mean. Types are told apart by `id`, so they must stay alive.
    resolved: dict[Hashable, Any]
    owner: Any = None
    bindings: Mapping[Any, Binding] = {}

    def identify(self, annotation: Any) -> Hashable:
        """Tell apart the types that share a schema, such as `str` and `Path`."""
        annotation = self.resolve(annotation)
        origin, arguments = get_origin(annotation), get_args(annotation)
        if isinstance(annotation, TypeVar) and annotation in self.bindings:
            return self.bindings[annotation].identity
        if origin in WRAPPERS:
            return self.identify(arguments[0])
        if origin in LITERAL:
            return tuple(map(repr, arguments))
        return (origin, *map(self.identify, arguments)) if origin else id(annotation)

    def resolve(self, annotation: Any) -> Any:
        # Text can hold text: a quoted name under `from __future__ import annotations`.
        for _ in range(5):
            if not isinstance(annotation, str | ForwardRef):
                return annotation
            annotation = self._evaluate(annotation)
        raise Inexpressible(f"{annotation!r} names a string. Annotate it with a type")

    def _evaluate(self, reference: str | ForwardRef) -> Any:
        text = reference if isinstance(reference, str) else reference.__forward_arg__
        own_names = getattr(reference, "__extra_names__", None)
        key = id(self.owner), text, getattr(reference, "__forward_module__", None)
        try:
            if own_names or key not in self.resolved:
                self.resolved[key] = eval(text, {}, ChainMap(*self._namespaces(reference)))
            return self.resolved[key]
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
