"""A plan or a call in progress, as the user holds it and iterates over it."""

import sys
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Generic, Literal, TextIO, TypeVar, cast

from typing_extensions import Self

from ._backends.seam import Event
from ._errors import shorten
from ._records.recorder import Recorder
from ._records.run import Run
from ._turns.task import Task, with_usage
from ._turns.turn import Running
from ._util.display import checkbox, printable, takes_colour
from ._util.json import to_text
from ._values.events import (
    Message,
    PlanUpdate,
    Thought,
    ThoughtEvent,
    ToolDone,
    ToolStart,
    ToolUpdate,
)
from ._values.response import (
    Complete,
    Created,
    Delta,
    Done,
    ExecutionDone,
    ExecutionStart,
    Response,
    ResponseEvent,
)
from ._values.usage import Usage

T = TypeVar("T", covariant=True)

_STYLES = {"thought": "90", "tool": "36", "failure": "31", "plan": "35"}
#: How many of the events that have been read are kept, in case the record is asked for.
_EVENTS_KEPT = 10_000


class Stream(ABC, Generic[T]):
    """What the streams of plans and of responses have in common."""

    def __init__(self, task: Task, begin: Callable[[], Running | None]) -> None:
        """`begin` gives no turn if the task is over at once, as with an answer from the cache."""
        self._task = task
        self._recorder = Recorder.of(task)
        self._events_read = 0
        self._cancelled = False
        dropped = weakref.finalize(self, task.cancel)
        # A failed task holds its traceback, and through that this stream.
        task.outcome.then(lambda _: dropped.detach())
        self._turn = begin()
        if not self._turn:
            task.result()

    @abstractmethod
    def result(self) -> T:
        """Block until the turn is over, running its tools, and return its result."""

    def record(self) -> Run[T]:
        """Like `result`, but return the turn's record, also if it failed."""
        self._recorder.forget_first(self._events_read - _EVENTS_KEPT)
        return self._recorder.run(self._wait().outcome.value)

    def _wait(self) -> Task:
        if self._turn:
            self._turn.wait()
        return self._task

    def _next_event(self) -> Event | None:
        self._events_read += 1
        if not self._events_read % 1000:
            self._recorder.forget_first(self._events_read - _EVENTS_KEPT)
        return self._turn.next_event() if self._turn else None

    def cancel(self) -> None:
        """End the turn, from any thread. If it had no result, `result()` raises from now on."""
        self._cancelled = True
        self._task.cancel()

    @property
    def usage(self) -> Usage:
        """What the agent has reported for this turn so far."""
        return self._task.observers.meter.usage

    def __iter__(self) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.cancel()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {'finished' if self._task.outcome.done else 'running'}>"


class ThoughtStream(Stream[T]):
    """An iterator over what the agent does, which also holds the result.

    Iterate, call `result()`, or do both in either order. Leaving the stream's `with` block, or
    dropping the stream, cancels an unfinished turn.
    """

    def __next__(self) -> ThoughtEvent:
        if (event := self._next_event()) is not None:
            return event  # type: ignore[return-value]  # A plan has no events of calls.
        if not self._cancelled:
            self.result()  # A failure must not pass for the end of the stream.
        raise StopIteration

    def result(self) -> T:
        """Block until the turn is over, running its tools, and return the checked value."""
        return cast(T, self._wait().result().value)

    def show(self) -> T:
        """Print thoughts, messages and tool activity as they arrive, and return the result."""
        printer = _Printer(sys.stdout)
        with self:
            try:
                for event in self:
                    printer.print(event)
            finally:
                printer.end_line()
            return self.result()


