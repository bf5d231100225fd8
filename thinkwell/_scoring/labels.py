"""Reads labels, as people keep them, into JSON that the answers' type can hold."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, NamedTuple

from thinkwell._errors import shorten
from thinkwell._schema import Checker, Invalid, to_data
from thinkwell._schema.references import choices_of, follow, wrap
from thinkwell._schema.shapes import unchanged
from thinkwell._util.arguments import is_missing, pandas_index
from thinkwell._util.json import Json, as_text, dig, parse

#: Stands for the name of a field, where the answer has none.
WHOLE = "value"
NONE_WORDS = "none", "null"
_EMPTY_TO_PANDAS = ("None", "null", "NULL", "NA", "N/A", "n/a")
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Labels(NamedTuple):
    """A list, a series or a frame. A frame's rows are dicts."""

    rows: list[Any]
    #: That of a pandas series or frame.
    index: Any
    #: That of a series.
    name: Any
    is_frame: bool


def list_labels(labels: Any) -> Labels:
    if isinstance(labels, str | bytes | Mapping | Set) or not isinstance(labels, Iterable):
        raise TypeError(
            f"score() takes a list, a series or a frame of labels. Got {shorten(repr(labels))}."
        )
    source: Any = labels
    index, name = pandas_index(source), None
    if is_frame := hasattr(type(source), "columns"):
        rows = source.to_dicts() if index is None else source.to_dict("records")
    else:
        rows = source.to_list() if hasattr(source, "to_list") else list(source)
        name = getattr(source, "name", None)
    return Labels(rows, index, name, is_frame)


def is_empty(cell: Any) -> bool:
    return is_missing(cell) or (isinstance(cell, str) and not cell.strip())


class LabelReader:
    """For answers of one type. A label is read into its fields, or into `WHOLE` if it has none."""

    def __init__(self, checker: Checker) -> None:
        self.checker = checker
        root = checker.schema
        record = _record_in(root)
        self.has_fields = bool(record)
        self._schema = record or wrap(root, WHOLE)
        definitions: Json = {key: root[key] for key in ("$defs", "definitions") if key in root}
        self._root = root if record else self._schema
        self.fields: Json = self._schema["properties"]
        self._each_field = Checker({"properties": self.fields, **definitions}, unchanged)

    def field_for(self, column: object) -> str | None:
        """`order_id`, `orderId` and "Order ID" are alike."""
        alike = [name for name in self.fields if _letters(name) == _letters(column)]
        return str(column) if column in alike else alike[0] if len(alike) == 1 else None

    def choices(self, name: str) -> list[Any]:
        is_switch = dig(self.fields[name], "type") == "boolean"
        return [True, False] if is_switch else choices_of(self._root, self.fields[name])

    def read_cell(self, name: str, cell: Any) -> Any:
        """Raise `Invalid` if the field cannot hold it."""
        data, failures = to_data(cell, for_check=True), []
        for reading in self._readings(name, data):
            try:
                if self.has_fields:
                    return self._each_field.check({name: reading}).data[name]
                return self.checker.check(reading).data
            except Invalid as invalid:
                failures.append(((isinstance(reading, list | dict), reading is data), invalid))
        raise max(failures, key=lambda failure: failure[0])[1]

    def read_row(self, cells: Mapping[str, Any]) -> Json:
        """An empty cell is None for a field that may be that or be left out, and else no label."""
        return {
            name: None if is_empty(cell) else self.read_cell(name, cell)
            for name, cell in cells.items()
            if not is_empty(cell) or self._may_be_empty(name)
        }

    def has_label_like_empty(self) -> bool:
        """Whether pandas would read some right label as an empty cell."""
        with suppress(Invalid):
            return self.checker.check(None).data is None
        choices = (choice for name in self.fields for choice in self.choices(name))
        return any(choice in _EMPTY_TO_PANDAS for choice in choices)

    def _may_be_empty(self, name: str) -> bool:
        with suppress(Invalid):
            return self.read_cell(name, None) is None
        return name not in self._schema.get("required", ())

    def _readings(self, name: str, data: Any) -> Iterator[Any]:
        """What a cell may stand for, since a CSV holds only text, and pandas guesses at that."""
        text = as_text(int(data) if isinstance(data, float) and data % 1 == 0 else data).strip()
        choices = self.choices(name)
        alike = [each for each in choices if _folded(each) == _folded(text)]
        if len(alike) == 1 and data not in choices:
            yield alike[0]
        if text.casefold() in NONE_WORDS and data not in choices:
            yield None
        if isinstance(data, str) and text.endswith("T00:00:00") and "date" in self._formats(name):
            yield text.removesuffix("T00:00:00")
        yield data
        if isinstance(data, str):
            yield text
            with suppress(ValueError):
                yield int(text) if text.isdecimal() else parse(text)
            # pandas writes a list as Python does. That would read numpy's `['a' 'b']` as one text.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if not re.search(r"""['"]\s+['"]""", text):
                    yield to_data(ast.literal_eval(text))
        if (word := text.casefold().removesuffix(".0")) in _SWITCHES:
            yield _SWITCHES[word]

    def _formats(self, name: str) -> list[Any]:
        field = self.fields[name]
        return [dig(each, "format") for each in (field, *(dig(field, "anyOf") or ()))]


def _record_in(root: Json) -> Json | None:
    """The schema with the answer's fields, also if the answer may be None."""
    members: Sequence[Any] = root.get("anyOf") or [root]
    others = [each for each in members if dig(each, "type") != "null"]
    if len(others) != 1:
        return None
    node = follow(root, others[0]["$ref"]) if dig(others[0], "$ref") else others[0]
    return node if dig(node, "properties") else None


def _letters(name: object) -> str:
    return "".join(filter(str.isalnum, _folded(name))) or str(name)


def _folded(value: object) -> str:
    return str(value).strip().casefold()
