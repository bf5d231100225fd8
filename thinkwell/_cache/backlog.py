"""Writes answers to the file without making their callers wait long for it."""

import logging
from copy import deepcopy
from typing import Any

from thinkwell._errors import CacheError
from thinkwell._runtime.waiting import Deadline

from .store import Store, Stored

log = logging.getLogger("thinkwell")

_PATIENCE = 5.0
_MOST_ANSWERS = 10_000


class Backlog:
    """Holds the answers that the file cannot take yet, as while someone has it half read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._answers: dict[str, Stored] = {}
        self._is_behind = False

    def get(self, key: str) -> Stored | None:
        return deepcopy(self._answers.get(key))

    def add(self, key: str, answer: Any, deadline: Deadline) -> None:
        self._answers[key] = Stored(answer)
        try:
            self._write(deadline.within(0 if self._is_behind else _PATIENCE))
        except CacheError as error:  # The answer has been paid for, so the caller still gets it.
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.pop(key, None)
                log.warning("An answer was not cached. %s", error)
            elif not self._is_behind:
                log.warning("An answer is not cached yet, and waits in memory. %s", error)
            self._is_behind = True

    def close(self) -> None:
        try:
            if self._answers:
                self._write(Deadline(1))
        except CacheError as error:
            log.warning("Answers were not cached: %d in all. %s", len(self._answers), error)

    def _write(self, deadline: Deadline) -> None:
        written = self._answers.copy()
        self._store.put(written, deadline)
        self._is_behind = False
        for key, entry in written.items():
            if self._answers.get(key) is entry:  # Or another thread has a newer one.
                self._answers.pop(key, None)
