"""`thinkwell log`"""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

from thinkwell._runs.log_file import open_privately, read_log
from thinkwell._runs.page import as_page, as_row
from thinkwell._runs.totals import COLUMNS, Rows, Totals
from thinkwell._runs.transcript import as_text
from thinkwell._util.display import printable
from thinkwell._util.json import Json

T = TypeVar("T")

_MOST_COMPLAINTS = 5
_RIGHT_ALIGNED = ("#", "Time", "Tokens", "Cost")


def show_log(path: str, number: int | None, page: str | None) -> int:
    reading = Reading(path, number)
    if page is not None:
        return _write_page(reading, page)
    if number is not None:
        for transcript in reading.each(lambda _, run: as_text(run)):
            print(transcript)
    elif rows := list(reading.each(Rows().of)):
        print(*_table([list(COLUMNS), *rows]), sep="\n")
        print(f"\n{reading.totals}")
    return reading.status()


class Reading:
    """One pass over a log. A run's number is that of its line, which later lines cannot change."""

    def __init__(self, path: str, only: int | None) -> None:
        self.path = path
        self.totals = Totals()
        self._only = only
        self._skipped = 0

    def each(self, render: Callable[[int, Json], T]) -> Iterator[T]:
        for number, run in read_log(self.path, self._skip):
            if self._only in (None, number):
                try:
                    rendered = render(number, run)
                    self.totals.add(run)
                except (LookupError, TypeError, ValueError, AttributeError) as error:
                    self._skip(number, f"a part of it is missing or wrong ({error!r})")
                else:
                    yield rendered

    def status(self) -> int:
        if self._skipped > _MOST_COMPLAINTS:
            print(f"Skipped {self._skipped:,} lines in all.", file=sys.stderr)
        if self.totals.counts["runs"]:
            return 0
        lacking = "runs" if self._only is None else f"run {self._only}"
        print(f"{self.path} has no {lacking}.", file=sys.stderr)
        return 1 if self._skipped or self._only is not None else 0

    def _skip(self, number: int, reason: str) -> None:
        if self._only in (None, number):
            self._skipped += 1
            if self._skipped <= _MOST_COMPLAINTS:
                print(printable(f"Skipped line {number}: {reason}."), file=sys.stderr)


def _write_page(reading: Reading, page: str) -> int:
    page = page or f"{os.path.splitext(reading.path)[0]}.html"
    is_the_log = os.path.exists(page) and os.path.samefile(page, reading.path)
    if is_the_log or not page.lower().endswith((".html", ".htm")):
        print(f"{page} may be a log. Give --html another path, ending in .html.", file=sys.stderr)
        return 2
    cells = Rows()
    rows = list(reading.each(lambda number, run: as_row(cells.of(number, run), run)))
    if status := reading.status():
        return status
    with open(page, "w", encoding="utf-8", opener=open_privately) as file:
        file.writelines(as_page(os.path.basename(reading.path), str(reading.totals), rows))
    print(f"Wrote {page}: {reading.totals}")
    return 0


def _table(rows: list[list[str]]) -> Iterator[str]:
    rows = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    room = max(30, shutil.get_terminal_size((160, 24)).columns - sum(widths) - 2 * len(widths) - 1)
    for *cells, prompt in rows:
        padded = [
            cell.rjust(width) if title in _RIGHT_ALIGNED else cell.ljust(width)
            for cell, width, title in zip(cells, widths, COLUMNS, strict=False)
        ]
        yield "  ".join([*padded, prompt[:room]])
