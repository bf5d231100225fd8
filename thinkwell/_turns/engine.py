"""A backend, with the settings and the totals of the agent that it serves."""

import weakref
from typing import TYPE_CHECKING, NoReturn

from thinkwell._backends.seam import Backend, Conversation, Setup
from thinkwell._backends.support import check_consent
from thinkwell._config import Config
from thinkwell._errors import AgentError, agent_closed
from thinkwell._util import forking
from thinkwell._util.waiting import Deadline
from thinkwell._values.usage import Meter

from .task import Task
from .turn import Turn

if TYPE_CHECKING:
    from thinkwell._cache import Cache


class Engine:
    """What an agent's plans and sessions share. The backend closes when the last one is gone."""

    def __init__(self, backend: Backend, config: Config, cache: "Cache | None") -> None:
        self.name = config.name or "custom"
        self.backend = backend
        self.cache = cache
        self.options = config.options
        self.tools = config.tools
        self.instructions = config.instructions
        self.meter = Meter()
        self.closed = False
        self._policy = config.policy
        self._stop_at_result = config.stop_at_result
        self._turns: set[Turn] = set()
        weakref.finalize(self, backend.close)  # Also at interpreter exit.
        forking.watch(self)

    def new_turn(self, task: Task, *, one_off: bool) -> Turn:
        self._check_open()
        self.backend.check(task.prompt.options)
        check_consent(task.prompt.options)
        stops = one_off and self._stop_at_result
        return Turn(task, self._policy, self.backend.redact, Meter(self.meter), stops)

    def admit(self, turn: Turn) -> None:
        """From now on, closing the agent cancels this turn."""
        turn.outcome.then(lambda _: self._turns.discard(turn))
        self._turns.add(turn)
        if turn.outcome.done:
            self._turns.discard(turn)
        self._check_open()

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
        for turn in list(self._turns):
            turn.cancel("The agent was closed, which ended this turn")
        self.backend.close()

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
