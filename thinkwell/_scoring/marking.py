"""Marks each of a batch's answers against its label, and adds the marks up."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

from thinkwell._errors import DeclinedError, shorten
from thinkwell._schema import Checker, Invalid, checker_for, to_data
from thinkwell._util.json import Json, as_text, at, dig, parse
from thinkwell._util.text import bullets
from thinkwell._values.usage import Usage

from .labels import NONE_WORDS, WHOLE, LabelReader, Labels, is_empty, list_labels
from .score import Miss, Score, Verdict

Key = Callable[[Any], object]
#: In a label that is what `key` gives, the name of its one field.
_KEYED = ""
_UNFIT = object()
_LIKE_EMPTY = (
    'Where None is right, write "none". Without keep_default_na=False, pandas reads "None", "null" '
    'and "NA" as empty.'
)


class Answered(NamedTuple):
    """One row of a batch."""

    item: Any
    answer: Any
    error: BaseException | None
    checker: Checker
    #: None if the cache paid for any of it.
    usage: Usage | None
    agreement: float | None


def score(rows: Sequence[Answered], index: Any, given: Any, key: Key | None) -> Score:
    """`index` is that of the pandas series that was mapped, if one was."""
    if not (key is None or callable(key)):
        raise TypeError(f"key must be a function of the answer. Got {shorten(repr(key))}.")
    labels = list_labels(given)
    names = _row_names(len(rows), index, labels)
    marker, tally = Marker(rows, labels, key), Tally()
    for position, (name, row, raw) in enumerate(zip(names, rows, labels.rows, strict=True)):
        try:
            if (label := marker.read(row, raw)) and (mark := marker.mark(row, label)):
                tally.add(position, row, label, mark)
        except Invalid as invalid:
            heading = f"The label of row {name!r}, {shorten(repr(raw))}, does not fit the type:"
            cure = "Correct it, or leave it empty. To keep digits as text, give pandas dtype=str."
            raise ValueError(f"{bullets(heading, invalid.problems)}\n{cure}") from None
    if not tally.verdicts:
        raise ValueError("No row has a label, or one with the fields that the key reads.")
    reader, skipped = marker.reader(rows[0].checker), len(rows) - len(tally.verdicts)
    notes = [_LIKE_EMPTY] if skipped and reader.has_label_like_empty() else []
    if reader.has_fields and not key and (unscored := reader.fields.keys() - tally.fields):
        notes.append(f"With no labels, and so not scored: {', '.join(sorted(unscored))}")
    return tally.score(skipped, notes)


def _row_names(count: int, index: Any, labels: Labels) -> list[Any]:
    """What errors call the rows. Raise if the labels are for other rows."""
    ours, theirs = (None if each is None else each.tolist() for each in (index, labels.index))
    cure = "Take the items and the labels from the same rows, in the same order."
    for mapped, labelled in zip(ours or (), theirs or (), strict=False):
        if repr(mapped) != repr(labelled) and (mapped == labelled) is not True:  # It may be NaN.
            raise ValueError(
                f"The answer of row {mapped!r} meets the label of {labelled!r}. {cure}"
            )
    if count != len(labels.rows):
        first, lacks = (
            min(count, len(labels.rows)),
            "label" if count > len(labels.rows) else "answer",
        )
        names = ours if lacks == "label" else theirs
        raise ValueError(
            f"There are {count} answers and {len(labels.rows)} labels, so row "
            f"{names[first] if names else first!r} has no {lacks}. {cure}"
        )
    return ours or theirs or list(range(count))


class Mark(NamedTuple):
    is_right: bool
    #: Whether each field is, unless a `key` decides.
    fields: Mapping[str, bool] = {}
    #: For each wrong field that has choices, the label and the answer.
    confused: Mapping[str, tuple[Any, Any]] = {}


class Marker:
    """A label has some of the answer's fields, or else its `WHOLE`. A `key` is applied to both.

    Only a bare label, for an answer of several fields, is taken to be what the key gives.
    """

    def __init__(self, rows: Sequence[Answered], labels: Labels, key: Key | None) -> None:
        self.reader = cache(LabelReader)
        self._rows, self._labels, self._key = rows, labels, key
        dicts = (each for each in labels.rows if isinstance(each, Mapping))
        self._columns = list({column: None for each in dicts for column in each})

    def read(self, row: Answered, raw: Any) -> Json:
        """The label by field, which is empty if there is none."""
        reader, name = self.reader(row.checker), self._labels.name
        if isinstance(raw, Mapping) and reader.has_fields and (cells := self._cells(reader, raw)):
            is_typed = not self._labels.is_frame and all(it is None for it in cells.values())
            return (
                reader.read_row(cells) if is_typed or not all(map(is_empty, cells.values())) else {}
            )
        if self._labels.is_frame or (isinstance(raw, Mapping) and reader.has_fields):
            raw = raw.get(self._only_column(reader))
        if is_empty(raw):
            return {}
        if not reader.has_fields:
            return {WHOLE: reader.read_cell(WHOLE, raw)}
        if whole := _whole_record(reader, raw):
            return whole
        if (
            field := next(iter(reader.fields))
            if len(reader.fields) == 1
            else reader.field_for(name)
        ):
            return {field: reader.read_cell(field, raw)}
        if not self._key:
            raise Invalid(raw, [_name_a_field("It does not say which field it is for", reader)])
        return {_KEYED: self._read_as_key(raw)}

    def mark(self, row: Answered, label: Json) -> Mark | None:
        """None if the label lacks a field that the key needs."""
        reader, key = self.reader(row.checker), self._key
        if row.error:
            return Mark(False, {} if key else dict.fromkeys(label, False))
        if key and _KEYED in label:
            return Mark(row.answer is not None and to_data(key(row.answer)) == label[_KEYED])
        data = to_data(row.answer, for_check=True)
        if key:
            return _mark_by_key(reader, row.answer, data, label, key)
        fields = {name: _is_right(reader, row.answer, data, name, it) for name, it in label.items()}
        if not all(fields.values()):
            with suppress(Invalid):  # So that it has an enum's values, as a label does.
                data = reader.checker.check(data).data
        confused = {
            name: (label[name], dig(data, name) if reader.has_fields else data)
            for name, is_right in fields.items()
            if not is_right and name in reader.fields and reader.choices(name)
        }
        return Mark(all(fields.values()), fields, confused)

    def _cells(self, reader: LabelReader, raw: Mapping[Any, Any]) -> Json:
        fields = {reader.field_for(column): column for column in self._columns}
        for column in self._columns:
            if not reader.field_for(column) and reader.field_for(str(column).partition(".")[0]):
                raise ValueError(
                    f"The column {column!r} is part of a field. Give that whole, as JSON."
                )
        return {name: raw.get(column) for name, column in fields.items() if name}

    def _only_column(self, reader: LabelReader) -> Any:
        if len(self._columns) == 1:
            return self._columns[0]
        if reader.has_fields:
            problem = f"None of the columns {shorten(str(self._columns))} is a field of the answer"
            raise ValueError(_name_a_field(problem, reader))
        if WHOLE not in self._columns:
            raise ValueError("The answers have no fields. Pass score() one column of labels.")
        return WHOLE

    def _read_as_key(self, raw: Any) -> Any:
        reader, field = self._reader_for_key
        return to_data(raw) if reader is None else reader.read_cell(field, raw)

    @cached_property
    def _reader_for_key(self) -> tuple[LabelReader | None, str]:
        """That of the field whose choices the key gives, or else that of the key's class."""
        rows = [row for row in self._rows if row.answer is not None]
        keys = [self._key(row.answer) for row in rows if self._key]
        reader = self.reader(self._rows[0].checker)
        for name in filter(reader.choices, reader.fields):
            said = (dig(to_data(row.answer), name) for row in rows)
            if keys and all(
                type(it) is str is type(key) and it == key
                for it, key in zip(said, keys, strict=True)
            ):
                return reader, name
        kinds = set(map(type, keys))
        is_plain = len(kinds) == 1 and kinds <= {bool, int, float, str}
        return self.reader(checker_for(kinds.pop())) if is_plain else None, WHOLE


