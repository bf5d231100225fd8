"""Gives the answer that is stored under a key, or keeps a new one."""

import logging
import os
import weakref
from collections.abc import Callable
from typing import Any

from thinkwell._backends.seam import Backend, Capabilities, Conversation, Setup
from thinkwell._errors import CacheError, fatal, shorten
from thinkwell._runtime.threads import Deadline
from thinkwell._schema import Checked, Invalid
from thinkwell._util.json import parse, to_text
from thinkwell._util.secrets import Redactor
from thinkwell._values.backend_options import CacheMode, Options

from .key import Identity, Keys
from .store import RECORD_IT, Backlog, Store

log = logging.getLogger("thinkwell")


class Cache:
    def __init__(self, path: str | os.PathLike[str], mode: CacheMode, agent: Identity) -> None:
        self.mode = mode
        self._store = Store(path, writes=mode != "replay")
        self.keys = Keys(agent, self._store.path.parent)
        self._backlog = Backlog(self._store)
        self.close = weakref.finalize(self, self._backlog.close)  # Also at exit.

    def look_up(
        self,
        key: str,
        mode: CacheMode,
        check: Callable[[Any], Checked],
        prompt: str,
        deadline: Deadline,
    ) -> Checked | None:
        """The stored answer, if it still passes the check. `prompt` is only for an error."""
        if mode == "refresh":
            return None
        problem = "has no answer to this plan, or to one with this agent and these options"
        if stored := self._backlog.get(key) or self._store.get(key, deadline):
            try:
                return check(stored.data)
            except Invalid as invalid:
                problem = f"has an answer that this plan now rejects ({invalid.problems[0]})"
        if mode == "replay":
            path = self._store.path
            raise CacheError(f"{path} {problem}. {RECORD_IT}\nThe prompt: {shorten(prompt)}")
        return None

    def keep(self, key: str, outcome: object, redact: Redactor, deadline: Deadline) -> None:
        if not isinstance(outcome, Checked):
            return
        if secrets := redact.found_in(text := to_text(outcome.data)):
            log.warning("An answer was not cached, because it holds %s.", secrets)
        else:  # A copy, since the caller may change its own.
            self._backlog.add(key, parse(text), deadline)


class NoAgent(Backend):
    """The backend of an agent that only replays its cache.

    It claims the real backend's capabilities, so that plans read as they would live.
    """

    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities

    @property
    def capabilities(self) -> Capabilities:
        return self._capabilities

    def check(self, options: Options) -> None:
        pass

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        raise fatal(
            CacheError(
                'cache_mode="replay" starts no agent, and only one-off plans are cached: with '
                "permissions beyond reading, only edits. For anything else, use another mode or "
                "testing.fake()."
            )
        )

    def close(self) -> None:
        pass
