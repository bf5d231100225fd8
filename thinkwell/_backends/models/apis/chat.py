"""Chat Completions, which most servers of open models speak."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from thinkwell._backends.unsupported import cache_hint, refuse_others
from thinkwell._util.json import Json, as_text, dig, to_text
from thinkwell._values.events import Message, Thought
from thinkwell._values.items import (
    ContentPart,
    FunctionCall,
    FunctionCallOutput,
    Item,
    MessageItem,
    Pdf,
    Reasoning,
    Text,
    function_call,
    model_says,
    parse_arguments,
)
from thinkwell._values.response import ArgumentsDelta, CallStart
from thinkwell._values.usage import request_usage

from ..provider import Emit, ModelReply, ModelRequest, new_call_id
from .api import (
    ApiRequest,
    Failed,
    Unfinished,
    arguments_object,
    ask_for_format,
    finished,
    present,
    text,
)
from .openai import CACHE_COUNTS, OpenAIStyle, function, output_text

_LACKING = {"continuation_token", "previous_response_id", "native_tools"}
_STOP_REASONS = {"length": "max_tokens", "model_length": "max_tokens", "content_filter": "refusal"}
_FAILURES = ("error", "abort", "aborted", "cancelled", "insufficient_system_resource")
# Servers differ in what they call it.
_THOUGHTS = ("reasoning_content", "reasoning")


class ChatCompletions(OpenAIStyle):
    name = "Chat Completions"
    always_takes_tools = False
    windows: Sequence[tuple[str, int]] = (("", 128_000),)

    def json_hint(self, request: ModelRequest) -> str:
        # These servers hold the model to a schema without showing it to the model.
        has_schema = "schema" in request.options["response_format"]
        return ask_for_format(request.options) if has_schema else super().json_hint(request)

    def takes_schema(self, schema: Json) -> bool:
        return True

    def build(self, request: ModelRequest) -> ApiRequest:
        options = request.options
        refuse_others(self.name, options, options.keys() - _LACKING)
        cache_hint(self.name, options, ())
        system = (
            [{"role": "system", "content": request.instructions}] if request.instructions else []
        )
        body = {
            "model": request.model,
            "messages": [*system, *self._messages(request.items)],
            "tools": [{"type": "function", "function": function(tool)} for tool in request.tools],
            "tool_choice": self._tool_choice(request) if request.tools else None,
            "temperature": options.get("temperature"),
            "max_tokens": options.get("max_output_tokens"),
            "response_format": self._format(request),
            "reasoning_effort": self.effort(options),
            **(
                {"stream": True, "stream_options": {"include_usage": True}}
                if request.streams
                else {}
            ),
        }
        return ApiRequest("/chat/completions", finished(body, options.get("vendor_options", {})))

    def read(self, body: Json) -> ModelReply:
        choice, output = body["choices"][0], list[Item]()
        if choice.get("finish_reason") in _FAILURES:
            raise Failed(choice.get("error") or f"it finished with {choice['finish_reason']}")
        message = _with_plain_content(choice["message"])
        if details := message.get("reasoning_details"):
            output.append(Reasoning("", self.keep({"reasoning_details": details})))
        if key := next(filter(message.get, _THOUGHTS), None):
            output.append(Reasoning(text(message[key]), self.keep({key: message[key]})))
        if said := message.get("content") or message.get("refusal"):
            output.append(model_says(text(said), self.keep(message)))
        for call in message.get("tool_calls") or ():
            call = {**call, "id": text(call.get("id") or new_call_id())}
            name, arguments = text(call["function"]["name"]), call["function"].get("arguments", "")
            output.append(function_call(call["id"], name, arguments, self.keep(call)))
        reason = _STOP_REASONS.get(choice.get("finish_reason"), "end_turn")
        used = body.get("usage") or {}
        read, written = used.get("prompt_tokens"), used.get("completion_tokens")
        cached, writes = (dig(used, "prompt_tokens_details", key) for key in CACHE_COUNTS)
        usage = request_usage(used, read, cached, written, writes)
        stop_reason = "refusal" if message.get("refusal") else reason
        reply = ModelReply(str(body.get("id", "")), body.get("model"), output, stop_reason, usage)
        return reply._replace(may_cut_prompts=body.get("system_fingerprint") == "fp_ollama")

    def assemble(self, events: Iterator[Json], emit: Emit) -> Json:
        whole: Json = {}
        pieces: dict[str, list[str]] = {key: [] for key in (*_THOUGHTS, "content", "refusal")}
        calls: list[tuple[object, _StreamedCall]] = []
        annotations: list[Json] = []
        details: list[Json] = []
        reason = None
        for event in events:
            whole = event if event.get("usage") or not whole else whole
            for choice in (event.get("choices") or ())[:1]:
                reason = choice.get("finish_reason") or reason
                delta = _with_plain_content(choice.get("delta") or {})
                details += delta.get("reasoning_details") or ()
                if delta.get("reasoning_content"):
                    delta.pop("reasoning", None)  # The same again.
                annotations += delta.get("annotations") or ()
                for key, parts in pieces.items():
                    if piece := delta.get(key):
                        parts.append(text(piece))
                        emit(Thought(piece) if key in _THOUGHTS else Message(piece))
                for piece in delta.get("tool_calls") or ():
                    _add_to_call(calls, piece, emit)
        if reason is None:
            raise Unfinished
        made = [call.whole(emit) for _, call in calls]
        message: Json = {key: "".join(parts) for key, parts in pieces.items()}
        message |= present(tool_calls=made, annotations=annotations, reasoning_details=details)
        return {**whole, "choices": [{"message": message, "finish_reason": reason}]}

    def _messages(self, items: Sequence[Item]) -> Iterator[Json]:
        for role, run in itertools.groupby(items, _role):
            if role == "assistant":
                yield self._reply(list(run))
                continue
            for item in run:
                if isinstance(item, FunctionCallOutput):
                    yield {"role": role, "tool_call_id": item.call_id, "content": output_text(item)}
                elif isinstance(item, MessageItem):
                    is_text = all(isinstance(part, Text) for part in item.content)
                    content = item.text if is_text else [_part(part) for part in item.content]
                    yield {"role": role, "content": content}

    def _reply(self, items: Sequence[Item]) -> Json:
        said = "".join(item.text for item in items if isinstance(item, MessageItem))
        message: Json = {"role": "assistant", "content": said}
        for item in items:
            if isinstance(item, FunctionCall):  # Servers refuse arguments that are not JSON.
                call = {"name": item.name, "arguments": to_text(arguments_object(item))}
                rebuilt = {"id": item.call_id, "type": "function", "function": call}
                message.setdefault("tool_calls", []).append((self.kept(item) or {}) | rebuilt)
            elif isinstance(item, Reasoning):
                message |= self.kept(item) or {}
        return message

    def _tool_choice(self, request: ModelRequest) -> object:
        return request.options.get("tool_choice", "required" if request.must_call else None)

    def _format(self, request: ModelRequest) -> Json | None:
        form = request.options.get("response_format")
        if form and request.tools and (request.tools_come_first or not form.get("strict")):
            return None  # On many servers its grammar would leave no way to call a tool.
        if form and "schema" in form:
            return {"type": "json_schema", "json_schema": self.named_schema(form)}
        return dict(form) if form else None


def _role(item: Item) -> str:
    if isinstance(item, FunctionCallOutput):
        return "tool"
    return item.role if isinstance(item, MessageItem) else "assistant"


def _part(part: ContentPart) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Pdf):
        return {"type": "file", "file": {"filename": part.name, "file_data": part.url}}
    return {"type": "image_url", "image_url": present(url=part.image_url, detail=part.detail)}


def _with_plain_content(message: Json) -> Json:
    """Some servers give the content as a list of parts, with the reasoning among them."""
    if not isinstance(parts := message.get("content"), list):
        return message
    thoughts = [inner["text"] for part in parts for inner in part.get("thinking", ())]
    said = "".join(part["text"] for part in parts if part["type"] == "text")
    return {**message, "content": said} | present(reasoning="".join(thoughts) or None)


@dataclass
class _StreamedCall:
    #: Its first piece, which may have fields of the server's own.
    first: Json
    id: str | None = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    #: The id that its events have. The server's may come too late for that, or never.
    shown_id: str | None = None

    def is_continued_by(self, id: str | None, name: str | None) -> bool:
        """Some servers give every call the same index or none, and some repeat its name."""
        if id and self.id:
            return id == self.id
        if not (name and self.name):
            return True
        is_whole = self.arguments and isinstance(parse_arguments("".join(self.arguments)), dict)
        return name == self.name and not is_whole

    def add(self, id: str | None, name: str | None, arguments: Any, emit: Emit) -> None:
        self.id, self.name = self.id or id, self.name or name or ""
        if arguments:
            self.arguments.append(as_text(arguments))
            if self.shown_id:
                emit(ArgumentsDelta(self.shown_id, self.arguments[-1]))
        if self.name and (self.id or self.arguments):
            self._show(emit)

    def whole(self, emit: Emit) -> Json:
        self._show(emit)
        function = {"name": self.name, "arguments": "".join(self.arguments)}
        return {**self.first, "id": self.shown_id, "function": function}

    def _show(self, emit: Emit) -> None:
        if not self.shown_id:
            self.shown_id = self.id or new_call_id()
            emit(CallStart(self.shown_id, self.name))
            for piece in self.arguments:
                emit(ArgumentsDelta(self.shown_id, piece))


def _add_to_call(calls: list[tuple[object, _StreamedCall]], piece: Json, emit: Emit) -> None:
    """A piece may lack its index, its id or its name. Each call is listed with its index."""
    function, id, index = piece.get("function") or {}, piece.get("id"), piece.pop("index", None)
    name, peers = function.get("name"), [call for at, call in calls if index in (None, at)]
    call = next((call for call in peers if id and call.id == id), peers[-1] if peers else None)
    if not (call and call.is_continued_by(id, name)):
        calls.append((index, call := _StreamedCall(piece)))
    call.add(id, name, function.get("arguments"), emit)
