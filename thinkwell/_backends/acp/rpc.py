"""JSON-RPC over an agent's pipes."""

import itertools
import logging
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from thinkwell._backends.process import Process
from thinkwell._errors import shorten
from thinkwell._runtime.threads import Promise
from thinkwell._util.json import Json, dig, parse, to_bytes

log = logging.getLogger("thinkwell")

METHOD_NOT_FOUND, _INVALID_PARAMS = -32601, -32602


class Failure(NamedTuple):
    """The error that a request was answered with."""

    error: Any


class Gone(NamedTuple):
    """The process ended before it answered."""

    reason: str


RpcReply: TypeAlias = Json | Failure | Gone
#: Takes the method, its parameters and the request's id. It says whether it knows the method.
Handler: TypeAlias = Callable[[str, Json, Any], bool]


class Peer:
    """Hands each reply to whoever asked, and all else to the handler, on the reader thread."""

    def __init__(self, process: Process, handler: Handler) -> None:
        self._process = process
        self._handler = handler
        self._is_broken = False
        self._ids = itertools.count(1)
        self._pending: dict[int, Promise[RpcReply]] = {}
        #: The last lines that were not JSON-RPC.
        self.noise: deque[str] = deque(maxlen=5)
        process.ended.then(self._fail_pending)

    def request(
        self, method: str, params: Json, reply: Promise[RpcReply] | None = None
    ) -> Promise[RpcReply]:
        reply = reply or Promise()
        id = next(self._ids)
        self._pending[id] = reply
        self._send({"id": id, "method": method, "params": params})
        if self._process.ended.done:
            self._fail_pending(self._process.ended.value)
        return reply

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    def respond(self, id: Any, result: Json) -> None:
        self._send({"id": id, "result": result})

    def refuse(self, id: Any, code: int, message: str) -> None:
        self._send({"id": id, "error": {"code": code, "message": message}})

    def receive(self, line: str) -> None:
        if self._is_broken:
            return
        if log.isEnabledFor(logging.DEBUG):
            log.debug("<- %s", self._process.redact(line))
        try:
            message = parse(line.removeprefix("\ufeff"))
        except ValueError as error:
            if (
                line.startswith("{")
                and '"jsonrpc"' in line
                and '"id"' in line
                and '"session/update"' not in line
            ):
                # Someone is waiting for this, and would wait for ever.
                self._is_broken = True
                self._process.stop(f"sent a message that cannot be read ({error})")
            message = None
        try:
            if not isinstance(message, dict):
                self._skip(line)
            elif "method" in message:
                id = message.get("id")
                is_known = self._handler(message["method"], message.get("params") or {}, id)
                if not is_known and id is not None:
                    self.refuse(id, METHOD_NOT_FOUND, "Method not found")
            elif not self._take_reply(message):
                self._skip(line)
        except (LookupError, TypeError, ValueError, AttributeError):
            log.debug("The message was malformed.", exc_info=True)
            self._skip(line)
            if dig(message, "method") and (id := dig(message, "id")) is not None:
                self.refuse(id, _INVALID_PARAMS, "Invalid params")  # Or it would wait for ever.

    def _take_reply(self, message: Json) -> bool:
        """Say whether anyone was waiting for it."""
        if (reply := self._pending.pop(message.get("id"), None)) is None:  # type: ignore[arg-type]
            return False
        if message.get("error") is not None:
            reply.resolve(Failure(message["error"]))
        else:
            result = message.get("result")
            reply.resolve(result if isinstance(result, dict) else {})
        return True

    def _skip(self, line: str) -> None:
        if line.strip():
            self.noise.append(shorten(self._process.redact(line.strip())))
            log.info("Skipped a line from the agent that is not ACP: %s", self.noise[-1])

    def _send(self, message: Json) -> None:
        line = to_bytes({"jsonrpc": "2.0", **message})
        if log.isEnabledFor(logging.DEBUG):
            log.debug("-> %s", self._process.redact(line.decode()))
        self._process.send(line + b"\n")

    def _fail_pending(self, reason: str) -> None:
        for id in list(self._pending):
            if reply := self._pending.pop(id, None):
                reply.resolve(Gone(reason))
