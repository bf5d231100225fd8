"""Answers a turn from the file, or keeps the answer that it gets."""

import logging
import os
from collections.abc import Callable

from thinkwell._errors import CacheError, shorten
from thinkwell._schema import Checked, Checker, Invalid
from thinkwell._turns.task import Task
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

    def key(self, task: Task, fingerprint: Json) -> str:
        return self._keys.of(task, fingerprint)

    def serve(self, turn: Turn, key: str, checker: Checker, text: str) -> None:
        """End a turn that has not begun with its known answer, or else see that it is kept."""
        redact = turn.record.redact
        known = None if self._mode == "refresh" else self._store.get(key, turn.deadline)
        problem = "has no answer to this plan, or to one with this agent and these options"
        if known:
            try:
                return turn.outcome.resolve(checker.check(known[0]))
            except Invalid as invalid:
                problem = f"has an answer that this plan's type now rejects ({invalid.problems[0]})"
        if self._mode == "replay":
            prompt = redact(shorten(text))
            raise CacheError(f"{self._store.path} {problem}. {RECORD_IT}\nThe prompt: {prompt}")
        return turn.outcome.then(lambda outcome: self._keep(key, outcome, redact))

    def _keep(self, key: str, outcome: object, redact: Callable[[str], str]) -> None:
        if not isinstance(outcome, Checked):
            return
        if redact(text := to_text(outcome.data)) != text:
            log.warning("An answer was not cached, because it holds a key or a token.")
            return
        try:
            self._store.put(key, outcome.data)
        except CacheError as error:  # The answer has been paid for, so the caller still gets it.
            log.warning("An answer was not cached. %s", error)
