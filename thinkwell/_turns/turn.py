"""Runs one task: serves its tool calls, keeps the deadline, and asks until the goal is reached.

A turn has no thread. It advances on whichever thread asks for its next event or its result.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

from thinkwell._backends.seam import (
    TURN_OVER,
    Conversation,
    Ended,
    Event,
    Inbox,
    PermissionCall,
    Post,
    Prompt,
    ToolCall,
    ToolReply,
)
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    CancelledError,
    ResultError,
    fatal,
    shorten,
)
from thinkwell._tools.tool import CALL_TOOL, BadCall
from thinkwell._util.json import dig
from thinkwell._util.waiting import Deadline, Promise
from thinkwell._values.items import parse_arguments, user_says
from thinkwell._values.permissions import Policy
from thinkwell._values.usage import Meter

from .task import Goal, Task

log = logging.getLogger("thinkwell")

# After an early result, the time that the agent gets to send its last events and its usage.
_LINGER = 0.5
_DEMANDS = (ToolCall, PermissionCall, Ended, BaseException)


class Turn:
    def __init__(
        self,
        task: Task,
        policy: Policy,
        redact: Callable[[str], str],
        meter: Meter,
        stops_at_result: bool,
    ) -> None:
        self.task = task
        self.meter = meter
        #: The goal's result, or an exception.
        self.outcome: Promise[Any] = Promise()
        self.deadline = Deadline(task.timeout, self.outcome)
        self.cache_key: str | None = None
        self._goal = task.goal
        self._policy = policy
        self._redact = redact
        self._stops_at_result = stops_at_result
        self._posts: SimpleQueue[Post | None] = SimpleQueue()  # None means that time is up.
        self._events: deque[Event] = deque()
        self._reading = threading.Lock()
        self._reader: int | None = None
        self._overdue = False
        self.outcome.then(lambda _: self._posts.put(None))

    def begin(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._send(self.task.prompt)

    def cancel(self, reason: str = "The turn was cancelled") -> None:
        if self.outcome.done:
            self.outcome.notify()
        else:
            self._fail(CancelledError(f"{reason} before it had a result. Run it again for one."))

    @contextmanager
    def failing(self) -> Iterator[None]:
        """Make an exception the turn's outcome, unless it has one. An interrupt also goes on."""
        try:
            yield
        except BaseException as error:
            self._abort(error)

    def next_event(self) -> Event | None:
        self._advance(until_event=True)
        try:
            return self._events.popleft()
        except IndexError:
            return None

    def result(self) -> Any:
        self._advance(until_event=False)
        if isinstance(self.outcome.value, BaseException):
            raise self.outcome.value
        return self.outcome.value

    def _send(self, prompt: Prompt) -> None:
        if not self.outcome.done:
            post = self._posts.put if prompt.streams else _sifting(self._goal, self._posts.put)
            self._conversation.prompt(prompt, Inbox(post, self.meter), self.deadline)

    def _fail(self, error: BaseException) -> None:
        # Once there is a valid answer, a later mishap does not take it away.
        self.outcome.resolve(self._goal.result() if self._goal.is_reached else error)

    def _abort(self, error: BaseException) -> None:
        if not isinstance(error, Exception):
            self.cancel("The turn was interrupted")
            raise error
        if isinstance(error, ResultError):
            error.args = (self._redact(str(error)),)
        self._fail(error)

    def _advance(self, *, until_event: bool) -> None:
        if self._reader is not None and self._reader == threading.get_ident():
            raise ValueError("A tool cannot read the stream that called it. Return from it first.")
        try:
            while not (self.outcome.done or (until_event and self._events and not self._overdue)):
                with self._reading:
                    if self.outcome.done:
                        return
                    post = self._take()
                    if post is None or isinstance(post, _DEMANDS):
                        self._handle(post)
                    else:
                        self._goal.observe(post)
                        self._events.append(post)
        except BaseException as error:
            self._abort(error)

    def _take(self) -> Post | None:
        if self.deadline.seconds is None:
            return self._posts.get()
        remaining = self.deadline.remaining()
        if remaining == 0 and not self._overdue:
            # What is queued may hold an answer that came in time, so the mark goes behind it.
            self._overdue = True
            self._posts.put(None)
        try:
            return self._posts.get(timeout=remaining)
        except Empty:
            return None

    def _handle(self, post: ToolCall | PermissionCall | Ended | BaseException | None) -> None:
        if post is None:
            self._fail(self._time_is_up())
        elif isinstance(post, Ended):
            self._conclude(post)
        elif isinstance(post, BaseException):
            self._fail(post)
        else:
            self._serve(post)

    def _serve(self, call: ToolCall | PermissionCall) -> None:
        if call.reply.done:
            return
        self._reader = threading.get_ident()
        try:
            if isinstance(call, PermissionCall):
                self._check_time()
                is_due = not self._goal.is_reached
                call.reply.resolve(is_due and self._policy.allows(call.request, self._redact))
            else:
                call.reply.resolve(self._reply_to(*_unpacked(call)))
        finally:
            self._reader = None

    def _reply_to(self, name: str, arguments: Any) -> ToolReply:
        if self._goal.is_reached:
            return TURN_OVER
        if reply := self._goal.intercept(name, arguments):
            if reply.final and self._stops_at_result:
                self.deadline = self.deadline.within(_LINGER)
            return reply
        self._check_time()
        return self._run_tool(name, arguments)

    def _run_tool(self, name: str, arguments: Any) -> ToolReply:
        tools = self.task.tools
        try:
            if name not in tools:
                offered = ", ".join(tools) or "none"
                raise BadCall(f"There is no tool {shorten(name)!r} here. There are: {offered}.")
            return ToolReply(tools[name](arguments))
        except Exception as error:
            is_bad_call = isinstance(error, BadCall)
            if self.task.tool_errors == "raise" and not is_bad_call:
                raise
            log.warning("The tool %r failed, and the agent was told.", shorten(name), exc_info=True)
            return ToolReply(
                str(error) if is_bad_call else f"{type(error).__name__}: {error}", True
            )

    def _conclude(self, ended: Ended) -> None:
        if ended.tools_unseen and self.task.tools:
            raise fatal(AgentError(f"The agent never connected to its tools. {ended.tools_unseen}"))
        request = self._goal.conclude(ended)
        if request is None:
            self.outcome.resolve(self._goal.result())
        else:
            self._check_time()
            self._send(self.task.prompt._replace(input=[user_says(request)], is_retry=True))

    def _check_time(self) -> None:
        if self._overdue:
            raise self._time_is_up()

    def _time_is_up(self) -> AgentTimeoutError:
        return AgentTimeoutError(
            f"The agent had no answer after {self.task.timeout} s, so the turn was cancelled. "
            "Raise timeout=, or ask for less."
        )


def _sifting(goal: Goal, put: Callable[[Post], None]) -> Callable[[Post], None]:
    """Where nobody will read the events, they are not queued."""
    return lambda post: put(post) if isinstance(post, _DEMANDS) else goal.observe(post)


def _unpacked(call: ToolCall) -> tuple[str, Any]:
    """The name and the arguments, also of a tool that a session reaches through `call_tool`."""
    if call.name != CALL_TOOL:
        return call.name, call.arguments
    arguments = dig(call.arguments, "arguments") or {}
    if isinstance(arguments, str):
        arguments = parse_arguments(arguments)
    return str(dig(call.arguments, "name")), arguments
