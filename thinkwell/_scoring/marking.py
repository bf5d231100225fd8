"""Marks each of a batch's answers against its label, and adds the marks up."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from thinkwell._errors import DeclinedError, shorten
from thinkwell._schema import Checker, Invalid, to_data
from thinkwell._util.json import Json, as_text, dig, parse
from thinkwell._util.text import bullets
from thinkwell._values.usage import Usage

from .labels import WHOLE, LabelReader, Labels, is_empty, list_labels
from .score import Miss, Score, Verdict

Key = Callable[[Any], object]
#: In a label that is what `key` gives, the name of its one field.
_KEYED = ""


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
            if label := marker.read(row, raw):
                tally.add(position, name, row, label, marker.mark(row, label))
        except Invalid as invalid:
            heading = f"The label of row {name!r}, {shorten(repr(raw))}, does not fit the type:"
            cure = "Correct it, or leave it empty. To keep digits as text, give pandas dtype=str."
            raise ValueError(f"{bullets(heading, invalid.problems)}\n{cure}") from None
    if not tally.verdicts:
        raise ValueError("No row has a label, so there is nothing to score.")
    return tally.score(skipped=len(rows) - len(tally.verdicts))


def _row_names(count: int, index: Any, labels: Labels) -> list[Any]:
    """What errors call the rows. Raise if the labels are for other rows."""
    ours, theirs = (None if each is None else each.tolist() for each in (index, labels.index))
    cure = "Take the items and the labels from the same rows, in the same order."
    for mapped, labelled in zip(ours or (), theirs or (), strict=False):
        if mapped != labelled and repr(mapped) != repr(labelled):  # NaN differs from itself.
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
    fields: dict[str, bool]
    #: For each wrong field that has choices, the label and the answer.
    confused: dict[str, tuple[Any, Any]]


class Marker:
    def __init__(self, rows: Sequence[Answered], labels: Labels, key: Key | None) -> None:
        self._rows, self._labels, self._key = rows, labels, key
        self._reader = cache(LabelReader)
        self._picked_field = cache(self._field_that_key_picks)
        dicts = (each for each in labels.rows if isinstance(each, Mapping))
        self._columns = list({column: None for each in dicts for column in each})

    def read(self, row: Answered, raw: Any) -> Json:
        """The label by field, which is empty if there is none."""
        reader = self._reader(row.checker)
        if self._labels.is_frame and not reader.has_fields:
            raw = raw[self._only_column()]
        if is_empty(raw):
            return {}
        if not reader.has_fields:
            return {WHOLE: reader.read_cell(WHOLE, raw)}
        if isinstance(raw, Mapping):
            return reader.read_row(self._cells(reader, raw))
        if whole := _whole_record(reader, raw):
            return whole
        only = next(iter(reader.fields)) if len(reader.fields) == 1 else None
        if name := reader.field_for(self._labels.name) or only or self._picked_field():
            return {name: reader.read_cell(name, raw)}
        if self._key:
            return {_KEYED: to_data(raw)}
        raise Invalid(raw, [_name_a_field("It is for one field, and does not say which", reader)])

    def mark(self, row: Answered, label: Json) -> Mark:
        reader, key = self._reader(row.checker), self._key
        if row.error:
            return Mark(False, {} if key else dict.fromkeys(label, False), {})
        data = to_data(row.answer, for_check=True)
        if key and _KEYED in label:
            return Mark(
                row.answer is not None and _reads_as(label[_KEYED], key(row.answer)), {}, {}
            )
        if key and (self._columns or list(label) != [self._picked_field()]):
            with suppress(Invalid):
                wanted = _with_label(reader, data, label)
                if row.answer is None or wanted is None:
                    return Mark(row.answer is wanted, {}, {})
                return Mark(bool(key(row.answer) == key(wanted)), {}, {})
            return Mark(False, {}, {})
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
        if len(self._columns) == len(reader.fields) == 1:
            fields = dict(zip(reader.fields, self._columns, strict=True))
        if not (cells := {name: raw.get(column) for name, column in fields.items() if name}):
            problem = f"None of the columns {shorten(str(self._columns))} is a field of the answer"
            raise ValueError(_name_a_field(problem, reader))
        return cells

    def _only_column(self) -> Any:
        if len(self._columns) != 1 and WHOLE not in self._columns:
            raise ValueError("The answers have no fields. Pass score() one column of labels.")
        return WHOLE if WHOLE in self._columns else self._columns[0]

    def _field_that_key_picks(self) -> str | None:
        """As `lambda it: it.kind` does. That field's type then shows a misspelt label."""
        answers = [row.answer for row in self._rows if row.answer is not None]
        with suppress(TypeError):
            pairs = [(to_data(it), to_data(self._key(it))) for it in answers if self._key]
            names = list(pairs[0][0]) if pairs and isinstance(pairs[0][0], dict) else []
            picked = [name for name in names if all(dig(it, name) == key for it, key in pairs)]
            return picked[0] if len(picked) == 1 else None
        return None


