"""Decides what a server's failure means: an error, another try, or a request that is too long.

Each server words the body of an error in its own way.
"""

import http.client
import re
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from thinkwell._backends.limit_messages import is_spent, lifting_time
from thinkwell._backends.limiter import moment_in
from thinkwell._backends.unsupported import is_temporary
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    AuthenticationError,
    fatal,
    limit_reached,
    shorten,
)
from thinkwell._util.json import as_text, dig, parse
from thinkwell._values.usage import Usage

from ..apis.api import Api
from ..provider import ModelReply, TooLong
from .connections import SILENCE_SECONDS, Unreachable
from .retries import RetryableError, requested_wait

_SEND_LESS = "Send less, or return less from tools."
_TOO_LONG = re.compile(
    r"context.(length|window|size)|prompt is too long|(input|prompt) (token count|length).* exceeds"
    r"|too many (input )?tokens|maximum (prompt|input) length",
    re.IGNORECASE,
)
#: For each code that is about what the model was to write, the stop reason that it stands for.
_STOP_REASONS = {"content_filter": "refusal", "tool_use_failed": "malformed"}


class Failures(NamedTuple):
    """Makes the exceptions of one server."""

    #: The connector and the address, as messages name them.
    who: str
    api: Api
    key_advice: str
    proxy: str | None
    redact: Callable[[str], str]

    def error(
        self,
        problem: str,
        advice: str = "Try again.",
        status: int | None = None,
        *,
        retryable: bool = False,
    ) -> AgentError:
        return AgentError(f"{self.who} {problem}\n{advice}", status=status, retryable=retryable)

    def detail(self, report: object) -> str:
        return shorten(self.redact(_message_in(report)), 1000)

    def of_status(
        self, response: http.client.HTTPResponse, text: str, path: str, *, has_key_worked: bool
    ) -> Exception:
        status = response.status
        problem = f"answered {status}{f' for {path}' if status == 404 else ''}: {self.detail(text)}"
        if status in (400, 413, 422) and _is_about_length(text):
            return TooLong(self.error(problem, _SEND_LESS, status))
        # Once the key has worked, a 403 is about the one request.
        is_barred = status == 403 and not has_key_worked
        if status == 401 or is_barred or _is_marked(text, self.api.bad_key_mark):
            return AuthenticationError(f"{self.who} {problem}\n{self.key_advice}", status=status)
        wait = requested_wait(response.headers)
        retry_at = _retry_time(text) if wait is None else moment_in(wait)
        if status == 402 or (status < 500 and is_spent(text)):
            error = self.error(problem, "Check your account's credit and its limits.", status)
            limit_reached(error, retry_at, lifts=False)
            return RetryableError(error) if error.retryable else error
        if status in (404, 405, 407):
            return fatal(
                self.error(problem, "Check the model, the base URL and your account.", status)
            )
        verdict = response.headers.get("x-should-retry")
        if verdict == "false" or not (verdict == "true" or is_temporary(status)):
            error = self.error(problem, "Change the request as that says.", status)
            return limit_reached(error, None, lifts=False) if status == 429 else error
        wait = (retry_at - moment_in(0)).total_seconds() if retry_at else 0
        advice = f"It asks for a wait of {wait:.0f} s." if wait > 0 else "Try again later."
        return _passing(self.error(problem, advice, status), retry_at)

    def of_report(self, report: object, *, has_begun: bool, has_shown: bool) -> Exception:
        """For a failure that came within a 200."""
        problem, status = f"failed in mid-reply: {self.detail(report)}", _status_in(report)
        if _is_about_length(report) and status != 429 and not has_shown:
            return TooLong(self.error(problem, _SEND_LESS, status))
        if status and (status == 429 or status >= 500) and not has_begun:
            return _passing(self.error(problem, status=status), _retry_time(report))
        return self.error(problem, status=status, retryable=True)

    def of_connection(self, error: Exception) -> Exception:
        if isinstance(error.__cause__, ssl.SSLCertVerificationError):
            advice = "If it has an authority of its own, name that in SSL_CERT_FILE."
            if sys.platform == "darwin" and not ssl.get_default_verify_paths().cafile:
                advice = (
                    "This Python has no root certificates. Run its Install Certificates.command."
                )
            return fatal(self.error(f"has a certificate that cannot be trusted: {error}", advice))
        if isinstance(error, Unreachable):
            via = f" through the proxy {self.proxy}" if self.proxy else ""
            advice = "Check the base URL, and that the server is running."
            return RetryableError(fatal(self.error(f"cannot be reached{via}: {error}", advice)))
        if isinstance(error, TimeoutError):
            return AgentTimeoutError(f"{self.who} was silent for {SILENCE_SECONDS} s. Try again.")
        return RetryableError(self.error(f"dropped the connection: {self.detail(repr(error))}"))


def _passing(error: AgentError, retry_at: datetime | None) -> RetryableError:
    error.retry_at = retry_at
    return RetryableError(limit_reached(error, retry_at) if error.status == 429 else error)


def _is_marked(text: str, mark: str | None) -> bool:
    return mark is not None and mark in text


def _error_in(body: Any) -> Any:
    if isinstance(body, str):
        with suppress(ValueError):
            body = parse(body)
    if isinstance(body, list) and body:
        body = body[0]
    return dig(body, "error") or body


def _message_in(body: Any) -> str:
    error = _error_in(body)
    message = as_text(dig(error, "message") or error)
    cause = dig(error, "metadata", "raw")  # A gateway's own message says little.
    return f"{message} ({_message_in(cause)})" if cause else message


def _status_in(body: Any) -> int | None:
    """The status that a failure would have had, if it had not come within a 200."""
    error = _error_in(body)
    for code in map(str, (dig(error, "code"), dig(error, "status"), dig(error, "type"))):
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
        if re.search("rate_limit|resource_exhausted|too_many_requests", code, re.IGNORECASE):
            return 429
    return None


def _retry_time(body: Any) -> datetime | None:
    details = dig(_error_in(body), "details")
    for detail in details if isinstance(details, list) else ():
        if found := re.fullmatch(r"(\d+(\.\d+)?)s", str(dig(detail, "retryDelay"))):
            return moment_in(float(found[1]))
    return lifting_time(as_text(body))


def as_reply(body: Any) -> ModelReply | None:
    """The empty reply that an error stands for, if it is about what the model was to write."""
    stop_reason = _stop_reason_in(body)
    return ModelReply("", None, (), stop_reason, Usage()) if stop_reason else None


def _stop_reason_in(body: Any) -> str | None:
    error = _error_in(body)
    if isinstance(error, str) and error.startswith("error parsing tool call"):
        return "malformed"
    return _STOP_REASONS.get(str(dig(error, "code")))


def _is_about_length(body: Any) -> bool:
    return bool(_TOO_LONG.search(as_text(_error_in(body))))
