"""Threads, and the deadlines, promises and locks between them. Ctrl-C can land anywhere in these.

The waits rest on `SimpleQueue`, which is written in C. An interrupt inside the Python code of an
`Event` or a `Future` can leave its lock held, and so hang the thread on the other side.
"""

import _thread
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar, cast

from thinkwell._errors import AgentError, CancelledError

from . import greenlets

T = TypeVar("T")

_LONGEST_SLEEP = 1.0
_IDLE_SECONDS = 2.0
#: How long to wait for the system to have a thread to spare.
_THREAD_SECONDS = 2.0

_WorkQueue = SimpleQueue[Callable[[], object] | None]


#: How long work that has no timeout may go without progress.
IDLE_SECONDS = 30 * 60


class Deadline:
    """The moment `seconds` from now, or never. `cancelled` is done once nobody wants the work."""

    def __init__(self, seconds: float | None, cancelled: "Promise[Any] | None" = None) -> None:
        self.seconds = seconds
        self.cancelled = cancelled or Promise()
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
        return Deadline(seconds, self.cancelled)

    def for_work(self, cancelled: "Promise[Any]") -> "Deadline":
        """The same moment, for a part of the work that can end by itself."""
        deadline = Deadline(self.seconds, cancelled)
        deadline._moment = self._moment
        return deadline

    def wait_for(self, promise: "Promise[Any]", unless: "Promise[Any] | None" = None) -> bool:
        """Wait for a promise, and say whether it was done in time, and before `unless`."""
        if not promise.done:
            either: Promise[object] = Promise()
            promise.then(either.resolve)
            self.cancelled.then(either.resolve)
            if unless:
                unless.then(either.resolve)
            either.wait(self.remaining())
            if unless:  # It may outlive many waits.
                unless._due.pop(either.resolve, None)
            if self.cancelled.done and not promise.done:
                raise CancelledError("The turn was cancelled.")
        return promise.done


class Promise(Generic[T]):
    """A value that one thread gives and others wait for. The first value given stands."""

    def __init__(self) -> None:
        self.done = False
        self._values: list[T] = []
        self._due: dict[object, Callable[[T], object]] = {}

    @property
    def value(self) -> T:
        return self._values[0]

    def resolve(self, value: T) -> None:
        self._values.append(value)
        self.done = True
        self.notify()

    def abandon(self, value: T) -> None:
        """Resolve it without calling back, as a forked child must for its parent's work."""
        self._due.clear()
        self.resolve(value)

    def then(self, callback: Callable[[T], object]) -> None:
        """Call back once: now if there is a value, or else on the thread that gives one."""
        self._due[callback] = callback
        if self.done:
            self.notify()

    def last(self, callback: Callable[[T], object]) -> None:
        """Like `then`, but behind the callbacks that are added before there is a value."""
        self.then(lambda _: self.then(callback))

    def wait(self, seconds: float | None) -> bool:
        if not self.done:
            woken: SimpleQueue[T] = new_queue()
            self.then(woken.put)
            deadline = Deadline(seconds)
            while not sleep_on(woken, deadline.remaining()):
                if self.done or deadline.passed():
                    self._due.pop(woken.put, None)  # It may outlive many waits.
                    break
        return self.done

    def notify(self) -> None:
        """Run the callbacks that are still due. One that Ctrl-C cut short is due again."""
        callback = None
        try:
            # `map` pops in C: only one thread gets a callback, and no interrupt can mislay it.
            for callback in map(self._due.pop, list(self._due), repeat(None)):
                if callback:
                    callback(self._values[0])
        except KeyboardInterrupt:
            if callback:
                self._due[callback] = callback
            raise


def new_queue() -> "SimpleQueue[Any]":
    """The class is looked up each time, since gevent may replace it after we were imported."""
    return queue.SimpleQueue()


def sleep_on(waking: "SimpleQueue[Any]", seconds: float | None) -> bool:
    """Say whether an item came. It may return early, so call it in a loop.

    A signal that comes just as a wait begins, or goes to another thread, does not end the wait.
    """
    with suppress(Empty):
        waking.get(timeout=_LONGEST_SLEEP if seconds is None else min(seconds, _LONGEST_SLEEP))
        return True
    return False


class _Lock(_thread.RLock):  # type: ignore[misc]
    """Python 3.14 lets Ctrl-C land right after an `__enter__` in C, and the lock stays held."""

    def __enter__(self) -> bool:  # type: ignore[override]
        [is_taken] = map(self.acquire, [True])  # Unlike after a call, it cannot land after this.
        return is_taken


def new_lock() -> "threading.RLock":
    """A reentrant lock, which a `with` block lets go of wherever Ctrl-C lands."""
    if greenlets.may_patch_later():
        return cast("threading.RLock", greenlets.LateLock())
    lock = threading.RLock()
    is_native = type(lock) is _thread.RLock  # gevent has its own.
    return _Lock() if is_native and sys.version_info >= (3, 14) else lock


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
        self._idle: list[_WorkQueue] = []
        self._threads: dict[_WorkQueue, threading.Thread] = {}

    def submit(self, work: Callable[[], object]) -> None:
        try:
            self._idle.pop().put(work)
        except IndexError:
            work_queue: _WorkQueue = new_queue()
            work_queue.put(work)
            start_thread(self._name, lambda: self._serve(work_queue))

    def close(self, patience: float) -> None:
        """Wait for the threads to end. The owner has to cut their work short first."""
        self._closed = True
        threads = self._threads.copy()
        for work_queue in threads:
            work_queue.put(None)
        join_threads(list(threads.values()), patience)

    def _serve(self, work_queue: _WorkQueue) -> None:
        self._threads[work_queue] = threading.current_thread()
        if self._closed:
            work_queue.put(None)
        while work := self._next(work_queue):
            work()
            del work  # An idle thread must not keep a dropped agent alive.
            self._idle.append(work_queue)
        del self._threads[work_queue]

    def _next(self, work_queue: _WorkQueue) -> Callable[[], object] | None:
        with suppress(Empty):
            return work_queue.get(timeout=_IDLE_SECONDS)
        with suppress(ValueError):
            self._idle.remove(work_queue)
            return None
        with suppress(Empty):  # It has just been taken, so work is on its way, barring Ctrl-C.
            return work_queue.get(timeout=10 * _IDLE_SECONDS)
        return None
