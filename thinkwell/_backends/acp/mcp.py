"""Serves a session's tools to its agent, as MCP over HTTP on loopback."""

import logging
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Protocol

from thinkwell._util.json import Json, dig, parse, to_bytes
from thinkwell._util.secrets import new_token
from thinkwell._util.waiting import Promise
from thinkwell._version import __version__

from .loopback import HttpRequest, LoopbackServer, Refusal, Response
from .profiles import SERVER
from .rpc import METHOD_NOT_FOUND

log = logging.getLogger("thinkwell")

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
# Agents give up on a tool after a minute of silence.
_HEARTBEAT = 2.0


class Toolbox(Protocol):
    tools_seen: bool

    def list_tools(self) -> list[Json]: ...
    def call_tool(self, name: str, arguments: Json) -> Promise[Json]: ...


class ToolServer(LoopbackServer):
    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._toolboxes: dict[str, Toolbox] = {}
        super().__init__()

    def admit(self, toolbox: Toolbox) -> tuple[Json, Callable[[], object]]:
        """Return the entry for `mcpServers`, and the function that revokes its token."""
        credential = f"Bearer {new_token()}"
        self._toolboxes[credential] = toolbox
        headers = [{"name": "Authorization", "value": credential}]
        entry = {"type": "http", "name": SERVER, "url": f"{self.origin}/mcp", "headers": headers}
        return entry, lambda: self._toolboxes.pop(credential, None)

    def respond(self, request: HttpRequest) -> Response:
        # A web page can reach loopback too, but its browser says where it came from.
        if request.headers.get("origin", self.origin) != self.origin:
            raise Refusal(403)
        toolbox = self._toolboxes.get(request.headers.get("authorization", ""))
        if toolbox is None:
            raise Refusal(403)  # With a 401, an agent would begin an OAuth flow.
        if request.method != "POST":
            raise Refusal(405)
        toolbox.tools_seen = True
        text = request.read_body().decode(errors="replace")
        if log.isEnabledFor(logging.DEBUG):
            log.debug("tools <- %s", self._redact(text))
        try:
            message = parse(text)
        except ValueError as error:
            return Response(400, _error(None, -32700, f"Parse error: {error}"))
        if not isinstance(message, dict) or not isinstance(message.get("id", 0), str | int):
            return Response(400, _error(None, -32600, "Send one request or notification."))
        if "id" not in message or "method" not in message:
            return Response(202, b"")
        return _answer(toolbox, message["id"], message["method"], message.get("params"))


def _answer(toolbox: Toolbox, id: Any, method: Any, params: Any) -> Response:
    if method == "initialize":
        asked = dig(params, "protocolVersion")
        greeting: Json = {
            "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": SERVER, "version": __version__},
        }
        return Response(200, _result(id, greeting))
    if method == "ping":
        return Response(200, _result(id, {}))
    if method == "tools/list":
        return Response(200, _result(id, {"tools": toolbox.list_tools()}))
    if method != "tools/call":
        return Response(200, _error(id, METHOD_NOT_FOUND, "Method not found"))
    name, arguments = dig(params, "name"), dig(params, "arguments")
    if not isinstance(name, str) or not isinstance(arguments, dict | None):
        return Response(200, _error(id, -32602, "A call needs a name, and an object of arguments."))
    result = toolbox.call_tool(name, arguments or {})
    if result.wait(_HEARTBEAT):
        return Response(200, _result(id, result.value))
    return Response(200, _keep_alive(id, result, dig(params, "_meta", "progressToken")))


def _keep_alive(id: Any, result: Promise[Json], progress_token: Any) -> Iterator[bytes]:
    for beat in count(1):
        if isinstance(progress_token, str | int):
            progress = {"progressToken": progress_token, "progress": beat}
            notice = {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
            yield b"data: %b\n\n" % to_bytes(notice)
        else:
            yield b": working\n\n"
        if result.wait(_HEARTBEAT):
            break
    yield b"data: %b\n\n" % _result(id, result.value)


def _result(id: Any, result: Json) -> bytes:
    return to_bytes({"jsonrpc": "2.0", "id": id, "result": result})


def _error(id: Any, code: int, message: str) -> bytes:
    return to_bytes({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
