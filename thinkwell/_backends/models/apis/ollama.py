"""Ollama's two APIs.

Its own can set the context window, and leaves a model's settings alone. It is so near to Chat
Completions that each request is built as that and then translated, as is each reply. So
`vendor_options` can be in either API's terms.
"""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from thinkwell._backends.unsupported import refuse_others, takes_no_pdf
from thinkwell._schema.references import as_definition, inlined, object_schema
from thinkwell._util.json import Json, dig, parse
from thinkwell._util.lines import split_lines
from thinkwell._values.items import Image, MessageItem, Pdf

from ..provider import Emit, ModelReply, ModelRequest
from .api import ApiRequest, present
from .chat import ChatCompletions
from .strict import in_words

#: The smallest context window that a server has by default.
SMALLEST_WINDOW = 4096
_KEPT = {"type", "description", "enum", "items", "anyOf", "properties", "required"}
_KEPT |= {"title", "additionalProperties"}  # It drops these too, but they would only be noise.
_OPTIONS = ("temperature", "top_p", "seed", "stop", "frequency_penalty", "presence_penalty")


class OllamaV1(ChatCompletions):
    """For a server of which only the `/v1` paths can be reached."""

    name = "Ollama"
    windows = (("", SMALLEST_WINDOW),)  # Past its window, it cuts the prompt without a word.

    def build(self, request: ModelRequest) -> ApiRequest:
        refuse_others(self.name, request.options, request.options.keys() - {"tool_choice"})
        if (effort := self.effort(request.options)) in ("minimal", "xhigh"):
            raise self.unsupported(f'the effort "{effort}"', 'Use "low", "medium" or "high".')
        parts = [p for item in request.items if isinstance(item, MessageItem) for p in item.content]
        if any(isinstance(part, Pdf) for part in parts):
            raise takes_no_pdf(self.name)
        if any(isinstance(part, Image) and not part.inline() for part in parts):
            raise self.unsupported("an image's web address", "Send it as a data: URL.")
        tools = [tool._replace(schema=_as_it_keeps(inlined(tool.schema))) for tool in request.tools]
        path, body, _ = super().build(request._replace(tools=tools, must_call=False))
        if request.must_call:  # It ignores `tool_choice`.
            form = {"type": "json_schema", "json_schema": {"schema": _any_call(request)}}
            body.setdefault("response_format", form)
        return ApiRequest(f"/v1{path}", body)


class OllamaNative(OllamaV1):
    stream_type = "ndjson"

    def build(self, request: ModelRequest) -> ApiRequest:
        chat = super().build(request).body
        options = {name: chat.pop(name, None) for name in _OPTIONS}
        options["num_predict"] = chat.pop("max_completion_tokens", chat.pop("max_tokens", None))
        if isinstance(options["stop"], str):
            options["stop"] = [options["stop"]]
        form, effort = chat.pop("response_format", None), chat.pop("reasoning_effort", None)
        effort = dig(chat.pop("reasoning", None), "effort") or effort
        if dig(form, "type") == "json_object":
            chat.setdefault("format", "json")
        chat.pop("stream_options", None)
        body = {
            "stream": False,
            "truncate": False,  # Refuse a prompt that is too long.
            "shift": False,  # Stop when the window is full, rather than forget the prompt.
            "format": dig(form, "json_schema", "schema"),
            "think": effort != "none" and effort,
            **chat,
            "messages": list(_messages(chat["messages"])),
            "options": present(**options) | (chat.get("options") or {}),
        }
        return ApiRequest("/api/chat", present(**body))

    def read(self, body: Json) -> ModelReply:
        whole = body if "choices" in body else _as_chat(body, "message")
        return super().read(whole)._replace(id=f"ollama-{os.urandom(6).hex()}")

    def split(self, chunks: Iterable[bytes]) -> Iterator[str]:
        return split_lines(chunks)

    def assemble(self, events: Iterator[Json], emit: Emit) -> Json:
        numbers = itertools.count()

        def as_chunk(event: Json) -> Json:
            for call in dig(event, "message", "tool_calls") or ():
                call["index"] = next(numbers)  # Each comes whole.
            return _as_chat(event, "delta")

        return super().assemble(map(as_chunk, events), emit)


def _as_it_keeps(schema: Any) -> Any:
    """It shows the model only a few keywords of a tool's schema, so the rest go into words."""
    if not isinstance(schema, dict):
        return list(map(_as_it_keeps, schema)) if isinstance(schema, list) else schema
    kept = in_words(dict(schema), schema.keys() - _KEPT)
    if "properties" in kept:
        kept["properties"] = {name: _as_it_keeps(each) for name, each in kept["properties"].items()}
    return kept | {key: _as_it_keeps(kept[key]) for key in ("items", "anyOf") if key in kept}


def _any_call(request: ModelRequest) -> Json:
    """The schema of a call of any of the tools, written as text."""
    definitions = {
        f"tool{number}": as_definition(tool.schema, f"tool{number}")
        for number, tool in enumerate(request.tools)
    }
    calls = [
        {"name": {"const": tool.name}, "arguments": {"$ref": f"#/$defs/{place}"}}
        for tool, place in zip(request.tools, definitions, strict=True)
    ]
    return {"anyOf": [object_schema(call, list(call)) for call in calls], "$defs": definitions}


def _messages(messages: list[Json]) -> Iterator[Json]:
    names = {}
    for message in messages:
        role, content = message["role"], message["content"]
        if isinstance(content, list):  # A message for each part keeps an image in its place.
            for part in content:
                url = dig(part, "image_url", "url")
                images = [url.partition(",")[2]] if url else []
                yield present(role=role, content=part.get("text", ""), images=images)
            continue
        calls = []
        for call in message.get("tool_calls", ()):
            names[call["id"]] = name = call["function"]["name"]
            arguments = parse(call["function"]["arguments"])
            calls.append({"id": call["id"], "function": {"name": name, "arguments": arguments}})
        yield present(
            role=role,
            content=content,
            thinking=message.get("reasoning"),
            tool_calls=calls,
            tool_call_id=message.get("tool_call_id"),
            tool_name=names.get(message.get("tool_call_id")),
        )


def _as_chat(reply: Json, key: str) -> Json:
    message = dict(reply.get("message") or {}) if key == "delta" else dict(reply["message"])
    message["reasoning"] = message.pop("thinking", None)
    reason = reply.get("done_reason", "stop") if reply.get("done") else None
    if key == "message" and not reason:
        raise ValueError("The reply is not done")
    usage = present(
        prompt_tokens=reply.get("prompt_eval_count"), completion_tokens=reply.get("eval_count")
    )
    choice = {key: message, "finish_reason": reason}
    return {"model": reply.get("model"), "choices": [choice], "usage": usage}
