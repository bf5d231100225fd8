"""Runs the official MCP client, which is async, on a thread and a loop of its own."""

import asyncio
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit

import anyio
from mcp import Client, MCPError
from mcp.types import INVALID_PARAMS

from thinkwell._backends.process import Process
from thinkwell._errors import AgentError, AgentTimeoutError, ThinkwellError, shorten
from thinkwell._runtime import forking
from thinkwell._runtime.host import without_sigpipe
from thinkwell._runtime.threads import (
    IDLE_SECONDS,
    Deadline,
    Promise,
    join_threads,
    new_lock,
    start_thread,
)
from thinkwell._util.json import Json
from thinkwell._util.lines import LINE_LIMIT
from thinkwell._util.secrets import Redactor

from .transports import SESSION_LOST, new_process, over_http, over_stdio, with_mended_listings

_MOST_PAGES = 1000
_CLOSING_SECONDS = 10


class Address(NamedTuple):
    command: list[str]
    env: Mapping[str, str]
    url: str | None
    headers: Mapping[str, str]


class Offer(NamedTuple):
    tools: list[Json]
    instructions: str


class SessionLost(ThinkwellError):
    """The server refused a call without running it, as after a restart."""


class Connection:
    """It connects again in a forked child, after a network error, and if the server restarts."""

    def __init__(self, address: Address, timeout: float | None) -> None:
        self._address, self._timeout = address, timeout
        self._link: Link | None = None
        #: Those whose session the server has lost. Other threads may not have heard yet.
        self._replaced: list[Link] = []
        self._inherited: list[Link] = []
        self._is_closed = False
        self._lock = new_lock()
        forking.watch(self)

    def open(self) -> Offer:
        return self._current().wait_until_ready(Deadline(self._timeout))

    def call(self, tool: str, arguments: Json, deadline: Deadline) -> Json:
        def attempt() -> Json:
            link = self._current()
            link.wait_until_ready(deadline.within(self._timeout))
            return link.call(tool, arguments, deadline)

        with suppress(SessionLost):
            return attempt()
        return attempt()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for link in filter(None, [self._link, *self._replaced]):
            link.close()

    def after_fork(self) -> None:
        for link in filter(None, [self._link, *self._replaced]):
            link.forget()
            self._inherited.append(link)  # Collecting it would end the parent's session.
        self._link, self._replaced, self._lock = None, [], new_lock()

    def _current(self) -> "Link":
        with self._lock:
            if self._is_closed:
                raise ThinkwellError("The MCP server is closed. Run the plan inside its `with`.")
            if not self._link or (self._address.url and self._link.is_over):
                previous, self._link = self._link, Link(self._address)
                try:
                    self._link.start()
                except AgentError:  # There is no thread for it now, so the next call tries again.
                    self._link = previous
                    raise
                links = filter(None, [*self._replaced, previous])
                self._replaced = [link for link in links if not link.ended.done]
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
        self._offer: Promise[Offer] = Promise()
        self._unwanted: Promise[None] = Promise()
        #: Why the session is over.
        self.ended: Promise[str] = Promise()
        self._calls: set[asyncio.Task[None]] = set()
        self._process: Process | None = None
        self._is_lost = False
        self._thread: Any = None

    def start(self) -> None:
        self._thread = start_thread("mcp", self._run)

    @property
    def is_over(self) -> bool:
        return self._is_lost or self.ended.done

    def wait_until_ready(self, deadline: Deadline) -> Offer:
        if not self._wait(self._offer, deadline, "list its tools"):
            raise self._timeout("list its tools in time. Raise timeout=.")
        return self._offer.value

    def call(self, tool: str, arguments: Json, deadline: Deadline) -> Json:
        result: Promise[Any] = Promise()
        is_left: Promise[None] = Promise()
        last_progress, doing = time.monotonic(), f"answer a call of {tool}"

        last_report: object = None

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            nonlocal last_progress, last_report
            if (progress, message) != last_report:  # Otherwise it is only a keep-alive.
                last_progress, last_report = time.monotonic(), (progress, message)

        async def work() -> None:
            with anyio.CancelScope() as scope:
                self._when(is_left, scope.cancel)
                try:
                    result.resolve(await self._client.call_tool(tool, arguments, None, on_progress))
                except Exception as error:
                    self._is_lost |= isinstance(error, MCPError) and error.code == SESSION_LOST
                    result.resolve(error)

        def begin() -> None:
            self._calls.add(task := self._loop.create_task(work()))
            task.add_done_callback(self._after_call)

        def patience() -> Deadline:
            if deadline.seconds is not None:
                return deadline
            return deadline.within(last_progress + IDLE_SECONDS - time.monotonic())

        try:
            with suppress(RuntimeError):  # The loop has closed, and `_wait` says why.
                self._loop.call_soon_threadsafe(begin)
            while not self._wait(result, patience(), doing):
                if patience().passed():
                    raise self._timeout(f"{doing} in time. Pass the plan a longer timeout=.")
        finally:
            is_left.resolve(None)
        return self._result_of(tool, result.value)

    def close(self) -> None:
        self._unwanted.resolve(None)
        join_threads([self._thread] if self._thread else [], _CLOSING_SECONDS)

    def forget(self) -> None:
        if self._process:
            self._process.forget()

    def _result_of(self, tool: str, outcome: Any) -> Json:
        if not isinstance(outcome, Exception):
            return _as_json(outcome)
        code = outcome.code if isinstance(outcome, MCPError) else None
        if code == INVALID_PARAMS:  # That is the agent's mistake, which it can mend.
            return {"isError": True, "content": [{"type": "text", "text": str(outcome)}]}
        kind = SessionLost if code == SESSION_LOST else ThinkwellError
        cause = self.ended.value if self.ended.done else _innermost(outcome)
        raise self._error(f"failed in a call of {tool}: {cause}", kind)

    def _wait(self, promise: Promise[Any], deadline: Deadline, doing: str) -> bool:
        """Say whether the promise was done in time."""
        if not deadline.wait_for(promise, unless=self.ended) and self.ended.done:
            lost = SessionLost if self._is_lost else ThinkwellError
            raise self._error(f"could not {doing}: {self.ended.value}", lost)
        return promise.done

    def _timeout(self, problem: str) -> AgentTimeoutError:
        return AgentTimeoutError(f"The MCP server {self._name} did not {problem}{self._clues()}")

    def _error(self, problem: str, kind: type[ThinkwellError] = ThinkwellError) -> ThinkwellError:
        said = shorten(self._redact(problem), 2000).rstrip(".")
        return kind(f"The MCP server {self._name} {said}.{self._clues()}")

    def _clues(self) -> str:
        if not (process := self._process):
            return ""
        return (f" It {process.ended.value}." if process.ended.done else "") + process.stderr_tail()

    # On the loop's thread.

    def _run(self) -> None:
        reason = "it was closed"
        try:
            with without_sigpipe():
                asyncio.run(self._serve())
        except BaseException as error:
            reason = _innermost(error)
        self.ended.resolve(reason)

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        with anyio.CancelScope() as start_up:
            self._when(self._unwanted, lambda: None if self._offer.done else start_up.cancel())
            async with Client(with_mended_listings(self._transport())) as self._client:
                instructions = self._client.instructions or ""
                self._offer.resolve(Offer(await self._list_tools(), instructions))
                # From now on it is left in good order, which tells the server.
                self._when(self._unwanted, (is_unwanted := asyncio.Event()).set)
                await is_unwanted.wait()

    def _transport(self) -> Any:
        command, env, url, headers = self._address
        if url is not None:
            return over_http(url, headers, self._on_excess)
        self._process = new_process(command, env)
        return over_stdio(self._process)

    def _on_excess(self) -> None:
        self.ended.resolve(f"it sent more than {LINE_LIMIT >> 20} MiB in one reply")
        self._unwanted.resolve(None)

    def _after_call(self, task: "asyncio.Task[None]") -> None:
        self._calls.discard(task)
        if self._is_lost and not self._calls:
            self._unwanted.resolve(None)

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
