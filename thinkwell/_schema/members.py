"""Lists the fields of a class or the parameters of a function, with all that is said of each."""

import dataclasses
import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple, get_args, get_origin

from typing_extensions import Format, get_annotations, is_typeddict

from thinkwell._util.json import Json, to_text
from thinkwell._util.secrets import holds_secret

from .encode import to_data
from .field import Inexpressible, blaming, fields_in, is_pydantic_field, is_rule
from .scope import WRAPPERS, Scope, forms

NO_DEFAULT = inspect.Parameter.empty
_REQUIRED = forms("Required")
_NOT_REQUIRED = forms("NotRequired")
_LONGEST_DEFAULT = 1000
_SECTION = re.compile(
    r"((keyword|other) )?(args|arguments|params|parameters|attributes|fields)", re.IGNORECASE
)
_HEADING = re.compile(r"([A-Z][A-Za-z ]*):")
# Each gives the names, and the text on their own line.
_SPHINX = re.compile(r"[:@](?:param|parameter|arg|key|keyword|ivar|var) (?:[^:]* )?\**(\w+):(.*)")
_GOOGLE = re.compile(r"(?:[-*] )?[*`]*(\w+)[*`]*(?: ?\(.*?\))? ?(?::| -+ )(.*)")
_NUMPY = re.compile(r"\**(\w+(?:, \w+)*)(?: ?:.*)?()")


class Member(NamedTuple):
    name: str
    annotation: Any
    scope: Scope
    is_required: bool
    default: Any = NO_DEFAULT
    #: What is said of it outside its annotation.
    notes: tuple[Any, ...] = ()
    #: Makes the value when it is left out, if its owner would not.
    make_default: Callable[[], Any] | None = None


