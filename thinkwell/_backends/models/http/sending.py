"""A provider behind HTTP: sends what an API builds, and reads what comes back."""

import functools
import http.client
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TypeAlias, TypeVar
from urllib.parse import urljoin

from thinkwell._backends.limiter import Limiter
from thinkwell._backends.seam import Event
from thinkwell._errors import AgentError, AgentTimeoutError, fatal
from thinkwell._runtime.host import without_sigpipe
from thinkwell._util.json import Json, parse, to_bytes
from thinkwell._util.lines import LINE_LIMIT, LineTooLong
from thinkwell._util.secrets import Redactor, without_authorizations
from thinkwell._version import __version__

from ..apis.api import Api, ApiRequest, Failed, Unfinished
from ..provider import Abandoned, Control, ModelReply, ModelRequest, PreparedRequest, Provider
from .connections import ConnectionPool
from .failures import Failures, as_reply
from .optional_features import (
    FEATURES,
    Feature,
    build_without,
    misapplied_feature,
    rejected_feature,
)
from .retries import RetryableError, with_retries

log = logging.getLogger("thinkwell")

T = TypeVar("T")
#: Reads a response that is no error.
Receiver: TypeAlias = Callable[[http.client.HTTPResponse, Control], T]

_MOST_REDIRECTS = 3
_CHECK_URL = "Check that the base URL is that of this API."
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


