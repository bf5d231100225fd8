"""Reads the body of an error, which each server words in its own way."""

import re
from contextlib import suppress
from typing import Any

from thinkwell._util.json import as_text, dig, parse
from thinkwell._values.usage import Usage

from .provider import Reply

_TOO_LONG = re.compile(
    r"context.(length|window|size)|prompt is too long|(input|prompt) (token count|length).* exceeds"
    r"|too many (input )?tokens|maximum (prompt|input) length",
    re.IGNORECASE,
)
#: For each code that is about what the model was to write, the stop reason that it stands for.
_STOP_REASONS = {"content_filter": "refusal", "tool_use_failed": "malformed"}


def error_in(body: Any) -> Any:
    if isinstance(body, str):
        with suppress(ValueError):
            body = parse(body)
    if isinstance(body, list) and body:
        body = body[0]
    return dig(body, "error") or body


def message_in(body: Any) -> str:
    error = error_in(body)
    message = as_text(dig(error, "message") or error)
    cause = dig(error, "metadata", "raw")  # A gateway's own message says little.
    return f"{message} ({message_in(cause)})" if cause else message


def status_in(body: Any) -> int | None:
    """The status that a failure would have had, if it had not come within a 200."""
    error = error_in(body)
    for code in map(str, (dig(error, "code"), dig(error, "status"), dig(error, "type"))):
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
        if re.search("rate_limit|resource_exhausted|too_many_requests", code, re.IGNORECASE):
            return 429
    return None


def wait_in(body: Any) -> float | None:
    details = dig(error_in(body), "details")
    for detail in details if isinstance(details, list) else ():
        if found := re.fullmatch(r"(\d+(\.\d+)?)s", str(dig(detail, "retryDelay"))):
            return float(found[1])
    return None


def as_reply(body: Any) -> Reply | None:
    """The empty reply that an error stands for, if it is about what the model was to write."""
    stop_reason = _stop_reason_in(body)
    return Reply("", None, (), stop_reason, Usage()) if stop_reason else None


def _stop_reason_in(body: Any) -> str | None:
    error = error_in(body)
    if isinstance(error, str) and error.startswith("error parsing tool call"):
        return "malformed"
    return _STOP_REASONS.get(str(dig(error, "code")))


def is_about_length(body: Any) -> bool:
    return bool(_TOO_LONG.search(as_text(error_in(body))))
