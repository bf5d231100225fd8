"""A small HTTP/1.1 server on loopback.

`http.server` would poll for shutdown, leave idle connections open after it, refuse chunked
requests, and spend more on parsing headers than the rest of a tool call takes.
"""

import functools
import logging
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from io import BufferedReader
from threading import Thread, current_thread
from typing import NamedTuple

from thinkwell._errors import AgentError
from thinkwell._runtime.forking import drop_sockets
from thinkwell._runtime.host import without_sigpipe
from thinkwell._runtime.threads import Workers, join_threads, start_thread

log = logging.getLogger("thinkwell")

BODY_LIMIT = 64 * 2**20
#: Other agents use a connection again for their next session.
_SPARE_CONNECTIONS = 2
_HEADER_LIMIT = 8192
_MOST_HEADERS = 100


class Refusal(Exception):
    """Answer with this status and hang up, without reading any more."""

    def __init__(self, status: int) -> None:
        self.status = status


class HttpResponse(NamedTuple):
    status: int
    #: JSON, or the pieces of an event stream.
    body: bytes | Iterator[bytes]


class HttpRequest:
    def __init__(self, first_line: bytes, stream: BufferedReader) -> None:
        self._stream = stream
        words = first_line.split()
        if len(words) != 3 or not words[2].startswith(b"HTTP/1."):
            raise Refusal(400)
        self.method = words[0].decode("latin-1")
        self.path = words[1].decode("latin-1").partition("?")[0].rstrip("/")
        self.headers = self._read_headers()
        self.keeps_alive = words[2] == b"HTTP/1.1" and self.headers.get("connection") != "close"

    def read_body(self) -> bytes:
        if "transfer-encoding" not in self.headers:
            return self._read(self.headers.get("content-length", "0"), 10, BODY_LIMIT)
        body = bytearray()
        while chunk := self._read(self._line().partition(";")[0], 16, BODY_LIMIT - len(body)):
            body += chunk
            self._line()
        self._read_headers()  # The trailers.
        return bytes(body)

    def _read(self, size_text: str, base: int, limit: int) -> bytes:
        try:
            size = int(size_text, base)
        except ValueError:
            raise Refusal(400) from None
        if not 0 <= size <= limit:
            raise Refusal(413 if size > 0 else 400)
        data = self._stream.read(size)
        if len(data) < size:
            raise Refusal(400)
        return data

    def _read_headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        for _ in range(_MOST_HEADERS):
            if not (line := self._line()):
                return headers
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        raise Refusal(431)

    def _line(self) -> str:
        line = self._stream.readline(_HEADER_LIMIT)
        if not line.endswith(b"\n"):
            raise Refusal(431 if len(line) == _HEADER_LIMIT else 400)
        return line.decode("latin-1").rstrip()


class LoopbackServer(ABC):
    """Serves each connection on a thread of its own."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self._listener.settimeout(None)  # The host may have set a default.
        self._address = self._listener.getsockname()
        self.origin = "http://{}:{}".format(*self._address)
        self._closed = False
        self._connections: set[socket.socket] = set()
        #: Those that wait for another request, oldest first, with the path of their last.
        self._idle: dict[socket.socket, str] = {}
        self._workers = Workers("tool-call")
        #: Only the first goes on. There is another if Ctrl-C made `start` run twice.
        self._acceptors: list[Thread] = []

    def start(self) -> None:
        """Begin to accept connections, unless that has begun."""
        if not self._acceptors:
            start_thread("tool-server", self._accept)

    @abstractmethod
    def respond(self, request: HttpRequest) -> HttpResponse:
        """Read the request's body and answer it, or raise `Refusal`."""

    @abstractmethod
    def is_served(self, path: str) -> bool: ...

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            with suppress(OSError):  # The one portable way to wake `accept`.
                socket.create_connection(self._address, timeout=1).close()
        join_threads(self._acceptors, 1)
        self._listener.close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._workers.close(1)

    def forget(self) -> None:
        """In a forked child: let go of the parent's sockets."""
        drop_sockets([self._listener, *self._connections])

    def _accept(self) -> None:
        self._acceptors.append(current_thread())
        while self._acceptors[0] is current_thread() and not self._closed:
            try:
                connection, _ = self._listener.accept()
            except OSError as error:
                log.warning("The tool server cannot accept a connection: %s", error)
                time.sleep(0.1)  # Out of descriptors, most likely.
                continue
            self._connections.add(connection)
            self._hand_over(connection)
            self._end_spare_connections()

    def _end_spare_connections(self) -> None:
        """Some agents never close a session's connection, and each holds a thread of ours."""
        spare = [each for each, path in self._idle.copy().items() if not self.is_served(path)]
        for connection in spare[:-_SPARE_CONNECTIONS]:
            with suppress(OSError):  # A request that has just arrived is still answered.
                connection.shutdown(socket.SHUT_RD)

    def _hand_over(self, connection: socket.socket) -> None:
        while not self._closed:
            try:
                return self._workers.submit(functools.partial(self._serve, connection))
            except AgentError as error:
                log.warning("A tool call has to wait for a thread. %s", error)
                time.sleep(0.1)
        return connection.close()

    def _serve(self, connection: socket.socket) -> None:
        # An agent that hangs up in mid-call harms nothing: the tool has run, or will, just once.
        with suppress(OSError), without_sigpipe(), connection, connection.makefile("rb") as stream:
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                while first_line := stream.readline(_HEADER_LIMIT):
                    self._idle.pop(connection, None)
                    request = HttpRequest(first_line, stream)
                    if not _send(connection, self.respond(request)) or not request.keeps_alive:
                        break
                    self._idle[connection] = request.path
            except Refusal as refusal:
                headers = "Allow: POST", "Connection: close", "Content-Length: 0"
                connection.sendall(_head(refusal.status, *headers))
        self._idle.pop(connection, None)
        self._connections.discard(connection)


def _send(connection: socket.socket, response: HttpResponse) -> bool:
    """Say whether the connection can take another request."""
    status, body = response
    if isinstance(body, bytes):
        head = _head(status, "Content-Type: application/json", f"Content-Length: {len(body)}")
        connection.sendall(head + body)
        return True
    connection.sendall(_head(status, "Content-Type: text/event-stream", "Connection: close"))
    for piece in body:
        connection.sendall(piece)
    return False


def _head(status: int, *headers: str) -> bytes:
    return "\r\n".join(
        [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *headers, "\r\n"]
    ).encode()
