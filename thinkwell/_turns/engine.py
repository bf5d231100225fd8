"""Begins a task's turn on a backend: in a conversation of its own, or in one that goes on."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn, TypeAlias

from thinkwell._backends.limiter import Limiter
from thinkwell._backends.seam import Backend, Conversation, Setup, Workplace
from thinkwell._budgets.budget import Budget
from thinkwell._budgets.prices import Pricer, Pricing
from thinkwell._budgets.spending import Reporting, Spending, check_measurable
from thinkwell._errors import START_AFRESH, AgentError, CancelledError, ThinkwellError, agent_closed
from thinkwell._runtime import forking
from thinkwell._runtime.threads import Deadline, Promise, new_lock
from thinkwell._sandbox.policy import Policy
from thinkwell._tools.tool import Tool
from thinkwell._util.json import Json
from thinkwell._values.backend_options import Options, check_consent
from thinkwell._values.usage import Meter

from .task import Task, TurnObservers, log_everything
from .turn import Turn, TurnRules

_LINGER_SECONDS = 0.5

#: Is shown each new task before it begins, on the thread that asks for it.
Watcher: TypeAlias = Callable[[Task], object]
#: Those that watch the tasks of every agent, by the name of whoever added them.
global_watchers: dict[str, Watcher] = {}


class Engine:
    """A backend, with the settings and the totals of the agent that it serves.

    The agent's plans and sessions share it, and the backend closes when the last one is gone.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        name: str,
        options: Options,
        tools: Sequence[Tool],
        instructions: str | None,
        policy: Policy,
        stop_at_result: bool,
        budget: Budget | None,
        pricing: Pricing | None,
        limiter: Limiter,
        watchers: Sequence[Watcher],
        on_close: Callable[[], None],
    ) -> None:
        self.name = name
        #: Whose saved conversations it can go on with.
        self.identity = backend.reported_name() or name
        self.redact = backend.redact
        self.capabilities = backend.capabilities
        self.options = options
        self.tools = tools
        self.instructions = instructions
        self.policy = policy
        self.meter = Meter()
        self.closed = False
        self.backend = backend
        self.limiter = limiter
        self.budgets = (budget,) if budget else ()
        has_no_price = pricing and pricing.is_published and self.capabilities.is_self_hosted
        self._pricing = None if has_no_price else pricing
        self._reporting = Reporting()
        self._watchers = watchers
        self._stops_at_result = stop_at_result
        self._tasks: set[Task] = set()
        self.check_can_measure(self.budgets, options)
        self._shut_down = partial(_shut_down, self._tasks, backend, on_close)
        weakref.finalize(self, self._shut_down)  # Also at exit.
        forking.watch(self)

    def new_observers(self, options: Options, whole: Task | None = None) -> TurnObservers:
        """The usage of a task that is part of a `whole` counts for that."""
        meters = [whole.observers.meter] if whole else []
        meters += [] if any(each.feeds(self.meter) for each in meters) else [self.meter]
        redact = whole.observers.redact if whole else self.redact
        return TurnObservers(self.name, _model_in(options), Meter(*meters), redact)

    def check(self, task: Task) -> None:
        """Raise if a new task cannot be done here."""
        self._check_open()
        if task.prompt.options != self.options:  # Those were checked when the agent opened.
            self.backend.check(task.prompt.options)
        check_consent(task.prompt.options)
        self.check_can_measure(task.budgets, task.prompt.options)

    def check_can_measure(self, budgets: Sequence[Budget], options: Options) -> None:
        check_measurable(budgets, self._pricer_for(options), self.capabilities)

    def accept(self, task: Task) -> None:
        """Check a new task, and show it to the watchers."""
        self.check(task)
        log_everything(task.observers, task.outcome)
        for watch in (*self._watchers, *global_watchers.values()):
            watch(task)

    def track(self, task: Task) -> None:
        """From now on, closing the agent cancels the task."""
        task.outcome.last(lambda _: self._tasks.discard(task))
        self._tasks.add(task)
        if task.outcome.done:
            self._tasks.discard(task)
        self._check_open()

    def new_spending(self, task: Task) -> Spending:
        budgets, pricer = (*self.budgets, *task.budgets), self._pricer_for(task.prompt.options)
        check_measurable(self.budgets, pricer, self.capabilities)
        return Spending(budgets, pricer, self.capabilities, self._reporting)

    def rules(self, policy: Policy, *, in_session: bool, in_copy: bool) -> TurnRules:
        can = self.capabilities
        limiter = None if can.limits_requests or can.is_fake else self.limiter
        if not in_session:
            return TurnRules(policy, self._stops_at_result, _LINGER_SECONDS, limiter, in_copy)
        # A session has to remember its turn, so that is neither cut off nor left before it ends.
        return TurnRules(
            policy, self._stops_at_result and can.stops_cleanly, None, limiter, in_copy
        )

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        self._check_open()
        try:
            return self.backend.open(setup, deadline)
        except AgentError:
            if self.closed:
                raise agent_closed() from None
            raise

    def close(self) -> None:
        self.closed = True
        self._shut_down()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "An agent, and its plans and sessions, cannot be pickled or copied. Open an agent in "
            "each process, and send it plain data."
        )

    def after_fork(self) -> None:
        while self._tasks:  # Cleaning up after them, and logging them, is left to the parent.
            problem = "This turn belongs to the parent process, which forked. Run it again."
            self._tasks.pop().outcome.abandon(CancelledError(problem))

    def _pricer_for(self, options: Options) -> Pricer | None:
        pricing, is_another = self._pricing, _model_in(options) != _model_in(self.options)
        return pricing.pricer if pricing and not (pricing.is_for_own_model and is_another) else None

    def _check_open(self) -> None:
        if self.closed:
            raise agent_closed()


