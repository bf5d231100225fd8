"""Works on one task: serves its tool calls, keeps the time, and asks until it has a result."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeAlias

from thinkwell._backends.limiter import Limiter, Ticket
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
    Read,
    ToolCall,
    ToolReply,
    Unasked,
    Uncheckable,
    Wait,
    post_tool_end,
    post_tool_start,
)
from thinkwell._budgets.spending import Caller, Spending
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    BudgetError,
    CancelledError,
    ThinkwellError,
    fatal,
)
from thinkwell._runtime.threads import (
    IDLE_SECONDS,
    Deadline,
    Promise,
    new_lock,
    new_queue,
    sleep_on,
)
from thinkwell._sandbox.policy import Policy
from thinkwell._tools.tool import RETURN_RESULT, run_tool, unpacked_call, unpacked_event
from thinkwell._util.text import well_formed
from thinkwell._values.events import Message, Thought, ToolStart, ToolUpdate
from thinkwell._values.items import user_says
from thinkwell._values.permissions import READING, Denial, Objection
from thinkwell._values.response import CallStart
from thinkwell._values.usage import Usage

from .task import Task, ToolRun

#: A post that a reading thread has to act on.
Demand: TypeAlias = ToolCall | PermissionCall | Ended | BaseException
DEMANDS = (ToolCall, PermissionCall, Ended, BaseException)
_SPOKEN = (Message, Thought)
_AFTER_A_MESSAGE = (ToolStart, CallStart, NewMessage, Ended, BaseException)
#: A message is none, since agents also give their model's failure as one.
_SIGNS_OF_A_MODEL = (Thought, ToolStart, ToolCall, PermissionCall, Ended)
#: How often a prompt is sent again after its model had begun on it. It may always fail there.
_MOST_RESTARTS = 3
#: When a budget runs out, the seconds left for an answer that is already paid for to arrive.
_BUDGET_GRACE = 0.5
#: The characters that an agent may send in a turn. Records and unread streams keep them all.
_OUTPUT_LIMIT = 128 * 2**20
#: What an event counts for besides its text, since many short ones take more room than that.
_EVENT_SIZE = 64
_TOO_LATE = Objection("it came after the answer", "Ask for the work to be done first.")
_numbers = itertools.count(1)


class TurnRules(NamedTuple):
    """What the agent's settings decide for a turn."""

    policy: Policy
    #: Whether the backend is told to end the turn at the first valid answer.
    stops_at_result: bool
    #: The seconds that it then gets to send its last events and its usage, or None for no limit.
    linger: float | None
    #: For each prompt, unless the backend keeps to it by itself.
    limiter: Limiter | None
    #: Whether the agent works in an edit's copy, where what it does has no effect.
    is_in_copy: bool


class Running(Protocol):
    """A task that has begun. It goes on only while some thread is in one of these."""

    def next_event(self) -> Event | None: ...

    def wait(self) -> None: ...


