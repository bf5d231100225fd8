"""What Thinkwell adds to a request on its own, and goes without if a server refuses it.

Servers that speak one API differ in many small ways. Rather than keep a list of them, a refusal
that names one of these is answered by the same request without it. What the user asked for stays.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from thinkwell._backends.model_text import parse_message
from thinkwell._schema.references import transform
from thinkwell._util.json import Json, dig, digest
from thinkwell._util.text import paragraphs
from thinkwell._values.items import Item, MessageItem, Reasoning

from ..apis.api import Api, ApiRequest, ask_for_format
from ..apis.strict import in_words
from ..provider import ModelReply, ModelRequest


class Feature(NamedTuple):
    name: str
    #: A pattern for the words with which servers refuse it.
    sign: str
    #: The field of the body that it is in. If `vendor_options` has that, it is the user's.
    field: str = ""
    remove: Callable[[Json], object] = lambda body: None
    #: The part of a request on which the server's verdict depends, besides the model.
    subject: Callable[[ModelRequest], object] = lambda request: None

    def verdict_key(self, request: ModelRequest) -> tuple[str, str, str]:
        return self.name, request.model, digest(self.subject(request))


def _remove_strictness(body: Json) -> None:
    for tool in body["tools"]:
        holder = tool.get("function", tool)
        if holder.get("strict") and "input_schema" in holder:
            del holder["strict"]
        elif holder.get("strict"):
            holder["strict"] = False  # OpenAI's default is true.


def _move_patterns(field: str) -> Callable[[Json], None]:
    def moved(node: Json) -> Json:
        return in_words(node, ["pattern"]) if isinstance(node.get("pattern"), str) else node

    return lambda body: body.update({field: transform(body[field], moved)})


_ABOUT_SCHEMAS = r"schema|grammar|strict|\benum|response.?format|output.?config|structured.?output"
_FORMAT = Feature(
    "holding the reply to its schema",
    _ABOUT_SCHEMAS + "|json.?(object|mode)",
    subject=lambda request: request.options.get("response_format"),
)
_MUST_CALL = Feature(
    "holding the reply to a tool call",
    _ABOUT_SCHEMAS + "|tool.?choice",
    subject=lambda request: request.tools,
)
FEATURES = (
    Feature(
        "a summary of the reasoning",
        "summar",
        "reasoning",
        lambda body: body["reasoning"].pop("summary", None),
    ),
    Feature(
        "usage in a stream",
        "stream_options|include_usage",
        "stream_options",
        lambda body: body.pop("stream_options"),
    ),
    # Some servers ignore the newer name in silence, while those that want it say so.
    Feature(
        "the older name, max_tokens",
        "max_completion_tokens",
        "max_tokens",
        lambda body: body.setdefault("max_completion_tokens", body.pop("max_tokens")),
    ),
    # llama.cpp takes only those that are anchored at both ends.
    Feature(
        "a tool's pattern", "pattern|regex", "tools", _move_patterns("tools"), lambda r: r.tools
    ),
    Feature(
        "a pattern in the reply's schema",
        "pattern|regex",
        "response_format",
        _move_patterns("response_format"),
        _FORMAT.subject,
    ),
    _MUST_CALL,
    _FORMAT,
    Feature("strict tools", _ABOUT_SCHEMAS, "tools", _remove_strictness, lambda r: r.tools),
)


def build_without(refused: Collection[Feature], api: Api, request: ModelRequest) -> ApiRequest:
    form, options = request.options.get("response_format"), request.options.copy()
    if _FORMAT in refused and form and not form.get("strict"):
        instructions, words = request.instructions or "", ask_for_format(options)
        instructions = instructions if words in instructions else paragraphs(instructions, words)
        del options["response_format"]
        request = request._replace(options=options, instructions=instructions)
    post = api.build(request._replace(must_call=False) if _MUST_CALL in refused else request)
    for feature in refused:
        if feature.field in post.body and not dig(options, "vendor_options", feature.field):
            feature.remove(post.body)
    return post


def rejected_feature(
    refusal: str, refused: list[Feature], api: Api, request: ModelRequest
) -> Feature | None:
    """The feature that a refusal may be about, if the request still has one."""
    suspects = (each for each in FEATURES if re.search(each.sign, refusal, re.IGNORECASE))
    return next((each for each in suspects if _is_in_use(each, refused, api, request)), None)


def misapplied_feature(
    reply: ModelReply, refused: list[Feature], api: Api, request: ModelRequest
) -> Feature | None:
    """Some servers hold the model's reasoning to the format, so that no reply follows it."""
    thoughts = [item.text for item in reply.output if isinstance(item, Reasoning)]
    is_json_in_thoughts = (
        reply.stop_reason == "end_turn"
        and all(isinstance(item, Reasoning) or _is_blank(item) for item in reply.output)
        and parse_message("".join(thoughts)).is_only_a_value
    )
    return _FORMAT if is_json_in_thoughts and _is_in_use(_FORMAT, refused, api, request) else None


def _is_blank(item: Item) -> bool:
    return isinstance(item, MessageItem) and not item.text.strip()


def _is_in_use(feature: Feature, refused: list[Feature], api: Api, request: ModelRequest) -> bool:
    sent = build_without(refused, api, request)
    return feature not in refused and build_without([*refused, feature], api, request) != sent
