"""A provider behind HTTP: sends what an API builds, and turns each failure into an error."""

import functools
import http.client
import logging
import ssl
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urljoin

from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    AuthenticationError,
    fatal,
    shorten,
)
from thinkwell._util.json import Json, as_text, dig, parse, to_bytes
from thinkwell._util.lines import LINE_LIMIT, LineTooLong
from thinkwell._util.secrets import Redactor, header_secrets, without_authorizations
from thinkwell._version import __version__

from .apis.api import Api, Failed, Unfinished
from .pacing import Pace, Setback, requested_wait
from .pool import SILENCE_SECONDS, Pool, Unreachable
from .provider import Abandoned, Control, Job, ModelRequest, Provider, Reply
from .sse import event_data

log = logging.getLogger("thinkwell")

_MOST_REDIRECTS = 3
_CHECK_URL = "Check that the base URL is that of this API."
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


class WebProvider(Provider):
    def __init__(
        self,
        name: str,
        api: Api,
        url: str,
        key: str,
        key_advice: str,
        env: Mapping[str, str],
        headers: Mapping[str, str],
    ) -> None:
        self.always_takes_tools = api.always_takes_tools
        self._api = api
        self._context_window = functools.lru_cache(16)(api.context_window)
        self._pool = Pool(url, env)
        self._who = f"{name} at {self._pool.origin}"
        self._pace = Pace()
        self._key_advice = key_advice
        self._redact = Redactor([key, *header_secrets(headers)])
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": f"thinkwell/{__version__}",
        }
        self._headers |= api.authorize(key) if key else {}
        self._users_headers = headers

    def prepare(self, request: ModelRequest) -> Job:
        api, base = self._api.for_request(request), self._pool.url
        path, body, headers = api.build(request)
        query = ("&" if "?" in path else "?") + base.query if base.query else ""
        target = base.path.rstrip("/") + path + query
        headers = self._headers | headers
        if theirs := self._users_headers:
            taken = {name.lower() for name in theirs}
            headers = {k: v for k, v in headers.items() if k.lower() not in taken} | dict(theirs)
        send = functools.partial(self._send, api, target, headers, to_bytes(body))
        return lambda control: self._pace.attempt(lambda: send(control), control)

    def context_window(self, model: str) -> int:
        return self._context_window(model)

    def json_hint(self, request: ModelRequest) -> str:
        return self._api.json_hint(request)

    def describe(self) -> dict[str, str]:
        proxy = self._pool.proxy
        return {"server": self._pool.origin, "proxy": str(proxy.hostname) if proxy else "none"}

    def redact(self, text: str) -> str:
        return self._redact(text)

    def close(self) -> None:
        self._pool.close()

    def after_fork(self) -> None:
        self._pool.after_fork()

    def _send(
        self, api: Api, target: str, headers: dict[str, str], body: bytes, control: Control
    ) -> Reply:
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                if log.isEnabledFor(logging.DEBUG):
                    shown = without_authorizations(self._redact(body.decode()))
                    log.debug("-> %s %s", target.partition("?")[0], shown)
                with self._pool.post(target, headers, body, control.deadline.cancelled) as response:
                    if response.status < 300:
                        return self._receive(api, response, control)
                    target = self._redirect_or_raise(response, target)
        except (OSError, http.client.HTTPException) as error:
            if control.deadline.cancelled.done:
                raise Abandoned from None
            raise self._connection_error(error) from error
        except LineTooLong:
            raise self._error(
                f"sent more than {LINE_LIMIT >> 20} MiB at once", _CHECK_URL
            ) from None
        raise fatal(self._error("redirects without end", _CHECK_URL))

    def _receive(self, api: Api, response: http.client.HTTPResponse, control: Control) -> Reply:
        is_stream = "event-stream" in response.headers.get("content-type", "")
        text = "" if is_stream else self._read(response)
        try:
            if not is_stream:
                return api.read(api.checked(parse(text)))
            whole = api.assemble(map(api.checked, self._events(response)), control.emit)
            return api.read(whole)._replace(was_streamed=True)
        except Failed as failure:
            problem = f"failed in mid-reply: {self._detail(failure.args[0])}"
            raise _retryable(self._error(problem)) from None
        except Unfinished:
            # Part of the reply may have been shown, so it is not asked for again.
            problem = "broke off its stream before the reply was complete"
            raise _retryable(self._error(problem)) from None
        except _MALFORMED as error:
            problem = f"sent a reply that is cut or malformed: {self._detail(text or repr(error))}"
            raise self._error(problem, _CHECK_URL) from error

    def _events(self, response: http.client.HTTPResponse) -> Iterator[Json]:
        is_logged = log.isEnabledFor(logging.DEBUG)
        # However the stream ends, the API knows whether its last event has come.
        with suppress(OSError, http.client.HTTPException):
            for data in event_data(iter(lambda: response.read1(65_536), b"")):
                if is_logged:
                    log.debug("<- %s", self._redact(data))
                if data == "[DONE]":
                    return
                if data:
                    yield parse(data)

    def _read(self, response: http.client.HTTPResponse) -> str:
        if (response.length or 0) > LINE_LIMIT:
            raise LineTooLong
        body = bytearray()
        while chunk := response.read(2**20):
            body += chunk
            if len(body) > LINE_LIMIT:
                raise LineTooLong
        if response.length:
            raise http.client.IncompleteRead(b"", response.length)
        text = body.decode("utf-8-sig", "replace")
        if log.isEnabledFor(logging.DEBUG):
            log.debug("<- %d %s", response.status, self._redact(text))
        return text

    def _redirect_or_raise(self, response: http.client.HTTPResponse, target: str) -> str:
        status, text, origin = response.status, self._read(response), self._pool.origin
        if status < 400:
            address = urljoin(origin + target, response.headers.get("location", ""))
            if status in (307, 308) and address.startswith(f"{origin}/"):
                return address.removeprefix(origin)
            advice = "The key was not sent there. If you trust that address, use it as base_url."
            raise fatal(self._error(f"redirects to {self._detail(address)}", advice, status))
        problem = f"answered {status}: {self._detail(text)}"
        # Once the key has worked, a 403 is about the one request.
        is_barred = status == 403 and not self._pace.successes
        if status == 401 or is_barred or _is_marked(text, self._api.bad_key_mark):
            raise AuthenticationError(f"{self._who} {problem}\n{self._key_advice}", status=status)
        if status in (402, 404, 405, 407) or _is_marked(text, self._api.no_credit_mark):
            raise fatal(
                self._error(problem, "Check the model, the base URL and your account.", status)
            )
        verdict = response.headers.get("x-should-retry")
        if verdict == "false" or not (
            verdict == "true" or status in (408, 409, 429) or status >= 500
        ):
            raise self._error(problem, "Change the request as that says.", status)
        wait = requested_wait(response.headers)
        advice = f"It asks for a wait of {wait:.0f} s." if wait else "Try again later."
        raise Setback(self._error(problem, advice, status), wait, is_rate_limit=status == 429)

    def _connection_error(self, error: Exception) -> Exception:
        if isinstance(error.__cause__, ssl.SSLCertVerificationError):
            advice = "If it has an authority of its own, name that in SSL_CERT_FILE."
            return fatal(self._error(f"has a certificate that cannot be trusted: {error}", advice))
        if isinstance(error, Unreachable):
            via = f" through the proxy {self._pool.proxy.hostname}" if self._pool.proxy else ""
            advice = "Check the base URL, and that the server is running."
            return Setback(fatal(self._error(f"cannot be reached{via}: {error}", advice)))
        if isinstance(error, TimeoutError):
            return AgentTimeoutError(f"{self._who} was silent for {SILENCE_SECONDS} s. Try again.")
        return Setback(self._error(f"dropped the connection: {self._detail(repr(error))}"))

    def _error(
        self, problem: str, advice: str = "Try again.", status: int | None = None
    ) -> AgentError:
        return AgentError(f"{self._who} {problem}\n{advice}", status=status)

    def _detail(self, report: object) -> str:
        """The message within an error's body."""
        if isinstance(report, str):
            with suppress(ValueError):
                report = parse(report)
        if isinstance(report, list) and report:
            report = report[0]
        report = dig(report, "error") or report
        report = dig(report, "message") or report
        return shorten(self._redact(as_text(report)), 1000)


def _retryable(error: AgentError) -> AgentError:
    error.retryable = True
    return error


def _is_marked(text: str, mark: str | None) -> bool:
    return mark is not None and mark in text
