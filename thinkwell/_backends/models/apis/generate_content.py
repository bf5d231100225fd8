"""Google's older generateContent API, which alone takes a thinking budget."""

import base64
import itertools
import mimetypes
import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote, urlsplit

from thinkwell._backends.unsupported import cache_hint, cannot_honour, refuse_detail, refuse_others
from thinkwell._util.json import Json, dig, to_text
from thinkwell._values.backend_options import NativeTool, Options, chosen_tool
from thinkwell._values.events import Message, Thought
from thinkwell._values.items import (
    PDF,
    ContentPart,
    FunctionCall,
    FunctionCallOutput,
    Image,
    Item,
    MessageItem,
    NativeToolCall,
    Original,
    Pdf,
    Reasoning,
    Text,
    function_call,
    model_says,
)
from thinkwell._values.response import ArgumentsDelta, CallStart
from thinkwell._values.usage import request_usage, total

from ..provider import Emit, ModelReply, ModelRequest, new_call_id
from .api import (
    Api,
    ApiRequest,
    Failed,
    Unfinished,
    arguments_object,
    by_role,
    calls_by_id,
    described,
    finished,
    present,
    text,
)

#: Gemini refuses an unsigned call. This stands for the signature of one from elsewhere.
NO_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()
REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_NATIVE_TOOLS = {
    "web_search": "googleSearch",
    "web_fetch": "urlContext",
    "code_execution": "codeExecution",
}
_STOP_REASONS = {
    "STOP": "end_turn",
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "max_tokens"),
    **dict.fromkeys(REFUSALS, "refusal"),
    "MALFORMED_FUNCTION_CALL": "malformed",
}
#: Version 3.6 and later. A name that has no version is taken for the newest.
_IGNORES_TEMPERATURE = re.compile(r"gemini-(?![12]|3(\.[0-5])?(-|$))")


