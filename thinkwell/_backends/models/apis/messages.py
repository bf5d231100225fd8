"""Anthropic's Messages API."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from thinkwell._backends.seam import ToolSpec
from thinkwell._backends.unsupported import cache_hint, cannot_honour, refuse_detail, refuse_others
from thinkwell._schema.references import has_plain_keys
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
    Unfinished,
    arguments_object,
    ask_for_format,
    by_role,
    calls_by_id,
    described,
    finished,
    present,
    text,
)
from .strict import for_anthropic

_VERSION, _VERSION_WITH_TEMPERATURE = "2026-10-21", "2023-06-01"
# A longer reply may outlast a silent connection, so it has to be streamed.
_MOST_UNSTREAMED_TOKENS = 21_333
_DEFAULT_MAX_TOKENS = 20_000
#: Our own key in a call that is kept, for the container that its reply came with.
_CONTAINER = "thinkwell_container"
_LACKING = {"continuation_token", "previous_response_id"}
_STOP_REASONS = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "pause_turn": "paused",
    "refusal": "refusal",
    "schema_enforcement_failed": "malformed",
}
# For each kind of delta, the key that holds its piece.
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_LEAST_BUDGET, _DEFAULT_BUDGET = 1024, 4096


class Claude:
    """What each generation takes. A name that has no version is taken for the newest."""

    def __init__(self, name: str) -> None:
        self._name = name
        found = re.search(r"claude-(?:[a-z]+-)?(\d)(?:-(\d)(?!\d))?", name)
        self._version = (int(found[1]), int(found[2] or 0)) if found else (9, 9)
        self._always_thinks = bool(re.search("fable|mythos|opus-5-[5-9]|sonnet-5-[6-9]", name))
        #: Whether replayed thinking is checked against everything before it.
        self.binds_thinking = bool(found) and self._version > (5, 0)
        # Another vendor's model behind this API has the last word itself.
        self._is_known = bool(found)

    def thinking(self, options: Options) -> tuple[Json | None, str | None]:
        """The `thinking` field and the effort."""
        given = options.get("thinking")
        if not given or not given["enabled"]:
            return None, None
        effort, budget = given.get("effort"), given.get("budget_tokens")
        if effort == "none" or budget == 0:
            return self._no_thinking(), None
        if effort == "minimal":
            raise cannot_honour(self._name, 'the effort "minimal"', 'Use "low".')
        if effort and self._version < (4, 6) and "opus-4-5" not in self._name:
            raise cannot_honour(self._name, "an effort", "Give thinking a budget_tokens instead.")
        if budget is None and self._version >= (4, 6):
            return {"type": "adaptive", "display": "summarized"}, effort
        if self._is_known and self._version > (4, 6):
            raise cannot_honour(
                self._name, "a thinking budget", 'Give an effort, as in thinking="high".'
            )
        budget = budget or _DEFAULT_BUDGET
        if not _LEAST_BUDGET <= budget < options.get("max_output_tokens", budget + 1):
            cure = f"Give one of at least {_LEAST_BUDGET}, and below max_output_tokens."
            raise cannot_honour(self._name, f"a thinking budget of {budget}", cure)
        return {"type": "enabled", "budget_tokens": budget, "display": "summarized"}, effort

    def check(self, options: Options, thinking_type: str | None) -> None:
        if "temperature" in options:
            if self._is_known and self._version > (4, 6):
                raise cannot_honour(self._name, "temperature")
            if thinking_type in ("adaptive", "enabled") or options["temperature"] > 1:
                raise cannot_honour(self._name, "a temperature above 1, or with thinking")
        if options.get("tool_choice", "auto") != "auto":
            is_refused = self.binds_thinking and "haiku" not in self._name
            if is_refused or thinking_type == "enabled":
                raise cannot_honour(
                    self._name, "a forced tool_choice", "Ask for the tool in the prompt."
                )

    def native_tools(self) -> dict[str, Json]:
        versions = {"web_search": "20260318", "web_fetch": "20260318", "code_execution": "20260521"}
        if self._version < (4, 6):
            versions = {
                "web_search": "20250305",
                "web_fetch": "20250910",
                "code_execution": "20250825",
            }
        return {name: {"type": f"{name}_{date}", "name": name} for name, date in versions.items()}

    def _no_thinking(self) -> Json:
        if self._always_thinks:
            raise cannot_honour(self._name, 'the effort "none"', 'It always thinks. Use "low".')
        return {"type": "between_tools" if "sonnet-5-5" in self._name else "disabled"}


class Messages(Api):
    name = "Anthropic"
    windows = ((r"claude-(3|\w+-4(-[0-5]|-20|$))", 200_000), ("", 1_000_000))

    def json_hint(self, request: ModelRequest) -> str:
        return "" if self._format(request.options) else ask_for_format(request.options)

    def build(self, request: ModelRequest) -> ApiRequest:
        options, model = request.options, Claude(request.model)
        refuse_others(self.name, options, options.keys() - _LACKING)
        extras = dict(options.get("vendor_options", {}))
        betas = list(extras.pop("betas", ()))
        thinking, effort = model.thinking(options)
        model.check(options, dig(thinking, "type"))
        items = request.items
        if request.is_edited and model.binds_thinking and any(i.type == "reasoning" for i in items):
            # Thinking is signed together with what came before it, which has since changed.
            if dig(thinking, "type") in (None, "adaptive"):
                binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
                thinking = {"type": "adaptive", **(thinking or {}), **binding}
                betas.append("thinking-binding-controls-2026-08-01")
            else:
                items = [item for item in items if item.type != "reasoning"]

        native = options.get("native_tools", ())
        servers = [_server(tool) for tool in native if tool["capability"] == "remote_mcp"]
        betas += ["mcp-client-2025-11-20"] if servers else []
        for tool in request.tools:
            if not has_plain_keys(tool.schema):
                cure = "Name them with ASCII letters, digits, _ and -, or use run() or a plan."
                raise self.unsupported(f"the parameters of the tool {tool.name}", cure)
        tools = [_function(tool, tool.name == request.answer_tool) for tool in request.tools]
        tools += [self._native_tool(tool, model) for tool in native]
        pairs = [pair for item in items for pair in self._blocks(item)]
        if request.shared_items and (mark := self._caching(options)):  # Each is one block.
            pairs[request.shared_items - 1][1]["cache_control"] = mark
        pairs = [pair for pair in pairs if pair[1].get("text", "x").strip()]  # It refuses blanks.
        budget = dig(thinking, "budget_tokens") or 0
        body = {
            "model": request.model,
            "max_tokens": options.get("max_output_tokens", budget + _DEFAULT_MAX_TOKENS),
            "system": self._system(request),
            "messages": [{"role": role, "content": blocks} for role, blocks in by_role(pairs)],
            "tools": tools,
            "tool_choice": _tool_choice(options) if tools else None,
            "mcp_servers": servers,
            "container": self._pending_container(items),
            "temperature": options.get("temperature"),
            "thinking": thinking,
            "output_config": present(
                effort=extras.pop("effort", effort), format=self._format(options)
            ),
            "cache_control": self._caching(options),
        }
        body = finished(body, extras)
        if request.streams or body["max_tokens"] > _MOST_UNSTREAMED_TOKENS:
            body["stream"] = True
        is_sampled = body.keys() & {"temperature", "top_p", "top_k"}
        headers = {"anthropic-version": _VERSION_WITH_TEMPERATURE if is_sampled else _VERSION}
        headers |= {"anthropic-beta": ",".join(betas)} if betas else {}
        return ApiRequest("/v1/messages", body, headers)

    def read(self, body: Json) -> ModelReply:
        stop_reason = _STOP_REASONS.get(body["stop_reason"], "end_turn")
        output = [] if stop_reason == "malformed" else [self._output(b) for b in body["content"]]
        container = dig(body, "container", "id")
        for item in output if container else ():
            if isinstance(item, FunctionCall) and item.original:
                item.original.payload[_CONTAINER] = container
        used = body.get("usage") or {}
        cached, writes = (
            used.get("cache_read_input_tokens"),
            used.get("cache_creation_input_tokens"),
        )
        read = total(used.get("input_tokens"), cached, writes)
        usage = request_usage(used, read, cached, used.get("output_tokens"), writes)
        return ModelReply(text(body["id"]), body.get("model"), output, stop_reason, usage)

    def assemble(self, events: Iterator[Json], emit: Emit) -> Json:
        whole: Json = {}
        blocks: dict[int, Json] = {}
        pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            match event["type"]:
                case "content_block_delta":
                    block, delta = blocks[event["index"]], event["delta"]
                    if key := _PIECES.get(delta["type"]):
                        pieces[event["index"], key].append(text(delta[key]))
                        _emit_piece(block, key, delta[key], emit)
                    elif delta["type"] == "citations_delta":
                        block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
                case "content_block_start":
                    block = blocks[event["index"]] = event["content_block"]
                    if block["type"] == "tool_use":
                        emit(CallStart(block["id"], block["name"]))
                case "message_start":
                    whole = event["message"]
                case "message_delta":
                    used = (whole.get("usage") or {}) | present(**event.get("usage") or {})
                    whole |= {**event["delta"], "usage": used}
                case "message_stop":
                    break
        else:
            raise Unfinished
        for (index, key), parts in pieces.items():
            if key != "partial_json":
                blocks[index][key] = "".join(parts)
            elif any(parts):
                blocks[index]["input"] = parse_arguments("".join(parts))
        return {**whole, "content": list(blocks.values())}

    def _pending_container(self, items: Sequence[Item]) -> object:
        """Code that the vendor runs waits there for the results of the last calls."""
        if not (items and isinstance(last := items[-1], FunctionCallOutput)):
            return None
        call = calls_by_id(items).get(last.call_id)
        return call and dig(self.kept(call), _CONTAINER)

    def _blocks(self, item: Item) -> Iterator[tuple[str, Json]]:
        if isinstance(item, MessageItem) and not self.kept(item):
            yield from ((item.role, self._part(part)) for part in item.content)
        elif isinstance(item, FunctionCallOutput):
            result = {
                "tool_use_id": item.call_id,
                "content": item.output,
                "is_error": item.is_error,
            }
            yield "user", {"type": "tool_result", **result}
        elif isinstance(item, FunctionCall):
            call = {"id": item.call_id, "name": item.name, "input": arguments_object(item)}
            block = {**(self.kept(item) or {}), "type": "tool_use", **call}
            block.pop(_CONTAINER, None)
            yield "assistant", block
        elif kept := self.kept(item):
            yield "assistant", kept

    def _part(self, part: ContentPart) -> Json:
        if isinstance(part, Text):
            return {"type": "text", "text": part.text}
        if isinstance(part, Pdf):
            source = {"type": "base64", "media_type": PDF, "data": part.data}
            return {"type": "document", "source": source, "title": part.name}
        refuse_detail(self.name, part)
        source = {"type": "url", "url": part.image_url}
        if inline := part.inline():
            source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
        return {"type": "image", "source": source}

    def _output(self, block: Json) -> Item:
        original = self.keep(block)
        match block["type"]:
            case "text":
                return model_says(text(block["text"]), original)
            case "thinking" | "redacted_thinking":
                return Reasoning(text(block.get("thinking", "")), original)
            case "tool_use":
                return function_call(
                    text(block["id"]), text(block["name"]), block["input"], original
                )
        return NativeToolCall(block.get("name") or block["type"], original)

    def _format(self, options: Options) -> Json | None:
        form = options.get("response_format")
        if not form or "schema" not in form or form.get("strict") is False:
            return None
        if schema := for_anthropic(described(form)):
            return {"type": "json_schema", "schema": schema}
        if form.get("strict"):
            cure = "Leave out strict: the reply is checked against the schema either way."
            raise self.unsupported(
                "strict with a map, a tuple, recursion or an untyped value", cure
            )
        return None

    def _native_tool(self, tool: NativeTool, model: Claude) -> Json:
        if tool["capability"] != "remote_mcp":
            return self.native_tool(tool, model.native_tools())
        options = dict(tool["options"])
        toolset = {"type": "mcp_toolset", "mcp_server_name": options["name"]}
        if (allowed := options.get("allowed_tools")) is not None:
            toolset["default_config"] = {"enabled": False}
            toolset["configs"] = {name: {"enabled": True} for name in allowed}
        return toolset

    def _system(self, request: ModelRequest) -> list[Json] | str | None:
        """The vendor caches only up to a mark, and the request's own mark is after the item."""
        if request.has_preamble and (mark := self._caching(request.options)):
            return [{"type": "text", "text": request.instructions, "cache_control": mark}]
        return request.instructions

    def _caching(self, options: Options) -> Json | None:
        hint = cache_hint(self.name, options, ("mode", "ttl"))
        ttl = {"short": "5m", "extended": "1h"}.get(dig(hint, "ttl"))
        return hint and present(type="ephemeral", ttl=ttl)


def _function(tool: ToolSpec, is_answer: bool) -> Json:
    # The limits on strict schemas hold for a request as a whole, so the answer's gets them all.
    strict = for_anthropic(tool.schema) if is_answer else None
    entry = {
        "name": tool.name,
        "description": tool.description,
        "input_schema": strict or tool.schema,
    }
    return {**entry, "strict": True} if strict else entry


def _tool_choice(options: Options) -> Json | None:
    choice = options.get("tool_choice")
    if name := chosen_tool(options):
        return {"type": "tool", "name": name}
    return {"type": "any" if choice == "required" else "auto"} if choice else None


def _server(tool: NativeTool) -> Json:
    options = {key: value for key, value in tool["options"].items() if key != "allowed_tools"}
    token = options.pop("authorization", None)
    return present(type="url", authorization_token=token) | options


def _emit_piece(block: Json, key: str, piece: str, emit: Emit) -> None:
    if key == "text":
        emit(Message(piece))
    elif key == "thinking":
        emit(Thought(piece))
    elif block["type"] == "tool_use" and piece:
        emit(ArgumentsDelta(block["id"], piece))