def _name_a_field(problem: str, reader: LabelReader) -> str:
    return f"{problem}. Name each column of labels for one of: {', '.join(reader.fields)}."


def _whole_record(reader: LabelReader, raw: Any) -> Json | None:
    """The fields of a label that is an instance of the type, or its JSON as text."""
    data = to_data(raw, for_check=True)
    if isinstance(data, str):
        with suppress(ValueError):
            if (data := parse(data)) is None and reader.checker.check(None):
                return {WHOLE: None}
    if not isinstance(data, dict) or not data.keys() <= reader.fields.keys():
        return None
    return dict.fromkeys(reader.fields) | reader.checker.check(data).data  # type: ignore[no-any-return]


def _with_label(reader: LabelReader, data: Any, label: Json) -> Any:
    """The answer, as it would be with the label's fields in the place of its own."""
    is_whole = not reader.has_fields or label.keys() - reader.fields.keys()
    changed = label[WHOLE] if is_whole else {**(data or {}), **label}
    return reader.checker.check(changed, null_is_absent=True).value


def _is_right(reader: LabelReader, answer: Any, data: Any, name: str, label: Any) -> bool:
    is_field = reader.has_fields and name in reader.fields
    if is_field and data is None:
        return False
    said = data.get(name) if is_field else data
    if isinstance(said, str) and isinstance(label, str):
        said, label = said.strip(), label.strip()
    with suppress(Invalid):  # Equal sets, decimals and moments can differ as JSON.
        return said == label or bool(_with_label(reader, data, {name: label}) == answer)
    return False


def _reads_as(label: Any, keyed: object) -> bool:
    data = to_data(keyed)
    if isinstance(label, str):
        with suppress(ValueError):
            return bool(label.strip() == data or parse(label.strip().lower()) == data)
        return False
    return bool(label == data)


class Tally:
    def __init__(self) -> None:
        self.verdicts: list[Verdict] = []
        self._misses: list[Miss] = []
        self._fields: dict[str, list[bool]] = {}
        self._confusions: dict[str, Counter[tuple[Any, Any]]] = {}
        self._usage, self._paid_and_right = Usage(), 0

    def add(self, position: int, name: Any, row: Answered, label: Json, mark: Mark) -> None:
        shown = next(iter(label.values())) if len(label) == 1 else label
        self.verdicts.append(Verdict(name, shown, mark.is_right, row.agreement))
        if not mark.is_right:
            self._misses.append(Miss(position, row.item, shown, row.answer, row.error))
        for field, is_right in mark.fields.items():
            self._fields.setdefault(field, []).append(is_right)
        for field, pair in mark.confused.items():
            self._confusions.setdefault(field, Counter())[_hashable(*pair)] += 1
        if row.usage is not None:
            self._usage += row.usage
            self._paid_and_right += mark.is_right

    def score(self, *, skipped: int) -> Score:
        errors = [miss.error for miss in self._misses if miss.error]
        declined = sum(isinstance(error, DeclinedError) for error in errors)
        tokens, cost = (
            amount / self._paid_and_right if amount is not None and self._paid_and_right else None
            for amount in (self._usage.total_tokens, self._usage.cost)
        )
        by_field = {name: sum(marks) / len(marks) for name, marks in self._fields.items()}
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
        )


def _hashable(label: Any, answer: Any) -> tuple[Any, Any]:
    """A schema's choices can be lists."""
    one, other = (as_text(it) if isinstance(it, list | dict) else it for it in (label, answer))
    return one, other
