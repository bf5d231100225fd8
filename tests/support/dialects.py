"""How each model API writes a reply, whole or as events.

A reply is a list of parts: `Say`, `Think` and `Call`, and perhaps a `Stop`.
"""

import itertools
import json
from dataclasses import dataclass, field

numbers = itertools.count(1)
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 40, 20


@dataclass
class Say:
    text: str


@dataclass
class Think:
    text: str
    signature: str = field(default_factory=lambda: f"c2lnbmVk{next(numbers):04d}")


@dataclass
class Call:
    name: str
    arguments: dict
    namespace: str | None = None
    id: str = field(default_factory=lambda: f"call_{next(numbers)}")


@dataclass
class Stop:
    """Ends the reply as "truncated" or "refused"."""

    reason: str


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def ending(parts):
    stops = [part.reason for part in parts if isinstance(part, Stop)]
    return stops[0] if stops else "calls" if any(isinstance(p, Call) for p in parts) else "done"


def content(parts):
    return [part for part in parts if not isinstance(part, Stop)]


class Responses:
    def tools(self, body):
        items = body.get("input") if isinstance(body.get("input"), list) else []
        for tool in itertools.chain(*(holder.get("tools", ()) for holder in [body, *items])):
            for inner in tool.get("tools", [tool]):
                if inner["type"] == "function":
                    yield inner["name"], tool["name"] if inner is not tool else None

    def results(self, body):
        items = body.get("input") if isinstance(body.get("input"), list) else []
        return [item["output"] for item in items if item.get("type") == "function_call_output"]

    def item(self, part, refused):
        id = f"item_{next(numbers)}"
        if isinstance(part, Think):
            summary = [{"type": "summary_text", "text": part.text}]
            signed = {"encrypted_content": part.signature}
            return {"type": "reasoning", "id": id, "summary": summary, **signed}
        if isinstance(part, Call):
            call = {"call_id": part.id, "name": part.name, "arguments": json.dumps(part.arguments)}
            namespace = {"namespace": part.namespace} if part.namespace else {}
            return {"type": "function_call", "id": id, "status": "completed", **call, **namespace}
        text = {"type": "output_text", "text": part.text, "annotations": []}
        said = {"type": "refusal", "refusal": part.text} if refused else text
        message = {"role": "assistant", "phase": "final_answer", "content": [said]}
        return {"type": "message", "id": id, "status": "completed", **message}

    def whole(self, parts):
        truncated = ending(parts) == "truncated"
        return {
            "id": f"resp_{next(numbers)}",
            "object": "response",
            "created_at": 1,
            "model": "m",
            "status": "incomplete" if truncated else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if truncated else None,
            "output": [self.item(part, ending(parts) == "refused") for part in content(parts)],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "input_tokens_details": {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0},
                "output_tokens": OUTPUT_TOKENS,
                "output_tokens_details": {"reasoning_tokens": 5},
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def events(self, parts):
        whole, sequence = self.whole(parts), itertools.count()

        def event(kind, **fields):
            kind = f"response.{kind}"
            return kind, {"type": kind, "sequence_number": next(sequence), **fields}

        yield event("created", response={**whole, "status": "in_progress", "output": []})
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            blank = {"content": [], "arguments": "", "summary": [], "encrypted_content": "partial"}
            begun = {key: blank.get(key, value) for key, value in item.items()}
            yield event("output_item.added", output_index=index, item=begun)
            if item["type"] == "reasoning":
                for half in halves(item["summary"][0]["text"]):
                    yield event("reasoning_summary_text.delta", **at, summary_index=0, delta=half)
            elif item["type"] == "function_call":
                for half in halves(item["arguments"]):
                    yield event("function_call_arguments.delta", **at, delta=half)
            elif "refusal" in (said := item["content"][0]):
                yield event("refusal.delta", **at, content_index=0, delta=said["refusal"])
            else:
                yield event("content_part.added", **at, content_index=0, part={**said, "text": ""})
                for half in halves(said["text"]):
                    yield event("output_text.delta", **at, content_index=0, delta=half, logprobs=[])
            yield event("output_item.done", output_index=index, item=item)
        yield event(whole["status"], response=whole)


class Messages:
    def tools(self, body):
        return [(tool["name"], None) for tool in body.get("tools", ()) if "input_schema" in tool]

    def results(self, body):
        blocks = [
            b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]
        ]
        return [block["content"] for block in blocks if block["type"] == "tool_result"]

    def block(self, part):
        if isinstance(part, Think):
            return {"type": "thinking", "thinking": part.text, "signature": part.signature}
        if isinstance(part, Call):
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        return {"type": "text", "text": part.text}

    def whole(self, parts):
        reasons = {"calls": "tool_use", "truncated": "max_tokens", "refused": "refusal"}
        return {
            "id": f"msg_{next(numbers)}",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-5-6",
            "content": [self.block(part) for part in content(parts)],
            "stop_reason": reasons.get(ending(parts), "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": INPUT_TOKENS - CACHED_TOKENS,
                "cache_read_input_tokens": CACHED_TOKENS,
                "cache_creation_input_tokens": 0,
                "output_tokens": OUTPUT_TOKENS,
            },
        }

    def events(self, parts):
        def event(kind, **fields):
            return kind, {"type": kind, **fields}

        def delta(kind, **fields):
            return event("content_block_delta", index=index, delta={"type": kind, **fields})

        whole = self.whole(parts)
        begun = {
            "content": [],
            "stop_reason": None,
            "usage": {**whole["usage"], "output_tokens": 1},
        }
        yield event("message_start", message={**whole, **begun})
        yield event("ping")
        for index, block in enumerate(whole["content"]):
            blank = {"text": "", "thinking": "", "signature": "", "input": {}}
            begun = {key: blank.get(key, value) for key, value in block.items()}
            yield event("content_block_start", index=index, content_block=begun)
            if block["type"] == "thinking":
                yield from (delta("thinking_delta", thinking=h) for h in halves(block["thinking"]))
                yield delta("signature_delta", signature=block["signature"])
            elif block["type"] == "tool_use":
                for half in halves(json.dumps(block["input"])):
                    yield delta("input_json_delta", partial_json=half)
            else:
                yield from (delta("text_delta", text=half) for half in halves(block["text"]))
            yield event("content_block_stop", index=index)
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield event("message_delta", delta=stop, usage={"output_tokens": OUTPUT_TOKENS})
        yield event("message_stop")