class HttpProvider(Provider):
    def __init__(
        self,
        name: str,
        api: Api,
        url: str,
        key: str,
        key_advice: str,
        env: Mapping[str, str],
        headers: Mapping[str, str],
        limiter: Limiter,
    ) -> None:
        self.always_takes_tools = api.always_takes_tools
        self._api = api
        self._pool = ConnectionPool(url, env)
        self._limiter = limiter
        self.redact = Redactor.for_server(url, headers, key)
        who, proxy = f"{name} at {self._pool.origin}", self._pool.proxy
        self._failures = Failures(
            who, api, key_advice, proxy.hostname if proxy else None, self.redact
        )
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": f"thinkwell/{__version__}",
        }
        self._headers |= api.authorize(key) if key else {}
        self._users_headers = headers
        #: The optional features that the server has refused.
        self._verdicts: set[tuple[str, str, str]] = set()

    def prepare(self, request: ModelRequest) -> PreparedRequest:
        return self._job(self._api.for_request(request), request)

    def _job(self, api: Api, request: ModelRequest) -> PreparedRequest:
        verdicts = self._verdicts
        refused = [each for each in FEATURES if verdicts and each.verdict_key(request) in verdicts]
        receive = functools.partial(self._receive, api)
        send = self._sender(build_without(refused, api, request), receive)

        def attempt(control: Control) -> ModelReply:
            nonlocal send
            while True:
                try:
                    reply = send(control)
                except (AgentError, RetryableError) as failure:
                    error = failure.error if isinstance(failure, RetryableError) else failure
                    is_refusal = error.status in (400, 422, 500, 501)
                    if not (
                        is_refusal
                        and (feature := rejected_feature(str(error), refused, api, request))
                    ):
                        raise
                else:
                    if not (feature := misapplied_feature(reply, refused, api, request)):
                        return self._learn(refused, request, reply)
                    control.report(reply.usage)
                refused.append(feature)
                send = self._sender(build_without(refused, api, request), receive)

        return functools.partial(with_retries, self._limiter, attempt)

    def _learn(
        self, refused: list[Feature], request: ModelRequest, reply: ModelReply
    ) -> ModelReply:
        """Only a request that then succeeds shows that those were the cause."""
        for feature in refused:
            if (key := feature.verdict_key(request)) not in self._verdicts:
                self._verdicts.add(key)
                log.info(
                    "%s refused %s, so Thinkwell goes without.", self._failures.who, feature.name
                )
        return reply

    def _sender(
        self, post: ApiRequest, receive: Receiver[T]
    ) -> Callable[[Control], T | ModelReply]:
        (path, body, headers), base = post, self._pool.url
        query = ("&" if "?" in path else "?") + base.query if base.query else ""
        version = path[: path.find("/", 1)] if re.match(r"/v\d\w*/", path) else ""
        target = base.path.rstrip("/").removesuffix(version) + path + query
        headers = self._headers | headers
        if theirs := self._users_headers:
            taken = {name.lower() for name in theirs}
            headers = {k: v for k, v in headers.items() if k.lower() not in taken} | dict(theirs)
        return functools.partial(self._send, receive, target, headers, to_bytes(body))

    def context_window(self, model: str) -> int:
        return self._api.context_window(model)

    def json_hint(self, request: ModelRequest) -> str:
        return self._api.json_hint(request)

    def describe(self) -> dict[str, str]:
        return {"server": self._pool.origin, "proxy": self._failures.proxy or "none"}

    def close(self) -> None:
        self._pool.close()

    def after_fork(self) -> None:
        self._pool.after_fork()

    def _send(
        self,
        receive: Receiver[T],
        target: str,
        headers: dict[str, str],
        body: bytes,
        control: Control,
    ) -> T | ModelReply:
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                control.wait_to_send()
                if log.isEnabledFor(logging.DEBUG):
                    shown = without_authorizations(self.redact(body.decode()))
                    log.debug("-> %s %s", target.partition("?")[0], shown)
                exchange = self._pool.post(target, headers, body, control.deadline.cancelled)
                with without_sigpipe(), exchange as response:
                    if response.status < 300:
                        return receive(response, control)
                    text = self._read(response)
                    if reply := as_reply(text):
                        return reply
                    target = self._redirect_or_raise(response, text, target)
        except AgentTimeoutError:  # It is an OSError too.
            raise
        except (OSError, http.client.HTTPException) as error:
            if control.deadline.cancelled.done:
                raise Abandoned from None
            raise self._failures.of_connection(error) from error
        except LineTooLong:
            raise self._failures.error(
                f"sent more than {LINE_LIMIT >> 20} MiB in one reply", _CHECK_URL
            ) from None
        raise fatal(self._failures.error("redirects without end", _CHECK_URL))

    def _receive(
        self, api: Api, response: http.client.HTTPResponse, control: Control
    ) -> ModelReply:
        is_stream = api.stream_type in response.headers.get("content-type", "")
        text = "" if is_stream else self._read(response)
        has_begun = has_shown = False

        def emit(event: Event) -> None:
            nonlocal has_shown
            has_shown = True
            control.emit(event)

        def checked(event: Json) -> Json:
            nonlocal has_begun
            api.checked(event)
            has_begun = True
            return event

        try:
            if not is_stream:
                return api.read(api.checked(parse(text)))
            whole = api.assemble(map(checked, self._events(api, response)), emit)
            return api.read(whole)._replace(was_streamed=True)
        except Failed as failure:
            report = failure.args[0]
            if reply := as_reply(report):
                return reply
            raise self._failures.of_report(
                report, has_begun=has_begun, has_shown=has_shown
            ) from None
        except Unfinished:
            # Part of the reply may have been shown, so it is not asked for again.
            problem = "broke off its stream before the reply was complete"
            raise self._failures.error(problem, retryable=True) from None
        except _MALFORMED as fault:
            detail = self._failures.detail(text or repr(fault))
            problem = f"sent a reply that is cut or malformed: {detail}"
            raise self._failures.error(problem, _CHECK_URL) from fault

    def _events(self, api: Api, response: http.client.HTTPResponse) -> Iterator[Json]:
        is_logged = log.isEnabledFor(logging.DEBUG)
        # However the stream ends, the API knows whether its last event has come.
        with suppress(OSError, http.client.HTTPException):
            for data in api.split(_chunks(response)):
                if is_logged:
                    log.debug("<- %s", self.redact(data))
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
            log.debug("<- %d %s", response.status, self.redact(text))
        return text

    def _redirect_or_raise(self, response: http.client.HTTPResponse, text: str, target: str) -> str:
        """Return the next target, if this is a redirect that the key may follow."""
        status, origin, failures = response.status, self._pool.origin, self._failures
        if status >= 400:
            path, has_key_worked = target.partition("?")[0], bool(self._limiter.successes)
            raise failures.of_status(response, text, path, has_key_worked=has_key_worked)
        address = urljoin(origin + target, response.headers.get("location", ""))
        if status in (307, 308) and address.startswith(f"{origin}/"):
            return address.removeprefix(origin)
        advice = "The key was not sent there. If you trust that address, use it as base_url."
        raise fatal(failures.error(f"redirects to {failures.detail(address)}", advice, status))


def _chunks(response: http.client.HTTPResponse) -> Iterator[bytes]:
    size = 0
    while chunk := response.read1(65_536):
        if (size := size + len(chunk)) > LINE_LIMIT:
            raise LineTooLong
        yield chunk
