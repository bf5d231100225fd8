"""`thinkwell log`"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from typing import TypeVar

from thinkwell._records.html_page import as_page, as_row
from thinkwell._records.log_file import open_privately, read_log
from thinkwell._records.transcript import amounts, amounts_of, as_text, name_of, status_of
from thinkwell._util.display import printable
from thinkwell._util.json import Json
from thinkwell._values.usage import total

T = TypeVar("T")

_MOST_COMPLAINTS = 5
_RIGHT_ALIGNED = ("#", "Time", "Tokens", "Cost")
COLUMNS = ("#", "Started (UTC)", "Agent", "Outcome", "Time", "Tokens", "Cost", "Prompt")
_PROMPT_WIDTH = 200
_SHARED_WIDTH = 20


def show_log(path: str, number: int | None, page: str | None) -> int:
    reader = LogReader(path, number)
    if page is not None:
        return _write_page(reader, page)
    if number is not None:
        for transcript in reader.each(lambda _, run: as_text(run)):
            print(transcript)
    elif rows := list(reader.each(Rows().of)):
        print(*_table([list(COLUMNS), *rows]), sep="\n")
        print(f"\n{reader.totals}")
    return reader.status()


class Rows:
    """A batch's prompts all begin alike, so a row shows its own from where that differs."""

    def __init__(self) -> None:
        self._last_prompt = ""

    def of(self, number: int, run: Json) -> list[str]:
        started = datetime.fromisoformat(run["started"]).astimezone(timezone.utc)
        seconds, tokens, cost = amounts_of(run)
        cells = [name_of(run), status_of(run), seconds, tokens.removesuffix(" tokens"), cost]
        return [str(number), f"{started:%Y-%m-%d %H:%M:%S}", *cells, self._excerpt(run["prompt"])]

    def _excerpt(self, prompt: str) -> str:
        shared = os.path.commonprefix([prompt, self._last_prompt])  # noqa: RUF071
        self._last_prompt = prompt
        if _SHARED_WIDTH < len(shared) < len(prompt):
            prompt = "…" + prompt[len(shared) - _SHARED_WIDTH :]
        return " ".join(prompt[: 4 * _PROMPT_WIDTH].split())[:_PROMPT_WIDTH]


class Totals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._seconds = 0.0
        self._tokens = self._cost = None

    def add(self, run: Json) -> None:
        self.counts.update(runs=1, failed=bool(run["error"]), cached=bool(run["cached"]))
        self.counts["unpriced"] += run["usage"]["cost"] is None and not run["cached"]
        self._seconds += run["seconds"]
        self._tokens = total(self._tokens, run["usage"]["total_tokens"])
        self._cost = total(self._cost, run["usage"]["cost"])

    def __str__(self) -> str:
        runs = self.counts["runs"]
        parts = [f"{runs:,} run{'' if runs == 1 else 's'}"]
        parts += [
            f"{self.counts[kind]:,} {kind}" for kind in ("failed", "cached") if self.counts[kind]
        ]
        parts += amounts(self._seconds, self._tokens, self._cost)
        if self._cost is not None and self.counts["unpriced"]:
            parts.append(f"and {self.counts['unpriced']:,} of unknown cost")
        return ", ".join(filter(None, parts))


class LogReader:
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


def _write_page(reader: LogReader, page: str) -> int:
    page = page or f"{os.path.splitext(reader.path)[0]}.html"
    is_the_log = os.path.exists(page) and os.path.samefile(page, reader.path)
    if is_the_log or not page.lower().endswith((".html", ".htm")):
        print(f"{page} may be a log. Give --html another path, ending in .html.", file=sys.stderr)
        return 2
    cells = Rows()
    # The totals come first on the page, so its rows wait in a file until all have been read.
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as rows:
        rows.writelines(reader.each(lambda number, run: as_row(cells.of(number, run), run)))
        if status := reader.status():
            return status
        rows.seek(0)
        with open(page, "w", encoding="utf-8", opener=open_privately) as file:
            title = os.path.basename(reader.path)
            file.writelines(as_page(title, str(reader.totals), COLUMNS, rows))
    print(f"Wrote {page}: {reader.totals}")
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
