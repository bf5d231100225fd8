"""A turn in progress, as the user holds it."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

from typing_extensions import Self

from thinkwell._backends.seam import Event
from thinkwell._turns.scopes import ConversationScope
from thinkwell._turns.turn import Turn
from thinkwell._values.usage import Usage

from .recorder import Recorder
from .run import Run

T = TypeVar("T", covariant=True)

#: How many of the events that have been read are kept, in case the record is asked for.
_EVENTS_KEPT = 10_000


class Stream(ABC, Generic[T]):
    """What the streams of plans and of responses have in common."""

    def __init__(
        self, scope: ConversationScope, turn: Turn, make_ready: Callable[[], None] | None = None
    ) -> None:
        """Begin the turn, unless `make_ready` ends it with an answer from the cache."""
        self._turn = turn
        self._recorder = Recorder.of(turn)
        self._events_read = 0
        self._cancelled = False
        dropped = weakref.finalize(self, turn.cancel)
        # A failed turn holds its traceback, and through that this stream.
        turn.outcome.then(lambda _: dropped.detach())
        if make_ready:
            make_ready()
        scope.begin(turn)

    @abstractmethod
    def result(self) -> T:
        """Block until the turn is over, running its tools, and return its result."""

    def record(self) -> Run[T]:
        """Like `result`, but return the turn's record, also if it failed."""
        self._turn.wait()
        return self._recorder.run(self._turn.outcome.value)

    def _next_event(self) -> Event | None:
        self._events_read += 1
        if self._events_read > _EVENTS_KEPT:
            self._recorder.forget_oldest_event()
        return self._turn.next_event()

    def cancel(self) -> None:
        """End the turn, from any thread. If it had no result, `result()` raises from now on."""
        self._cancelled = True
        self._turn.cancel()

    @property
    def usage(self) -> Usage:
        """What the agent has reported for this turn so far."""
        return self._turn.record.meter.usage

    def __iter__(self) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.cancel()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {'finished' if self._turn.outcome.done else 'running'}>"
