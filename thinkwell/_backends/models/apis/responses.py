"""OpenAI's Responses API."""

import re
from collections.abc import Iterator

from thinkwell._backends.unsupported import cache_hint, refuse_others
from thinkwell._util.json import Json, as_text, dig
from thinkwell._values.backend_options import NativeTool, Options, chosen_tool
from thinkwell._values.events import Message, Thought
from thinkwell._values.items import (
    ContentPart,
    FunctionCall,
    FunctionCallOutput,
    Item,
    MessageItem,
    NativeToolCall,
    Pdf,
    Reasoning,
    Text,
    function_call,
    model_says,
)
from thinkwell._values.response import ArgumentsDelta, CallStart
from thinkwell._values.usage import request_usage

from ..provider import Emit, ModelReply, ModelRequest
from .api import ApiRequest, Failed, Unfinished, finished, present, text
from .openai import CACHE_COUNTS, OpenAIStyle, function, output_text

_NATIVE_TOOLS: dict[str, Json] = {
    "web_search": {"type": "web_search"},
    "code_execution": {"type": "code_interpreter", "container": {"type": "auto"}},
    "file_search": {"type": "file_search"},
    "remote_mcp": {"type": "mcp", "require_approval": "never"},
}
_REASONS_BY_DEFAULT = re.compile(r"(o\d|gpt-5(-|$)|gpt-5\.[5-9]|gpt-[6-9])(?!.*chat)")
_HAS_CACHE_OPTIONS = re.compile(r"gpt-(5\.[6-9]|[6-9])")


