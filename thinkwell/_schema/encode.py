"""Python values to JSON data."""

import dataclasses
import functools
import math
import operator
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set, ValuesView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from pathlib import PurePath
from typing import Any
from uuid import UUID

from thinkwell._util.checks import is_missing
from thinkwell._util.json import Json, as_text, to_text

from .checker import NESTING_LIMIT
from .choices import JSON_SCALARS, goes_by_name
from .formats import write_duration
from .marks import FlagNames, LabelledRow, MemberName
from .tables import Labelled, unpacked


def to_data(value: Any, depth: int = 0, *, for_check: bool = False) -> Any:
    """Raise `TypeError` for what is not data. The manual's page on tools lists the rules.

    `for_check` gives the form that a type's schema describes: a decimal as a number, so that
    bounds apply, and an instance as the arguments that would make it.
    """
    if depth > NESTING_LIMIT:
        raise TypeError(f"the value contains itself, or is over {NESTING_LIMIT} levels deep")

    def inner(item: Any) -> Any:
        return to_data(item, depth + 1, for_check=for_check)

    if isinstance(value, Enum):
        return _member(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if is_missing(value):
        return None
    if for_check and isinstance(value, Decimal) and Decimal(str(float(value))) == value:
        return inner(float(value))
    if isinstance(value, Mapping):
        return _object(value.items(), inner)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return write_duration(value)
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if isinstance(value, Labelled):
        return LabelledRow(_object(value.pairs, inner))
    if not isinstance(value, type):
        if (fields := _fields(value, for_check)) is not None:
            return _object(fields, inner)
        if hasattr(value, "model_dump"):
            return inner(value.model_dump(mode="json", by_alias=True, round_trip=for_check))
        if (plain := unpacked(value)) is not value:
            return inner(plain)
    if isinstance(value, list | tuple | range | deque | ValuesView):
        return [inner(item) for item in value]
    if isinstance(value, Set):
        return sorted(map(inner, value), key=_in_order)
    raise TypeError(
        f"a {type(value).__name__} is not data. Use a dict, list, string, number or dataclass"
    )


def _member(member: Enum) -> Any:
    cls = type(member)
    if not goes_by_name(cls):
        return member.value
    if isinstance(member, Flag) and member.name not in cls.__members__:
        flags = [flag for flag in type(member) if flag and flag in member]
        names = FlagNames(flag.name for flag in flags)
        names.bare = member.value
        has_all = functools.reduce(operator.or_, (flag.value for flag in flags), 0) == member.value
        return names if has_all else member.value
    name = MemberName(member.name)
    name.bare = member.value if isinstance(member.value, JSON_SCALARS) else member.name
    return name


def _fields(value: Any, for_check: bool) -> list[tuple[str, Any]] | None:
    """Those of a dataclass or an attrs class."""
    is_dataclass = dataclasses.is_dataclass(value)
    records = dataclasses.fields(value) if is_dataclass else getattr(value, "__attrs_attrs__", None)
    if records is None:
        return None
    return [
        (getattr(each, "alias", None) or each.name, getattr(value, each.name))
        for each in records
        if each.init or not for_check
    ]


def _object(pairs: Iterable[tuple[Any, Any]], inner: Callable[[Any], Any]) -> Json:
    found: Json = {}
    for key, item in pairs:
        if (name := str(as_text(inner(key)))) in found:
            raise TypeError(f"it has two keys or columns named {name!r}. Name them apart")
        found[name] = inner(item)
    return found


def _in_order(item: Any) -> tuple[float, str]:
    return (item, "") if isinstance(item, int | float) else (math.inf, to_text(item))