class GoogleStyle(Api):
    """What Google's two APIs have in common."""

    windows = (("gemma", 262_144), ("", 1_000_000))
    bad_key_mark = "API key not valid"

    def authorize(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def version(self, model: str) -> str:
        usual = "v1beta" if model.endswith("-latest") else "v1"
        version = self.env.get("GOOGLE_GENAI_API_VERSION") or usual
        return "v1beta" if version == "beta" else version

    def check(self, request: ModelRequest) -> None:
        cache_hint(self.name, request.options, ("mode",))  # It caches by itself, in its own way.
        if "temperature" in request.options and _IGNORES_TEMPERATURE.search(request.model):
            raise cannot_honour(request.model, "temperature")

    def media_type(self, image: Image) -> str | None:
        refuse_detail(self.name, image)
        inline = image.inline()
        return inline[0] if inline else mimetypes.guess_type(urlsplit(image.image_url).path)[0]


class GenerateContent(GoogleStyle):
    name = "Google with a thinking budget"

    def build(self, request: ModelRequest) -> ApiRequest:
        options, form = request.options, request.options.get("response_format")
        self.check(request)
        refuse_others(self.name, options, options.keys() - {"previous_response_id"})
        functions = [
            {"name": name, "description": description, "parametersJsonSchema": schema}
            for name, description, schema in request.tools
        ]
        tools: list[Json] = [{"functionDeclarations": functions}] if functions else []
        tools += map(self._native_tool, options.get("native_tools", ()))
        contents = by_role(self._parts(request.items))
        body = {
            "systemInstruction": present(
                parts=request.instructions and [{"text": request.instructions}]
            ),
            "contents": [{"role": role, "parts": parts} for role, parts in contents],
            "tools": tools,
            "toolConfig": present(
                functionCallingConfig=_tool_choice(options) if tools else None,
                includeServerSideToolInvocations=bool(functions and tools[1:]) or None,
            ),
            "continuationToken": options.get("continuation_token"),
            "generationConfig": present(
                temperature=options.get("temperature"),
                maxOutputTokens=options.get("max_output_tokens"),
                responseMimeType=form and "application/json",
                responseJsonSchema=form and described(form),
                thinkingConfig=self._thinking(options),
            ),
        }
        method = "streamGenerateContent?alt=sse" if request.streams else "generateContent"
        model = quote(request.model.removeprefix("models/"), safe="")
        path = f"/{self.version(request.model)}/models/{model}:{method}"
        return ApiRequest(path, finished(body, options.get("vendor_options", {})))

    def read(self, body: Json) -> ModelReply:
        if dig(body, "promptFeedback", "blockReason"):
            candidate: Json = {"finishReason": "SAFETY"}
        else:
            candidate = body["candidates"][0]
        reason = candidate["finishReason"]
        if not (stop_reason := _STOP_REASONS.get(reason.removeprefix("IMAGE_"))):
            raise Failed(f"it finished with {reason}. {candidate.get('finishMessage', '')}")
        parts = [] if stop_reason == "malformed" else dig(candidate, "content", "parts") or ()
        # These hold the sources. They are no part of the content, so no API is sent them.
        sources = [
            NativeToolCall(key, Original("", candidate[key]))
            for key in ("groundingMetadata", "urlContextMetadata", "citationMetadata")
            if candidate.get(key)
        ]
        used = body.get("usageMetadata") or {}
        read = total(used.get("promptTokenCount"), used.get("toolUsePromptTokenCount"))
        written = total(used.get("candidatesTokenCount"), used.get("thoughtsTokenCount"))
        return ModelReply(
            str(body.get("responseId", "")),
            body.get("modelVersion"),
            [*sources, *map(self._output, parts)],
            stop_reason,
            request_usage(used, read, used.get("cachedContentTokenCount"), written),
            candidate.get("continuationToken"),
        )

    def assemble(self, events: Iterator[Json], emit: Emit) -> Json:
        whole: Json = {}
        candidate: Json = {}
        parts: list[Json] = []
        for event in events:
            whole |= event
            for news in (event.get("candidates") or ())[:1]:
                candidate |= news
                for part in dig(news, "content", "parts") or ():
                    parts.append(part)
                    _emit_part(part, emit)
        if not candidate.get("finishReason") and not dig(whole, "promptFeedback", "blockReason"):
            raise Unfinished
        return {**whole, "candidates": [{**candidate, "content": {"parts": list(_joined(parts))}}]}

    def _thinking(self, options: Options) -> Json:
        thinking = options["thinking"]
        budget = thinking.get("budget_tokens", 0)
        if budget and "effort" in thinking:
            raise self.unsupported("an effort as well", "Give one of the two.")
        return present(thinkingBudget=budget, includeThoughts=True if budget else None)

    def _parts(self, items: Sequence[Item]) -> Iterator[tuple[str, Json]]:
        calls = calls_by_id(items)
        for item in items:
            if kept := self.kept(item):
                yield "model", kept
            elif isinstance(item, MessageItem):
                role = "user" if item.role == "user" else "model"
                yield from ((role, self._part(part)) for part in item.content)
            elif isinstance(item, FunctionCall):
                call = {"id": item.call_id, "name": item.name, "args": arguments_object(item)}
                yield "model", {"functionCall": call, "thoughtSignature": NO_SIGNATURE}
            elif isinstance(item, FunctionCallOutput):
                result = {"error" if item.is_error else "output": item.output}
                reply = {"id": item.call_id, "name": calls[item.call_id].name, "response": result}
                yield "user", {"functionResponse": reply}

    def _part(self, part: ContentPart) -> Json:
        if isinstance(part, Text):
            return {"text": part.text}
        if isinstance(part, Pdf):
            return {"inlineData": {"mimeType": PDF, "data": part.data}}
        if inline := part.inline():
            return {"inlineData": {"mimeType": self.media_type(part), "data": inline[1]}}
        return {"fileData": present(mimeType=self.media_type(part), fileUri=part.image_url)}

    def _output(self, part: Json) -> Item:
        if "functionCall" in part:
            call = _with_id(part["functionCall"])
            arguments = call.get("args", {})
            return function_call(text(call["id"]), text(call["name"]), arguments, self.keep(part))
        if "text" in part:
            said = Reasoning if part.get("thought") else model_says
            return said(text(part["text"]), self.keep(part))
        return NativeToolCall(min(part, default="part"), self.keep(part))

    def _native_tool(self, tool: NativeTool) -> Json:
        options = self.native_tool(tool, {capability: {} for capability in _NATIVE_TOOLS})
        return {_NATIVE_TOOLS[tool["capability"]]: options}


def _with_id(call: Json) -> Json:
    call.setdefault("id", new_call_id())
    return call


def _emit_part(part: Json, emit: Emit) -> None:
    if "functionCall" in part:
        call = _with_id(part["functionCall"])
        emit(CallStart(call["id"], call["name"]))
        emit(ArgumentsDelta(call["id"], to_text(call.get("args", {}))))
    elif part.get("text"):
        emit((Thought if part.get("thought") else Message)(text(part["text"])))


def _joined(parts: list[Json]) -> Iterator[Json]:
    """Join each run of bare pieces of text. A part with a signature has to stay as it is."""

    def kind(part: Json) -> bool | None:
        is_bare = "text" in part and part.keys() <= {"text", "thought"}
        return bool(part.get("thought")) if is_bare else None

    for is_thought, run in itertools.groupby(parts, kind):
        if is_thought is None:
            yield from run
        else:
            yield present(text="".join(part["text"] for part in run), thought=is_thought or None)


def _tool_choice(options: Options) -> Json | None:
    choice = options.get("tool_choice")
    if name := chosen_tool(options):
        return {"mode": "ANY", "allowedFunctionNames": [name]}
    return {"mode": "ANY" if choice == "required" else "AUTO"} if choice else None
