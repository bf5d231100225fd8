"""A call in progress, and the `Response` that it ends in."""

from collections import deque
from typing import Literal

from thinkwell._backends.seam import Event
from thinkwell._runs.stream import Stream
from thinkwell._turns.record import with_usage
from thinkwell._turns.scopes import ConversationScope
from thinkwell._turns.turn import Turn
from thinkwell._values.events import Message, PlanUpdate, Thought, ToolDone, ToolStart, ToolUpdate
from thinkwell._values.response import (
    Complete,
    Created,
    Delta,
    Done,
    ExecutionDone,
    ExecutionStart,
    Response,
    ResponseEvent,
)


def respond(scope: ConversationScope, turn: Turn) -> Response:
    return with_usage(scope.run(turn), turn.record)


class ResponseStream(Stream[Response]):
    """An iterator over the pieces of a reply, which also holds the `Response`.

    Iterate, call `result()`, or do both in either order. Leaving the stream's `with` block, or
    dropping the stream, cancels an unfinished call.
    """

    def __init__(self, scope: ConversationScope, turn: Turn) -> None:
        self._ready: deque[ResponseEvent] = deque([Created()])
        self._speaking: Literal["message", "thought"] = "message"
        self._spoken: list[str] = []
        self._names: dict[str, str] = {}
        self._outputs: dict[str, str] = {}
        self._is_complete = False
        super().__init__(scope, turn)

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
        return with_usage(self._turn.result(), self._turn.record)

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