class Interactions:
    def tools(self, body):
        return [
            (tool["name"], None) for tool in body.get("tools", ()) if tool["type"] == "function"
        ]

    def results(self, body):
        steps = body.get("input") if isinstance(body.get("input"), list) else []
        return [step["result"] for step in steps if step["type"] == "function_result"]

    def step(self, part):
        if isinstance(part, Call):
            call = {"id": part.id, "name": part.name, "arguments": part.arguments}
            return {"type": "function_call", **call}
        said = [{"type": "text", "text": part.text}]
        if isinstance(part, Think):
            return {"type": "thought", "summary": said, "signature": part.signature}
        return {"type": "model_output", "content": said}

    def whole(self, parts):
        statuses = {
            "calls": "requires_action",
            "truncated": "requires_continuation",
            "refused": "failed",
        }
        extras = {
            "truncated": {"continuation_token": "resume-here"},
            "refused": {"errors": [{"code": "safety", "message": "Blocked"}]},
        }
        return {
            "id": f"interaction_{next(numbers)}",
            "model": "m",
            "status": statuses.get(ending(parts), "completed"),
            "steps": [self.step(part) for part in content(parts)],
            "usage": {
                "total_input_tokens": INPUT_TOKENS,
                "total_cached_tokens": CACHED_TOKENS,
                "total_output_tokens": OUTPUT_TOKENS - 5,
                "total_thought_tokens": 5,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
            **extras.get(ending(parts), {}),
        }

    def events(self, parts):
        def event(kind, **fields):
            return kind, {"event_type": kind, **fields}

        def delta(kind, **fields):
            return event("step.delta", index=index, delta={"type": kind, **fields})

        whole = self.whole(parts)
        yield event("interaction.created", interaction={"id": whole["id"], "status": "in_progress"})
        for index, (part, step) in enumerate(zip(content(parts), whole.pop("steps"), strict=True)):
            begun = {**step, "arguments": {}} if isinstance(part, Call) else {"type": step["type"]}
            yield event("step.start", index=index, step=begun)
            if isinstance(part, Call):
                for half in halves(json.dumps(part.arguments)):
                    yield delta("arguments_delta", arguments=half)
            elif isinstance(part, Think):
                for half in halves(part.text):
                    yield delta("thought_summary", content={"type": "text", "text": half})
                yield delta("thought_signature", signature=part.signature)
            else:
                yield from (delta("text", text=half) for half in halves(part.text))
            yield event("step.stop", index=index)
        errors = whole.pop("errors", None)
        yield from (event("error", error=error) for error in errors or ())
        yield event("interaction.completed", interaction=whole)
        yield "done", "[DONE]"


class GenerateContent:
    def tools(self, body):
        groups = [tool.get("functionDeclarations", ()) for tool in body.get("tools", ())]
        return [(function["name"], None) for group in groups for function in group]

    def results(self, body):
        parts = [part for turn in body["contents"] for part in turn["parts"]]
        return [
            part["functionResponse"]["response"] for part in parts if "functionResponse" in part
        ]

    def part(self, part):
        if isinstance(part, Think):
            return {"text": part.text, "thought": True, "thoughtSignature": part.signature}
        if isinstance(part, Call):
            call = {"id": part.id, "name": part.name, "args": part.arguments}
            return {"functionCall": call, "thoughtSignature": "Y2FsbA=="}
        return {"text": part.text}

    def chunk(self, parts, **candidate):
        said = {"role": "model", "parts": parts}
        return {
            "responseId": "r",
            "modelVersion": "m",
            "candidates": [{"content": said, **candidate}],
        }

    def whole(self, parts, written=None):
        reason = {"truncated": "MAX_TOKENS", "refused": "SAFETY"}.get(ending(parts), "STOP")
        written = [self.part(part) for part in content(parts)] if written is None else written
        usage = {
            "promptTokenCount": INPUT_TOKENS,
            "cachedContentTokenCount": CACHED_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS - 5,
            "thoughtsTokenCount": 5,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        return {**self.chunk(written, finishReason=reason), "usageMetadata": usage}

    def events(self, parts):
        split = [map(Say, halves(p.text)) if isinstance(p, Say) else [p] for p in content(parts)]
        pieces = [self.part(piece) for piece in itertools.chain(*split)]
        yield from ((None, self.chunk([piece])) for piece in pieces[:-1])
        yield None, self.whole(parts, pieces[-1:])


class ChatCompletions:
    def tools(self, body):
        return [(tool["function"]["name"], None) for tool in body.get("tools", ())]

    def results(self, body):
        return [message["content"] for message in body["messages"] if message["role"] == "tool"]

    def whole(self, parts):
        reasons = {"calls": "tool_calls", "truncated": "length", "refused": "content_filter"}
        message = {"role": "assistant", "content": None}
        for part in content(parts):
            if isinstance(part, Call):
                function = {"name": part.name, "arguments": json.dumps(part.arguments)}
                call = {"id": part.id, "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(call)
            else:
                message["reasoning_content" if isinstance(part, Think) else "content"] = part.text
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": reasons.get(ending(parts), "stop"),
        }
        return {
            "id": f"chat_{next(numbers)}",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [choice],
            "usage": {
                "prompt_tokens": INPUT_TOKENS,
                "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def events(self, parts):
        whole = {**self.whole(parts), "object": "chat.completion.chunk"}
        [choice] = whole["choices"]

        def chunk(finish_reason=None, **delta):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
            return None, {**whole, "choices": choices, "usage": None}

        yield chunk(role="assistant")
        for key in ("reasoning_content", "content"):
            yield from (chunk(**{key: half}) for half in halves(choice["message"].get(key) or ""))
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            begun = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
            yield chunk(tool_calls=[begun])
            for half in halves(call["function"]["arguments"]):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
        yield chunk(choice["finish_reason"])
        yield None, {**whole, "choices": []}
        yield None, "[DONE]"


class Ollama(ChatCompletions):
    def whole(self, parts):
        *pieces, last = (event for _, event in self.events(parts))
        for piece in pieces:
            for key, value in piece["message"].items():
                earlier = last["message"].get(key)
                last["message"][key] = earlier + value if earlier and key != "role" else value
        return last

    def events(self, parts):
        def event(**message):
            message = {"role": "assistant", "content": "", **message}
            return {"model": "m", "message": message, "done": False}

        for part in content(parts):
            if isinstance(part, Call):
                function = {"index": 0, "name": part.name, "arguments": part.arguments}
                yield None, event(tool_calls=[{"id": part.id, "function": function}])
            else:
                key = "thinking" if isinstance(part, Think) else "content"
                yield from ((None, event(**{key: half})) for half in halves(part.text))
        reason = "length" if ending(parts) == "truncated" else "stop"
        used = {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        yield None, event() | {"done": True, "done_reason": reason, **used}


DIALECTS = {
    "/api/chat": Ollama(),
    "/responses": Responses(),
    "/messages": Messages(),
    "/interactions": Interactions(),
    "enerateContent": GenerateContent(),
    "/chat/completions": ChatCompletions(),
}
