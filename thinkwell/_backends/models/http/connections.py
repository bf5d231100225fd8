"""Kept-alive HTTP connections to one server, directly or through the environment's proxy."""

import base64
import http.client
import re
import socket
import ssl
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from thinkwell._runtime.forking import drop_sockets
from thinkwell._runtime.threads import Promise

CONNECT_SECONDS = 10
SILENCE_SECONDS = 600
_MOST_IDLE = 64


class Unreachable(OSError):
    """No connection could be made. The reason is the `__cause__`."""


class ConnectionPool:
    def __init__(self, url: str, env: Mapping[str, str]) -> None:
        self.url = _split(url, "The base URL", ("http", "https"))
        if self.url.username or self.url.fragment:
            raise ValueError("The base URL cannot hold a login or a #. Pass a key as api_key=.")
        self.origin = f"{self.url.scheme}://{self.url.netloc}"
        self.proxy = _proxy_for(self.url, env)
        self._env = env
        self._tls = _tls(env) if self.url.scheme == "https" else None
        self._idle: list[http.client.HTTPConnection] = []
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._closed = False

    @contextmanager
    def post(
        self, target: str, headers: dict[str, str], body: bytes, cancelled: Promise[Any]
    ) -> Iterator[http.client.HTTPResponse]:
        """The connection is used again if the response was read to its end."""
        if self.proxy and not self._tls:
            target, headers = self.origin + target, headers | _login(self.proxy)
        in_use: list[socket.socket] = []
        cancelled.then(lambda _: _interrupt(in_use))
        while True:
            connection, is_new = self._take()
            in_use[:] = [connection.sock]
            try:
                if cancelled.done:
                    raise ConnectionAbortedError
                connection.request("POST", target, body, headers)
                response = connection.getresponse()
                break
            except BaseException as error:
                connection.close()
                # A server may close an idle connection just as it is used. That is no attempt.
                is_stale = isinstance(error, ConnectionError | ssl.SSLError) and not is_new
                if cancelled.done or not is_stale:
                    raise
        try:
            yield response
            _drain(response, connection)
        finally:
            in_use.clear()
            is_sound = response.isclosed() and connection.sock and not cancelled.done
            response.close()
            if is_sound and len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
            else:
                connection.close()
            if self._closed:
                self.close()

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def after_fork(self) -> None:
        self._idle = []
        drop_sockets(self._sockets)

    def _take(self) -> tuple[http.client.HTTPConnection, bool]:
        with suppress(IndexError):
            return self._idle.pop(), False
        first_hop = self.proxy or self.url
        host, port = str(first_hop.hostname), _port(first_hop)
        if self._tls:
            if not isinstance(self._tls, ssl.SSLContext):  # gevent has since replaced the class.
                self._tls = _tls(self._env)
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                host, port, timeout=CONNECT_SECONDS, context=self._tls
            )
            if self.proxy:
                connection.set_tunnel(str(self.url.hostname), _port(self.url), _login(self.proxy))
        else:
            connection = http.client.HTTPConnection(host, port, timeout=CONNECT_SECONDS)
        try:
            connection.connect()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise Unreachable(str(error)) from error
        connection.sock.settimeout(SILENCE_SECONDS)
        self._sockets.add(connection.sock)
        return connection, True


def _drain(response: http.client.HTTPResponse, connection: http.client.HTTPConnection) -> None:
    """Read the little that follows a stream's last event, so that the connection can be kept."""
    if (sock := connection.sock) and not response.isclosed():
        try:
            sock.settimeout(0.05)
            response.read(1024)
            sock.settimeout(SILENCE_SECONDS)
        except (OSError, http.client.HTTPException):
            connection.close()


def _interrupt(sockets: list[socket.socket]) -> None:
    for each in sockets.copy():
        with suppress(OSError):  # Not the TLS socket's own method, which is unsafe across threads.
            socket.socket.shutdown(each, socket.SHUT_RDWR)


def _split(url: str, what: str, schemes: tuple[str, ...]) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isascii() and url.isprintable() and " " not in url
        if is_plain and parts.scheme in schemes and parts.hostname and _port(parts):
            return parts
    forms = " or ".join(f"{scheme}://HOST[:PORT]" for scheme in schemes)
    shown = re.sub(r"([?#]).*", r"\1…", url.rpartition("@")[2], flags=re.DOTALL)  # Without keys.
    raise ValueError(f"{what} must begin with {forms}. Got {shown!r}.")


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _proxy_for(url: SplitResult, env: Mapping[str, str]) -> SplitResult | None:
    def setting(kind: str) -> str:
        return env.get(f"{kind}_proxy", env.get(f"{kind}_proxy".upper(), ""))

    if not (proxy := setting(url.scheme) or setting("all")):
        return None
    import urllib.request

    if urllib.request.proxy_bypass_environment(url.netloc, {"no": setting("no")}):  # type: ignore[attr-defined]
        return None
    what = f"The proxy in {url.scheme.upper()}_PROXY or ALL_PROXY"
    return _split(proxy if "://" in proxy else f"http://{proxy}", what, ("http",))


def _login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"}


def _tls(env: Mapping[str, str]) -> ssl.SSLContext:
    file, folder = env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise ValueError(f"SSL_CERT_FILE must name a file of certificates: {error}.") from None
