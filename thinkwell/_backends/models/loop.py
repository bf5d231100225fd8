"""One prompt to a model: its requests, and the tool calls between them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from thinkwell._backends.model_text import parse_inline_calls, split_reasoning
from thinkwell._backends.seam import (
    ACCEPTED,
    TURN_OVER,
    Ended,
    Event,
    Inbox,
    Prompt,
    Setup,
    ToolCall,
    ToolReply,
    ToolSpec,
    post_tool_end,
    post_tool_start,
)
from thinkwell._runtime.threads import Deadline
from thinkwell._util.json import to_text
from thinkwell._util.text import paragraphs
from thinkwell._values.events import Message, Thought
from thinkwell._values.items import (
    FunctionCall,
    FunctionCallOutput,
    Item,
    MessageItem,
    Reasoning,
    Text,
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

from .history import MEMORY_TOOLS, History, check_arrived_whole, check_fits
from .provider import (
    Abandoned,
    Control,
    ModelReply,
    ModelRequest,
    PreparedRequest,
    Provider,
    TooLong,
    new_call_id,
)

_UNKNOWN = ToolReply(
    "The turn ended during this call. Whether it had its effect is not known.", is_error=True
)
_ENDED = ToolReply("The turn ended here, with no answer.")
#: A result this short, such as a receipt, is not what made a server refuse a request.
_SHORT_RESULT = 200
_LAST_WORD = "You have no more tool calls. Say what you have found, and what is still undone."


class Limits(NamedTuple):
    context_window: int | None
    max_iterations: int


class Round(NamedTuple):
    """The tool calls of one reply, each with the request to run it."""

    #: It ends with the calls.
    history: History
    calls: Sequence[tuple[FunctionCall, ToolCall]]
    #: The tools that answer or give up, and so have no effect.
    ours: Collection[str | None]

    def as_far_as_it_got(self, *, was_refused: bool) -> History:
        """For a turn that has failed. What may have been the cause must not fail the next too."""
        history, unanswered = self.history.copy(), _UNKNOWN
        for call, request in self.calls:
            if not request.reply.done or (reply := request.reply.value) is TURN_OVER:
                reply, unanswered = _ENDED if call.name in self.ours else unanswered, TURN_OVER
            elif was_refused and len(reply.text) > _SHORT_RESULT:
                reply = reply._replace(text="The call ran, but its result could not be shown.")
            elif reply.images:
                reply = reply._replace(text=f"{reply.text}\nThe image could not be shown.")
            history.add([_output(call, reply)])
        return history


class Loop:
    """Asks the model, has its tool calls run, and asks again, until it replies without one.

    The first request is prepared at once, so that what is wrong with it raises in the caller.
    """

    def __init__(
        self,
        provider: Provider,
        limits: Limits,
        setup: Setup,
        history: History,
        rounds: int,
        prompt: Prompt,
        post: Inbox,
        deadline: Deadline,
    ) -> None:
        #: The rounds of tool calls that the whole turn has had, earlier prompts included.
        self.rounds = rounds
        #: The history that the conversation goes on from, if the turn has a result.
        self.to_keep: History | None = None
        self.last_round: Round | None = None
        self.has_used_tools = False
        self._provider = provider
        self._limits = limits
        self._setup = setup
        self._history = history
        self._prompt = prompt
        self._post = post
        self._control = Control(
            post if prompt.answer is None else self._emit_unless_a_call, deadline, post
        )
        self._is_answered = False
        self._ours = (prompt.answer.tool, prompt.answer.give_up_tool) if prompt.answer else ()
        self._options = prompt.options.copy()
        if prompt.is_retry:
            self._options.pop("continuation_token", None)
        self._model = self._options.get("model") or provider.model or ""
        self._output: list[Item] = []
        #: Whether the model has answered in prose, or has just repeated itself. Left to write
        #: freely, a small one would do so again and again.
        self._is_stuck = prompt.is_retry
        #: The context window that the latest request was made to fit.
        self._prepared_for: int | None = None
        self._job = self._begin()

    def run(self) -> Ended:
        if self._prompt.is_retry:
            self._control.emit(Created())
        self._provider.look_up(self._model, self._control)
        if self._prepared_for not in (None, self._window()):
            self._job = self._prepare()
        before = None
        while True:
            reply = self._request()
            calls = [item for item in reply.output if isinstance(item, FunctionCall)]
            goes_on = reply.stop_reason == "paused" or (calls and reply.stop_reason == "end_turn")
            if self._prompt.is_direct:
                return self._end(reply, is_broken_off=False)
            if self._is_last_word():
                return self._end(reply, is_broken_off=reply.stop_reason != "refusal")
            if not goes_on or (self._is_out_of_rounds() and not self._only_answers(calls)):
                return self._end(reply, is_broken_off=bool(goes_on))
            self._history.add(reply.output)
            replies = self._run_round(calls)
            if any(reply.ends_turn for reply in replies):
                return Ended("end_turn")
            this_round = [(call.name, call.arguments) for call in calls], replies
            self._is_stuck, before = this_round == before, this_round
            self.rounds += 1
            self._job = self._prepare()

    def _is_out_of_rounds(self) -> bool:
        return self.rounds >= self._limits.max_iterations

    def _is_last_word(self) -> bool:
        """A chat gets to say how far it came. A value from half of the work would be wrong."""
        wants_value = self._prompt.answer or "response_format" in self._options
        return self._is_out_of_rounds() and not wants_value

    def _only_answers(self, calls: Sequence[FunctionCall]) -> bool:
        return bool(calls) and all(call.name in self._ours for call in calls)

    def _window(self) -> int:
        return self._limits.context_window or self._provider.context_window(self._model)

    def _begin(self) -> PreparedRequest:
        prompt, history, items = self._prompt, self._history, self._prompt.input
        if not items and not prompt.is_direct:  # It resumes a reply that was cut short.
            self._asked = history.resumed(self._options)._replace(streams=prompt.streams)
            return self._provider.prepare(self._asked)
        if prompt.answer is None and "response_format" in self._options and not prompt.is_retry:
            asked = ModelRequest(self._model, self._options, self._setup.instructions, items)
            hint = self._provider.json_hint(asked)
            items = with_text(items, hint)
            # In the caller's own tool loop, an earlier request had the hint in another place.
            history.is_edited |= prompt.is_direct and bool(hint)
        history.begin_turn(items, is_retry=prompt.is_retry)
        return self._prepare()

    def _prepare(self) -> PreparedRequest:
        prompt, history, is_last_word = self._prompt, self._history, self._is_last_word()
        window = self._prepared_for = self._window()
        answer_tool = prompt.answer.tool if prompt.answer else None
        if prompt.answer and not answer_tool:
            form = prompt.answer.schema
            self._options["response_format"] = {"type": "json_schema", "schema": form}
        request = ModelRequest(
            self._model,
            self._options,
            paragraphs(self._setup.instructions or "", prompt.preamble, _LAST_WORD * is_last_word)
            or None,
            tools=self._tools(),
            streams=prompt.streams,
            answer_tool=answer_tool,
            must_call=bool(answer_tool) and self._is_stuck,
            tools_come_first=not (prompt.is_direct or prompt.is_retry),
            has_preamble=bool(prompt.preamble),
            shared_items=prompt.shared_items,
        )
        if not prompt.is_direct:
            history.compact(request, min(window, history.too_long or window))
        # Compaction may have brought in the memory's tools.
        tools = () if is_last_word else self._tools()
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

    def _request(self) -> ModelReply:
        if self._control.deadline.cancelled.done:
            raise Abandoned
        reply = _parse_inline_items(self._reply_that_fits(), self._asked)
        self._options.pop("continuation_token", None)
        self._post(reply.usage)
        if reply.may_cut_prompts:
            check_arrived_whole(self._asked, reply.usage.input_tokens)
        if not self._prompt.is_direct:
            self._history.calibrate(self._asked, reply.usage.input_tokens)
        self._output += reply.output
        for event in _events(reply) if self._prompt.streams or self._prompt.is_watched else ():
            self._control.emit(event)
        return reply

    def _reply_that_fits(self) -> ModelReply:
        while True:
            try:
                return self._job(self._control)
            except TooLong as refusal:
                if self._prompt.is_direct or not self._history.shrink(self._asked):
                    raise refusal.args[0] from None
                self._job = self._prepare()

    def _emit_unless_a_call(self, event: Event) -> None:
        if not isinstance(event, CallEvent):
            self._post(event)

    def _run_round(self, calls: Sequence[FunctionCall]) -> list[ToolReply]:
        pairs = [(call, ToolCall(call.name, call.arguments)) for call in calls]
        self.last_round = Round(self._history.copy(), pairs, self._ours)
        self.has_used_tools |= bool(calls) and not self._only_answers(calls)
        replies = [self._call(*pair, calls[index + 1 :]) for index, pair in enumerate(pairs)]
        # Not every API takes an image as a tool's result, but each takes one in a message.
        shown = [
            MessageItem("user", (Text(f"The tool `{call.name}` returned:"), *reply.images))
            for call, reply in zip(calls, replies, strict=True)
            if reply.images
        ]
        self._history.add(shown)
        self._output += shown
        return replies

    def _call(
        self, call: FunctionCall, request: ToolCall, later: Sequence[FunctionCall]
    ) -> ToolReply:
        """Have a tool run, and add its result to the history."""
        answer = self._prompt.answer
        may_answer = answer is not None and call.name == answer.tool and not self._is_answered
        if may_answer:
            # Once an answer is accepted the turn can end at any moment, so be ready beforehand.
            as_accepted = self._history.copy()
            as_accepted.add(
                [_output(call, ACCEPTED), *(_output(each, TURN_OVER) for each in later)]
            )
            self.to_keep = as_accepted
        post_tool_start(self._post, call.call_id, request)
        is_callers = any(tool.name == call.name for tool in self._prompt.tools)
        memory = self._history.memory
        reply = None if is_callers else memory.serve(call.name, call.arguments, self._window())
        request.reply.resolve(reply := reply or self._ask(request))
        if may_answer:
            self._is_answered = not reply.is_error
            self.to_keep = self.to_keep if self._is_answered else None
        post_tool_end(self._post, call.call_id, reply)
        self._history.add([output := _output(call, reply)])
        self._output.append(output)
        return reply

    def _ask(self, call: ToolCall) -> ToolReply:
        cancelled = self._control.deadline.cancelled
        cancelled.then(lambda _: call.reply.resolve(TURN_OVER))
        self._post(call)
        call.reply.wait(None)
        if cancelled.done:
            raise Abandoned
        return call.reply.value

    def _end(self, reply: ModelReply, *, is_broken_off: bool) -> Ended:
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
            reply.usage,  # The caller gets the whole turn's in its place.
            continuation_token=reply.continuation_token,
        )
        if stop_reason != "refusal":
            self.to_keep = self._history
        return Ended(stop_reason, None, response, self._is_out_of_rounds(), _last_message(reply))


def _output(call: FunctionCall, reply: ToolReply) -> FunctionCallOutput:
    return FunctionCallOutput(call.call_id, reply.text, reply.is_error)


def _events(reply: ModelReply) -> Iterator[Event]:
    """The events of a reply that have not been streamed already."""
    for item in reply.output:
        if isinstance(item, FunctionCall):
            if not (reply.was_streamed and item.original):  # One written as text has none.
                yield CallStart(item.call_id, item.name)
                yield ArgumentsDelta(item.call_id, to_text(item.arguments))
            yield ArgumentsDone(item.call_id, item.name, item.arguments)
        elif not reply.was_streamed and isinstance(item, MessageItem | Reasoning) and item.text:
            yield Message(item.text) if isinstance(item, MessageItem) else Thought(item.text)


def _parse_inline_items(reply: ModelReply, request: ModelRequest) -> ModelReply:
    """Make items of the reasoning and the tool calls that the model wrote as plain text."""
    is_cut = reply.stop_reason == "max_tokens"
    is_json = "response_format" in request.options or bool(request.answer_tool)
    output = [
        piece for item in reply.output for piece in _with_reasoning_apart(item, is_json, is_cut)
    ]
    reply = reply._replace(output=output)
    has_calls = any(isinstance(item, FunctionCall) for item in output)
    if has_calls or not request.tools or reply.stop_reason != "end_turn":
        return reply
    calls = parse_inline_calls(_last_message(reply), [tool.name for tool in request.tools])
    if calls and not any(isinstance(item, Reasoning) and item.original for item in output):
        # A vendor's own reasoning has to go back together with the message that it led to.
        output = [item for item in output if not isinstance(item, MessageItem)]
    return reply._replace(output=[*output, *(FunctionCall(new_call_id(), *call) for call in calls)])


def _last_message(reply: ModelReply) -> str:
    """What the model said after its last step of any other kind."""
    if reply.last_message is not None:
        return reply.last_message
    backwards = dropwhile(lambda item: isinstance(item, Reasoning), reversed(reply.output))
    run = takewhile(lambda item: isinstance(item, MessageItem), backwards)
    return "".join([item.text for item in run if isinstance(item, MessageItem)][::-1])


def _with_reasoning_apart(item: Item, is_json: bool, is_cut: bool) -> Iterator[Item]:
    if not isinstance(item, MessageItem):
        yield item
        return
    thought, said = split_reasoning(item.text, is_json=is_json, is_cut=is_cut)
    if thought:
        yield Reasoning(thought)
    if said == item.text:
        yield item
    elif said:
        yield model_says(said, item.original)
