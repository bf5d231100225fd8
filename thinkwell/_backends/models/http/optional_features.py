"""What Thinkwell adds to a request on its own, and goes without if a server refuses it.

Servers that speak one API differ in many small ways. Rather than keep a list of them, a refusal
that names one of these is answered by the same request without it. What the user asked for stays.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from thinkwell._util.json import Json, dig, digest
from thinkwell._util.text import paragraphs

from ..apis.api import Api, ApiRequest, ask_for_format
from ..provider import ModelRequest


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
    sent = build_without(refused, api, request)
    suspects = (each for each in FEATURES if re.search(each.sign, refusal, re.IGNORECASE))
    untried = (each for each in suspects if each not in refused)
    return next((e for e in untried if build_without([*refused, e], api, request) != sent), None)