def is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (
        is_typeddict(cls)
        or dataclasses.is_dataclass(cls)
        or hasattr(cls, "__attrs_attrs__")
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters


def members_of(scope: Scope, enter: Callable[[Any, Scope], Scope]) -> Iterator[Member]:
    """The members of the class that owns the scope. `enter` gives the scope of a base."""
    cls, declared = scope.owner, _declared(scope, enter)
    remarks: dict[str, str] = {}
    for owner in [*dict.fromkeys(where.owner for _, where in declared.values()), cls]:
        remarks |= described_names(own_docstring(owner))
    if is_typeddict(cls):
        for name, (annotation, where) in declared.items():
            with blaming(f"{cls.__name__}.{name}"):
                is_required = _is_required(annotation, where, name in cls.__required_keys__)
            beside = vars(where.owner).get(name)
            notes = (
                remarks.get(name),
                beside if is_rule(beside) or is_pydantic_field(beside) else None,
            )
            yield Member(name, annotation, where, is_required, notes=notes)
        return
    parameters = {
        name: each
        for name, each in parameters_of(cls).items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    records = _field_records(cls)
    for name in {**declared, **records}:
        record = records.get(name)
        alias = getattr(record, "alias", None) or getattr(_spec(record), "alias", None)
        if parameter := parameters.pop(name, None) or parameters.pop(alias or name, None):
            annotation, where = declared.get(name, (parameter.annotation, scope))
            parameter = parameter.replace(annotation=annotation)
            if _spec(record):
                parameter = parameter.replace(default=_spec(record))
            extras = getattr(record, "doc", None), getattr(record, "metadata", None)
            yield member_for(parameter, where, (remarks.get(name), *extras), cls)
        elif not record and _is_forgotten_field(cls, name, declared[name][0]):
            raise Inexpressible(f"{cls.__name__}.{name} is no field. Put @dataclass on its class")
    for name, parameter in parameters.items():  # Those of an `__init__` that was written by hand.
        if parameter.default is NO_DEFAULT:
            yield member_for(parameter, scope, (remarks.get(name),), cls)


def member_for(
    parameter: inspect.Parameter, scope: Scope, notes: tuple[Any, ...], owner: object
) -> Member:
    name, default = parameter.name, parameter.default
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    if isinstance(default, dataclasses.Field) or type(default).__name__ == "_CountingAttr":
        raise Inexpressible(f"field() would be the value of {name}. Use thinkwell.Field")
    if is_rule(default):
        return Member(name, annotation, scope, True, notes=(*notes, default))
    if not is_pydantic_field(default):
        return Member(name, annotation, scope, default is NO_DEFAULT, default, notes)

    spec, rules = default, default.metadata
    is_required = spec.is_required()
    make_default = (
        None if is_required else functools.partial(spec.get_default, call_default_factory=True)
    )
    if hasattr(owner, "__pydantic_validator__") or hasattr(owner, "raw_function"):
        # pydantic itself applies them, so they only have to be shown, where they can be.
        rules, make_default = list(filter(_is_readable, rules)), None
    elif spec.validation_alias not in (None, name):
        raise Inexpressible(f"the alias of {name} would be lost. Rename it instead")
    default = NO_DEFAULT if is_required or spec.default_factory else spec.default
    notes = (*notes, spec.description, *rules)
    return Member(name, annotation, scope, is_required, default, notes, make_default)


def _declared(scope: Scope, enter: Callable[[Any, Scope], Scope]) -> dict[str, tuple[Any, Scope]]:
    """Each field's annotation, with the scope of the class that declared it."""
    cls = scope.owner
    found: dict[str, tuple[Any, Scope]] = {}
    for base in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
        if is_record(get_origin(base) or base):
            found |= _declared(enter(base, scope), enter)
    for name, annotation in get_annotations(cls, format=Format.FORWARDREF).items():
        # A TypedDict repeats the annotations of its bases.
        if name not in found or found[name][0] != annotation:
            found[name] = annotation, scope
    return found


def _field_records(cls: type) -> dict[str, Any]:
    """What `dataclasses` or attrs has noted of each field."""
    of_attrs = {each.name: each for each in getattr(cls, "__attrs_attrs__", ())}
    return of_attrs or getattr(cls, "__dataclass_fields__", {})


def _spec(record: object) -> Any:
    """The `pydantic.Field` that a field has as its default, which a signature may hide."""
    default = getattr(record, "default", None)
    return default if is_pydantic_field(default) else None


def _is_forgotten_field(cls: type, name: str, annotation: Any) -> bool:
    """Whether a subclass of a dataclass declares it, and nothing could ever set it."""
    sets_it = hasattr(cls, name) or vars(cls).keys() & {"__init__", "__post_init__"}
    return dataclasses.is_dataclass(cls) and not sets_it and "ClassVar" not in str(annotation)


def _is_readable(note: object) -> bool:
    with suppress(Inexpressible):
        return bool(list(fields_in(note, ())))
    return False


def _is_required(annotation: Any, scope: Scope, by_default: bool) -> bool:
    # `__required_keys__` cannot see these markers in an annotation that is text.
    annotation = scope.resolve(annotation)
    origin = get_origin(annotation)
    if origin in _REQUIRED + _NOT_REQUIRED:
        return origin in _REQUIRED
    if origin in WRAPPERS:
        return _is_required(get_args(annotation)[0], scope, by_default)
    return by_default


def shown_default(member: Member) -> Json:
    """The `default` keyword, unless the value is no data, is very long or may be a secret."""
    value = member.default
    is_sentinel = type(value).__module__.startswith(("attr.", "dataclasses"))
    if value is NO_DEFAULT or is_sentinel:
        return {}
    try:
        data = to_data(value, for_check=True)
    except Exception:  # Whatever it is, it is no data.
        return {}
    text = to_text(data)
    is_lost = data is None and value is not None  # An infinity, say.
    if is_lost or len(text) > _LONGEST_DEFAULT or holds_secret(member.name, data):
        return {}
    return {"default": json.loads(text)}


def own_docstring(cls: type) -> str | None:
    """The class's docstring, unless it was inherited or generated."""
    text = vars(cls).get("__doc__") or ""
    if not isinstance(text, str):  # From Python 3.15, a dataclass makes its own only when asked.
        return None
    is_generated = text.startswith(f"{cls.__name__}(") or text == "An enumeration."
    return None if is_generated else inspect.cleandoc(text)


def described_names(docstring: str | None) -> dict[str, str]:
    """What a docstring says of each argument or attribute, in the three common styles."""
    lines = (docstring or "").splitlines()
    found: dict[str, str] = {}
    style, number = None, 0
    while number < len(lines):
        line, number = lines[number], number + 1
        text, following = line.strip(), "".join(lines[number : number + 1]).strip()
        if text and following.startswith("---"):
            style = _NUMPY if _SECTION.fullmatch(text) else None
        elif heading := _HEADING.fullmatch(text):
            style = _GOOGLE if _SECTION.fullmatch(heading[1]) else None
        elif entry := _SPHINX.fullmatch(text) or (style and style.fullmatch(text)):
            rest = _continuation(line, lines[number:])
            number += len(rest)
            for name in entry[1].split(", "):
                found.setdefault(name, " ".join(" ".join([entry[2], *rest]).split()))
    return found


def _continuation(line: str, later: list[str]) -> list[str]:
    return list(takewhile(lambda each: not each.strip() or _indent(each) > _indent(line), later))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
