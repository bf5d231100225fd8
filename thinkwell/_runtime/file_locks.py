"""Locks on files, which the system lets go of when their process ends."""

import sys
import time

from .threads import Deadline


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Say whether the lock was free. Where the system has none, it always is."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def wait_for_lock(descriptor: int, deadline: Deadline, *, shared: bool = False) -> bool:
    """Say whether the lock came free in time."""
    pause = 0.001
    while not try_lock(descriptor, shared=shared):
        if deadline.passed() or deadline.cancelled.done:
            return False
        time.sleep(pause := min(1.1 * pause, 0.02))
    return True


def unlock(descriptor: int) -> None:
    """Closing is not enough, if a child was forked meanwhile."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_UN)
