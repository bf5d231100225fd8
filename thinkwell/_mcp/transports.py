"""Carries messages between the official client and a server, with a limit on their size."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from thinkwell._backends.process import Process
from thinkwell._errors import shorten
from thinkwell._runtime.threads import Deadline, Promise
from thinkwell._util.json import dig, parse, to_text
from thinkwell._util.lines import LINE_LIMIT
from thinkwell._util.text import well_formed

log = logging.getLogger("thinkwell")

#: Our own error code, for a request that the server refused because it has lost the session.
SESSION_LOST = -31404
_SECONDS_TO_EXIT = 2


def new_process(command: list[str], given: Mapping[str, str]) -> Process:
    env = get_default_environment() | dict(given)
    program = shutil.which(command[0], path=env.get("PATH")) or command[0]  # As `npx.cmd`.
    return Process([program, *command[1:]], env)


@asynccontextmanager
async def over_stdio(process: Process) -> AsyncIterator[Any]:
    """The client's own transport would keep a line that never ends, and has no end of stderr."""
    loop = asyncio.get_running_loop()
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage](0)
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage](0)
    lines: asyncio.Queue[tuple[str, Promise[None]] | None] = asyncio.Queue()

    def post(item: tuple[str, Promise[None]] | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lines.put_nowait, item)

    def on_line(line: str) -> None:
        post((line, taken := Promise[None]()))
        Deadline(None).wait_for(taken, unless=process.ending)  # Or a flood would pile up.

    async def read() -> None:
        with to_client, suppress(anyio.BrokenResourceError):
            while item := await lines.get():
                item[1].resolve(None)
                try:
                    text = well_formed(to_text(parse(item[0])))  # JavaScript may split an emoji.
                    message = jsonrpc_message_adapter.validate_json(text, by_name=False)
                except ValueError:
                    log.info("An MCP server printed: %s", shorten(process.redact(item[0])))
                else:
                    await to_client.send(SessionMessage(message))

    async def write() -> None:
        async for each in from_client:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            process.send(f"{line}\n".encode())

    process.start(on_line)
    process.ended.then(lambda _: post(None))
    try:
        with incoming, outgoing, from_client, to_client:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(read)
                tasks.start_soon(write)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
    finally:  # Nothing else is left for the loop to do, so it may block.
        process.close_stdin()
        process.ending.wait(_SECONDS_TO_EXIT)
        process.stop("was closed")
        process.wait()


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, body: Any, on_excess: Callable[[], None]) -> None:
        self._body, self._on_excess = body, on_excess

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if (size := size + len(chunk)) > LINE_LIMIT:
                self._on_excess()
                raise httpx2.ReadError("The reply is too large.")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


def _is_answer(body: str) -> bool:
    """Whether the server got as far as the request, which then must not be sent again."""
    with suppress(ValueError):
        is_reply = dig(reply := parse(body), "id") is not None
        return is_reply and "session" not in str(dig(reply, "error", "message")).lower()
    return False


class _HttpClient(httpx2.AsyncClient):
    on_excess: Callable[[], None]

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if request.method != "POST":  # That stream lasts, so only each of its events has a limit.
            return response
        response.stream = _Limited(response.stream, self.on_excess)
        # The protocol says 404, and many servers answer 400.
        if response.status_code not in (400, 404) or "mcp-session-id" not in request.headers:
            return response
        said = (await response.aread()).decode(errors="replace")
        if _is_answer(said):
            return response
        error = {"code": SESSION_LOST, "message": f"{response.status_code} {shorten(said)}"}
        body = {"jsonrpc": "2.0", "id": None, "error": error}
        return httpx2.Response(404, json=body, request=request)


@asynccontextmanager
async def over_http(
    url: str, headers: Mapping[str, str], on_excess: Callable[[], None]
) -> AsyncIterator[Any]:
    async with _HttpClient(headers=dict(headers), timeout=httpx2.Timeout(30, read=None)) as http:
        http.on_excess = on_excess
        async with streamable_http_client(
            url, http_client=http, max_sse_event_size=LINE_LIMIT
        ) as streams:
            yield streams


@asynccontextmanager
async def with_mended_listings(transport: Any) -> AsyncIterator[Any]:
    """Keep the client from refusing a whole list of tools, or a result, over one schema."""
    to_client, incoming = anyio.create_memory_object_stream[Any](0)

    async def pass_on(messages: Any) -> None:
        with to_client, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for each in messages:
                tools = dig(getattr(getattr(each, "message", None), "result", None), "tools")
                for tool in tools if isinstance(tools, list) else ():
                    if isinstance(tool, dict):
                        _mend(tool)
                await to_client.send(each)

    with incoming, to_client:
        async with transport as (messages, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(pass_on, messages)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


def _mend(tool: dict[str, Any]) -> None:
    schema = tool.get("inputSchema")
    tool["inputSchema"] = {**(schema if isinstance(schema, dict) else {}), "type": "object"}
    tool.pop("outputSchema", None)  # The client would match its patterns, which can take for ever.
