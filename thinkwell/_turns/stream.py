"""A turn in progress, as the user holds it."""

import weakref
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from typing_extensions import Self

from thinkwell._values.usage import Usage

from .scopes import ConversationScope
from .turn import Turn

T = TypeVar("T", covariant=True)


class Stream(ABC, Generic[T]):
    """What the streams of plans and of responses have in common."""

    def __init__(self, scope: ConversationScope, turn: Turn) -> None:
        self._turn = turn
        self._cancelled = False
        dropped = weakref.finalize(self, turn.cancel)
        # A failed turn holds its traceback, and through that this stream.
        turn.outcome.then(lambda _: dropped.detach())
        scope.begin(turn)

    @abstractmethod
    def result(self) -> T:
        """Block until the turn is over, running its tools, and return its result."""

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
