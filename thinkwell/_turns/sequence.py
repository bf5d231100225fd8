"""A task that takes several turns, one after another, each in a conversation of its own."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from thinkwell._backends.seam import Event
from thinkwell._runtime.threads import Deadline, new_lock

from .task import Task
from .turn import Running

#: Yields each part's task with a function that works on it, and is resumed once any turn that this
#: has begun is over. What it returns or raises is the outcome of the whole.
Parts: TypeAlias = Generator[tuple[Task, Callable[[Deadline], Running | None]], None, Any]


class TurnSequence:
    """The parts share the whole's deadline, and its record and usage have all that they do."""

    def __init__(self, task: Task, parts: Parts, deadline: Deadline | None) -> None:
        self._task, self._parts = task, parts
        self._deadline = deadline or Deadline(task.timeout)
        self._latest: Running | None = None
        #: Those whose events have not all been read.
        self._unread: deque[Running] = deque()
        self._adopted: set[Task] = set()
        self._lock = new_lock()

    def begin(self) -> "TurnSequence | None":
        self._go_on_after(None)
        return self if self._latest else None

    def next_event(self) -> Event | None:
        with self._task.failing(), suppress(IndexError):
            while (event := (turn := self._unread[0]).next_event()) is None:
                self._go_on_after(turn)
                with suppress(ValueError):  # Another reader was quicker.
                    self._unread.remove(turn)
            return event
        return None

    def wait(self) -> None:
        with self._task.failing():
            while (turn := self._latest) and not self._task.outcome.done:
                turn.wait()
                self._go_on_after(turn)

    def _go_on_after(self, finished: Running | None) -> None:
        """Begin parts, until one has to be waited for."""
        with self._lock, self._task.failing():
            while self._latest is finished and not self._task.outcome.done:
                try:
                    part, begin = next(self._parts)
                except StopIteration as stop:
                    self._task.outcome.resolve(stop.value)
                    return
                self._adopt(part)
                if turn := begin(self._deadline.for_work(part.outcome)):
                    self._latest = turn
                    self._unread.append(turn)

    def _adopt(self, part: Task) -> None:
        if part in self._adopted:
            return
        self._adopted.add(part)
        whole = self._task.observers
        whole.share_with(part.observers)
        part.outcome.then(partial(whole.absorb, part.observers))
        self._task.outcome.then(lambda _: part.cancel())
