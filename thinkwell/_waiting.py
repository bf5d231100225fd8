"""Waits that Ctrl-C can interrupt at any point.

These rest on `SimpleQueue`, which is written in C. An interrupt inside the Python code of an
`Event` or a `Future` can leave its lock held, and so hang the thread on the other side.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")


class Deadline:
    """The moment `seconds` from now, or never."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._moment = None if seconds is None else time.monotonic() + seconds

    def remaining(self) -> float | None:
        if self._moment is None:
            return None
        return min(max(0.0, self._moment - time.monotonic()), threading.TIMEOUT_MAX)

    def passed(self) -> bool:
        return self._moment is not None and time.monotonic() >= self._moment

    def within(self, seconds: float | None) -> "Deadline":
        """This deadline, or one in `seconds` if that is sooner."""
        left = self.remaining()
        if seconds is None or (left is not None and left <= seconds):
            return self
        return Deadline(seconds)


class Promise(Generic[T]):
    """A value that one thread gives and others wait for. The first value given stands."""

    def __init__(self) -> None:
        self.done = False
        self._values: list[T] = []
        self._callbacks: list[Callable[[T], object]] = []

    @property
    def value(self) -> T:
        return self._values[0]

    def resolve(self, value: T) -> None:
        self._values.append(value)
        self.done = True
        self._notify()

    def then(self, callback: Callable[[T], object]) -> None:
        """Call back once: now if there is a value, or else on the thread that gives one."""
        self._callbacks.append(callback)
        if self.done:
            self._notify()

    def wait(self, seconds: float | None) -> bool:
        if not self.done:
            woken: SimpleQueue[T] = SimpleQueue()
            self.then(woken.put)
            with suppress(Empty):
                woken.get(timeout=seconds)
        return self.done

    def _notify(self) -> None:
        # Popping is atomic, so each callback runs once even if two threads are here.
        while self._callbacks:
            try:
                callback = self._callbacks.pop(0)
            except IndexError:
                return
            callback(self._values[0])


def start_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name=f"thinkwell-{name}", daemon=True)
    thread.start()
    return thread


def join_threads(threads: list[threading.Thread], seconds: float) -> None:
    deadline = Deadline(seconds)
    for thread in threads:
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(deadline.remaining())
