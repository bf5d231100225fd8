"""Answers a turn from the file, or keeps the answer that it gets."""

import logging
import os
from collections.abc import Callable
from typing import Any

from thinkwell._errors import CacheError, shorten
from thinkwell._schema import Checked, Invalid
from thinkwell._turns.turn import Turn
from thinkwell._util.json import Json, to_text
from thinkwell._values.options import CacheMode

from .key import Identity, Keys
from .store import RECORD_IT, Store

log = logging.getLogger("thinkwell")


class Cache:
    def __init__(self, path: str | os.PathLike[str], mode: CacheMode, agent: Identity) -> None:
        self._mode = mode
        self._store = Store(path, writes=mode != "replay")
        self._keys = Keys(agent, self._store.path.parent)

    def look_up(
        self,
        turn: Turn,
        mode: CacheMode | None,
        fingerprint: Json,
        former_fingerprint: Callable[[], Json],
    ) -> "Entry":
        """The entry of a turn that has not begun. From now on, its answer will be kept."""
        store, key, known = self._store, self._keys.of(turn.task, fingerprint), None
        mode = mode or self._mode
        if mode != "refresh":
            known = store.get(key, turn.deadline)
            if not known and store.has_former_answers:
                former_key = self._keys.of(turn.task, former_fingerprint())
                known = store.get(former_key, turn.deadline, is_former=True)
        return Entry(store, key, known, turn, must_hit=mode == "replay")


class Entry:
    """One turn's place in the cache."""

    def __init__(
        self, store: Store, key: str, known: tuple[Any] | None, turn: Turn, *, must_hit: bool
    ) -> None:
        self.key = key
        #: An answer that has yet to be checked, in a tuple, since None is an answer too.
        self.known = known
        self._store = store
        self._outcome = turn.outcome
        self._record = turn.record
        self._redact = turn.record.redact
        self._must_hit = must_hit
        turn.outcome.then(self._keep)

    def serve(self, check: Callable[[Any], Checked], prompt: Callable[[], str]) -> None:
        """End the turn with the known answer if that passes. `prompt` is only for an error."""
        known, self.known = self.known, None
        problem = "has no answer to this plan, or to one with this agent and these options"
        if known:
            try:
                answer = check(known[0])
            except Invalid as invalid:
                problem = f"has an answer that this plan now rejects ({invalid.problems[0]})"
            else:
                self._record.is_cached = True
                self._outcome.resolve(answer)
                return
        if self._must_hit:
            message = f"{self._store.path} {problem}. {RECORD_IT}\nThe prompt: {shorten(prompt())}"
            raise CacheError(self._redact(message))

    def _keep(self, outcome: object) -> None:
        if self._record.is_cached or not isinstance(outcome, Checked):
            return
        if self._redact(text := to_text(outcome.data)) != text:
            log.warning("An answer was not cached, because it holds a key or a token.")
            return
        try:
            self._store.put(self.key, outcome.data)
        except CacheError as error:  # The answer has been paid for, so the caller still gets it.
            log.warning("An answer was not cached. %s", error)
