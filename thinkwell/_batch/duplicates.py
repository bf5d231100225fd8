"""Holds back a job while an equal one is in flight, so that they share one answer."""

import contextvars
from typing import NamedTuple

from thinkwell._plans.run import PlanRun

#: With this many held back, no more items are read.
_MOST_HELD = 1000


class Job(NamedTuple):
    position: int
    run: PlanRun
    context: contextvars.Context


class Duplicates:
    """Jobs are equal if they have one cache key. Those that are held back take no worker."""

    def __init__(self) -> None:
        self.count = 0
        self._held: dict[str, list[Job]] = {}

    @property
    def is_full(self) -> bool:
        return self.count >= _MOST_HELD

    def hold(self, job: Job) -> bool:
        """Say whether the job has to wait. If not, later ones wait for it."""
        key = job.run.cache_key
        if key in self._held:
            self._held[key].append(job)
            self.count += 1
            return True
        if key:
            self._held[key] = []
        return False

    def release(self, finished: PlanRun) -> list[Job]:
        """All that waited for this run, with its answer. If it has none, the next is to try."""
        key, outcome = finished.cache_key or "", finished.turn.outcome.value
        jobs = self._held.pop(key, [])
        if jobs and isinstance(outcome, BaseException):
            jobs, self._held[key] = jobs[:1], jobs[1:]
        for job in jobs:
            job.run.share(outcome)
            job.run.turn.restart_clock()
        self.count -= len(jobs)
        return jobs
