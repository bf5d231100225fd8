"""Locks on files, which the system lets go of when their process ends."""

import os
import sys
import time
from contextlib import suppress

from .threads import Deadline

if sys.platform == "win32":
    import msvcrt

    # A lock there keeps readers from its bytes too, so it is on one far beyond the end.
    _LOCKED_BYTE = 2**40

    def try_lock(descriptor: int, *, shared: bool = False) -> bool:
        """Say whether the lock was free. It moves the file's position, and is never shared."""
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        with suppress(PermissionError):  # It was not held.
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def try_lock(descriptor: int, *, shared: bool = False) -> bool:
        """Say whether the lock was free."""
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        """Closing is not enough, if a child was forked meanwhile."""
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def wait_for_lock(descriptor: int, deadline: Deadline, *, shared: bool = False) -> bool:
    """Say whether the lock came free in time."""
    pause = 0.001
    while not try_lock(descriptor, shared=shared):
        if deadline.passed() or deadline.cancelled.done:
            return False
        time.sleep(pause := min(1.1 * pause, 0.02))
    return True