def _name_a_field(problem: str, reader: LabelReader) -> str:
    return f"{problem}. Name each column of labels for one of: {', '.join(reader.fields)}."


def _whole_record(reader: LabelReader, raw: Any) -> Json | None:
    """The fields of a label that is an instance of the type, or its JSON as text."""
    data = to_data(raw, for_check=True)
    if isinstance(data, str):
        with suppress(ValueError, Invalid):
            if data.strip().casefold() in NONE_WORDS:
                return {WHOLE: reader.checker.check(None).data}
            data = parse(data)
    if not isinstance(data, dict) or not data.keys() <= reader.fields.keys():
        return None
    return {**dict.fromkeys(reader.fields), **reader.checker.check(data).data}


def _with_label(reader: LabelReader, data: Any, label: Json) -> Any:
    """The answer, as it would be with the label's fields in the place of its own.

    It is `_UNFIT` if the two do not go together, and raises if the label is at fault by itself.
    """
    is_whole = not reader.has_fields or label.keys() - reader.fields.keys()
    try:
        changed = label[WHOLE] if is_whole else {**(data or {}), **label}
        return reader.checker.check(changed, null_is_absent=True).value
    except Invalid as invalid:
        places = tuple(at((name,), "") for name in label)
        if any(problem.startswith(places) for problem in invalid.problems):
            raise
        return _UNFIT


