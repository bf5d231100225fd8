"""Makes a pandas or a polars data frame, whose types do not depend on which rows failed."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from thinkwell._errors import UnsupportedError
from thinkwell._util.arguments import check_choice

_LIBRARIES = ("pandas", "polars")
#: Left to itself, pandas makes floats or objects of these as soon as one is missing.
_NULLABLE = {int: "Int64", bool: "boolean"}


def library_of(items: object) -> str | None:
    name = type(items).__module__.partition(".")[0]
    return name if name in _LIBRARIES else None


def row_label(item: Any) -> list[Any]:
    """Its label in a pandas index, if it is from `itertuples()` or `iterrows()`."""
    if not isinstance(item, tuple):
        return []
    is_labelled = getattr(item, "_fields", ())[:1] == ("Index",)
    is_row = len(item) == 2 and library_of(item[1]) == "pandas" and hasattr(item[1], "iloc")
    return [item[0]] if is_labelled or is_row else []


def rows_of(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def make_frame(columns: dict[str, list[Any]], index: Any, wanted: str | None) -> Any:
    check_choice("library", wanted, (*_LIBRARIES, None))
    candidates = [wanted] if wanted else _LIBRARIES
    if not (name := next(filter(find_spec, candidates), None)):
        raise UnsupportedError(
            f"to_frame() needs {' or '.join(candidates)}. Install that, or use to_rows()."
        )
    library = import_module(name)
    if name == "polars":
        frame = library.DataFrame(
            rows_of(columns) or columns, infer_schema_length=None, strict=False
        )
        return frame.cast({"error": library.String})
    if index is not None and not index.is_unique:
        raise ValueError(
            "The mapped rows have an index with duplicates, so a join would mix them up. Call "
            "reset_index() on their table first, or use to_rows()."
        )
    series = {name: library.Series(it, dtype=_dtype_for(it)) for name, it in columns.items()}
    frame = library.DataFrame(series)
    return frame if index is None else frame.set_axis(index)


def _dtype_for(column: list[Any]) -> str | None:
    kinds = {type(cell) for cell in column if cell is not None}
    if int in kinds and any(type(cell) is int and abs(cell) >= 2**63 for cell in column):
        return "object"
    return _NULLABLE.get(kinds.pop()) if len(kinds) == 1 else None
