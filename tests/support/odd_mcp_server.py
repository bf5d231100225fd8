"""An MCP server with the habits of real ones. With a port, it speaks HTTP, and has sessions.

Its tool `give` returns its argument as the whole result.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}


def matching(pattern):
    return {"type": "object", "properties": {"text": {"type": "string", "pattern": pattern}}}


TOOLS = [
    {"name": "give", "inputSchema": {"type": "object", "properties": {"result": {}}}},
    {"name": "untyped", "inputSchema": {"properties": TEXT["properties"]}},
    {"name": "letters", "inputSchema": matching(r"^(?<all>\p{L}+)$")},
    {"name": "words", "inputSchema": TEXT, "outputSchema": matching(r"^(\w+\s?)+$")},
    {"name": "research", "inputSchema": TEXT, "execution": {"taskSupport": "required"}},
    {"name": "broken", "inputSchema": {"type": "object", "properties": {"a": {"type": 1}}}},
    {"name": "misbehave", "inputSchema": TEXT},
]
GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "odd", "version": "1"},
    "instructions": "Amounts are in cents.",
}


def answer(message, write):
    if message["method"] != "tools/call":
        result = {"initialize": GREETING, "tools/list": {"tools": TOOLS}}.get(message["method"])
        return {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
    name, arguments = message["params"]["name"], message["params"]["arguments"]
    if name == "letters" and not arguments["text"].isalpha():
        return {"error": {"code": -32602, "message": "Give only letters"}}
    if name == "misbehave":
        exec(arguments["text"], {"write": write, "os": os, "arguments": arguments})
    return {"result": arguments.get("result") or {"content": [], "structuredContent": arguments}}


def encode(message, reply):
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode()


class Handler(BaseHTTPRequestHandler):
    has_begun = False

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = str(os.getpid())
        if self.headers.get("Mcp-Session-Id", session) != session:
            self.send_error(int(sys.argv[2]))
            return
        try:
            reply = answer(message, self.write_event) if "id" in message else None
        except ValueError as error:
            self.begin(400, "application/json")
            self.wfile.write(encode(message, {"error": {"code": -32603, "message": str(error)}}))
        else:
            self.write_event(b"data: %b\n\n" % encode(message, reply)) if reply else self.begin(202)

    def write_event(self, data):
        if not self.has_begun:
            self.begin(200)
        self.wfile.write(data)

    def begin(self, status, kind="text/event-stream"):
        self.has_begun = True
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Mcp-Session-Id", str(os.getpid()))
        self.end_headers()

    def log_message(self, *arguments):
        pass


if sys.argv[1:]:
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(encode(message, answer(message, sys.stdout.buffer.write)).decode(), flush=True)
