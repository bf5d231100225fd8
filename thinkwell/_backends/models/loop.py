"""One prompt to a model: its requests, and the tool calls between them."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thinkwell._backends.seam import (
    Ended,
    Event,
    Inbox,
    Prompt,
    Setup,
    ToolCall,
    ToolReply,
    ToolSpec,
)
from thinkwell._util.json import to_text
from thinkwell._values.events import Message, Thought, ToolDone, ToolStart, ToolUpdate
from thinkwell._values.items import (
    FunctionCall,
    FunctionCallOutput,
    Item,
    MessageItem,
    Reasoning,
    model_says,
    with_text,
)
from thinkwell._values.response import (
    ArgumentsDelta,
    ArgumentsDone,
    CallEvent,
    CallStart,
    Created,
    Response,
    status_of,
)

from .history import History, check_fits
from .memory import MEMORY_TOOLS
from .provider import Abandoned, Control, Job, ModelRequest, Provider, Reply

log = logging.getLogger("thinkwell")


class Limits(NamedTuple):
    context_window: int | None
    max_iterations: int
    stop_at_result: bool


class Loop:
    """The first request is prepared at once, so what is wrong with it raises in the caller."""

    def __init__(
        self,
        provider: Provider,
        limits: Limits,
        setup: Setup,
        history: History,
        prompt: Prompt,
        inbox: Inbox,
        control: Control,
    ) -> None:
        self._provider = provider
        self._limits = limits
        self._setup = setup
        self._history = history
        self._prompt = prompt
        self._inbox = inbox
        self._control = control if prompt.answer is None else control._replace(emit=self._emit)
        self._options = prompt.options.copy()
        if prompt.is_retry:
            self._options.pop("continuation_token", None)
        self._model = self._options.get("model") or provider.model or ""
        self._output: list[Item] = []
        self._job = self._begin()

    def run(self) -> Ended:
        if self._prompt.is_retry:
            self._control.emit(Created())
        rounds = 0
        while True:
            reply = self._request()
            calls = [item for item in reply.output if isinstance(item, FunctionCall)]
            is_paused = reply.stop_reason == "paused"
            goes_on = is_paused or (calls and reply.stop_reason == "end_turn")
            if self._prompt.is_direct or not goes_on or rounds == self._limits.max_iterations:
                return self._end(reply, is_broken_off=bool(goes_on) and not self._prompt.is_direct)
            self._history.add(reply.output)
            finals = [self._call(call) for call in calls]
            if any(finals) and self._limits.stop_at_result:
                return Ended("end_turn")
            rounds += 1
            if is_last := rounds == self._limits.max_iterations:
                log.warning("The model used its %d max_iterations, and must now answer.", rounds)
            self._job = self._prepare(with_tools=not is_last)

    def _begin(self) -> Job:
        prompt, history, items = self._prompt, self._history, self._prompt.input
        if not items and not prompt.is_direct:  # So the request before the last reply goes on.
            self._asked = history.resumed(self._options)._replace(streams=prompt.streams)
            return self._provider.prepare(self._asked)
        if prompt.answer is None and "response_format" in self._options and not prompt.is_retry:
            asked = ModelRequest(self._model, self._options, self._setup.instructions, items)
            hint = self._provider.json_hint(asked)
            items = with_text(items, hint)
            # In the caller's own tool loop, an earlier request had the hint in another place.
            history.is_edited |= prompt.is_direct and bool(hint)
        history.begin_turn(items, is_retry=prompt.is_retry)
        return self._prepare(with_tools=True)

    def _prepare(self, *, with_tools: bool) -> Job:
        prompt, history = self._prompt, self._history
        window = self._limits.context_window or self._provider.context_window(self._model)
        if prompt.answer and not (prompt.answer.tool and with_tools):
            form = prompt.answer.schema
            self._options["response_format"] = {"type": "json_schema", "schema": form}
        request = ModelRequest(
            self._model,
            self._options,
            self._setup.instructions,
            tools=self._tools(),
            streams=prompt.streams,
            answer_tool=prompt.answer.tool if prompt.answer and with_tools else None,
        )
        if not prompt.is_direct:
            history.compact(request, window)
        # Compaction may have brought in the memory's tools.
        tools = self._tools() if with_tools else ()
        request = self._asked = history.request(request._replace(tools=tools))
        if not self._options.get("skip_context_limit_check"):
            check_fits(request, window)
        return self._provider.prepare(request)

    def _tools(self) -> Sequence[ToolSpec]:
        tools = self._prompt.tools
        is_offered = self._setup.has_memory and (tools or self._provider.always_takes_tools)
        if not (is_offered or self._history.memory.index):
            return tools
        taken = {tool.name for tool in tools}
        return [*tools, *(tool for tool in MEMORY_TOOLS if tool.name not in taken)]

    def _request(self) -> Reply:
        if self._control.cancelled.done:
            raise Abandoned
        reply = self._job(self._control)
        self._options.pop("continuation_token", None)
        self._inbox.meter.add(reply.usage)
        if not self._prompt.is_direct:
            self._history.calibrate(self._asked, reply.usage.input_tokens)
        self._output += reply.output
        for event in _events(reply) if self._prompt.streams else ():
            self._control.emit(event)
        return reply

    def _emit(self, event: Event) -> None:
        if not isinstance(event, CallEvent):
            self._inbox.post(event)

    def _call(self, call: FunctionCall) -> bool:
        """Add the tool's result to the history, and say whether it was the answer."""
        post = self._inbox.post
        post(ToolStart(call.call_id, call.name, "other", call.arguments))
        is_callers = any(tool.name == call.name for tool in self._prompt.tools)
        reply = None if is_callers else self._history.memory.serve(call.name, call.arguments)
        reply = reply or self._ask(ToolCall(call.name, call.arguments))
        post(ToolUpdate(call.call_id, "failed" if reply.is_error else "completed", reply.text))
        post(ToolDone(call.call_id, "failed" if reply.is_error else "completed"))
        output = FunctionCallOutput(call.call_id, reply.text, reply.is_error)
        self._history.add([output])
        self._output.append(output)
        return reply.final

    def _ask(self, call: ToolCall) -> ToolReply:
        cancelled = self._control.cancelled
        cancelled.then(lambda _: call.reply.resolve(ToolReply("")))
        self._inbox.post(call)
        call.reply.wait(None)
        if cancelled.done:
            raise Abandoned
        return call.reply.value

    def _end(self, reply: Reply, *, is_broken_off: bool) -> Ended:
        stop_reason = "max_turn_requests" if is_broken_off else reply.stop_reason
        if stop_reason == "end_turn":
            self._history.add(reply.output)
        else:  # Vendors refuse a call that has no result, and reasoning that led to nothing.
            said = "".join(item.text for item in reply.output if isinstance(item, MessageItem))
            self._history.add([model_says(said)] if said.strip() else [])
        self._history.unfinished = (
            self._asked._replace(resumes=reply.id) if reply.continuation_token else None
        )
        response = Response(
            reply.id,
            reply.model or self._model,
            status_of(stop_reason),
            tuple(self._output),
            self._inbox.meter.usage,
            continuation_token=reply.continuation_token,
        )
        return Ended(stop_reason, response=response)


def _events(reply: Reply) -> Iterator[Event]:
    """What a stream has not told of the reply."""
    for item in reply.output:
        if isinstance(item, FunctionCall):
            if not reply.was_streamed:
                yield CallStart(item.call_id, item.name)
                yield ArgumentsDelta(item.call_id, to_text(item.arguments))
            yield ArgumentsDone(item.call_id, item.name, item.arguments)
        elif not reply.was_streamed and isinstance(item, MessageItem | Reasoning) and item.text:
            yield Message(item.text) if isinstance(item, MessageItem) else Thought(item.text)
