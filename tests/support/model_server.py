"""A loopback server that speaks the model APIs, and answers as a test tells it to."""

import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .dialects import DIALECTS, Call, Say

KEY = "sk-dummy-0123456789"
#: For each wire format: its connector, a model, and the path of its base URL.
APIS = {
    "openai": ("openai", "gpt-5.5", "/v1"),
    "anthropic": ("anthropic", "claude-sonnet-4-6", ""),
    "google": ("google", "gemini-3.8-flash", ""),
    "google-budget": ("google", "gemini-2.5-flash", ""),
    "chat": ("openai-compatible", "m", "/v1"),
}


def arguments_for(api, url):
    """The arguments of `Agent.create` that reach this wire format."""
    connector, model, path = APIS[api]
    budget = {"thinking": {"enabled": True, "budget_tokens": 1024}} if "budget" in api else {}
    return {
        "connector": connector,
        "model": model,
        "base_url": url + path,
        "api_key": KEY,
        **budget,
    }


@dataclass
class Status:
    """A reply that is an HTTP error."""

    code: int
    body: object = field(default_factory=lambda: {"error": {"message": "Scripted failure"}})
    headers: dict = field(default_factory=dict)


class Seen:
    """A request, in terms that hold for every API."""

    def __init__(self, handler, raw, dialect):
        self.path, self.headers, self.port = (
            handler.path,
            handler.headers,
            handler.client_address[1],
        )
        self.size = len(raw)
        self.body = json.loads(raw)
        self.text = json.dumps(self.body, ensure_ascii=False)
        self.dialect = dialect
        self.streams = bool(self.body.get("stream")) or "streamGenerate" in self.path
        self.tools = dict(dialect.tools(self.body))
        self.results = [
            each if isinstance(each, str) else json.dumps(each)
            for each in dialect.results(self.body)
        ]

    def call(self, tool, /, **arguments):
        """A call of the offered tool that has this name, under whatever prefix."""
        ours = [name for name in self.tools if re.search(f"thinkwell[-_]+{tool}$", name)]
        [name] = ours or [name for name in self.tools if name == tool]
        return Call(name, arguments, self.tools[name])

    def wire(self, parts):
        """The pieces of the body that answers this request."""
        if not self.streams:
            return [json.dumps(self.dialect.whole(parts)).encode()]
        if self.path.endswith("/api/chat"):
            return [json.dumps(event).encode() + b"\n" for _, event in self.dialect.events(parts)]
        return [server_sent(*event) for event in self.dialect.events(parts)]


def server_sent(name, data):
    data = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return ((f"event: {name}\n" if name else "") + f"data: {data}\n\n").encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(raw := self.rfile.read(size)) < size:
            raise ConnectionResetError
        path = self.path.partition("?")[0]
        if path.endswith("/api/show") and (shown := self.server.show()):
            status = shown if isinstance(shown, Status) else Status(200, shown)
            return self.send_whole(status.code, json.dumps(status.body).encode(), {})
        dialects = [dialect for suffix, dialect in DIALECTS.items() if path.endswith(suffix)]
        if not dialects:
            return self.do_GET()
        seen = Seen(self, raw, dialects[0])
        self.server.requests.append(seen)
        try:
            reply = self.server.next_reply(seen)
        except Exception as error:
            reply = Status(400, {"error": {"message": f"The script failed: {error!r}"}})
        if isinstance(reply, Status):
            return self.send_whole(reply.code, json.dumps(reply.body).encode(), reply.headers)
        if isinstance(reply, list | str):
            reply = seen.wire([Say(reply)] if isinstance(reply, str) else reply)
            if not seen.streams:
                return self.send_whole(200, reply[0], {})
        kind = "application/x-ndjson" if path.endswith("/api/chat") else "text/event-stream"
        return self.send_pieces(reply, kind if seen.streams else "application/json")

    def do_GET(self):
        self.send_whole(404, b"{}", {})

    def send_whole(self, status, body, headers):
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **headers}
        lines = [f"HTTP/1.1 {status} Status", *(f"{k}: {v}" for k, v in headers.items()), "\r\n"]
        self.wfile.write("\r\n".join(lines).encode() + body)

    def send_pieces(self, pieces, content_type):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            if piece is None:  # Cut the connection.
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    """Plays `replies` in order, and then asks `otherwise`.

    A reply is text, a list of parts, a `Status`, an iterator over pieces of the body, or a
    function from a `Seen` to any of those.
    """

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.replies, self.connections = [], [], set()
        self.otherwise = "Done."
        #: Gives what Ollama says of a model. By default its own API is missing.
        self.show = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def play(self, *replies):
        self.replies += replies

    def next_reply(self, seen):
        reply = self.replies.pop(0) if self.replies else self.otherwise
        return reply(seen) if callable(reply) else reply

    def hang_up(self):
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *exc_info):
        self.shutdown()
        self.hang_up()
        self.server_close()
