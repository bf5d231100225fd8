"""What `map` returns."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypeVar

from thinkwell._edits import Edit
from thinkwell._errors import SchemaError, shorten
from thinkwell._records.run import Run, plain
from thinkwell._schema import Checker, checker_for, schema_of
from thinkwell._scoring import Score
from thinkwell._util.json import Json, parse, to_text
from thinkwell._values.usage import Usage

from .frames import make_frame, rows_of

T = TypeVar("T")


class Row(NamedTuple):
    """What a batch keeps of an item, besides its answer."""

    item: Any
    #: In a pickle, its schema as text.
    checker: Checker | str | None = None
    #: None if the cache paid for any of it.
    usage: Usage | None = None
    agreement: float | None = None


def preview(item: object) -> object:
    """Stands for an item that would be too large to keep, or may not pickle."""
    return item if type(item) in (int, float, bool) else shorten(str(item), 200)


class Results(list[T]):
    """The answers of a batch, in the order of its items.

    An item that has no answer holds None, and `errors` maps its index to the exception. `usage` is
    the batch's total, failed items included.
    """

    # Also the values for a pickle that was written without them.
    usage = Usage()
    _runs: list[Run[T]] | None = None
    #: The fields of the answer's type, for the rows of a batch that has no answer at all.
    _fields: tuple[str, ...] = ()
    _rows: list[Row] | None = None
    _has_votes = False
    #: That of the pandas series that was mapped.
    _index: Any = None
    #: "pandas" or "polars", if the items were a series of one.
    _library: str | None = None

    def __init__(self, answers: Iterable[T] = ()) -> None:
        super().__init__(answers)
        self.errors: dict[int, BaseException] = {}

    @property
    def runs(self) -> list[Run[T]]:
        """The record of each item, from `map(..., record=True)`."""
        if self._runs is None:
            raise AttributeError("This batch kept no records. Pass record=True to map().")
        return self._runs

    def score(self, labels: Iterable[Any], key: Callable[[Any], object] | None = None) -> Score:
        """Count the answers that match their labels.

        Args:
            labels: One for each item: a list, a series or a frame, of typed values or of the text
                that a CSV holds. Columns are matched to the answer's fields by name, and others
                are passed over. A row with no label is skipped.
            key: Compare `key(answer)` with `key(label)`, as with `key=str.casefold`. If the answer
                has several fields and the labels name none, with the label itself.
        """
        from thinkwell._scoring.marking import Answered, score

        answers, rows = self._answers(), self._kept_rows()
        usual = next((row.checker for row in rows if row.checker), None)
        checker = cache(partial(_as_checker, answers))
        answered = [
            Answered(item, answer, self.errors.get(at), checker(own or usual), usage, agreement)
            for at, (answer, (item, own, usage, agreement)) in enumerate(
                zip(answers, rows, strict=True)
            )
        ]
        return score(answered, self._index, labels, key)

    def to_rows(self) -> list[dict[str, Any]]:
        """A dict for each item, all with the same keys.

        Each has the answer's fields as plain data, or else `value`; `agreement`, if the plans vote;
        and `error`: the text of the item's failure, or None. An answer's own field that has one of
        those names gets an underscore after it.
        """
        return rows_of(self._columns())

    def to_frame(self, library: Literal["pandas", "polars"] | None = None) -> Any:
        """The rows of `to_rows` as a data frame, with the index of the series that was mapped.

        By default it is of that series' library or else, if it is installed, of pandas.
        """
        return make_frame(self._columns(), self._index, library or self._library)

    def _answers(self) -> list[Any]:
        return [each.value if isinstance(each, Edit) else each for each in self]

    def _kept_rows(self) -> list[Row]:
        if self._rows is not None and len(self._rows) != len(self):
            raise ValueError("These results have gained or lost rows. Use them as map() gave them.")
        return self._rows or [Row(None)] * len(self)

    def _columns(self) -> dict[str, list[Any]]:
        answers = [plain(each, str) for each in self._answers()]
        given = [answer for answer in answers if answer is not None]
        has_fields = all(isinstance(answer, dict) for answer in given) if given else self._fields
        fields = [(answer or {}) if has_fields else {"value": answer} for answer in answers]
        names = list({name: None for each in fields for name in each} or self._fields)
        errors = {index: f"{type(each).__name__}: {each}" for index, each in self.errors.items()}
        ours: dict[str, list[Any]] = {"error": [errors.get(index) for index in range(len(self))]}
        if self._has_votes:
            ours = {"agreement": [row.agreement or 0.0 for row in self._kept_rows()], **ours}
        return {
            _unused_name(name, names) if name in ours else name: [it.get(name) for it in fields]
            for name in names
        } | ours

    def __getstate__(self) -> Json:
        """Plain values, since neither an item nor a type need be fit to pickle."""
        if self._rows is None:
            return vars(self)
        schema_text = cache(lambda it: to_text(it.schema) if isinstance(it, Checker) else it)
        rows = [(preview(item), schema_text(checker), *rest) for item, checker, *rest in self._rows]
        return vars(self) | {"_rows": rows}

    def __setstate__(self, state: Json) -> None:
        vars(self).update(state)
        if rows := state.get("_rows"):
            self._rows = [Row(*row) for row in rows]


def _as_checker(answers: list[Any], kept: Checker | str | None) -> Checker:
    """Results that were pickled have lost their type. The answers' class is the next best."""
    if isinstance(kept, Checker):
        return kept
    schema = parse(kept) if kept else None
    kinds = {type(answer) for answer in answers if answer is not None}
    if len(kinds) == 1 and (schema is None or next(iter(kinds)).__module__ != "builtins"):
        with suppress(SchemaError):
            kind = kinds.pop()
            return checker_for(kind | None if schema and "anyOf" in schema else kind)
    return checker_for(schema_of(schema) if schema else Any)


def _unused_name(name: str, taken: list[str]) -> str:
    return _unused_name(f"{name}_", taken) if name in taken else name
