"""The time at which a file last changed. No program can set it back, but it is coarse."""

import os
import sys
import time

_COARSE_CLOCK = 5  # Linux stamps files by it. Python has no name for it.
_SECOND = 10**9


def disk_time() -> int:
    """No later change of a file gets an earlier time than this."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(_COARSE_CLOCK)
    return time.time_ns() - 16_000_000  # The longest tick that is in use.


def wait_for_tick() -> None:
    """Wait a few milliseconds, until every change so far is earlier than `disk_time`."""
    called = time.time_ns()
    while 0 <= called - disk_time() < _SECOND:  # Unless the clock is set back meanwhile.
        time.sleep(0.001)


def changed_at(found: os.stat_result) -> int:
    """The latest that it can have been, since some disks round it down by up to two seconds."""
    at = max(found.st_ctime_ns, found.st_mtime_ns) if os.name == "nt" else found.st_ctime_ns
    return at if at % _SECOND else at + 2 * _SECOND
