"""Where a turn runs: in a conversation of its own, or in one that goes on."""

import os
import weakref
from abc import ABC, abstractmethod
from typing import Any

from thinkwell._backends.seam import Conversation, Setup
from thinkwell._errors import START_AFRESH, AgentError, ThinkwellError
from thinkwell._runtime.forking import in_this_process
from thinkwell._runtime.waiting import Deadline, Promise, new_lock
from thinkwell._util.json import Json

from .engine import Engine
from .task import Task
from .turn import Turn


class ConversationScope(ABC):
    """Gives each turn the conversation that it runs in, and cleans up after it."""

    engine: Engine
    persistent: bool

    def new_turn(self, task: Task) -> Turn:
        """Make a turn without beginning it, so that an interrupt leaves nothing to clean up."""
        return self.engine.new_turn(task, one_off=not self.persistent)

    def begin(self, turn: Turn) -> None:
        """Send the prompt. What goes wrong is the turn's outcome, and is also raised at once."""
        with turn.failing():
            if not turn.outcome.done:
                self.engine.admit(turn)
                turn.draw_on_budgets()
                turn.begin(self._conversation_for(turn))
        if turn.outcome.done:
            turn.result()

    def run(self, turn: Turn) -> Any:
        """Begin the turn, wait for its result, and leave nothing running."""
        try:
            self.begin(turn)
            return turn.result()
        finally:
            turn.cancel()

    @abstractmethod
    def _conversation_for(self, turn: Turn) -> Conversation: ...


class OneOff(ConversationScope):
    """Each turn gets a conversation of its own."""

    persistent = False

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def _conversation_for(self, turn: Turn) -> Conversation:
        task, dollars = turn.task, turn.spending and turn.spending.dollars_left()
        setup = Setup(task.prompt.tools, task.cwd, task.instructions, cost_limit=dollars or None)
        conversation = self.engine.open(setup, turn.deadline)
        close = in_this_process(conversation.close)
        turn.outcome.then(lambda _: close())
        return conversation


class Persistent(ConversationScope):
    """One conversation, which takes one turn at a time."""

    persistent = True

    def __init__(self, engine: Engine, setup: Setup) -> None:
        self.engine = engine
        self.conversation: Conversation | None = None
        self._setup = setup
        self._pid: int | None = None
        self._lock = new_lock()
        self._turn: Turn | None = None
        self._closed: Promise[None] = Promise()
        self._close = weakref.finalize(self, self._closed.resolve, None)

    def new_turn(self, task: Task) -> Turn:
        return super().new_turn(task._replace(instructions=self._setup.instructions))

    def open(self, deadline: Deadline) -> Conversation:
        """Open the conversation, unless it is open. The first turn does so too."""
        if self.conversation is None:
            self.conversation, self._pid = self.engine.open(self._setup, deadline), os.getpid()
            close = in_this_process(self.conversation.close)
            self._closed.then(lambda _: close())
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
        if turn := self._turn:
            turn.cancel("The session was closed, which ended this turn")
        self._close()

    def _conversation_for(self, turn: Turn) -> Conversation:
        if self._pid not in (None, os.getpid()):
            raise AgentError(f"This conversation belongs to the parent process. {START_AFRESH}")
        with self._lock:
            if self._closed.done:
                raise AgentError("This session is closed. Start one with agent.create_session().")
            if self._is_in_mid_turn():
                raise ThinkwellError(
                    "This conversation is in the middle of a turn, and takes one at a time. Call "
                    "result() or cancel() on that turn's stream first, or use agent.think()."
                )
            self._turn = turn
        turn.outcome.then(lambda _: self._end(turn))
        return self.open(turn.deadline)

    def _is_in_mid_turn(self) -> bool:
        """A turn that is over is ended here, if its own callback has not yet done so."""
        if (turn := self._turn) and turn.outcome.done:
            self._end(turn)
            return False
        return turn is not None

    def _end(self, turn: Turn) -> None:
        if self._pid not in (None, os.getpid()):
            return
        with self._lock:
            if self._turn is turn:
                if self.conversation:
                    if not isinstance(turn.outcome.value, BaseException):
                        self.conversation.keep()
                    self.conversation.cancel()
                self._turn = None
