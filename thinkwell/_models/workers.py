"""Threads that wait for a model. There is always one to spare, and idle ones are used again."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from .._errors import agent_closed
from .._waiting import Promise, join_threads, start_thread

_IDLE_SECONDS = 5.0

_Mailbox = SimpleQueue[tuple[Callable[[], None], Promise[None]] | None]


class Workers:
    def __init__(self) -> None:
        self._closed = False
        self._idle: list[_Mailbox] = []
        self._threads: set[threading.Thread] = set()
        self._running: set[Promise[None]] = set()

    def submit(self, work: Callable[[], None], cancelled: Promise[None]) -> None:
        self._running.add(cancelled)
        if self._closed:
            raise agent_closed()
        try:
            self._idle.pop().put((work, cancelled))
        except IndexError:
            mailbox: _Mailbox = SimpleQueue()
            mailbox.put((work, cancelled))
            self._threads.add(start_thread("model", lambda: self._serve(mailbox)))

    def close(self) -> None:
        self._closed = True
        for cancelled in self._running.copy():
            cancelled.resolve(None)
        for mailbox in self._idle.copy():
            mailbox.put(None)
        join_threads(list(self._threads), 0.5)

    def _serve(self, mailbox: _Mailbox) -> None:
        while job := self._next(mailbox):
            job[0]()
            self._running.discard(job[1])
            del job  # An idle thread must not keep a dropped agent alive.
            self._idle.append(mailbox)
            if self._closed:
                break
        self._threads.discard(threading.current_thread())

    def _next(self, mailbox: _Mailbox) -> tuple[Callable[[], None], Promise[None]] | None:
        while True:
            try:
                return mailbox.get(timeout=_IDLE_SECONDS)
            except Empty:
                try:
                    self._idle.remove(mailbox)
                except ValueError:  # It has just been taken, so work is on its way.
                    if not self._closed:
                        continue
                return None
