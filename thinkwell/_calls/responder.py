"""The goal of a call: a `Response`."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from thinkwell._backends.seam import Ended, Event, NewMessage, PermissionCall, Prompt, ToolReply
from thinkwell._tools.tool import GIVE_UP, RETURN_RESULT
from thinkwell._turns.judge import Judge
from thinkwell._turns.task import Goal, Observed
from thinkwell._util.json import to_text
from thinkwell._values.events import Message, Thought, ToolStart
from thinkwell._values.items import (
    FunctionCall,
    Item,
    NativeToolCall,
    Reasoning,
    model_says,
    user_says,
)
from thinkwell._values.response import Response, status_of
from thinkwell._values.usage import Usage

_numbers = itertools.count(1)


class Responder(Goal):
    """A model API gives its own response. For any other agent, one is made from its events."""

    def __init__(self, prompt: Prompt, judge: Judge | None, is_from_events: bool) -> None:
        self._prompt = prompt
        self._is_from_events = is_from_events
        self._judge = judge
        self._ended = Ended("end_turn")
        self._earlier: list[Item] = []
        self._seen: list[Event] = []

    def observe(self, event: Observed) -> None:
        if self._is_from_events and not isinstance(event, NewMessage | PermissionCall):
            self._seen.append(event)
        if self._judge:
            self._judge.observe(event)

    def intercept(self, tool: str | None, arguments: Any) -> ToolReply | None:
        if self._judge:
            reply = self._judge.intercept(tool, arguments)
            self.is_reached = self._judge.is_reached
            return reply
        if tool in (RETURN_RESULT, GIVE_UP):
            return ToolReply("This request takes no result. Answer in a message.", is_error=True)
        return None

    def calls_in_text(self, ended: Ended) -> list[tuple[str, Any]]:
        return self._judge.calls_in_text(ended) if self._judge else []

    def conclude(self, ended: Ended) -> str | None:
        if self.is_reached:
            return None
        # A reply that was cut short, or that is waiting for a tool's result, has nothing to check.
        output = ended.response.output if ended.response else ()
        is_waiting = self._prompt.is_direct and any(
            isinstance(item, FunctionCall) for item in output
        )
        is_final = ended.stop_reason == "end_turn" and not is_waiting
        if self._judge and is_final and (request := self._judge.conclude(ended)):
            self._earlier += [*output, user_says(request)]
            return request
        self._ended = ended
        self.is_reached = True
        return None

    def result(self) -> Response:
        answer = self._judge.result() if self._judge and self._judge.is_reached else None
        if response := self._ended.response:
            if not self._judge:
                return response
            whole = (*self._earlier, *response.output)
            return dataclasses.replace(response, output=whole, output_parsed=answer and answer.data)
        output = list(_items(self._seen))
        if answer:
            output = [item for item in output if item.type != "message"]
            output.append(model_says(to_text(answer.data)))
        status, parsed = status_of(self._ended.stop_reason), answer and answer.data
        model = self._prompt.options.get("model")
        return Response(f"turn-{next(_numbers)}", model, status, (*output,), Usage(), parsed)


def _items(events: list[Event]) -> Iterator[Item]:
    for kind, run in itertools.groupby(events, type):
        if kind is ToolStart:
            yield from (NativeToolCall(e.title) for e in run if isinstance(e, ToolStart))
        elif text := "".join(e.text for e in run if isinstance(e, Message | Thought)):
            yield model_says(text) if kind is Message else Reasoning(text)
