"""Starts turns on a backend, for one-off plans and for sessions."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from . import _forking
from ._backend import Backend, Conversation, Setup
from ._config import Config
from ._errors import START_AFRESH, AgentError, ThinkwellError, agent_closed
from ._support import check_consent
from ._task import Task
from ._turn import Turn
from ._usage import Meter
from ._waiting import Deadline, Promise

if TYPE_CHECKING:
    from ._cache import Cache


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
        _forking.watch(self)

    def new_turn(self, task: Task, *, one_off: bool) -> Turn:
        self.backend.check(task.prompt.options)
        check_consent(task.prompt.options)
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
        return self.begin(self.new_turn(task))

    def begin(self, turn: Turn) -> Turn:
        """Send the prompt. What goes wrong is the turn's outcome, and is also raised at once."""
        if not turn.outcome.done:
            with turn.failing():
                turn.begin(self._conversation_for(turn))
        if turn.outcome.done:
            turn.result()
        return turn

    @abstractmethod
    def new_turn(self, task: Task) -> Turn:
        """Make a turn that can be cancelled while it is still beginning."""

    @abstractmethod
    def _conversation_for(self, turn: Turn) -> Conversation: ...


class OneOff(Venue):
    """Each turn gets a conversation of its own."""

    persistent = False

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def new_turn(self, task: Task) -> Turn:
        return self.engine.new_turn(task, one_off=True)

    def _conversation_for(self, turn: Turn) -> Conversation:
        setup = Setup(turn.task.prompt.tools, turn.task.cwd, turn.task.instructions)
        conversation = self.engine.open(setup, turn.deadline)
        close = _in_this_process(conversation.close)
        turn.outcome.then(lambda _: close())
        return conversation


class Ongoing(Venue):
    """One conversation, which takes one turn at a time."""

    persistent = True

    def __init__(self, engine: Engine, setup: Setup) -> None:
        self.engine = engine
        self.conversation: Conversation | None = None
        self._setup = setup
        self._pid: int | None = None
        self._lock = threading.RLock()
        self._turn: Turn | None = None
        self._closed: Promise[None] = Promise()
        self._close = weakref.finalize(self, self._closed.resolve, None)

    def open(self, deadline: Deadline) -> Conversation:
        """Open the conversation, unless it is open. The first turn does so too."""
        if self.conversation is None:
            self.conversation, self._pid = self.engine.open(self._setup, deadline), os.getpid()
            close = _in_this_process(self.conversation.close)
            self._closed.then(lambda _: close())
        return self.conversation

    def new_turn(self, task: Task) -> Turn:
        if self._pid not in (None, os.getpid()):
            raise AgentError(f"This conversation belongs to the parent process. {START_AFRESH}")
        with self._lock:
            if self._closed.done:
                raise AgentError("This session is closed. Start one with agent.create_session().")
            if self._turn:
                raise ThinkwellError(
                    "This conversation is in the middle of a turn, and takes one at a time. Call "
                    "result() or cancel() on that turn's stream first, or use agent.think()."
                )
            turn = self._turn = self.engine.new_turn(task, one_off=False)
        turn.outcome.then(self._end_turn)
        return turn

    def close(self) -> None:
        if turn := self._turn:
            turn.cancel("The session was closed, which ended this turn")
        self._close()

    def _conversation_for(self, turn: Turn) -> Conversation:
        return self.open(turn.deadline)

    def _end_turn(self, outcome: object) -> None:
        try:
            if self.conversation and os.getpid() == self._pid:
                if not isinstance(outcome, BaseException):
                    self.conversation.keep()
                self.conversation.cancel()
        finally:
            self._turn = None


def _in_this_process(action: Callable[[], None]) -> Callable[[], None]:
    """A forked child must leave its parent's conversations alone."""
    pid = os.getpid()
    return lambda: action() if os.getpid() == pid else None
