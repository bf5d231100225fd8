"""Answers a turn from the file, or keeps the answer that it gets."""

import logging
import os
import weakref
from collections.abc import Callable
from typing import Any

from thinkwell._errors import CacheError, shorten
from thinkwell._schema import Checked, Invalid
from thinkwell._turns.turn import Turn
from thinkwell._util.json import Json, parse, to_text
from thinkwell._values.options import CacheMode

from .backlog import Backlog
from .key import Identity, Keys
from .store import RECORD_IT, Store, Stored

log = logging.getLogger("thinkwell")


class Cache:
    def __init__(self, path: str | os.PathLike[str], mode: CacheMode, agent: Identity) -> None:
        self._mode = mode
        self._store = Store(path, writes=mode != "replay")
        self.path = self._store.path
        self._keys = Keys(agent, self.path.parent)
        self.backlog = Backlog(self._store)
        self.close = weakref.finalize(self, self.backlog.close)  # Also at exit.

    def look_up(
        self,
        turn: Turn,
        mode: CacheMode | None,
        fingerprint: Json,
    ) -> "Entry":
        """The entry of a turn that has not begun. From now on, its answer will be kept."""
        store, key, known = self._store, self._keys.of(turn.task, fingerprint), None
        mode = mode or self._mode
        if mode != "refresh":
            known = self.backlog.get(key) or store.get(key, turn.deadline)
        return Entry(self, key, known, turn, must_hit=mode == "replay")


class Entry:
    """One turn's place in the cache."""

    def __init__(
        self, cache: Cache, key: str, known: Stored | None, turn: Turn, *, must_hit: bool
    ) -> None:
        self.key = key
        #: An answer that has yet to be checked.
        self.known = known
        self._cache = cache
        self._outcome = turn.outcome
        self._deadline = turn.deadline
        self._record = turn.record
        self._redact = turn.record.redact
        self._must_hit = must_hit
        turn.outcome.then(self._keep)

    def offer(self, data: Any) -> None:
        """Know an answer that an equal turn has just had."""
        self.known = Stored(data)

    def serve(self, check: Callable[[Any], Checked], prompt: Callable[[], str]) -> None:
        """End the turn with the known answer if that passes. `prompt` is only for an error."""
        known, self.known = self.known, None
        problem = "has no answer to this plan, or to one with this agent and these options"
        if known:
            try:
                answer = check(known.data)
            except Invalid as invalid:
                problem = f"has an answer that this plan now rejects ({invalid.problems[0]})"
            else:
                self._record.is_cached = True
                self._outcome.resolve(answer)
                return
        if self._must_hit:
            message = f"{self._cache.path} {problem}. {RECORD_IT}\nThe prompt: {shorten(prompt())}"
            raise CacheError(self._redact(message))

    def _keep(self, outcome: object) -> None:
        if self._record.is_cached or not isinstance(outcome, Checked):
            return
        if secrets := self._redact.found_in(text := to_text(outcome.data)):
            log.warning("An answer was not cached, because it holds %s.", secrets)
        else:  # A copy, since the caller may change its own.
            self._cache.backlog.add(self.key, parse(text), self._deadline)
