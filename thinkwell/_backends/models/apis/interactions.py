"""Google's Interactions API."""

from collections.abc import Iterator, Sequence

from thinkwell._util.json import Json, dig
from thinkwell._values.backend_options import NativeTool, Options, chosen_tool
from thinkwell._values.events import Message, Thought
from thinkwell._values.items import (
    PDF,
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
    parse_arguments,
)
from thinkwell._values.response import ArgumentsDelta, CallStart
from thinkwell._values.usage import request_usage, total

from ..provider import Emit, ModelReply, ModelRequest
from .api import (
    Api,
    ApiRequest,
    Failed,
    Unfinished,
    arguments_object,
    calls_by_id,
    described,
    finished,
    present,
    text,
)
from .generate_content import NO_SIGNATURE, REFUSALS, GenerateContent, GoogleStyle

_NATIVE_TOOLS: dict[str, Json] = {
    "web_search": {"type": "google_search"},
    "web_fetch": {"type": "url_context"},
    "code_execution": {"type": "code_execution"},
    "file_search": {"type": "file_search"},
    "remote_mcp": {"type": "mcp_server"},
}
_STOP_REASONS = {
    **dict.fromkeys(("completed", "requires_action"), "end_turn"),
    **dict.fromkeys(("incomplete", "budget_exceeded", "requires_continuation"), "max_tokens"),
}


class Interactions(GoogleStyle):
    name = "Google"

    def for_request(self, request: ModelRequest) -> Api:
        """Only the older API has a thinking budget, which is also the way to turn thinking off."""
        thinking = request.options.get("thinking")
        is_budgeted = thinking and ("budget_tokens" in thinking or thinking.get("effort") == "none")
        return GenerateContent(self.env) if is_budgeted else self

    def build(self, request: ModelRequest) -> ApiRequest:
        options, extras = request.options, request.options.get("vendor_options", {})
        self.check(request)
        if (effort := dig(options, "thinking", "effort")) == "max":
            raise self.unsupported('the effort "max"', 'Use "high" or "xhigh".')
        tools: list[Json] = [
            {"type": "function", "name": name, "description": description, "parameters": schema}
            for name, description, schema in request.tools
        ]
        tools += map(self._native_tool, options.get("native_tools", ()))
        stored = None if extras.get("store") is False else request.resumes
        previous = options.get("previous_response_id", stored)
        is_resumed = previous and "continuation_token" in options
        body = {
            "model": request.model,
            "system_instruction": request.instructions,
            "input": None if is_resumed else list(self._steps(request.items)),
            "tools": tools,
            "previous_interaction_id": previous,
            "continuation_token": options.get("continuation_token"),
            "response_format": _format(options),
            "generation_config": present(
                temperature=options.get("temperature"),
                max_output_tokens=options.get("max_output_tokens"),
                tool_choice=_tool_choice(options) if tools else None,
                thinking_level=effort,
                thinking_summaries="auto" if dig(options, "thinking", "enabled") else None,
            ),
            "stream": request.streams or None,
        }
        return ApiRequest(f"/{self.version(request.model)}/interactions", finished(body, extras))

    def checked(self, message: Json) -> Json:
        is_refusal = "error" in message and _is_refusal(message["error"])
        return message if is_refusal else super().checked(message)

    def read(self, body: Json) -> ModelReply:
        steps = [step for step in body.get("steps") or () if step["type"] != "user_input"]
        errors = body.get("errors") or [step["error"] for step in steps if step.get("error")]
        stop_reason = _STOP_REASONS.get(body["status"])
        if stop_reason is None or (errors and stop_reason == "end_turn"):
            if not any(map(_is_refusal, errors)):
                raise Failed(errors or f"the interaction is {body['status']}")
            stop_reason = "refusal"
        used = body.get("usage") or {}
        written = total(used.get("total_output_tokens"), used.get("total_thought_tokens"))
        read = total(used.get("total_input_tokens"), used.get("total_tool_use_tokens"))
        usage = request_usage(used, read, used.get("total_cached_tokens"), written)
        output, token = [self._output(step) for step in steps], body.get("continuation_token")
        return ModelReply(
            str(body.get("id") or ""), body.get("model"), output, stop_reason, usage, token
        )

    def assemble(self, events: Iterator[Json], emit: Emit) -> Json:
        whole: Json = {}
        steps: dict[int, _Step] = {}
        for event in events:
            match event["event_type"]:
                case "step.delta":
                    steps[event["index"]].add(event["delta"], emit)
                case "step.start":
                    steps[event["index"]] = _Step(event["step"], emit)
                case "interaction.created":
                    whole |= present(**event["interaction"])
                case "interaction.completed":
                    whole |= present(**event["interaction"])
                    break
                case "interaction.status_update":
                    whole |= present(**event)
                case "error":
                    whole |= {"status": "failed", "errors": [event.get("error")]}
        # A stream may pause for a tool or a continuation without saying that it is complete.
        if whole.get("status") in (None, "queued", "in_progress"):
            raise Unfinished
        return {**whole, "steps": [step.whole() for step in steps.values()] or whole.get("steps")}

    def _steps(self, items: Sequence[Item]) -> Iterator[Json]:
        calls = calls_by_id(items)
        for item in items:
            if kept := self.kept(item):
                yield kept
            elif isinstance(item, MessageItem):
                kind = "user_input" if item.role == "user" else "model_output"
                yield {"type": kind, "content": [self._part(part) for part in item.content]}
            elif isinstance(item, FunctionCall):
                call = {"id": item.call_id, "name": item.name, "arguments": arguments_object(item)}
                yield {"type": "function_call", **call, "signature": NO_SIGNATURE}
            elif isinstance(item, FunctionCallOutput):
                name = calls[item.call_id].name if item.call_id in calls else None
                result = present(name=name, result=item.output, is_error=item.is_error)
                yield {"type": "function_result", "call_id": item.call_id, **result}

    def _part(self, part: ContentPart) -> Json:
        if isinstance(part, Text):
            return {"type": "text", "text": part.text}
        if isinstance(part, Pdf):
            return {"type": "document", "mime_type": PDF, "data": part.data}
        source = {"data": inline[1]} if (inline := part.inline()) else {"uri": part.image_url}
        return present(type="image", mime_type=self.media_type(part), **source)

    def _output(self, step: Json) -> Item:
        original = self.keep(step)
        match step["type"]:
            case "model_output":
                return model_says(_text_of(step.get("content")), original)
            case "thought":
                return Reasoning(_text_of(step.get("summary")), original)
            case "function_call":
                arguments = step.get("arguments", {})
                return function_call(text(step["id"]), text(step["name"]), arguments, original)
        return NativeToolCall(step["type"], original)

    def _native_tool(self, tool: NativeTool) -> Json:
        entry = self.native_tool(tool, _NATIVE_TOOLS)
        if "vector_store_ids" in entry:
            entry["file_search_store_names"] = entry.pop("vector_store_ids")
        if token := entry.pop("authorization", None):
            entry["headers"] = {**entry.get("headers", {}), "Authorization": f"Bearer {token}"}
        if "allowed_tools" in entry:
            entry["allowed_tools"] = [{"tools": entry["allowed_tools"]}]
        return entry