def _is_right(reader: LabelReader, answer: Any, data: Any, name: str, label: Any) -> bool:
    is_field = reader.has_fields and name in reader.fields
    if is_field and data is None:
        return False
    said = data.get(name) if is_field else data
    if isinstance(label, str) and said is not None and as_text(said).strip() == label.strip():
        return True
    # Equal sets, decimals and moments can differ as JSON.
    return bool(said == label or _with_label(reader, data, {name: label}) == answer)


def _mark_by_key(reader: LabelReader, answer: Any, data: Any, label: Json, key: Key) -> Mark | None:
    wanted = _with_label(reader, data, label)
    if answer is None or wanted is None or wanted is _UNFIT:
        return Mark(answer is wanted)
    if reader.has_fields and len(label) < len(reader.fields):
        wanted = PartlyLabelled(wanted, lambda name: reader.field_for(name) in (None, *label))
    try:
        return Mark(bool(key(answer) == key(wanted)))
    except PartlyLabelled.Lacking:
        return None


class PartlyLabelled:
    """Its other fields are the answer's own, so a key that read those would always agree."""

    class Lacking(Exception):
        pass

    def __init__(self, value: Any, is_open: Callable[[str], bool]) -> None:
        self.__value, self.__is_open = value, is_open

    def __getattr__(self, name: str) -> Any:
        if name == "get":
            return lambda field, default=None: self.__value.get(self.__checked(field), default)
        return getattr(self.__value, self.__checked(name))

    def __getitem__(self, name: str) -> Any:
        return self.__value[self.__checked(name)]

    def __checked(self, name: str) -> str:
        if not self.__is_open(name):
            raise self.Lacking
        return name


class Tally:
    def __init__(self) -> None:
        self.verdicts: list[Verdict] = []
        self._misses: list[Miss] = []
        self.fields: dict[str, list[bool]] = {}
        self._confusions: dict[str, Counter[tuple[Any, Any]]] = {}
        self._usage, self._paid_and_right = Usage(), 0

    def add(self, position: int, row: Answered, label: Json, mark: Mark) -> None:
        shown = next(iter(label.values())) if len(label) == 1 else label
        self.verdicts.append((position, shown, mark.is_right, row.agreement))
        if not mark.is_right:
            self._misses.append(Miss(position, row.item, shown, row.answer, row.error))
        for field, is_right in mark.fields.items():
            self.fields.setdefault(field, []).append(is_right)
        for field, pair in mark.confused.items():
            self._confusions.setdefault(field, Counter())[_hashable(*pair)] += 1
        if row.usage is not None:
            self._usage += row.usage
            self._paid_and_right += mark.is_right

    def score(self, skipped: int, notes: list[str]) -> Score:
        errors = [miss.error for miss in self._misses if miss.error]
        declined = sum(isinstance(error, DeclinedError) for error in errors)
        tokens, cost = (
            amount / self._paid_and_right if amount is not None and self._paid_and_right else None
            for amount in (self._usage.total_tokens, self._usage.cost)
        )
        by_field = {name: sum(marks) / len(marks) for name, marks in self.fields.items()}
        return Score(
            right=len(self.verdicts) - len(self._misses),
            wrong=len(self._misses) - len(errors),
            declined=declined,
            failed=len(errors) - declined,
            skipped=skipped,
            by_field={} if list(by_field) == [WHOLE] else by_field,
            confusions=self._confusions,
            tokens=tokens,
            cost=cost,
            misses=self._misses,
            _verdicts=self.verdicts,
            _notes=notes,
        )


def _hashable(label: Any, answer: Any) -> tuple[Any, Any]:
    """A schema's choices can be lists."""
    one, other = (as_text(it) if isinstance(it, list | dict) else it for it in (label, answer))
    return one, other