class Responses(OpenAIStyle):
    name = "OpenAI"
    windows = (
        ("gpt-4o", 128_000),
        (r"o\d", 200_000),
        (r"gpt-5(\.[1-3])?(-|$)|gpt-5\.4-(mini|nano)", 272_000),  # Of 400,000, the rest is output.
        ("", 1_000_000),
    )

    def build(self, request: ModelRequest) -> ApiRequest:
        options = request.options
        refuse_others(self.name, options, options.keys() - {"continuation_token"})
        effort, choice = self.effort(options), options.get("tool_choice")
        reasons = effort != "none" if effort else _REASONS_BY_DEFAULT.match(request.model)
        if "temperature" in options and reasons:
            cure = 'Leave it out, or pass thinking="none".'
            raise self.unsupported("temperature while it reasons", cure)
        tools = [{"type": "function", **function(tool)} for tool in request.tools]
        tools += map(self._native_tool, options.get("native_tools", ()))
        if name := chosen_tool(options):
            choice = {"type": "function", "name": name}
        instructions, items = request.instructions, [*filter(None, map(self._input, request.items))]
        if request.has_preamble and _caches_at_breakpoints(request):
            instructions, items = None, _with_breakpoint(request, items)
        body = {
            "model": request.model,
            "instructions": instructions,
            "input": items,
            "tools": tools,
            "tool_choice": choice if tools else None,
            "temperature": options.get("temperature"),
            "max_output_tokens": options.get("max_output_tokens"),
            "previous_response_id": options.get("previous_response_id"),
            "text": present(format=self._format(options)),
            "reasoning": present(
                effort=effort, summary=None if effort in (None, "none") else "auto"
            ),
            "stream": request.streams or None,
            **self._caching(request),
        }
        return ApiRequest("/responses", finished(body, options.get("vendor_options", {})))

    def read(self, body: Json) -> ModelReply:
        if body.get("status") not in ("completed", "incomplete", None):
            raise Failed(body.get("error") or f"the response is {body['status']}")
        parts = [p for item in body["output"] if item["type"] == "message" for p in item["content"]]
        reason = dig(body, "incomplete_details", "reason")
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            stop_reason = "refusal"
        else:
            stop_reason = "max_tokens" if body.get("status") == "incomplete" else "end_turn"
        used = body.get("usage") or {}
        read, written = used.get("input_tokens"), used.get("output_tokens")
        cached, writes = (dig(used, "input_tokens_details", key) for key in CACHE_COUNTS)
        usage = request_usage(used, read, cached, written, writes)
        output = [self._output(item) for item in body["output"]]
        finals = [
            item.text
            for item, sent in zip(output, body["output"], strict=True)
            if isinstance(item, MessageItem) and sent.get("phase") != "commentary"
        ]
        id, last = text(body["id"]), "".join(finals[-1:])
        return ModelReply(id, body.get("model"), output, stop_reason, usage, last_message=last)

    def assemble(self, events: Iterator[Json], emit: Emit) -> Json:
        call_ids, items = {}, []
        for event in events:
            match event["type"]:
                case "response.output_text.delta" | "response.refusal.delta":
                    emit(Message(text(event["delta"])))
                case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                    emit(Thought(text(event["delta"])))
                case "response.reasoning_summary_part.added" if event["summary_index"]:
                    emit(Thought("\n\n"))
                case "response.output_item.added" if event["item"]["type"] == "function_call":
                    call_ids[event["output_index"]] = event["item"]["call_id"]
                    emit(CallStart(event["item"]["call_id"], event["item"]["name"]))
                case "response.function_call_arguments.delta":
                    emit(ArgumentsDelta(call_ids[event["output_index"]], text(event["delta"])))
                case "response.output_item.done":
                    items.append(event["item"])
                case "response.completed" | "response.incomplete" | "response.failed":
                    whole = event["response"]
                    break
                case "error":
                    raise Failed(event)
        else:
            raise Unfinished
        # The finished items have the whole of the encrypted reasoning.
        is_all_there = len(items) >= len(whole.get("output") or ())
        return {**whole, "output": items if is_all_there else whole["output"]}

    def _input(self, item: Item) -> Json | None:
        if kept := self.kept(item):
            return kept
        if isinstance(item, MessageItem):
            content = item.text if item.role == "assistant" else [_part(p) for p in item.content]
            return {"type": "message", "role": item.role, "content": content}
        if isinstance(item, FunctionCall):
            call = {
                "call_id": item.call_id,
                "name": item.name,
                "arguments": as_text(item.arguments),
            }
            return {"type": item.type, **call}
        if isinstance(item, FunctionCallOutput):
            return {"type": item.type, "call_id": item.call_id, "output": output_text(item)}
        return None

    def _output(self, item: Json) -> Item:
        original = self.keep(item)
        match item["type"]:
            case "message":
                said = (part.get("text") or part.get("refusal") or "" for part in item["content"])
                return model_says("".join(said), original)
            case "reasoning":
                parts = item.get("summary") or item.get("content") or ()
                return Reasoning("\n\n".join(part["text"] for part in parts), original)
            case "function_call":
                id, name = text(item["call_id"]), text(item["name"])
                return function_call(id, name, item["arguments"], original)
        return NativeToolCall(item["type"], original)

    def _format(self, options: Options) -> Json | None:
        form = options.get("response_format")
        if not form or "schema" not in form:
            return dict(form) if form else None
        named = self.named_schema(form)
        return named and {"type": "json_schema", **named}

    def _native_tool(self, tool: NativeTool) -> Json:
        entry = self.native_tool(tool, _NATIVE_TOOLS)
        if tool["capability"] == "remote_mcp":
            entry |= {"server_label": entry.pop("name"), "server_url": entry.pop("url")}
        return entry

    def _caching(self, request: ModelRequest) -> Json:
        hint = cache_hint(self.name, request.options, ("mode", "ttl", "key"))
        if not hint:  # With no breakpoint, this is how its caching is turned off.
            is_off = _HAS_CACHE_OPTIONS.match(request.model) and not _caches_at_breakpoints(request)
            return {"prompt_cache_options": {"mode": "explicit"}} if is_off else {}
        fields: Json = {"prompt_cache_key": hint.get("key")}
        if "ttl" in hint and _HAS_CACHE_OPTIONS.match(request.model):
            ttl = "30m" if hint["ttl"] == "short" else "12h"
            fields["prompt_cache_options"] = {"mode": "implicit", "ttl": ttl}
        elif hint.get("ttl") == "short" and request.model.startswith("gpt-5.5"):
            if hint.get("strict"):
                raise self.unsupported("a short ttl on this model", "Leave out that, or strict.")
        elif "ttl" in hint:
            fields["prompt_cache_retention"] = "in_memory" if hint["ttl"] == "short" else "24h"
        return fields


def _caches_at_breakpoints(request: ModelRequest) -> bool:
    is_off = dig(request.options, "prompt_cache", "mode") == "off"
    return bool(_HAS_CACHE_OPTIONS.match(request.model)) and not is_off


def _with_breakpoint(request: ModelRequest, items: list[Json]) -> list[Json]:
    """By itself it caches only at the last message, so each item would pay to write, and never hit.

    Neither the instructions nor an answer can have a breakpoint, so those become a message.
    """
    instructions = [{"type": "input_text", "text": request.instructions}]
    items = [{"type": "message", "role": "developer", "content": instructions}, *items]
    last_shared = items[max(0, request.shared_items - 1)]
    last_shared["content"][-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return items


def _part(part: ContentPart) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, Pdf):
        return {"type": "input_file", "filename": part.name, "file_data": part.url}
    return {"type": "input_image", "image_url": part.image_url, "detail": part.detail or "auto"}
