"""`relay.py URL` is an MCP server on stdio that passes each message on to our tool server.

The token comes in the environment, since any user can read a process's arguments.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

_output = threading.Lock()


def _replies(message: bytes) -> Iterator[bytes]:
    url = urlsplit(sys.argv[1])
    with closing(HTTPConnection(url.netloc)) as connection:
        headers = {"Authorization": os.environ.get("THINKWELL_RELAY_TOKEN", "")}
        connection.request("POST", url.path, message, headers)
        response = connection.getresponse()
        if response.status >= 400:
            raise HTTPException(f"HTTP {response.status}")
        if response.getheader("Content-Type") == "text/event-stream":
            yield from (line[6:].strip() for line in response if line.startswith(b"data: "))
        elif body := response.read():
            yield body


def _pass_on(message: bytes) -> None:
    try:
        for reply in _replies(message):
            _write(reply)
    except (OSError, HTTPException) as cause:
        # Without a reply, the agent would wait for ever.
        if (id := json.loads(message).get("id")) is not None:
            error = {"code": -32603, "message": f"These tools cannot be reached: {cause}"}
            _write(json.dumps({"jsonrpc": "2.0", "id": id, "error": error}).encode())


def _write(line: bytes) -> None:
    with _output:
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    for message in filter(bytes.strip, sys.stdin.buffer):
        threading.Thread(target=_pass_on, args=[message], daemon=True).start()
    os._exit(0)  # The agent has hung up, so calls in flight have nobody to answer.
