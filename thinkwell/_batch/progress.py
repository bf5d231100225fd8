"""Counts a batch's items, and shows the count to a person or gives it to a function."""

import importlib
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from thinkwell._pickles import loads_older_pickles
from thinkwell._util.display import in_notebook, is_seen_live
from thinkwell._values.landing import LandingStep
from thinkwell._values.usage import total

_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 20


@loads_older_pickles
@dataclass(frozen=True, slots=True)
class Progress:
    """How far a batch has come. `str()` gives it as one line.

    `done` counts the items that are over, among them those that `failed` and those that were
    `cached`. `rate` is in items a second, without the cached ones. `cost` is in US dollars. What
    is not known is None. Of the edits of a branch, `landed` counts those that were committed,
    `merged` those that met a tip which had moved, and `sent_back` those that needed a repair there.
    While it waits for a limit to lift or an outage to end, `retry_at` is when it will try again.
    """

    done: int
    failed: int
    cached: int
    total: int | None
    rate: float | None
    seconds_left: float | None
    cost: float | None
    landed: int = 0
    merged: int = 0
    sent_back: int = 0
    retry_at: datetime | None = None

    def __str__(self) -> str:
        rate = self.rate
        parts = [
            f"{self.done:,}{'' if self.total is None else f'/{self.total:,}'} done",
            self.failed and f"{self.failed:,} failed",
            self.cached and f"{self.cached:,} cached",
            self.landed and f"{self.landed:,} landed",
            self.merged and f"{self.merged:,} merged",
            self.sent_back and f"{self.sent_back:,} sent back",
            rate and (f"{rate:,.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min"),
            self.seconds_left and f"{_clock(self.seconds_left)} left",
            self.retry_at and f"waiting until {self.retry_at.astimezone():%H:%M:%S}",
            self.cost and f"${self.cost:,.{2 if self.cost >= 0.1 else 4}f}",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))


class ProgressCounter:
    def __init__(
        self,
        size: int | None,
        report: Callable[[Progress], object] | bool | None,
        retry_at: Callable[[], datetime | None],
    ) -> None:
        if not (callable(report) or isinstance(report, bool | None)):
            raise TypeError(f"progress must be a function, True, False or None. Got {report!r}.")
        self._callback = report if callable(report) else None
        is_shown = report is True or (report is None and is_seen_live(sys.stderr))
        self._display = (_Cell() if in_notebook() else _Line()) if is_shown else None
        self._size = size
        self._retry_at = retry_at
        self._last_wait: datetime | None = None
        self._done = self._failed = self._cached = 0
        self._landed = self._merged = self._sent_back = 0
        self._cost: float | None = None
        self._started: float | None = None
        self._drawn = -_REDRAW_SECONDS

    def note_asked(self, since: float, cost: float | None) -> None:
        """Note an item that was really asked. The clock starts with the first."""
        self._started = min(self._started or since, since)
        self._cost = total(self._cost, cost)

    def note_landing(self, steps: Sequence[LandingStep]) -> None:
        types = {step.type for step in steps}
        self._landed += "landed" in types
        self._merged += bool(types - {"landed"})
        self._sent_back += bool(types & {"conflict", "failed"})

    def count(self, *, has_failed: bool = False, is_cached: bool = False) -> None:
        self._done += 1
        self._failed += has_failed
        self._cached += is_cached
        if self._callback:
            self._callback(self._progress())
        self.tick()

    def tick(self) -> None:
        if (wait := self._retry_at()) and wait != self._last_wait:
            self._last_wait = wait
            if self._callback:
                self._callback(self._progress())
        if self._display and time.monotonic() - self._drawn >= _REDRAW_SECONDS:
            self._drawn = time.monotonic()
            self._display.draw(self._progress(), is_last=False)

    def finish(self) -> None:
        if self._display:
            self._display.draw(self._progress(), is_last=True)

    def _progress(self) -> Progress:
        asked, elapsed = self._done - self._cached, time.monotonic() - (self._started or 0)
        rate = asked / elapsed if asked and self._started and elapsed else None
        left = max(0, self._size - self._done) / rate if rate and self._size is not None else None
        counts = self._done, self._failed, self._cached, self._size
        landing = self._landed, self._merged, self._sent_back
        return Progress(*counts, rate, left, self._cost, *landing, self._retry_at())


class _Line:
    _news: object = None

    def draw(self, progress: Progress, *, is_last: bool) -> None:
        text = str(progress)
        # A line that is lost, with its terminal, is no reason to stop a batch.
        with suppress(OSError, ValueError, AttributeError):
            if not sys.stderr.isatty():
                last, self._news = self._news, (progress.done, progress.retry_at, is_last)
                return None if last == self._news else print(text, file=sys.stderr, flush=True)
            width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
            if progress.total and len(text) + _BAR_WIDTH + 3 <= width:
                filled = min(_BAR_WIDTH, _BAR_WIDTH * progress.done // progress.total)
                text = f"[{'#' * filled:-<{_BAR_WIDTH}}] {text}"
            print(f"\r{text[:width]}\x1b[K", end="\n" * is_last, file=sys.stderr, flush=True)
        return None


class _Cell:
    def __init__(self) -> None:
        self._handle: Any = importlib.import_module("IPython.display").DisplayHandle()
        self._show = self._handle.display

    def draw(self, progress: Progress, *, is_last: bool) -> None:
        size = progress.total or (progress.done if is_last else None)
        extent = f' value="{progress.done}" max="{size}"' if size else ""
        bar = f"<progress{extent}></progress> {progress}"
        self._show({"text/plain": str(progress), "text/html": bar}, raw=True)
        self._show = self._handle.update


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}".removeprefix("0:")
