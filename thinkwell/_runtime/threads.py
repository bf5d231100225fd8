"""Starts threads and waits for them, in ways that Ctrl-C cannot upset."""

import _thread
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from thinkwell._errors import AgentError

from . import greenlets
from .waiting import Deadline, Promise, new_queue

T = TypeVar("T")

_IDLE_SECONDS = 2.0
#: How long to wait for the system to have a thread to spare.
_THREAD_SECONDS = 2.0

_Mailbox = SimpleQueue[Callable[[], object] | None]


def start_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    """Raise `AgentError` if the system has no thread to spare, and goes on having none."""
    deadline, work = Deadline(_THREAD_SECONDS), greenlets.tracked(work)
    while True:
        thread = threading.Thread(target=work, name=f"thinkwell-{name}", daemon=True)
        try:
            _start(thread)
            return thread
        except RuntimeError as error:
            if deadline.passed() or "shutdown" in str(error):
                advice = "Run fewer plans at once, or raise the limit on processes or on memory."
                raise AgentError(f"Python {error}. {advice}") from None
        time.sleep(0.02)


def _start(thread: threading.Thread) -> None:
    if threading.current_thread() is not threading.main_thread():
        thread.start()
        return
    # `Thread.start` waits on an `Event`, so it is called where Ctrl-C cannot land.
    started: SimpleQueue[RuntimeError | None] = new_queue()

    def start() -> None:
        try:
            thread.start()
        except RuntimeError as error:
            started.put(error)
        else:
            started.put(None)

    _thread.start_new_thread(start, ())
    if error := started.get():
        raise error


def join_threads(threads: list[threading.Thread], seconds: float) -> None:
    deadline = Deadline(seconds)
    for thread in threads:
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(deadline.remaining())


class Background(Generic[T]):
    """Work on a thread of its own. Ctrl-C lands on the main thread, so it can end only the wait."""

    def __init__(self, name: str, work: Callable[[], T]) -> None:
        self._outcome: Promise[tuple[T] | BaseException] = Promise()

        def run() -> None:
            try:
                self._outcome.resolve((work(),))
            except BaseException as error:
                self._outcome.resolve(error)

        start_thread(name, run)

    def wait(self, seconds: float | None) -> bool:
        """Say whether the work ended in time."""
        return self._outcome.wait(seconds)

    def result(self) -> T:
        """Wait for the work, and return what it returned or raise what it raised."""
        self._outcome.wait(None)
        if isinstance(outcome := self._outcome.value, BaseException):
            raise outcome
        return outcome[0]


class Workers:
    """Threads for work that waits. There is always one to spare, and idle ones are used again."""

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
