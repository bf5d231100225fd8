"""Runs one task: serves its tool calls, keeps the deadline, and asks until the goal is reached."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from thinkwell._backends.model_text import ReasoningSplitter
from thinkwell._backends.seam import (
    TURN_OVER,
    Conversation,
    Correction,
    Ended,
    Event,
    NewMessage,
    PermissionCall,
    Post,
    Prompt,
    ToolCall,
    ToolReply,
    Unasked,
    post_tool_end,
    post_tool_start,
    usage_added,
)
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    BudgetError,
    CancelledError,
    ThinkwellError,
    fatal,
)
from thinkwell._runtime.waiting import Deadline, Promise
from thinkwell._tools.caller import Caller, caller
from thinkwell._tools.tool import CALL_TOOL, RETURN_RESULT, run_tool
from thinkwell._util.exceptions import blank_out_secrets
from thinkwell._util.text import paragraphs, well_formed
from thinkwell._values.events import Message, ToolStart
from thinkwell._values.items import user_says
from thinkwell._values.permissions import READING, PermissionRequest, Policy
from thinkwell._values.response import CallStart
from thinkwell._values.usage import Usage

from .mailbox import DEMANDS, Demand, Mailbox
from .record import Denial, ToolRun
from .session_tools import unpacked_call, unpacked_event
from .spending import Spending
from .task import Task
from .wording import tell_result

_AFTER_A_MESSAGE = (ToolStart, CallStart, NewMessage, Ended, BaseException)
#: How often a turn may call the user's tools by writing the calls as text.
_MOST_WRITTEN_CALLS = 50
#: When a budget runs out, the seconds left for an answer that is already paid for to arrive.
_BUDGET_GRACE = 0.5
_numbers = itertools.count(1)


class Rules(NamedTuple):
    """What the agent's settings decide for a turn."""

    policy: Policy
    #: Whether the backend is told to end the turn at the first valid answer.
    stops_at_result: bool
    #: The seconds that it then gets to send its last events and its usage, or None for no limit.
    linger: float | None


