"""Keeps the checked answers of one-off plans in a file."""

import logging
from collections.abc import Callable

from thinkwell._backends.seam import Backend, Conversation, Setup
from thinkwell._config import Config
from thinkwell._errors import CacheError, fatal, shorten
from thinkwell._plans.parts import PlanParts
from thinkwell._schema import Checked, Invalid
from thinkwell._turns.turn import Turn
from thinkwell._util.json import to_text
from thinkwell._util.waiting import Deadline
from thinkwell._values.options import Options

from .key import Keys
from .store import RECORD_IT, Store

log = logging.getLogger("thinkwell")


class Cache:
    def __init__(self, config: Config) -> None:
        assert config.cache is not None
        self._mode = config.cache_mode
        self._store = Store(config.cache, writes=self._mode != "replay")
        self._keys = Keys(config, self._store.path.parent)

    def serve(self, turn: Turn, request: PlanParts, redact: Callable[[str], str]) -> None:
        """End a turn that has not begun with its known answer, or else see that it is kept."""
        key = turn.cache_key = self._keys.of(request, turn.task)
        known = None if self._mode == "refresh" else self._store.get(key, turn.deadline)
        problem = "has no answer to this plan, or to one with this agent and these options"
        if known:
            try:
                return turn.outcome.resolve(request.checker.check(known[0]))
            except Invalid as invalid:
                problem = f"has an answer that this plan's type now rejects ({invalid.problems[0]})"
        if self._mode == "replay":
            prompt = redact(shorten(request.text()))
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


class NoAgent(Backend):
    """Stands where the agent would be, while answers are replayed."""

    def check(self, options: Options) -> None:
        pass

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        raise fatal(
            CacheError(
                'cache_mode="replay" starts no agent, and only one-off plans are cached. For a '
                "session, run() or run_direct(), use another mode or testing.fake()."
            )
        )

    def close(self) -> None:
        pass
