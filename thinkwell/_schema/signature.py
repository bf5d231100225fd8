"""A function's parameters, as the schema of a tool's input."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from thinkwell._errors import SchemaError
from thinkwell._util.json import Json

from . import shapes
from .convert import Converter, blaming, parameters_of
from .scope import Scope


class Parameters:
    """Checks a JSON object against a function's signature, and calls the function with it."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        try:
            parameters = parameters_of(function).values()
        except ValueError:
            raise SchemaError(f"The tool {name} has no signature. Wrap it in a def.") from None
        # What a partial has bound is its author's business, not the agent's.
        is_partial = isinstance(function, functools.partial)
        bound = getattr(function, "keywords", {}) if is_partial else {}
        scope = Scope(inspect.unwrap(getattr(function, "func") if is_partial else function))  # noqa: B009

        converter = Converter()
        fields, required, extra = {}, [], None
        for each in parameters:
            if each.kind is each.VAR_POSITIONAL or each.name in bound:
                continue
            annotation = Any if each.annotation is each.empty else each.annotation
            with blaming(f"The parameter {each.name} of the tool {name}"):
                shape = converter.convert(annotation, scope)
            if each.kind is each.VAR_KEYWORD:
                extra = shape
                continue
            fields[each.name] = shape
            if each.default is each.empty:
                required.append(each.name)

        self.checker = converter.checker(shapes.record(fields, required, extra))
        self._function = function
        self._positional = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]

    def call(self, arguments: Json) -> Any:
        positional = [arguments.pop(each.name, each.default) for each in self._positional]
        return self._function(*positional, **arguments)
