"""The time at which a file last changed. `utime` cannot set it back, but it is coarse."""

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
    at = found.st_ctime_ns
    return at if at % _SECOND else at + 2 * _SECOND


def is_settled(found: os.stat_result, now: int) -> bool:
    """Whether any later change will show in its times, so that its content can be remembered.

    One within this tick would not. Nor need one on Windows, until its writer closes the file.
    """
    return changed_at(found) < now and os.name != "nt"


if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import HANDLE

    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _BASIC_INFO = 0x80, 7, 3, 0
    _FOLDERS_TOO, _THE_LINK_ITSELF = 0x2000000, 0x200000
    #: Windows counts tenths of a microsecond from 1601.
    _TICKS_BEFORE_1970 = 116_444_736 * 10**9

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.restype = HANDLE

    def status(path: str, *, follow_symlinks: bool = True) -> os.stat_result:
        """Like `os.stat`, which on Windows gives the time of creation as the change time."""
        found = os.stat(path, follow_symlinks=follow_symlinks)
        flags = _FOLDERS_TOO | (0 if follow_symlinks else _THE_LINK_ITSELF)
        file = HANDLE(
            _kernel.CreateFileW(
                path, _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, flags, None
            )
        )
        if file.value == HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        info = (ctypes.c_int64 * 5)()  # FILE_BASIC_INFO
        _kernel.GetFileInformationByHandleEx(file, _BASIC_INFO, info, ctypes.sizeof(info))
        _kernel.CloseHandle(file)
        made, _, written, changed = ((ticks - _TICKS_BEFORE_1970) * 100 for ticks in info[:4])
        # A copy can have its source's change time. FAT has none, so there it may be just now.
        changed = max(made, changed) if changed > 0 else time.time_ns()
        return os.stat_result(found, {"st_mtime_ns": written, "st_ctime_ns": changed})

else:
    status = os.stat
