"""A function's parameters, as the schema of a tool's input."""

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from thinkwell._errors import SchemaError
from thinkwell._util.json import Json

from .convert import Converter
from .docstrings import described_names
from .field import blaming
from .members import Member, member_for, parameters_of
from .providers import checker_by
from .scope import Scope
from .shapes import Shape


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

        self.checker = checker_by(convert, f"The tool {name}")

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
