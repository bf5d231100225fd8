"""Holds what a backend has posted, until a thread comes to read the turn."""

from collections import deque
from queue import SimpleQueue
from typing import TypeAlias

from thinkwell._backends.seam import Ended, Event, PermissionCall, ToolCall
from thinkwell._runtime.waiting import new_lock, new_queue, sleep_on

#: A post that a reading thread has to act on.
Demand: TypeAlias = ToolCall | PermissionCall | Ended | BaseException
DEMANDS = (ToolCall, PermissionCall, Ended, BaseException)


class Mailbox:
    """Readers sort posts, in the order of arrival, into `events` and `demands`.

    So one reader can take events while another is busy with a demand. No lock is held during a
    wait, and `put` takes none.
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
        self.wake()

    def sort_one(self) -> bool:
        """Sort the oldest post, and say whether there was one."""
        with self._sorting:
            if not self._arrived:
                return False
            if isinstance(post := self._arrived.popleft(), DEMANDS):
                self.demands.append(post)
            else:
                self.events.append(post)
        self.wake()
        return True

    def wake(self) -> None:
        self.version = object()
        for sleeper in tuple(self._sleepers) if self._sleepers else ():
            if sleeper.empty():
                sleeper.put(None)

    def wait(self, seen: object, seconds: float | None) -> None:
        """Sleep until `version` is no longer the one that was `seen`, or for a while."""
        sleeper: SimpleQueue[None] = new_queue()
        self._sleepers.add(sleeper)
        try:
            if self.version is seen:
                sleep_on(sleeper, seconds)
        finally:
            self._sleepers.discard(sleeper)