class Turn:
    """One request, from its prompt to its outcome, with every second chance in between.

    A turn is *new* until `begin` sends the prompt, *running* until `outcome` is resolved, and then
    *over*. The first outcome stands, be it the goal's result or an exception, and all cleaning up
    hangs on that promise. So any thread can end a turn, at any time and more than once.

    A turn has no thread of its own:

    - The backend's threads call `_receive`, which notes each post and answers what needs none of
      the user's code. The rest goes into the mailbox.
    - A thread that asks for an event or the result is a reader. Readers work through the mailbox,
      and so run the user's tools, checks and permissions function. One reader does that at a time.
      Meanwhile the others still get events, and wake when the turn is over.
    """

    def __init__(self, task: Task, rules: Rules, spending: Spending | None) -> None:
        self.task = task
        self.record = task.record
        #: The goal's result, or an exception.
        self.outcome: Promise[Any] = Promise()
        self.deadline = Deadline(task.timeout, self.outcome)
        #: None if there are neither budgets nor prices.
        self.spending = spending
        self._goal = task.goal
        self._has_asked = self._has_had_effects = False
        self._rules = rules
        self._mailbox = mailbox = Mailbox()
        self._splitter = ReasoningSplitter()
        self._serving = threading.Lock()
        self._serving_thread: int | None = None
        #: The reply to the latest answer, which is pending until a reader has judged that.
        self._verdict: Promise[ToolReply] | None = None
        self._overdue = False
        self._written_calls = 0
        self.outcome.then(lambda _: mailbox.wake())
        self.outcome.then(self.record.note_outcome)

    def restart_clock(self) -> None:
        """Start the timeout afresh, for a turn that has had to wait before it could begin."""
        self.deadline = Deadline(self.task.timeout, self.outcome)

    def draw_on_budgets(self) -> None:
        """Raise if a budget is used up. Do this just before beginning."""
        if self.spending:
            release = self.spending.admit(self._run_out)
            self.outcome.then(lambda _: release())

    def begin(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.record.model = self.record.model or conversation.default_model()
        if self.spending:
            self.spending.use_model(self.record.model)
        self._send(self.task.prompt)

    def cancel(self, reason: str = "The turn was cancelled") -> None:
        if self.outcome.done:
            self.outcome.notify()  # Finish any cleaning up that Ctrl-C cut short.
        else:
            self._fail(CancelledError(f"{reason} before it had a result. Run it again for one."))

    @contextmanager
    def failing(self) -> Iterator[None]:
        """Make an exception the turn's outcome, unless it has one. An interrupt is also raised."""
        try:
            yield
        except BaseException as error:
            self._abort(error)

    def next_event(self) -> Event | None:
        """Block until there is an event. After the last one, return None."""
        while True:
            self._advance(until_event=True)
            try:
                return self._mailbox.events.popleft()
            except IndexError:  # Unless the turn is over, another reader was quicker.
                if self.outcome.done:
                    return None

    def wait(self) -> None:
        """Block until the turn is over, however it ends."""
        self._advance(until_event=False)

    def result(self) -> Any:
        self.wait()
        if isinstance(self.outcome.value, BaseException):
            raise self.outcome.value
        return self.outcome.value

    def _send(self, prompt: Prompt) -> None:
        if not self.outcome.done:
            self._check_budgets()
            if self.record.is_watched or self.spending:
                prompt = prompt._replace(is_watched=True)
            if self.spending:
                self.spending.begin_prompt()
            self.record.note(prompt)
            self._conversation.prompt(prompt, self._receive, self.deadline)
            self._has_asked = True

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, ThinkwellError):
            blank_out_secrets(error, self.record.redact)
        if isinstance(error, AgentError) and self._has_had_effects:
            error.retryable = False
        if self.spending and self._has_asked and not self.outcome.done:
            self.spending.warn_if_unmeasured(self.record.meter.usage, error)
        # Once there is a valid answer, a later mishap does not take it away.
        self.outcome.resolve(self._goal.result() if self._goal.is_reached else error)

    def _abort(self, error: BaseException) -> None:
        if not isinstance(error, Exception):
            self.cancel("The turn was interrupted")
            raise error
        self._fail(error)

    # On the backend's threads.

    def _receive(self, post: Post) -> None:
        if isinstance(post, Message):
            for event in self._splitter.feed(post):
                self._pass_on(event)
            return
        if isinstance(post, _AFTER_A_MESSAGE):
            for event in self._splitter.finish():
                self._pass_on(event)
        if isinstance(post, PermissionCall):
            self._goal.observe(post)
            if self._can_decide_at_once():
                self._decide(post)  # So that the agent works on while nobody reads.
            else:
                self._mailbox.put(post)
        elif isinstance(post, DEMANDS):
            if isinstance(post, ToolCall) and post.name == RETURN_RESULT:
                self._verdict = post.reply
            self._mailbox.put(post)
        elif isinstance(post, Usage | Correction):
            self._count(post)
        elif isinstance(post, Unasked):
            if not self._rules.policy.always_allows(post.request.kind):
                self.record.note(post)
        elif isinstance(post, NewMessage):
            self._goal.observe(post)
        elif isinstance(post, ToolStart):
            self._pass_on(call := unpacked_event(post))
            if not self.task.is_our_call(call):
                self._note_own_tool(call)
        else:
            self._pass_on(post)

    def _count(self, report: Usage | Correction) -> None:
        self.record.note(self.spending.charge(report) if self.spending else usage_added(report))
        if self.spending and (refusal := self.spending.refusal):
            self._run_out(refusal)
            if self.deadline.passed():
                self._stop_at_once(refusal)

    def _note_own_tool(self, call: ToolStart) -> None:
        self._has_had_effects |= call.kind not in READING
        try:
            if self.spending and not self._goal.is_reached:
                self.spending.take_tool_call()
        except BudgetError as error:
            self._stop_at_once(error)

    def _stop_at_once(self, error: ThinkwellError) -> None:
        """Stop the agent without waiting for a reader, since a stream may have none."""
        self._mailbox.put(error)
        if not self.outcome.done:
            self._conversation.cancel()

    def _run_out(self, error: ThinkwellError) -> None:
        """On any thread: a budget is used up, by this turn or by another."""
        if self.spending:
            self.spending.refusal = self.spending.refusal or error
            self.deadline = self.deadline.within(_BUDGET_GRACE)
            self._mailbox.wake()

    def _pass_on(self, event: Event) -> None:
        self.record.note(event)
        self._goal.observe(event)
        if self.task.prompt.streams:
            self._mailbox.put(event)

    def _can_decide_at_once(self) -> bool:
        """A request waits for a reader if it needs the user's code, or has followed an answer."""
        return not self._rules.policy.callback and (not self._verdict or self._verdict.done)

    # On the readers' threads.

    def _advance(self, *, until_event: bool) -> None:
        if self._serving_thread is not None and self._serving_thread == threading.get_ident():
            raise ValueError("A tool cannot read the stream that called it. Return from it first.")
        mailbox = self._mailbox
        try:
            while True:
                seen = mailbox.version
                if self.outcome.done or (until_event and mailbox.events and not self._overdue):
                    return
                if self.deadline.seconds is not None:
                    self._watch_deadline()
                if (mailbox.demands and self._serve_one()) or mailbox.sort_one():
                    continue
                if until_event and mailbox.events:  # Overdue, but another reader is in a tool.
                    return
                mailbox.wait(seen, None if self._overdue else self.deadline.remaining())
        except BaseException as error:
            self._abort(error)

    def _watch_deadline(self) -> None:
        if not self._overdue and self.deadline.passed():
            # Queue the timeout behind what has already arrived, so a punctual answer still wins.
            self._overdue = True
            self._mailbox.put(self._time_is_up())

    def _serve_one(self) -> bool:
        """Act on the oldest demand, unless another reader is busy with one."""
        outer = caller.get()
        if not self._serving.acquire(blocking=False):
            return False
        try:
            self._serving_thread = threading.get_ident()
            caller.set(Caller(self.task.budgets, self.deadline))
            if self._mailbox.demands and not self.outcome.done:
                with self.failing():  # The turn fails before another reader can go on.
                    self._serve(self._mailbox.demands.popleft())
        finally:
            self._serving_thread = None
            self._serving.release()
            self._mailbox.wake()
            caller.set(outer)
        return True

    def _serve(self, demand: Demand) -> None:
        if isinstance(demand, BaseException):
            if isinstance(demand, AgentError) and self.record.denied:
                demand.args = (f"{demand}{self.record.denials_text()}",)
            refusal = self.spending and self.spending.refusal
            self._fail(refusal if refusal and isinstance(demand, AgentError) else demand)
        elif isinstance(demand, Ended):
            self._conclude(demand)
        elif demand.reply.done:
            pass  # It was withdrawn.
        elif isinstance(demand, PermissionCall):
            self._check_time()
            self._decide(demand)
        else:
            demand.reply.resolve(self._reply_to(demand.name, demand.arguments))

    def _decide(self, call: PermissionCall) -> None:
        """Allow or deny a request. A valid answer ends the work, so nothing is allowed after it."""
        if self.spending and self.spending.refusal and not self._goal.is_reached:
            call.reply.resolve(False)
            return self._mailbox.put(self.spending.refusal)
        if objection := self._objection_to(call.request):
            self.record.note(Denial(call.request, objection))
        elif call.request.kind not in READING:
            self._has_had_effects = True
        return call.reply.resolve(not objection)

    def _objection_to(self, request: PermissionRequest) -> str | None:
        if self._goal.is_reached:
            return "it came after the answer. Ask for the work to be done first."
        if self.task.would_edit_original(request):
            return "it is for the original folder, and not the copy. Give paths that are relative."
        return self._rules.policy.objection_to(request)

    def _reply_to(self, name: str, arguments: Any) -> ToolReply:
        if self._goal.is_reached:
            return TURN_OVER
        # In a session, a user's own `give_up` is the one that is reached through `call_tool`.
        form = self.task.prompt.answer
        gives_up = form is not None and name == form.give_up_tool
        name, arguments = unpacked_call(name, arguments)
        is_users = name in self.task.tools and not gives_up
        if reply := self._goal.intercept(None if is_users else name, arguments):
            if self._goal.is_reached and self._rules.stops_at_result:
                self.deadline = self.deadline.within(self._rules.linger)
                return reply._replace(ends_turn=True)
            if not self._goal.is_reached:
                self._check_budgets()
            return reply._replace(text=well_formed(reply.text))
        self._check_time()
        self._check_budgets()
        if name in self.task.tools:
            if self.spending:
                self.spending.take_tool_call()
            self._has_had_effects = True
        with ExitStack() as watching:
            for around in self.record.around_tools if name in self.task.tools else ():
                watching.enter_context(around(name, arguments))
            started = time.monotonic()
            reply = run_tool(self.task.tools, name, arguments, self.task.tool_errors)
            self.record.note(ToolRun(name, arguments, reply, time.monotonic() - started))
        return reply

    def _conclude(self, ended: Ended) -> None:
        if self.spending:
            self.spending.warn_if_unmeasured(self.record.meter.usage)
        if ended.stop_reason != "end_turn" and not ended.response:  # It may have stopped for that.
            self._check_budgets()
        if ended.tools_unseen and self.task.tools:
            raise fatal(AgentError(f"The agent never connected to its tools. {ended.tools_unseen}"))
        request = self._run_calls_in_text(ended) or self._goal.conclude(ended)
        if request is None:
            self.outcome.resolve(self._goal.result())
        else:
            self._check_time()
            said = user_says(well_formed(request))
            self._send(self.task.prompt._replace(input=[said], is_retry=True))

    def _run_calls_in_text(self, ended: Ended) -> str | None:
        """Run the calls that the agent wrote out instead of making, and tell their results."""
        if self._goal.is_reached or not (calls := self._goal.calls_in_text(ended)):
            return None
        if any(name in self.task.tools or name == CALL_TOOL for name, _ in calls):
            self._written_calls += 1
            if ended.is_out_of_rounds or self._written_calls > _MOST_WRITTEN_CALLS:
                return None
        results = []
        for name, arguments in calls:
            id = f"written-{next(_numbers)}"
            post_tool_start(self._receive, id, ToolCall(name, arguments))
            reply = self._reply_to(name, arguments)
            post_tool_end(self._receive, id, reply)
            results.append(tell_result(name, reply))
        while self._mailbox.sort_one():  # Or the turn would end before their events.
            pass
        return None if self._goal.is_reached else paragraphs(*results)

    def _check_time(self) -> None:
        if self._overdue:
            raise self._time_is_up()

    def _check_budgets(self) -> None:
        if self.spending and self.spending.refusal:
            raise self.spending.refusal

    def _time_is_up(self) -> ThinkwellError:
        if self.spending and self.spending.refusal:
            return self.spending.refusal
        return AgentTimeoutError(
            f"The agent had no answer after {self.task.timeout} s, so the turn was cancelled. "
            f"Raise timeout=, or ask for less.{self.record.denials_text()}"
        )
