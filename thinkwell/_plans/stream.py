"""A plan in progress, as the user holds it."""

import sys
from typing import TypeVar, cast

from thinkwell._runs.stream import Stream
from thinkwell._values.events import ThoughtEvent

from .display import Printer

T = TypeVar("T", covariant=True)


class ThoughtStream(Stream[T]):
    """An iterator over what the agent does, which also holds the result.

    Iterate, call `result()`, or do both in either order. Leaving the stream's `with` block, or
    dropping the stream, cancels an unfinished turn.
    """

    def __next__(self) -> ThoughtEvent:
        if (event := self._next_event()) is not None:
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
