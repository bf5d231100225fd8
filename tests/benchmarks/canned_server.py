"""Answers as OpenAI, at once, with bytes that are made in advance. It prints its port."""

import json
import re
import socketserver

from support.dialects import Responses, Say
from support.model_server import server_sent

DELTAS = 50_000


def whole():
    body = json.dumps(Responses().whole([Say('{"count": 1}')])).encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


def streamed():
    events = [server_sent(*event) for event in Responses().events([Say("word word ")])]
    events[3:5] = [events[3]] * DELTAS
    head = (
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    return head + b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in [*events, b""])


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        while head := b"".join(iter(lambda: self.rfile.readline().rstrip(), b"")):
            body = self.rfile.read(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            self.wfile.write(self.server.replies[bool(re.search(rb'"stream": ?true', body))])


if __name__ == "__main__":
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.replies = whole(), streamed()
        print(server.server_address[1], flush=True)
        server.serve_forever()