class ResponseStream(Stream[Response]):
    """An iterator over the pieces of a reply, which also holds the `Response`.

    Iterate, call `result()`, or do both in either order. Leaving the stream's `with` block, or
    dropping the stream, cancels an unfinished call.
    """

    def __init__(self, task: Task, begin: Callable[[], Running | None]) -> None:
        self._ready: deque[ResponseEvent] = deque([Created()])
        self._speaking: Literal["message", "thought"] = "message"
        self._spoken: list[str] = []
        self._names: dict[str, str] = {}
        self._outputs: dict[str, str] = {}
        self._is_complete = False
        super().__init__(task, begin)

    def __next__(self) -> ResponseEvent:
        while not self._ready:
            if (event := self._next_event()) is not None:
                self._translate(event)
            elif self._cancelled or self._is_complete:
                raise StopIteration
            else:
                complete = Complete(self.result())
                self._end_speech()
                self._ready.append(complete)
                self._is_complete = True
        return self._ready.popleft()

    def result(self) -> Response:
        """Block until the call is over, running its tools, and return the response."""
        return with_usage(self._wait().result(), self._task.observers)

    def _translate(self, event: Event) -> None:
        if isinstance(event, (Message, Thought)):
            if event.type != self._speaking:
                self._end_speech()
                self._speaking = event.type
            self._spoken.append(event.text)
            self._ready.append(Delta(event.text, _DELTAS[event.type]))
            return
        self._end_speech()
        if isinstance(event, ToolStart):
            self._names[event.id] = event.title
            self._ready.append(ExecutionStart(event.id, event.title, event.input))
        elif isinstance(event, ToolUpdate):
            self._outputs[event.id] = event.content or self._outputs.get(event.id, "")
        elif isinstance(event, ToolDone):
            name, output = self._names.pop(event.id, ""), self._outputs.pop(event.id, "")
            self._ready.append(ExecutionDone(event.id, name, output, event.status == "failed"))
        elif not isinstance(event, PlanUpdate):
            self._ready.append(event)

    def _end_speech(self) -> None:
        if self._spoken:
            self._ready.append(Done("".join(self._spoken), _ENDS[self._speaking]))
            self._spoken.clear()


_DELTAS: dict[str, Literal["response.output_text.delta", "response.reasoning.delta"]] = {
    "message": "response.output_text.delta",
    "thought": "response.reasoning.delta",
}
_ENDS: dict[str, Literal["response.output_text.done", "response.reasoning.done"]] = {
    "message": "response.output_text.done",
    "thought": "response.reasoning.done",
}


class _Printer:
    """Prints events as running text, with a line of its own for each piece of activity."""

    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._colours = takes_colour(output)
        self._titles: dict[str, str] = {}
        self._outputs: dict[str, str] = {}
        self._speaking: str | None = None
        self._mid_line = False

    def print(self, event: ThoughtEvent) -> None:
        if event.type == "thought" or event.type == "message":
            if self._speaking != event.type:
                self.end_line()
                self._write("Thinking: " if event.type == "thought" else "", event.type)
            self._speaking = event.type
            self._write(event.text, event.type)
        elif event.type == "tool_start":
            self._titles[event.id] = event.title
            given = shorten(to_text(event.input), 80) if event.input else ""
            self._line(f"> {event.title} {given}", "tool")
        elif event.type == "tool_update" and event.content:
            self._outputs[event.id] = f": {shorten(event.content, 160)}"
        elif event.type == "tool_done":
            title, output = self._titles.pop(event.id, "A tool"), self._outputs.pop(event.id, "")
            if event.status == "failed":
                self._line(f"! {title} failed{output}", "failure")
        elif event.type == "plan":
            for entry in event.entries:
                self._line(f"{checkbox(entry.status)} {entry.content}", "plan")

    def end_line(self) -> None:
        self._speaking = None
        if self._mid_line:
            self._write("\n", "")

    def _line(self, text: str, style: str) -> None:
        self.end_line()
        self._write(" ".join(text.split()), style)
        self.end_line()

    def _write(self, text: str, style: str) -> None:
        if text := printable(text):
            self._mid_line = not text.endswith("\n")
            encoding = getattr(self._output, "encoding", None) or "utf-8"
            text = text.encode(encoding, "replace").decode(encoding)
            if self._colours and style in _STYLES:
                text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
            print(text, end="", file=self._output, flush=True)
