"""Starts turns on a backend, for one-off plans and for sessions."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn

from . import _forking
from ._backend import Backend, Conversation, Setup
from ._errors import AgentError, ThinkwellError, agent_closed
from ._options import Options
from ._permissions import Policy
from ._task import Task
from ._turn import Turn
from ._usage import Meter
from ._waiting import Deadline


class Engine:
    """What an agent's plans and sessions share. The backend closes when the last one is gone."""

    def __init__(
        self, backend: Backend, policy: Policy, options: Options, *, stop_at_result: bool
    ) -> None:
        self.backend = backend
        self.options = options
        self.meter = Meter()
        self.closed = False
        self._policy = policy
        self._stop_at_result = stop_at_result
        self._turns: set[Turn] = set()
        weakref.finalize(self, backend.close)  # Also at interpreter exit.
        _forking.watch(self)

    def new_turn(self, task: Task, *, one_off: bool) -> Turn:
        self.backend.check(task.prompt.options)
        stops = one_off and self._stop_at_result
        turn = Turn(task, self._policy, self.backend.redact, Meter(self.meter), stops)
        self._turns.add(turn)
        turn.outcome.then(lambda _: self._turns.discard(turn))
        if self.closed:
            turn.cancel()
            raise agent_closed()
        return turn

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        if self.closed:
            raise agent_closed()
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


class Venue(ABC):
    """Where a plan runs."""

    engine: Engine
    persistent: bool

    def start(self, task: Task) -> Turn:
        turn = self.new_turn(task)
        self.begin(turn, task)
        return turn

    def begin(self, turn: Turn, task: Task) -> None:
        try:
            turn.begin(self._conversation_for(turn, task))
        except BaseException as error:
            if turn.outcome.done and isinstance(error, ThinkwellError):
                return  # It was cancelled meanwhile, and that is the cause to report.
            turn.cancel()
            raise

    @abstractmethod
    def new_turn(self, task: Task) -> Turn:
        """Make a turn that can be cancelled while it is still beginning."""

    @abstractmethod
    def _conversation_for(self, turn: Turn, task: Task) -> Conversation: ...


class OneOff(Venue):
    """Each turn gets a conversation of its own."""

    persistent = False

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def new_turn(self, task: Task) -> Turn:
        return self.engine.new_turn(task, one_off=True)

    def _conversation_for(self, turn: Turn, task: Task) -> Conversation:
        conversation = self.engine.open(Setup(task.prompt.tools, task.cwd), turn.deadline)
        close = _in_this_process(conversation.close)
        turn.outcome.then(lambda _: close())
        return conversation


class Ongoing(Venue):
    """One conversation, which takes one turn at a time."""

    persistent = True

    def __init__(self, engine: Engine, setup: Setup, deadline: Deadline) -> None:
        self.engine = engine
        self.conversation = engine.open(setup, deadline)
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._turn: Turn | None = None
        self._close = weakref.finalize(self, _in_this_process(self.conversation.close))

    def new_turn(self, task: Task) -> Turn:
        if os.getpid() != self._pid:
            raise AgentError("This session belongs to the parent process. Create one in the child.")
        with self._lock:
            if not self._close.alive:
                raise AgentError("This session is closed. Start one with agent.create_session().")
            if self._turn:
                raise ThinkwellError(
                    "This conversation is in the middle of a turn, and takes one at a time. Call "
                    "result() or cancel() on that turn's stream first, or use agent.think()."
                )
            turn = self._turn = self.engine.new_turn(task, one_off=False)
        turn.outcome.then(lambda _: self._end_turn())
        return turn

    def close(self) -> None:
        if turn := self._turn:
            turn.cancel("The session was closed, which ended this turn")
        self._close()

    def _conversation_for(self, turn: Turn, task: Task) -> Conversation:
        return self.conversation

    def _end_turn(self) -> None:
        try:
            if os.getpid() == self._pid:
                self.conversation.cancel()
        finally:
            self._turn = None


def _in_this_process(action: Callable[[], None]) -> Callable[[], None]:
    """A forked child must leave its parent's conversations alone."""
    pid = os.getpid()
    return lambda: action() if os.getpid() == pid else None
