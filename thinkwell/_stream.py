"""A turn in progress, as the user holds it."""

import sys
import weakref
from abc import ABC, abstractmethod
from typing import Generic, TypeVar, cast

from typing_extensions import Self

from ._display import Printer
from ._events import ThoughtEvent
from ._turn import Turn
from ._usage import Usage
from ._venues import Venue

T = TypeVar("T", covariant=True)


class Stream(ABC, Generic[T]):
    """What the streams of plans and of responses have in common."""

    def __init__(self, venue: Venue, turn: Turn) -> None:
        self._turn = turn
        self._cancelled = False
        dropped = weakref.finalize(self, turn.cancel)
        # A failed turn holds its traceback, and through that this stream.
        turn.outcome.then(lambda _: dropped.detach())
        venue.begin(turn)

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
        return self._turn.meter.usage

    def __iter__(self) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.cancel()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {'finished' if self._turn.outcome.done else 'running'}>"


class ThoughtStream(Stream[T]):
    """An iterator over what the agent does, which also holds the result.

    Iterate, call `result()`, or do both in either order. Leaving the stream's `with` block, or
    dropping the stream, cancels an unfinished turn.
    """

    def __next__(self) -> ThoughtEvent:
        if (event := self._turn.next_event()) is not None:
            return cast("ThoughtEvent", event)
        if not self._cancelled:
            self.result()  # A failure must not pass for the end of the stream.
        raise StopIteration

    def result(self) -> T:
        """Block until the turn is over, running its tools, and return the checked value."""
        return cast(T, self._turn.result().value)

    def show(self) -> T:
        """Print thoughts, messages and tool activity as they arrive, and return the result."""
        printer = Printer(sys.stdout)
        with self:
            try:
                for event in self:
                    printer.print(event)
            finally:
                printer.end_line()
            return self.result()
