"""Python values to JSON data."""

import dataclasses
import math
from collections import deque
from collections.abc import Mapping, Set, ValuesView
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from thinkwell._util.json import as_text, to_text

from .checker import NESTING_LIMIT


def to_data(value: Any, depth: int = 0, *, for_check: bool = False) -> Any:
    """Raise `TypeError` for what is not data. The manual's page on tools lists the rules.

    `for_check` gives the form that a type's schema describes: a decimal as a number, so that
    bounds apply, and a dataclass without the fields that it works out itself.
    """
    if depth > NESTING_LIMIT:
        raise TypeError(f"the value contains itself, or is over {NESTING_LIMIT} levels deep")

    def inner(item: Any) -> Any:
        return to_data(item, depth + 1, for_check=for_check)

    if isinstance(value, Enum):
        return inner(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if for_check and isinstance(value, Decimal) and Decimal(str(float(value))) == value:
        value = float(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {as_text(inner(key)): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | deque | ValuesView):
        return [inner(item) for item in value]
    if isinstance(value, Set):
        return sorted(map(inner, value), key=_in_order)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            names = [each.name for each in dataclasses.fields(value) if each.init or not for_check]
            return {name: inner(getattr(value, name)) for name in names}
        if hasattr(value, "model_dump"):
            return inner(value.model_dump(mode="json", by_alias=True, round_trip=for_check))
        if hasattr(value, "tolist"):
            # numpy would give a time in nanoseconds as a bare integer.
            is_time = getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m")
            return inner((value.astype(str) if is_time else value).tolist())
    raise TypeError(
        f"a {type(value).__name__} is not data. Use a dict, list, string, number or dataclass"
    )


def _in_order(item: Any) -> tuple[float, str]:
    return (item, "") if isinstance(item, int | float) else (math.inf, to_text(item))
