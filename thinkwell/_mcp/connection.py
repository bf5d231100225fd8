"""Runs the official MCP client, which is async, on a thread and a loop of its own."""

import asyncio
import os
import shlex
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import IO, Any, NamedTuple, cast
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED

from thinkwell._errors import AgentError, AgentTimeoutError, ThinkwellError, shorten
from thinkwell._runtime import forking
from thinkwell._runtime.host import without_sigpipe
from thinkwell._runtime.threads import Deadline, Promise, join_threads, new_lock, start_thread
from thinkwell._util.json import Json
from thinkwell._util.secrets import Redactor

_MOST_PAGES = 1000
_CLOSING_SECONDS = 10


class Address(NamedTuple):
    command: list[str]
    env: Mapping[str, str]
    url: str | None
    headers: Mapping[str, str]


class Connection:
    """It connects again in a forked child, and after a network error, at the next call."""

    def __init__(self, address: Address, timeout: float | None) -> None:
        self._address, self._timeout = address, timeout
        self._link: Link | None = None
        self._inherited: list[Link | None] = []
        self._is_closed = False
        self._lock = new_lock()
        forking.watch(self)

    def open(self) -> list[Json]:
        """Return the server's tools."""
        return self._current().wait_until_ready(Deadline(self._timeout))

    def call(self, tool: str, arguments: Json, deadline: Deadline) -> Json:
        link = self._current()
        link.wait_until_ready(deadline.within(self._timeout))
        return link.call(tool, arguments, deadline)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._link:
            self._link.close()

    def after_fork(self) -> None:
        self._inherited.append(self._link)  # Collecting it would end the parent's server.
        self._link, self._lock = None, new_lock()

    def _current(self) -> "Link":
        with self._lock:
            if self._is_closed:
                raise ThinkwellError("The MCP server is closed. Run the plan inside its `with`.")
            if not self._link or (self._address.url and self._link.ended.done):
                previous, self._link = self._link, Link(self._address)
                try:
                    self._link.start()
                except AgentError:  # There is no thread for it now, so the next call tries again.
                    self._link = previous
                    raise
            return self._link


class Link:
    """One process's session with the server."""

    # Set on the loop's thread, before the tools are listed.
    _loop: asyncio.AbstractEventLoop
    _client: Client

    def __init__(self, address: Address) -> None:
        self._address = address
        if address.url:
            self._redact = Redactor.for_server(address.url, address.headers)
            self._name = urlsplit(address.url).netloc.rpartition("@")[2]
        else:
            self._redact = Redactor.for_process(address.command, address.env)
            self._name = self._redact(shorten(shlex.join(address.command)))
        self._tools: Promise[list[Json]] = Promise()
        self._unwanted: Promise[None] = Promise()
        #: Why the session is over.
        self.ended: Promise[str] = Promise()
        self._calls: set[asyncio.Task[None]] = set()
        self._stderr: IO[bytes] | None = None
        self._last_words = ""
        self._thread: Any = None

    def start(self) -> None:
        self._thread = start_thread("mcp", self._run)

    def wait_until_ready(self, deadline: Deadline) -> list[Json]:
        self._wait(self._tools, deadline, "list its tools")
        return self._tools.value

    def call(self, tool: str, arguments: Json, deadline: Deadline) -> Json:
        result: Promise[Any] = Promise()
        is_left: Promise[None] = Promise()

        async def work() -> None:
            with anyio.CancelScope() as scope:
                self._when(is_left, scope.cancel)
                try:
                    result.resolve(await self._client.call_tool(tool, arguments))
                except Exception as error:
                    result.resolve(error)

        def begin() -> None:
            self._calls.add(task := self._loop.create_task(work()))
            task.add_done_callback(self._calls.discard)

        try:
            with suppress(RuntimeError):  # The loop has closed, and `_wait` says why.
                self._loop.call_soon_threadsafe(begin)
            self._wait(result, deadline, f"answer a call of {tool}")
        finally:
            is_left.resolve(None)
        if isinstance(error := result.value, MCPError) and error.code == CONNECTION_CLOSED:
            raise self._error(f"went away in a call of {tool}")
        if isinstance(error, Exception):
            raise self._error(f"failed in a call of {tool}: {_innermost(error)}")
        return _as_json(result.value)

    def close(self) -> None:
        self._unwanted.resolve(None)
        join_threads([self._thread] if self._thread else [], _CLOSING_SECONDS)

    def _wait(self, promise: Promise[Any], deadline: Deadline, doing: str) -> None:
        if not deadline.wait_for(promise, unless=self.ended):
            if self.ended.done:
                raise self._error(f"could not {doing}: {self.ended.value}")
            problem = f"The MCP server {self._name} did not {doing} in time. Raise timeout=."
            raise AgentTimeoutError(problem + self._stderr_tail())

    def _error(self, problem: str) -> ThinkwellError:
        said = shorten(self._redact(problem), 2000)
        return ThinkwellError(f"The MCP server {self._name} {said}.{self._stderr_tail()}")

    def _stderr_tail(self) -> str:
        with suppress(OSError, ValueError):
            if self._stderr:
                size = os.fstat(self._stderr.fileno()).st_size
                tail = os.pread(self._stderr.fileno(), 2000, max(0, size - 2000))
                self._last_words = self._redact(tail.decode(errors="replace")).strip()
        return f"\nThe end of its stderr:\n{self._last_words}" if self._last_words else ""

    # On the loop's thread.

    def _run(self) -> None:
        reason = "it was closed"
        try:
            # A notebook's stderr is no file, and a server's chatter would clutter a terminal.
            with tempfile.TemporaryFile() as self._stderr, without_sigpipe():
                try:
                    asyncio.run(self._serve())
                finally:
                    self._stderr_tail()
        except BaseException as error:
            reason = _innermost(error)
        self.ended.resolve(reason)

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        with anyio.CancelScope() as start_up:
            self._when(self._unwanted, lambda: None if self._tools.done else start_up.cancel())
            async with AsyncExitStack() as stack:
                self._client = await stack.enter_async_context(Client(await self._transport(stack)))
                self._tools.resolve(await self._list_tools())
                # From now on it is left in good order, which tells the server.
                self._when(self._unwanted, (is_unwanted := asyncio.Event()).set)
                await is_unwanted.wait()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        command, env, url, headers = self._address
        if url is None:
            program = StdioServerParameters(command=command[0], args=command[1:], env=dict(env))
            return stdio_client(program, cast(Any, self._stderr))
        http = httpx2.AsyncClient(headers=dict(headers), timeout=httpx2.Timeout(30, read=None))
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http)

    async def _list_tools(self) -> list[Json]:
        tools: list[Json] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += map(_as_json, page.tools)
            if not (cursor := page.next_cursor):
                return tools
        raise ValueError(f"its list of tools has over {_MOST_PAGES} pages")

    def _when(self, promise: Promise[None], action: Callable[[], object]) -> None:
        def on_the_loop(_: None) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(action)

        promise.then(on_the_loop)


def _as_json(model: Any) -> Json:
    return cast(Json, model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _innermost(error: BaseException) -> str:
    inner = getattr(error, "exceptions", None)
    return _innermost(inner[0]) if inner else f"{type(error).__name__}: {error}"
