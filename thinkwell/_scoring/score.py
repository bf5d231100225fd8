"""`Score`, and the comparison of two."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from thinkwell._errors import shorten

from .report import as_html, as_text
from .statistics import sign_test, wilson_interval


class Miss(NamedTuple):
    """A row that was not right: its `index` in the batch, its `item`, and its `label` as JSON.

    It has a wrong `answer`, or else the `error` that says why it has none.
    """

    index: int  # type: ignore[assignment]
    item: Any
    label: Any
    answer: Any
    error: BaseException | None


@dataclass(frozen=True)
class Comparison:
    """Of the rows where just one of two scores is right, how many the first `won` and `lost`.

    `p` is the chance of a split so uneven if neither is better, by an exact sign test.
    """

    won: int
    lost: int
    p: float

    def __str__(self) -> str:
        verdict = "better" if self.won > self.lost else "worse"
        if self.p >= 0.05:
            verdict = f"probably {verdict}" if self.p < 0.1 else "any difference may be chance"
        chance = "p < 0.001" if self.p < 0.001 else f"p = {self.p:.{3 if self.p < 0.01 else 2}f}"
        return f"{self.won:,} won, {self.lost:,} lost: {verdict} ({chance})"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))


#: A labelled row's position and label, whether it was right, and how its votes agreed. As a plain
#: tuple, it keeps private names out of pickles.
Verdict: TypeAlias = tuple[int, Any, bool, float | None]


@dataclass(frozen=True, repr=False, eq=False)
class Score:
    """How a batch's answers match their labels. It prints, and displays in a notebook.

    Each labelled row is `right`, `wrong`, `declined` or `failed`. Rows with no label are `skipped`.
    `by_field` has each field's accuracy. For a field with choices, `confusions` counts each wrong
    pair of a label and an answer. `tokens` and `cost` are what one right answer took, among the
    rows that did not come from the cache, or None.
    """

    right: int
    wrong: int
    declined: int
    failed: int
    skipped: int
    by_field: dict[str, float]
    confusions: dict[str, Counter[tuple[Any, Any]]]
    tokens: float | None
    cost: float | None
    misses: list[Miss]
    _verdicts: list[Verdict] = field(kw_only=True)
    _notes: list[str] = field(kw_only=True)

    @property
    def total(self) -> int:
        """The rows that have a label."""
        return len(self._verdicts)

    @property
    def accuracy(self) -> float:
        """The share of those that were right, from 0 to 1."""
        return self.right / self.total

    @property
    def interval(self) -> tuple[float, float]:
        """Where the accuracy on all such rows is likely to lie: Wilson's 95% interval."""
        return wilson_interval(self.right, self.total)

    def compare(self, other: "Score") -> Comparison:
        """Say whether this beats another score of the same rows, by more than chance would."""
        if not isinstance(other, Score):
            raise TypeError(f"compare() takes another Score. Got {shorten(repr(other))}.")
        cure = "Score both batches on the same rows, in the same order."
        if self.total != other.total:
            raise ValueError(f"One score has {self.total} rows, and one {other.total}. {cure}")
        won = lost = 0
        for (row, label, ours, _), (*same, theirs, _) in zip(
            self._verdicts, other._verdicts, strict=True
        ):
            if [row, label] != same:
                raise ValueError(f"The scores differ at row {row}, or in its label. {cure}")
            won, lost = won + (ours > theirs), lost + (ours < theirs)
        return Comparison(won, lost, sign_test(won, lost))

    def __repr__(self) -> str:
        return f"<Score: {str(self).splitlines()[0]}>"

    def __str__(self) -> str:
        return as_text(self)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return as_html(self)
