"""Unpacks the rows, columns and tables of other libraries, and keeps their labels.

They are known by their attributes, so none of those libraries is imported.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_SPANS = ("Period", "Interval")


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
