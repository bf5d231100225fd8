"""What `map` returns."""

from collections.abc import Iterable
from typing import Any, TypeVar

from thinkwell._edits import Edit
from thinkwell._records.run import Run, plain
from thinkwell._values.usage import Usage

T = TypeVar("T")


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

    def __init__(self, answers: Iterable[T] = ()) -> None:
        super().__init__(answers)
        self.errors: dict[int, BaseException] = {}

    @property
    def runs(self) -> list[Run[T]]:
        """The record of each item, from `map(..., record=True)`."""
        if self._runs is None:
            raise AttributeError("This batch kept no records. Pass record=True to map().")
        return self._runs

    def to_rows(self) -> list[dict[str, Any]]:
        """A dict for each item, all with the same keys, as pandas and polars take them.

        Each has the answer's fields as plain data, or else `value`, and then `error`: the text of
        the item's failure, or None. An answer's own field called "error" becomes "error_".
        """
        answers = [plain(each.value if isinstance(each, Edit) else each, str) for each in self]
        given = [answer for answer in answers if answer is not None]
        has_fields = all(isinstance(answer, dict) for answer in given) if given else self._fields
        fields = [(answer or {}) if has_fields else {"value": answer} for answer in answers]
        names = list({name: None for each in fields for name in each} or self._fields)
        columns = {
            name: _unused_name("error", names) if name == "error" else name for name in names
        }
        errors = {index: f"{type(each).__name__}: {each}" for index, each in self.errors.items()}
        return [
            {column: each.get(name) for name, column in columns.items()}
            | {"error": errors.get(index)}
            for index, each in enumerate(fields)
        ]


def _unused_name(name: str, taken: list[str]) -> str:
    return _unused_name(f"{name}_", taken) if name in taken else name