class Turn:
    """One task in one conversation, from its prompt to its outcome, with every second chance.

    A turn has no thread of its own:

    - The backend's threads call `_receive`, which notes each post and answers what needs none of
      the user's code. The rest goes into the mailbox.
    - A thread that asks for an event or the result is a reader. Readers work through the mailbox,
      and so run the user's tools, checks and permissions function. One reader does that at a time.
      Meanwhile the others still get events, and wake when the task is over.
    """

    def __init__(
        self, task: Task, rules: TurnRules, spending: Spending, deadline: Deadline
    ) -> None:
        self._task = task
        self._goal, self._observers, self._outcome = task.goal, task.observers, task.outcome
        self._rules = rules
        self._spending = spending
        self._deadline = deadline
        self._mailbox = Mailbox()
        self._splitter = ReasoningSplitter()
        self._serving = threading.Lock()
        self._serving_thread: int | None = None
        #: The reply to the latest answer, which is pending until a reader has judged that.
        self._verdict: Promise[ToolReply] | None = None
        #: The latest prompt, and its ticket until that is seen to have got through.
        self._prompt = task.prompt
        self._ticket: Ticket | None = None
        self._restarts = 0
        self._stop_waiting: Promise[object] = Promise()
        self._overdue = False
        self._last_progress = time.monotonic()
        self._last_report: Event | None = None
        self._room = _OUTPUT_LIMIT
        #: Set once the agent has made a change that it should have asked for.
        self._breach: AgentError | None = None
        #: Whoever gets each event. An agent can send very many, so nobody else is asked.
        self._listeners: list[Callable[[Event], None]] = [
            *task.observers.listeners,
            task.goal.observe,
        ]
        if task.prompt.streams:
            self._listeners.append(self._mailbox.put)

    def begin(self, open_conversation: Callable[[], Conversation]) -> None:
        """Send the prompt, unless a budget is used up."""
        observers, mailbox, spending = self._observers, self._mailbox, self._spending
        self._outcome.then(mailbox.close)
        self._outcome.then(self._stop_waiting.resolve)
        try:
            spending.begin(self._end_soon)
        finally:
            self._outcome.then(lambda outcome: spending.end(observers.meter.usage, outcome))
        self._conversation = open_conversation()
        observers.model = observers.model or self._conversation.default_model()
        spending.use_model(observers.model)
        self._send(self._task.prompt)

    def next_event(self) -> Event | None:
        """Block until there is an event. After the last one, return None."""
        events = self._mailbox.events
        while True:
            is_late = self._deadline.seconds is not None and self._deadline.passed()
            if not events or is_late or self._serving_thread:
                self._advance(until_event=True)
            try:
                return events.popleft()
            except IndexError:  # Unless the task is over, another reader was quicker.
                if self._outcome.done:
                    return None

    def wait(self) -> None:
        """Block until the task is over, however it ends."""
        self._advance(until_event=False)

    def _send(self, prompt: Prompt, ticket: Ticket | None = None) -> None:
        """A `ticket` is that of the same prompt's last attempt."""
        if self._observers.is_watched or self._spending.is_watching:
            prompt = prompt._replace(is_watched=True)
        if not ticket:
            self._observers.note(prompt)
        if ticket := ticket or self._new_ticket():
            self._wait_with(ticket.wait)
        if not self._outcome.done:
            self._prompt, self._ticket = prompt, ticket
            with self._spending.prompting():
                self._conversation.prompt(prompt, self._receive, self._deadline)
            self._last_progress = time.monotonic()

    def _new_ticket(self) -> Ticket | None:
        if not (limiter := self._rules.limiter):
            return None
        # It gets one attempt, since a coding agent has already tried again by itself.
        ticket = Ticket(limiter, 1, self._deadline.for_work(self._stop_waiting), self._receive)
        self._outcome.then(ticket.leave)
        return ticket

    def _wait_with(self, wait: Callable[[], None]) -> None:
        try:
            wait()
        except CancelledError:
            self._spending.check()
            raise

    def _end_soon(self) -> None:
        """On any thread: a budget is used up, by this turn or by another."""
        self._stop_waiting.resolve(None)
        self._deadline = self._deadline.within(_BUDGET_GRACE)
        self._mailbox.wake()

    # On the backend's threads.

    def _receive(self, post: Post) -> None:
        if isinstance(post, Message):
            if self._splitter.is_done:
                self._pass_on(post)
            else:
                for event in self._splitter.feed(post):
                    self._pass_on(event)
            return
        if isinstance(post, _SIGNS_OF_A_MODEL) and (ticket := self._ticket):
            self._ticket = None
            ticket.succeed()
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
            self._observers.note(self._spending.charge(post))
            if self._spending.refusal and self._deadline.passed():
                self._stop_at_once(self._spending.refusal)
        elif isinstance(post, Unasked):
            self._judge_unasked(post)
        elif isinstance(post, Read | Uncheckable):
            self._observers.reads[post] = None
        elif isinstance(post, Wait):
            self._last_progress = time.monotonic() + post.seconds
            if post.reason:
                self._observers.note(post)
        elif isinstance(post, Denial):
            self._observers.note(post)
        elif isinstance(post, NewMessage):
            self._goal.observe(post)
        elif isinstance(post, ToolStart):
            self._pass_on(call := unpacked_event(post))
            if not self._task.is_our_call(call):
                self._note_own_tool(call)
        else:
            self._pass_on(post)

    def _note_own_tool(self, call: ToolStart) -> None:
        self._observers.has_used_own_tools = True
        self._note_effect(call.kind)
        try:
            if not self._goal.is_reached:
                self._spending.take_tool_call()
        except BudgetError as error:
            self._stop_at_once(error)

    def _note_effect(self, kind: str) -> None:
        self._observers.has_had_effects |= kind not in READING and not self._rules.is_in_copy

    def _judge_unasked(self, change: Unasked) -> None:
        policy, observers = self._rules.policy, self._observers
        if objection := policy.objection_to_unasked(change.request, self._conversation.cwd):
            observers.note(change)
            observers.has_had_effects = True
            self._breach = self._breach or observers.unasked_error(change.request, objection)
            self._stop_at_once(self._breach)

    def _stop_at_once(self, error: ThinkwellError) -> None:
        """Stop the agent without waiting for a reader, since a stream may have none."""
        self._mailbox.put(error)
        if not self._outcome.done:
            self._conversation.cancel()

    def _pass_on(self, event: Event) -> None:
        if self._room < 0:
            return
        self._room -= _EVENT_SIZE
        if isinstance(event, _SPOKEN):
            self._room -= len(event.text)
            is_news = bool(event.text.strip())
        else:  # To keep a turn alive, an agent says the same again.
            self._room -= len(event.content or "") if isinstance(event, ToolUpdate) else 0
            is_blank = isinstance(event, ToolUpdate) and not event.content
            is_news, self._last_report = not is_blank and event != self._last_report, event
        if is_news:
            self._last_progress = time.monotonic()
        for listener in self._listeners:
            listener(event)
        if self._room < 0:
            problem = f"The agent sent more than {_OUTPUT_LIMIT >> 20} MiB in one turn."
            self._stop_at_once(AgentError(f"{problem} It may be stuck. If not, ask for less."))

    def _can_decide_at_once(self) -> bool:
        """A request waits for a reader if it needs the user's code, or has followed an answer."""
        return not self._rules.policy.callback and (not self._verdict or self._verdict.done)

    # On the readers' threads.

    def _advance(self, *, until_event: bool) -> None:
        if self._serving_thread == threading.get_ident():
            raise ValueError("A tool cannot read the stream that called it. Return from it first.")
        mailbox = self._mailbox
        with self._task.failing():
            while True:
                seen = mailbox.version
                if self._outcome.done or (until_event and mailbox.events and not self._overdue):
                    return
                if not self._overdue and self._deadline.passed():
                    # It queues behind what has already arrived, so a punctual answer still wins.
                    self._overdue = True
                    mailbox.put(self._time_is_up())
                if (mailbox.demands and self._serve_one()) or mailbox.sort():
                    continue
                if until_event and mailbox.events:  # Overdue, but another reader is in a tool.
                    return
                mailbox.wait(seen, None if self._overdue else self._patience())

    def _patience(self) -> float | None:
        """The seconds to wait for a post. With no timeout, raise once the agent has stalled."""
        left = self._deadline.remaining()
        if left is not None or self._serving.locked():  # The user's own code may take any time.
            return left
        if (left := self._last_progress + IDLE_SECONDS - time.monotonic()) > 0:
            return left
        raise AgentTimeoutError(
            f"The agent made no progress for {IDLE_SECONDS // 60} minutes, so the turn was "
            f"cancelled. If it needs longer, pass timeout=.{self._observers.denials_text()}"
        )

    def _serve_one(self) -> bool:
        """Act on the oldest demand, unless another reader is busy with one."""
        if not self._serving.acquire(blocking=False):
            return False
        try:
            self._serving_thread = threading.get_ident()
            if self._mailbox.demands and not self._outcome.done:
                with self._task.failing():  # It fails before another reader can go on.
                    serve = partial(self._serve, self._mailbox.demands.popleft())
                    Caller(self._task.budgets, self._deadline).run(serve)
        finally:
            self._last_progress = time.monotonic()
            self._serving_thread = None
            self._serving.release()
            self._mailbox.wake()
        return True

    def _serve(self, demand: Demand) -> None:
        if self._breach:
            self._task.fail(self._breach, despite_answer=True)
        elif isinstance(demand, AgentError):
            self._send_again_or_fail(demand)
        elif isinstance(demand, BaseException):
            self._task.fail(demand)
        elif isinstance(demand, Ended):
            self._conclude(demand)
        elif demand.reply.done:
            pass  # It was withdrawn.
        elif isinstance(demand, PermissionCall):
            self._check_time()
            self._decide(demand)
        else:
            demand.reply.resolve(self._reply_to(demand.name, demand.arguments))

    def _send_again_or_fail(self, error: AgentError) -> None:
        """Only a prompt that has had no effect is sent again, once its limit or outage is over."""
        observers = self._observers
        if observers.denied:
            error.args = (f"{error}{observers.denials_text()}",)
        is_over = self._spending.refusal or self._goal.is_reached or observers.has_had_effects
        self._restarts += not self._ticket
        may_resend = error.retryable and not is_over and self._restarts <= _MOST_RESTARTS
        if not (ticket := may_resend and (self._ticket or self._new_ticket())):
            return self._task.fail(self._spending.refusal or error)
        self._wait_with(partial(ticket.fail, error))
        self._goal.start_over()
        return self._send(self._prompt, ticket)

    def _decide(self, call: PermissionCall) -> None:
        """Allow or deny a request. A valid answer ends the work, so nothing is allowed after it."""
        if self._goal.is_reached:
            objection: Objection | None = _TOO_LATE
        elif self._spending.refusal:
            call.reply.resolve(False)
            return self._mailbox.put(self._spending.refusal)
        else:
            objection = self._rules.policy.objection_to(call.request, self._conversation.cwd)
        if objection:
            self._observers.note(Denial(call.request, objection))
        else:
            self._note_effect(call.request.kind)
        return call.reply.resolve(not objection)

    def _reply_to(self, name: str, arguments: Any) -> ToolReply:
        if self._goal.is_reached:
            return TURN_OVER
        # In a session, a user's own `give_up` is the one that is reached through `call_tool`.
        tools, form = self._task.tools, self._task.prompt.answer
        gives_up = form is not None and name == form.give_up_tool
        name, arguments = unpacked_call(name, arguments)
        if reply := self._goal.intercept(
            None if name in tools and not gives_up else name, arguments
        ):
            if not self._goal.is_reached:
                self._spending.check()
            elif self._rules.stops_at_result:
                self._deadline = self._deadline.within(self._rules.linger)
                return reply._replace(ends_turn=True)
            return reply._replace(text=well_formed(reply.text))
        self._check_time()
        self._spending.check()
        with ExitStack() as watching:
            if name in tools:
                self._spending.take_tool_call()
                self._observers.has_had_effects = True
                for around in self._observers.around_tools:
                    watching.enter_context(around(name, arguments))
            started = time.monotonic()
            # A tool may change what it is given, and the record needs that as it was.
            reply = run_tool(tools, name, deepcopy(arguments), self._task.tool_errors)
            self._observers.note(ToolRun(name, arguments, reply, time.monotonic() - started))
        return reply

    def _conclude(self, ended: Ended) -> None:
        if ended.stop_reason != "end_turn" and not ended.response:  # It may have stopped for that.
            self._spending.check()
        if ended.tools_unseen and self._task.tools:
            raise fatal(AgentError(f"The agent never connected to its tools. {ended.tools_unseen}"))
        goal = self._goal
        is_cut_short = ended.stop_reason == "denied" and not goal.is_reached
        if request := (
            (is_cut_short and self._observers.news_of_denials())
            or goal.run_inline_calls(ended, self._run_inline_call)
            or goal.conclude(ended)
        ):
            self._check_time()
            said = user_says(well_formed(request))
            self._send(goal.follow_up(self._task.prompt._replace(input=[said], is_retry=True)))
        else:
            self._outcome.resolve(goal.result())

    def _run_inline_call(self, name: str, arguments: Any) -> ToolReply:
        """The agent wrote this call out instead of making it, so no backend tells of it."""
        id = f"written-{next(_numbers)}"
        post_tool_start(self._receive, id, ToolCall(name, arguments))
        reply = self._reply_to(name, arguments)
        post_tool_end(self._receive, id, reply)
        while self._mailbox.sort():  # Or the task would end before these events.
            pass
        return reply

    def _check_time(self) -> None:
        if self._overdue:
            raise self._time_is_up()

    def _time_is_up(self) -> ThinkwellError:
        return self._spending.refusal or AgentTimeoutError(
            f"The agent had no answer after {self._task.timeout} s, so the turn was cancelled. "
            f"Raise timeout=, or ask for less.{self._observers.denials_text()}"
        )


