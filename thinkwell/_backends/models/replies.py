"""Puts right what a model wrote as plain text, but meant as reasoning or as a tool call."""

from collections.abc import Iterator
from itertools import dropwhile, takewhile

from thinkwell._backends.model_text import parse_inline_calls, split_reasoning
from thinkwell._values.items import FunctionCall, Item, MessageItem, Reasoning, model_says

from .provider import ModelRequest, Reply, new_call_id


def with_inline_items(reply: Reply, request: ModelRequest) -> Reply:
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
    calls = parse_inline_calls(last_message(reply), [tool.name for tool in request.tools])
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
