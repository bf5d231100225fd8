"""The floor for ACP: the least Python that gets an answer, with no checks and no timeouts."""

import json
import os
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
# These two hold what the real agents need before they will call a tool at once.
TOOL = {"name": "return_result", "inputSchema": SCHEMA, "_meta": {"anthropic/alwaysLoad": True}}
META = {
    "claudeCode": {"options": {"allowedTools": ["mcp__thinkwell"]}},
    "mcpStartupAwaitTimeoutMs": 30_000,
}


class Tools(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = {"tools": [TOOL]}
        if message["method"] == "initialize":
            result = {
                "protocolVersion": message["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "bare", "version": "1"},
            }
        elif message["method"] == "tools/call":
            self.server.answer = message["params"]["arguments"]
            self.server.answered_at = time.perf_counter()
            result = {"content": [{"type": "text", "text": "Accepted."}], "isError": False}
        body = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result}).encode()
        self.reply(*((200, body) if "id" in message else (202, b"")))

    def do_GET(self):
        self.reply(405, b"")

    def reply(self, status, body):
        head = b"HTTP/1.1 %d OK\r\nContent-Type: application/json\r\n" % status
        self.wfile.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))


class BareClient:
    def __init__(self, command, env=None, mode=None):
        self.mode = mode
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Tools)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            env=env,
            start_new_session=True,
        )
        self.id = self.updates = 0
        self.request("initialize", protocolVersion=1, clientCapabilities={})

    def ask(self, text):
        url = f"http://127.0.0.1:{self.server.server_port}/mcp"
        servers = [{"type": "http", "name": "thinkwell", "url": url, "headers": []}]
        params = {"cwd": os.getcwd(), "mcpServers": servers, "_meta": META}
        session = self.request("session/new", **params)["sessionId"]
        if self.mode:
            self.request(
                "session/set_config_option", sessionId=session, configId="mode", value=self.mode
            )
        self.server.answer, self.updates = None, 0
        self.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])
        self.send(id=0, method="session/close", params={"sessionId": session})
        return self.server.answer

    def request(self, method, **params):
        self.id += 1
        self.send(id=self.id, method=method, params=params)
        for line in self.process.stdout:
            message = json.loads(line)
            if message.get("method") == "session/update":
                self.updates += 1
            elif message.get("method") == "session/request_permission":
                [allow] = [o for o in message["params"]["options"] if o["kind"] == "allow_once"]
                outcome = {"outcome": "selected", "optionId": allow["optionId"]}
                self.send(id=message["id"], result={"outcome": outcome})
            elif "method" not in message and message["id"] == self.id:
                return message["result"]
        raise EOFError

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def close(self):
        with self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.server.shutdown()
        self.server.server_close()