def _model_in(options: Options) -> str | None:
    return options.get("vendor_options", {}).get("model") or options.get("model")


def _shut_down(tasks: set[Task], backend: Backend, on_close: Callable[[], None]) -> None:
    for task in list(tasks):
        task.cancel("The agent was closed, which ended this turn")
    backend.close()
    on_close()


class ConversationScope(ABC):
    """Gives each task the conversation that its turn runs in, and cleans up after it."""

    engine: Engine
    persistent: bool
    instructions: str | None

    def begin(
        self,
        task: Task,
        deadline: Deadline,
        workplace: Workplace | None = None,
        policy: Policy | None = None,
    ) -> Turn:
        """Send the prompt of a task that the engine is tracking."""
        task.check_not_over()
        spending = self.engine.new_spending(task)
        policy, workplace = policy or self.engine.policy, workplace or Workplace()
        rules = self.engine.rules(policy, in_session=self.persistent, in_copy=workplace.is_copy)
        setup = Setup(
            task.prompt.tools,
            workplace,
            task.instructions,
            cost_limit=spending.dollars_left() or None,
            estimates_cost=spending.needs_estimates,
        )
        turn = Turn(task, rules, spending, deadline)
        turn.begin(lambda: self._conversation_for(task, setup, deadline))
        return turn

    @abstractmethod
    def _conversation_for(self, task: Task, setup: Setup, deadline: Deadline) -> Conversation:
        """`setup` is what a conversation for this task alone would be opened with."""


class OneOff(ConversationScope):
    """Each task gets a conversation of its own."""

    persistent = False

    def __init__(self, engine: Engine, instructions: str | None = None) -> None:
        self.engine = engine
        self.instructions = instructions or engine.instructions

    def _conversation_for(self, task: Task, setup: Setup, deadline: Deadline) -> Conversation:
        conversation = self.engine.open(setup, deadline)
        task.outcome.then(lambda _: conversation.close())
        return conversation


class Persistent(ConversationScope):
    """One conversation, which takes one turn at a time."""

    persistent = True

    def __init__(self, engine: Engine, setup: Setup) -> None:
        self.engine = engine
        self.instructions = setup.instructions
        self.conversation: Conversation | None = None
        self._setup = setup
        self._is_inherited = False
        self._lock = new_lock()
        self._task: Task | None = None
        self._closed: Promise[None] = Promise()
        self._close = weakref.finalize(self, self._closed.resolve, None)
        forking.watch(self)

    def open(self, deadline: Deadline) -> Conversation:
        """Open the conversation, unless it is open. The first turn does so too."""
        if self.conversation is None:
            self.conversation = conversation = self.engine.open(self._setup, deadline)
            self._closed.then(lambda _: conversation.close())
        return self.conversation

    def state(self) -> Json | None:
        with self._lock:
            if self._is_in_mid_turn():
                raise ThinkwellError(
                    "This conversation is in the middle of a turn. Call result() or cancel() on "
                    "that turn's stream, and then save it."
                )
            return self.conversation.state() if self.conversation else None

    def close(self) -> None:
        if task := self._task:
            task.cancel("The session was closed, which ended this turn")
        self._close()

    def after_fork(self) -> None:
        self._lock, self._task = new_lock(), None
        if self.conversation:
            self._is_inherited = True
            self._closed.abandon(None)

    def _conversation_for(self, task: Task, setup: Setup, deadline: Deadline) -> Conversation:
        if self._is_inherited:
            raise AgentError(f"This conversation belongs to the parent process. {START_AFRESH}")
        with self._lock:
            if self._closed.done:
                raise AgentError("This session is closed. Start one with agent.create_session().")
            if self._is_in_mid_turn():
                raise ThinkwellError(
                    "This conversation is in the middle of a turn, and takes one at a time. Call "
                    "result() or cancel() on that turn's stream first, or use agent.think()."
                )
            self._task = task
        task.outcome.then(lambda _: self._end(task))
        return self.open(deadline)

    def _is_in_mid_turn(self) -> bool:
        """A turn that is over is ended here, if its own callback has not yet done so."""
        if (task := self._task) and task.outcome.done:
            self._end(task)
            return False
        return task is not None

    def _end(self, task: Task) -> None:
        with self._lock:
            if self._task is task:
                if self.conversation:
                    outcome = task.outcome.value
                    self.conversation.keep(outcome if isinstance(outcome, BaseException) else None)
                    self.conversation.cancel()
                self._task = None