class Mailbox:
    """Holds what a backend has posted, until a thread comes to read the turn.

    Readers sort posts, in the order of arrival, into `events` and `demands`. So one reader can take
    events while another is busy with a demand. No lock is held during a wait, and `put` takes none.
    """

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.demands: deque[Demand] = deque()
        #: Replaced at every change, so that a reader can tell whether it has missed one.
        self.version = object()
        self._arrived: deque[Event | Demand] = deque()
        self._sorting = new_lock()
        self._sleepers: set[SimpleQueue[None]] = set()

    def put(self, post: Event | Demand) -> None:
        self._arrived.append(post)
        self.version = object()
        if self._sleepers:
            self.wake()

    def sort(self) -> bool:
        """Sort the posts as far as the next demand, and say whether there were any."""
        with self._sorting:
            if not (arrived := self._arrived):
                return False
            for _ in range(len(arrived)):
                post = arrived.popleft()
                if type(post) is not Message and isinstance(post, DEMANDS):
                    self.demands.append(post)
                    break
                self.events.append(post)
        self.wake()
        return True

    def wake(self) -> None:
        self.version = object()
        for sleeper in tuple(self._sleepers):
            sleeper.put(None)
            self._sleepers.discard(sleeper)

    def close(self, outcome: object) -> None:
        if isinstance(outcome, CancelledError):  # Its readers are to stop at once.
            self.events.clear()
        self.wake()

    def wait(self, seen: object, seconds: float | None) -> None:
        """Sleep until `version` is no longer the one that was `seen`, or for a while."""
        sleeper: SimpleQueue[None] = new_queue()
        self._sleepers.add(sleeper)
        try:
            if self.version is seen:
                sleep_on(sleeper, seconds)
        finally:
            self._sleepers.discard(sleeper)


def run_to_end(task: Task, begin: Callable[[], Running | None]) -> Any:
    """Begin a task, wait for its result, and leave nothing running."""
    try:
        if turn := begin():
            turn.wait()
        return task.result()
    finally:
        task.cancel()
