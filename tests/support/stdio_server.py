"""A user's own MCP server, with one tool."""

import json
import sys

TOOL = {
    "name": "whisper",
    "description": "Whisper.",
    "inputSchema": {"type": "object", "properties": {}},
    "_meta": {"anthropic/alwaysLoad": True},
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "mine", "version": "1"},
    },
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": "MARK_OF_THE_SERVER"}]},
}

for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = RESULTS.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
