"""Puts right what a model wrote as plain text, but meant as reasoning or as a tool call."""

from collections.abc import Iterator
from itertools import dropwhile, takewhile

from thinkwell._backends.thinking import split_thinking
from thinkwell._backends.written_calls import written_calls
from thinkwell._values.items import FunctionCall, Item, MessageItem, Reasoning, model_says

from .provider import ModelRequest, Reply, new_call_id


def as_meant(reply: Reply, request: ModelRequest) -> Reply:
    """The reply with such text made into `Reasoning` and `FunctionCall` items."""
    if not request.tools and not any(map(_may_have_thinking, reply.output)):
        return reply
    is_cut = reply.stop_reason == "max_tokens"
    is_json = "response_format" in request.options or bool(request.answer_tool)
    output = [piece for item in reply.output for piece in _without_thinking(item, is_json, is_cut)]
    reply = reply._replace(output=output)
    has_calls = any(isinstance(item, FunctionCall) for item in output)
    if has_calls or not request.tools or reply.stop_reason != "end_turn":
        return reply
    calls = written_calls(last_message(reply), [tool.name for tool in request.tools])
    if calls and not any(isinstance(item, Reasoning) and item.original for item in output):
        # A vendor's own reasoning has to go back together with the message that it led to.
        output = [item for item in output if not isinstance(item, MessageItem)]
    return reply._replace(output=[*output, *(FunctionCall(new_call_id(), *call) for call in calls)])


def last_message(reply: Reply) -> str:
    """What the model said after its last step of any other kind."""
    if reply.last_message is not None:
        return reply.last_message
    backwards = dropwhile(lambda item: isinstance(item, Reasoning), reversed(reply.output))
    run = takewhile(lambda item: isinstance(item, MessageItem), backwards)
    return "".join([item.text for item in run if isinstance(item, MessageItem)][::-1])


def _may_have_thinking(item: Item) -> bool:
    return isinstance(item, MessageItem) and "think>" in item.text


def _without_thinking(item: Item, is_json: bool, is_cut: bool) -> Iterator[Item]:
    if not isinstance(item, MessageItem) or not _may_have_thinking(item):
        yield item
        return
    thought, said = split_thinking(item.text, is_json=is_json, is_cut=is_cut)
    if thought:
        yield Reasoning(thought)
    if said:
        yield item if said == item.text else model_says(said, item.original)
