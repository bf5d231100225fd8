"""What gevent needs of us. It turns threads into greenlets, at a moment of the host's choosing.

Nothing here imports gevent: it is used only if the host has imported it.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_ours: weakref.WeakSet[Any] = weakref.WeakSet()
_inherited: set[Any] = set()


class LateLock:
    """A lock for a host that may yet patch. To a native one, all greenlets are the one owner."""

    def __init__(self) -> None:
        #: By the function that tells threads apart, which gevent replaces.
        self._locks: dict[object, Any] = {}

    def acquire(self) -> None:
        self._locks.setdefault(threading.get_ident, threading.RLock()).acquire()

    def release(self, *_: object) -> None:
        self._locks[threading.get_ident].release()

    __enter__, __exit__ = acquire, release


def may_patch_later() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return "gevent" in sys.modules and not (monkey and monkey.is_module_patched("threading"))


def tracked(work: Callable[[], object]) -> Callable[[], object]:
    """Wrap a thread's work, so that `end_inherited` knows of it if it runs as a greenlet."""

    def run() -> None:
        gevent = sys.modules["gevent"]
        if (current := gevent.getcurrent()).parent:
            _ours.add(current)
        with suppress(gevent.GreenletExit):
            work()
        if current in _inherited:  # `threading` has forgotten it, and would fail at its end.
            gevent.get_hub().switch()

    return run if "gevent" in sys.modules else work


def end_inherited() -> None:
    """End our greenlets in a forked child, where they would go on with the parent's work."""
    _inherited.update(_ours)
    while _ours:
        sys.modules["gevent"].kill(_ours.pop())
