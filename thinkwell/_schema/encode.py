"""Python values to JSON data.

The rows, columns and tables of other libraries keep their labels. They are known by their
attributes, so none of those libraries is imported.
"""

import dataclasses
import functools
import math
import operator
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set, ValuesView
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from pathlib import PurePath
from typing import Any
from uuid import UUID

from thinkwell._util.arguments import is_missing
from thinkwell._util.json import Json, as_text, to_text

from .checker import NESTING_LIMIT
from .formats import write_duration
from .marks import FlagNames, LabelledRow, MemberName
from .shapes import JSON_SCALARS, goes_by_name

_SPANS = ("Period", "Interval")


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
    if hasattr(type(value), "getbands") or isinstance(value, bytes):
        raise TypeError(
            "an image or bytes is not data. A tool can return a PNG, JPEG, GIF or WebP image alone "
            "or in a list, and a plan takes one by image()"
        )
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


@dataclass
class Labelled:
    """Values in order, each with its label."""

    pairs: Iterable[tuple[Any, Any]]


def unpacked(value: Any) -> Any:
    """Something simpler that holds the same data, or else the value itself."""
    if hasattr(value, "itertuples"):
        return _rows(value)
    if hasattr(value, "to_frame") and hasattr(value, "index"):
        return _series(value)
    if hasattr(value, "_asdict"):  # A named tuple, or a row of SQLAlchemy.
        return Labelled(zip(value._fields, value, strict=True))
    # A database's row, such as `sqlite3.Row`.
    if hasattr(value, "keys") and type(value).__name__.endswith(("Row", "Record")):
        return Labelled((name, value[index]) for index, name in enumerate(value.keys()))
    if hasattr(value, "tolist"):
        return _array(value)
    if hasattr(value, "column_names") and hasattr(value, "to_pydict"):  # An Arrow table.
        rows = zip(*(column.to_pylist() for column in value.columns), strict=True)
        return [Labelled(zip(value.column_names, row, strict=True)) for row in rows]
    for method in ("to_dicts", "to_pylist", "to_list"):  # polars and Arrow.
        if hasattr(value, method):
            return getattr(value, method)()
    is_span = type(value).__module__.startswith("pandas") and type(value).__name__ in _SPANS
    return str(value) if is_span else value


def _rows(table: Any) -> list[Labelled]:
    """A pandas table's rows. Its index comes first in each, unless that only numbers them."""
    columns, has_labels = list(table.columns), not _is_default_index(table.index)
    names = [name or f"index_{level}" for level, name in enumerate(table.index.names)]
    names = ["index"] if names == ["index_0"] else names
    names = [f"{name} (index)" if name in columns else name for name in names]
    rows = []
    for label, *cells in table.itertuples(name=None):
        labels = zip(names, label if len(names) > 1 else [label], strict=True) if has_labels else ()
        rows.append(Labelled([*labels, *zip(columns, cells, strict=True)]))
    return rows


def _series(series: Any) -> Any:
    # The values that `value_counts()` has counted may happen to be 0, 1, 2...
    if _is_default_index(series.index) and series.name not in ("count", "proportion"):
        return series.tolist()
    if series.index.is_unique and series.index.nlevels == 1:
        return Labelled(series.items())
    return _rows(series.to_frame(series.name or "value"))


def _is_default_index(index: Any) -> bool:
    is_range = type(index).__name__ == "RangeIndex"
    return is_range and (index.start, index.step, index.name) == (0, 1, None)


def _array(array: Any) -> Any:
    if type(array).__module__.startswith("numpy"):
        names, is_time = array.dtype.names, array.dtype.kind in "Mm"
        if (names or is_time) and array.ndim:
            return list(array)
        if names:
            return Labelled((name, array[name]) for name in names)
        if is_time:  # numpy would give a time in nanoseconds as a bare integer.
            return None if str(array) == "NaT" else str(array)
    return array.tolist()
