"""Timing, and the rows of the table."""

import gc
import statistics
import time
from typing import NamedTuple


def medians(rounds, *works, burst=1):
    """The median seconds of each. They take turns, so that a noisy moment hits all alike."""
    times = [[] for _ in works]
    for work in works:
        work()
    for _ in range(rounds):
        for work, seconds in zip(works, times, strict=True):
            gc.collect()
            for _ in range(burst):
                start = time.perf_counter()
                work()
                seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in times]


def ms(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 0}f} ms"


def per_second(count, seconds):
    return f"{round(count / seconds, -3):,.0f}/s"


class Row(NamedTuple):
    work: str
    ours: str
    beside: str
    ratio: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self):
        return (self.at_least or 0) <= self.ratio <= (self.at_most or self.ratio)

    def __str__(self):
        target = f"≤ {self.at_most}" if self.at_most else f"≥ {self.at_least}"
        target = target if self.at_most or self.at_least else "none"
        ratio = f"{self.ratio:.{3 if self.ratio < 0.2 else 2}f}"
        cells = self.work, self.ours, self.beside, ratio, target
        return f"| {' | '.join(cells)}{'' if self.is_met else ': MISSED'} |"
