"""Serves a session's tools to its agent, as MCP over HTTP on loopback."""

import logging
import os
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Literal, Protocol, TypeAlias

from thinkwell._runtime.threads import Promise
from thinkwell._util.json import Json, dig, parse, to_bytes
from thinkwell._util.secrets import new_token
from thinkwell._version import __version__

from ..programs import relay_command
from ..rpc import METHOD_NOT_FOUND
from ..tool_matching import SERVER
from .http import HttpRequest, HttpResponse, LoopbackServer, Refusal

log = logging.getLogger("thinkwell")

Transport: TypeAlias = Literal["http", "stdio"]

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
#: The revision that has no `initialize`. Each request names it instead.
_STATELESS = "2026-07-28"
# Agents give up on a tool after a minute of silence.
_HEARTBEAT = 2.0


class Toolbox(Protocol):
    connected: Promise[None]

    def list_tools(self) -> list[Json]: ...
    def call_tool(self, name: str, arguments: Json) -> Promise[Json]: ...


class ToolServer(LoopbackServer):
    """Each session has an unguessable URL of its own, since some agents cache tools by address."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        #: By path: the `Authorization` header that it needs, if any, and whose tools it serves.
        self._toolboxes: dict[str, tuple[str | None, Toolbox]] = {}
        super().__init__()

    def admit(
        self, toolbox: Toolbox, transport: Transport, *, takes_headers: bool
    ) -> tuple[Json, Callable[[], object]]:
        """Return the entry for `mcpServers`, and the function that revokes it."""
        # The secret stays out of the URL where it can, since URLs show in logs and in `ps`.
        credential = f"Bearer {new_token()}" if takes_headers or transport == "stdio" else None
        path = f"/mcp/{os.urandom(8).hex() if credential else new_token()}"
        self._toolboxes[path] = credential, toolbox
        entry: Json
        if transport == "stdio":
            python, *arguments = [*(relay_command() or []), self.origin + path]
            env = [{"name": "THINKWELL_RELAY_TOKEN", "value": credential}]
            entry = {"name": SERVER, "command": python, "args": arguments, "env": env}
        else:
            headers = [{"name": "Authorization", "value": credential}] if credential else []
            entry = {"type": "http", "name": SERVER, "url": self.origin + path, "headers": headers}
        return entry, lambda: self._toolboxes.pop(path, None)

    def is_served(self, path: str) -> bool:
        return path in self._toolboxes

    def respond(self, request: HttpRequest) -> HttpResponse:
        # A web page can reach loopback too, but its browser says where it came from.
        if request.headers.get("origin", self.origin) != self.origin:
            raise Refusal(403)
        credential, toolbox = self._toolboxes.get(request.path, (None, None))
        if toolbox is None or credential not in (None, request.headers.get("authorization")):
            raise Refusal(403)  # With a 401, an agent would begin an OAuth flow.
        if request.method != "POST":
            raise Refusal(405)
        if not toolbox.connected.done:
            toolbox.connected.resolve(None)
        text = request.read_body().decode(errors="replace")
        if log.isEnabledFor(logging.DEBUG):
            log.debug("tools <- %s", self._redact(text))
        try:
            message = parse(text)
        except ValueError as error:
            return HttpResponse(400, _error(None, -32700, f"Parse error: {error}"))
        if not isinstance(message, dict) or not isinstance(message.get("id", 0), str | int):
            return HttpResponse(400, _error(None, -32600, "Send one request or notification."))
        if "id" not in message or "method" not in message:
            return HttpResponse(202, b"")
        return _answer(toolbox, message["id"], message["method"], message.get("params"))


def _answer(toolbox: Toolbox, id: Any, method: Any, params: Any) -> HttpResponse:
    if method == "initialize":
        asked = dig(params, "protocolVersion")
        greeting: Json = {
            "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": SERVER, "version": __version__},
        }
        return HttpResponse(200, _result(id, greeting))
    is_stateless = dig(params, "_meta", "io.modelcontextprotocol/protocolVersion") == _STATELESS
    whole = {"resultType": "complete"} if is_stateless else {}
    uncached = {**whole, "ttlMs": 0, "cacheScope": "private"} if is_stateless else {}
    if method == "server/discover":
        offer = {"supportedVersions": [_STATELESS, *_VERSIONS], "capabilities": {"tools": {}}}
        return HttpResponse(200, _result(id, {**offer, **uncached}))
    if method == "ping":
        return HttpResponse(200, _result(id, whole))
    if method == "tools/list":
        return HttpResponse(200, _result(id, {"tools": toolbox.list_tools(), **uncached}))
    if method != "tools/call":
        return HttpResponse(200, _error(id, METHOD_NOT_FOUND, "Method not found"))
    name, arguments = dig(params, "name"), dig(params, "arguments")
    if not isinstance(name, str) or not isinstance(arguments, dict | None):
        return HttpResponse(
            200, _error(id, -32602, "A call needs a name, and an object of arguments.")
        )
    result: Promise[Json] = Promise()
    toolbox.call_tool(name, arguments or {}).then(lambda given: result.resolve(given | whole))
    if result.wait(_HEARTBEAT):
        return HttpResponse(200, _result(id, result.value))
    return HttpResponse(200, _keep_alive(id, result, dig(params, "_meta", "progressToken")))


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
