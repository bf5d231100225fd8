"""An ACP agent that takes 100 ms for each answer, and as little of the processor as it can.

The scripted agent's own work, sixteen times over, would be most of what a batch measures.
"""

import json
import queue
import socket
import sys
import threading
import time
from urllib.parse import urlsplit

SECONDS = 0.1
CALL = {"name": "return_result", "arguments": {"result": 1}}
BODY = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": CALL})
servers, due = {}, queue.SimpleQueue()


def respond(id, **result):
    sys.stdout.buffer.write(json.dumps({"id": id, "result": result}).encode() + b"\n")
    sys.stdout.buffer.flush()


def answer_when_due():
    connection = None
    while True:
        moment, id, server = due.get()
        time.sleep(max(0, moment - time.monotonic()))
        url = urlsplit(server["url"])
        connection = connection or socket.create_connection((url.hostname, url.port))
        head = f"POST {url.path} HTTP/1.1\r\nContent-Length: {len(BODY)}"
        connection.sendall(f"{head}\r\n\r\n{BODY}".encode())
        connection.recv(4096)
        respond(id, stopReason="end_turn")


threading.Thread(target=answer_when_due, daemon=True).start()
for message in map(json.loads, sys.stdin.buffer):
    id, params = message.get("id"), message["params"]
    if message["method"] == "session/prompt":
        due.put((time.monotonic() + SECONDS, id, servers.pop(params["sessionId"])))
    elif message["method"] == "session/new":
        servers[str(id)] = params["mcpServers"][0]
        respond(id, sessionId=str(id))
    elif id is not None:
        respond(id, agentCapabilities={"mcpCapabilities": {"http": True}})