class _Step:
    """A step of a stream, as its deltas add up."""

    def __init__(self, start: Json, emit: Emit) -> None:
        self._step = start
        self._annotations: list[Json] = []
        self._media: list[Json] = []
        self._texts = [_text_of(start.get("content") or start.get("summary"))]
        if start["type"] == "function_call":
            emit(CallStart(start["id"], start["name"]))
        elif self._texts[0]:
            emit((Thought if start["type"] == "thought" else Message)(self._texts[0]))

    def add(self, delta: Json, emit: Emit) -> None:
        match kind := delta.pop("type"):
            case "text":
                self._texts.append(text(delta["text"]))
                emit(Message(delta["text"]))
            case "thought_summary":
                self._texts.append(_text_of([delta.get("content") or {}]))
                emit(Thought(self._texts[-1]))
            case "arguments_delta":
                self._texts.append(text(delta.get("arguments", "")))
                emit(ArgumentsDelta(self._step["id"], self._texts[-1]))
            case _ if self._step["type"] != "model_output":  # A signature, or a hosted tool's data.
                self._step |= delta
            case "text_annotation_delta":
                self._annotations += delta.get("annotations") or ()
            case _:
                self._media.append({"type": kind, **delta})

    def whole(self) -> Json:
        kind, joined = self._step["type"], "".join(self._texts)
        if not (joined or self._media):
            return self._step
        if kind == "function_call":
            return {**self._step, "arguments": parse_arguments(joined)}
        key = "summary" if kind == "thought" else "content"
        said = [present(type="text", text=joined, annotations=self._annotations)] if joined else []
        return {**self._step, key: [*said, *self._media]}


def _is_refusal(error: object) -> bool:
    """It has no status for one."""
    return any(reason in str(dig(error, "code")).upper() for reason in REFUSALS)


def _text_of(content: list[Json] | None) -> str:
    return "".join(part.get("text", "") for part in content or ())


def _format(options: Options) -> Json | None:
    form = options.get("response_format")
    return form and present(type="text", mime_type="application/json", schema=described(form))


def _tool_choice(options: Options) -> Json | str | None:
    choice = options.get("tool_choice")
    if name := chosen_tool(options):
        return {"allowed_tools": {"mode": "any", "tools": [name]}}
    return ("any" if choice == "required" else "auto") if choice else None
