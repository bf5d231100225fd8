"""Decides what a server's failure means: an error, another try, or a request that is too long."""

import http.client
import ssl
from collections.abc import Callable
from typing import NamedTuple

from thinkwell._backends.support import is_temporary
from thinkwell._errors import AgentError, AgentTimeoutError, AuthenticationError, fatal, shorten

from . import refusals
from .apis.api import Api
from .pacing import Setback, requested_wait
from .pool import SILENCE_SECONDS, Unreachable
from .provider import TooLong

_SEND_LESS = "Send less, or return less from tools."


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
        return shorten(self.redact(refusals.message_in(report)), 1000)

    def of_status(
        self, response: http.client.HTTPResponse, text: str, path: str, *, has_key_worked: bool
    ) -> Exception:
        status = response.status
        problem = f"answered {status}{f' for {path}' if status == 404 else ''}: {self.detail(text)}"
        if status in (400, 413, 422) and refusals.is_about_length(text):
            return TooLong(self.error(problem, _SEND_LESS, status))
        # Once the key has worked, a 403 is about the one request.
        is_barred = status == 403 and not has_key_worked
        if status == 401 or is_barred or _is_marked(text, self.api.bad_key_mark):
            return AuthenticationError(f"{self.who} {problem}\n{self.key_advice}", status=status)
        if status in (402, 404, 405, 407) or _is_marked(text, self.api.no_credit_mark):
            advice = "Check the model, the base URL and your account."
            return fatal(self.error(problem, advice, status))
        verdict = response.headers.get("x-should-retry")
        if verdict == "false" or not (verdict == "true" or is_temporary(status)):
            return self.error(problem, "Change the request as that says.", status)
        wait = requested_wait(response.headers)
        wait = refusals.wait_in(text) if wait is None else wait
        advice = f"It asks for a wait of {wait:.0f} s." if wait else "Try again later."
        return Setback(self.error(problem, advice, status), wait, is_rate_limit=status == 429)

    def of_report(self, report: object, *, has_begun: bool, has_shown: bool) -> Exception:
        """For a failure that came within a 200."""
        problem, status = f"failed in mid-reply: {self.detail(report)}", refusals.status_in(report)
        if refusals.is_about_length(report) and status != 429 and not has_shown:
            return TooLong(self.error(problem, _SEND_LESS, status))
        if status and (status == 429 or status >= 500) and not has_begun:
            error = self.error(problem, status=status)
            return Setback(error, refusals.wait_in(report), is_rate_limit=status == 429)
        return self.error(problem, status=status, retryable=True)

    def of_connection(self, error: Exception) -> Exception:
        if isinstance(error.__cause__, ssl.SSLCertVerificationError):
            advice = "If it has an authority of its own, name that in SSL_CERT_FILE."
            return fatal(self.error(f"has a certificate that cannot be trusted: {error}", advice))
        if isinstance(error, Unreachable):
            via = f" through the proxy {self.proxy}" if self.proxy else ""
            advice = "Check the base URL, and that the server is running."
            return Setback(fatal(self.error(f"cannot be reached{via}: {error}", advice)))
        if isinstance(error, TimeoutError):
            return AgentTimeoutError(f"{self.who} was silent for {SILENCE_SECONDS} s. Try again.")
        return Setback(self.error(f"dropped the connection: {self.detail(repr(error))}"))


def _is_marked(text: str, mark: str | None) -> bool:
    return mark is not None and mark in text
