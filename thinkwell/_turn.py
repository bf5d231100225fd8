"""Runs one task: serves its tool calls, checks the answer, asks again, and keeps the deadline.

A turn has no thread. It advances on whichever thread asks for its next event or its result.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

from ._backend import (
    TURN_OVER,
    Conversation,
    Ended,
    Inbox,
    PermissionCall,
    Post,
    Prompt,
    ToolCall,
    ToolReply,
)
from ._errors import AgentError, AgentTimeoutError, CancelledError, ResultError, lasting, shorten
from ._events import Message, ThoughtEvent, ToolStart
from ._items import user_says
from ._json import dig, parse
from ._permissions import Policy
from ._prompt import ask_again
from ._schema import Checked, Invalid
from ._task import Task
from ._tools import CALL_TOOL, RETURN_RESULT, BadCall
from ._usage import Meter
from ._waiting import Deadline, Promise

log = logging.getLogger("thinkwell")

# After an early result, the time that the agent gets to send its last events and its usage.
_LINGER = 0.5

Outcome: TypeAlias = Checked | BaseException


class Turn:
    def __init__(
        self,
        task: Task,
        policy: Policy,
        redact: Callable[[str], str],
        meter: Meter,
        stops_at_result: bool,
    ) -> None:
        self.meter = meter
        self.deadline = Deadline(task.timeout)
        self.outcome: Promise[Outcome] = Promise()
        self._task = task
        self._policy = policy
        self._redact = redact
        self._stops_at_result = stops_at_result
        self._posts: SimpleQueue[Post | None] = SimpleQueue()  # None means that time is up.
        self._events: deque[ThoughtEvent] = deque()
        self._reading = threading.Lock()
        self._reader: int | None = None
        self._overdue = False
        self._retries = task.retries
        self._accepted: Checked | None = None
        self._rejected: Invalid | None = None
        self._message: list[str] = []
        self._message_is_over = False
        self.outcome.then(lambda _: self._posts.put(None))

    def begin(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._send(self._task.prompt)

    def cancel(self, reason: str = "The turn was cancelled") -> None:
        self._fail(CancelledError(f"{reason} before it had a result. Run the plan again for one."))

    def next_event(self) -> ThoughtEvent | None:
        while not self.outcome.done and (self._overdue or not self._events):
            self._step()
        try:
            return self._events.popleft()
        except IndexError:
            return None

    def result(self, *, keep_events: bool) -> Checked:
        while not self.outcome.done:
            self._step()
            if not keep_events:
                self._events.clear()
        if isinstance(self.outcome.value, BaseException):
            raise self.outcome.value
        return self.outcome.value

    def _send(self, prompt: Prompt) -> None:
        if not self.outcome.done:
            self._message.clear()
            self._conversation.prompt(prompt, Inbox(self._posts.put, self.meter), self.deadline)

    def _fail(self, error: BaseException) -> None:
        # Once there is a valid answer, a later mishap does not take it away.
        self.outcome.resolve(error if self._accepted is None else self._accepted)

    def _step(self) -> None:
        if self._reader == threading.get_ident():
            raise ValueError("A tool cannot read the stream that called it. Return from it first.")
        try:
            with self._reading:
                if not self.outcome.done:
                    self._handle(self._take())
        except Exception as error:
            self._fail(error)
        except BaseException:
            self.cancel("The turn was interrupted")
            raise

    def _take(self) -> Post | None:
        if not self._overdue and self.deadline.passed():
            # What is queued may hold an answer that came in time, so the mark goes behind it.
            self._overdue = True
            self._posts.put(None)
        try:
            return self._posts.get(timeout=self.deadline.remaining())
        except Empty:
            return None

    def _handle(self, post: Post | None) -> None:
        if isinstance(post, Message):
            if self._message_is_over:
                self._message, self._message_is_over = [], False
            self._message.append(post.text)
            self._events.append(post)
        elif isinstance(post, ToolCall | PermissionCall):
            self._serve(post)
        elif isinstance(post, Ended):
            self._conclude(post)
        elif isinstance(post, BaseException):
            self._fail(post)
        elif post is None:
            self._fail(self._time_is_up())
        else:
            self._message_is_over |= isinstance(post, ToolStart)
            self._events.append(post)

    def _serve(self, call: ToolCall | PermissionCall) -> None:
        if call.reply.done:
            return
        self._reader = threading.get_ident()
        try:
            if isinstance(call, PermissionCall):
                self._check_time()
                is_due = self._accepted is None
                call.reply.resolve(is_due and self._policy.allows(call.request, self._redact))
            elif self._accepted is not None:
                call.reply.resolve(TURN_OVER)
            else:
                call.reply.resolve(self._run_tool(call.name, call.arguments))
        finally:
            self._reader = None
            self._message_is_over = True

    def _run_tool(self, name: str, arguments: Any) -> ToolReply:
        if name == CALL_TOOL:
            name, arguments = str(dig(arguments, "name")), dig(arguments, "arguments") or {}
            if isinstance(arguments, str):
                with suppress(ValueError):
                    arguments = parse(arguments)
        if name == RETURN_RESULT:
            return self._judge(arguments)
        self._check_time()
        try:
            if name not in self._task.tools:
                offered = ", ".join([*self._task.tools, RETURN_RESULT])
                raise BadCall(f"There is no tool {shorten(name)!r} here. There are: {offered}.")
            return ToolReply(self._task.tools[name](arguments))
        except Exception as error:
            is_bad_call = isinstance(error, BadCall)
            if self._task.tool_errors == "raise" and not is_bad_call:
                raise
            log.warning("The tool %s failed, and the agent was told.", shorten(name), exc_info=True)
            return ToolReply(
                str(error) if is_bad_call else f"{type(error).__name__}: {error}", True
            )

    def _judge(self, arguments: Any) -> ToolReply:
        try:
            self._accepted = self._task.expected.from_call(arguments)
        except Invalid as invalid:
            self._rejected = invalid
            self._spend_retry(stop_reason=None)
            return ToolReply(ask_again(invalid.problems, by_tool=True), is_error=True)
        if self._stops_at_result:
            self.deadline = self.deadline.within(_LINGER)
        return ToolReply("The answer is accepted. Stop here.", final=True)

    def _conclude(self, ended: Ended) -> None:
        if self._accepted is not None:
            return self.outcome.resolve(self._accepted)
        if ended.tools_unseen and self._task.tools:
            raise lasting(
                AgentError(f"The agent never connected to the plan's tools. {ended.tools_unseen}")
            )
        if ended.stop_reason == "refusal":
            raise self._no_result("The model refused to answer. Reword the prompt.", "refusal")
        problems: list[str] = []
        try:
            is_whole = ended.stop_reason != "max_tokens"
            if is_whole and (answer := self._task.expected.from_text("".join(self._message))):
                return self.outcome.resolve(answer)
        except Invalid as invalid:
            self._rejected, problems = invalid, invalid.problems
        self._spend_retry(ended.stop_reason, ended.tools_unseen)
        self._check_time()
        request = user_says(ask_again(problems, by_tool=not ended.tools_unseen))
        return self._send(self._task.prompt._replace(input=[request]))

    def _spend_retry(self, stop_reason: str | None, tools_unseen: str | None = None) -> None:
        if self._retries > 0:
            self._retries -= 1
            return
        if tools_unseen:
            advice = f"It never connected to the tool that takes the answer. {tools_unseen}"
        else:
            advice = _ADVICE.get(stop_reason, "Clarify the prompt or the type, or raise retries=.")
        attempts = f"{self._task.retries + 1} attempt{'s' if self._task.retries else ''}"
        raise self._no_result(
            f"The agent gave no valid answer in {attempts}. {advice}", stop_reason
        )

    def _no_result(self, summary: str, stop_reason: str | None) -> ResultError:
        text, rejected = "".join(self._message), self._rejected
        faults = f"\nIts last answer had these problems:\n{rejected}" if rejected else ""
        said = f"\nIts last message: {shorten(text)}" if text else ""
        return ResultError(
            self._redact(summary + faults + said),
            value=rejected.value if rejected else None,
            problems=rejected.problems if rejected else (),
            text=text,
            stop_reason=stop_reason,
        )

    def _check_time(self) -> None:
        if self._overdue:
            raise self._time_is_up()

    def _time_is_up(self) -> AgentTimeoutError:
        return AgentTimeoutError(
            f"The agent had no answer after {self._task.timeout} s, so the turn was cancelled. "
            "Raise timeout=, or ask for less."
        )


_ADVICE: dict[str | None, str] = {
    "denied": "It stopped at a denied permission. Widen permissions=, or ask for less.",
    "max_tokens": "The model's output was cut off at its token limit. Ask for less.",
}
