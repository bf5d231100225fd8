"""A backend, with the settings and the totals of the agent that it serves."""

import weakref
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias

from thinkwell._backends.seam import Backend, Conversation, Setup
from thinkwell._backends.support import check_consent
from thinkwell._edits import Workshop
from thinkwell._errors import AgentError, agent_closed
from thinkwell._runtime import forking
from thinkwell._runtime.waiting import Deadline
from thinkwell._tools.tool import Tool
from thinkwell._values.budget import Budget
from thinkwell._values.options import Options
from thinkwell._values.permissions import Policy
from thinkwell._values.prices import Pricer
from thinkwell._values.usage import Meter

from .record import Record
from .spending import Spending
from .task import Task
from .turn import Rules, Turn

_LINGER_SECONDS = 0.5

#: Is shown each new turn before it begins, on the thread that asks for it.
Watcher: TypeAlias = Callable[[Turn], object]
#: Those that watch the turns of every agent, by the name of whoever added them.
global_watchers: dict[str, Watcher] = {}


class Engine:
    """What an agent's plans and sessions share. The backend closes when the last one is gone."""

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
        pricer: Pricer | None,
        watchers: Sequence[Watcher],
        workshop: Workshop,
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
        self.workshop = workshop
        self.meter = Meter()
        self.closed = False
        self._backend = backend
        self._budget = budget
        self._pricer = pricer
        self._watchers = watchers
        self._turns: set[Turn] = set()
        # A session has to remember its turn, so that is neither cut off nor left before it ends.
        self._session_rules = Rules(
            policy, stop_at_result and self.capabilities.stops_cleanly, None
        )
        self._one_off_rules = Rules(policy, stop_at_result, _LINGER_SECONDS)
        weakref.finalize(self, _shut_down, self._turns, backend, workshop)  # Also at exit.
        forking.watch(self)

    def new_record(self) -> Record:
        return Record(self.name, self.meter, self.redact)

    def new_turn(self, task: Task, *, one_off: bool) -> Turn:
        self._check_open()
        if task.prompt.options != self.options:  # Those were checked when the agent opened.
            self._backend.check(task.prompt.options)
        check_consent(task.prompt.options)
        budgets = (self._budget, *task.budgets) if self._budget else task.budgets
        spending = (
            Spending(budgets, self._pricer, self.capabilities) if budgets or self._pricer else None
        )
        task.record.model = task.prompt.options.get("model")
        turn = Turn(task, self._one_off_rules if one_off else self._session_rules, spending)
        for watch in (*self._watchers, *global_watchers.values()):
            watch(turn)
        return turn

    def admit(self, turn: Turn) -> None:
        """Track a turn, so that closing the agent cancels it."""
        turn.outcome.then(lambda _: self._turns.discard(turn))
        self._turns.add(turn)
        if turn.outcome.done:
            self._turns.discard(turn)
        self._check_open()

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        self._check_open()
        try:
            return self._backend.open(setup, deadline)
        except AgentError:
            if self.closed:
                raise agent_closed() from None
            raise

    def close(self) -> None:
        self.closed = True
        _shut_down(self._turns, self._backend, self.workshop)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "An agent, and its plans and sessions, cannot be pickled or copied. Open an agent in "
            "each process, and send it plain data."
        )

    def after_fork(self) -> None:
        for turn in list(self._turns):
            turn.cancel("This turn belongs to the parent process, which forked")

    def _check_open(self) -> None:
        if self.closed:
            raise agent_closed()


def _shut_down(turns: set[Turn], backend: Backend, workshop: Workshop) -> None:
    for turn in list(turns):
        turn.cancel("The agent was closed, which ended this turn")
    backend.close()
    workshop.close()
