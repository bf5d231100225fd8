"""Threads for work that waits. There is always one to spare, and idle ones are used again."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from .waiting import join_threads, new_queue, start_thread

_IDLE_SECONDS = 2.0

_Mailbox = SimpleQueue[Callable[[], object] | None]


class Workers:
    def __init__(self, name: str) -> None:
        self._name = name
        self._closed = False
        self._idle: list[_Mailbox] = []
        self._threads: dict[_Mailbox, threading.Thread] = {}

    def submit(self, work: Callable[[], object]) -> None:
        try:
            self._idle.pop().put(work)
        except IndexError:
            mailbox: _Mailbox = new_queue()
            mailbox.put(work)
            start_thread(self._name, lambda: self._serve(mailbox))

    def close(self, patience: float) -> None:
        """Wait for the threads to end. The owner has to cut their work short first."""
        self._closed = True
        threads = self._threads.copy()
        for mailbox in threads:
            mailbox.put(None)
        join_threads(list(threads.values()), patience)

    def _serve(self, mailbox: _Mailbox) -> None:
        self._threads[mailbox] = threading.current_thread()
        if self._closed:
            mailbox.put(None)
        while work := self._next(mailbox):
            work()
            del work  # An idle thread must not keep a dropped agent alive.
            self._idle.append(mailbox)
        del self._threads[mailbox]

    def _next(self, mailbox: _Mailbox) -> Callable[[], object] | None:
        with suppress(Empty):
            return mailbox.get(timeout=_IDLE_SECONDS)
        with suppress(ValueError):
            self._idle.remove(mailbox)
            return None
        with suppress(Empty):  # It has just been taken, so work is on its way, barring Ctrl-C.
            return mailbox.get(timeout=10 * _IDLE_SECONDS)
        return None
