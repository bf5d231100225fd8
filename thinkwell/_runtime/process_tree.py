"""Ends a process together with everything that it started."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .threads import Deadline

# It blocks on a pipe that only the host holds, so it wakes however the host dies.
_WATCHDOG = """read -r _
kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"
[ -z "$2" ] || rm -rf -- "$2"
"""


if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import HANDLE

    _SUSPENDED, _EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE, _ALL_ACCESS = 0x4, 9, 0x2000, 0x1FFFFF
    #: With no console in common, it does not get Ctrl-C. It can start nothing before it has a job.
    APART: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW | _SUSPENDED}

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = HANDLE

    class ProcessTree:
        """A job that holds `pid` and all that it starts. Windows ends it if the host dies."""

        def __init__(self, pid: int, scratch: Path | None) -> None:
            # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set.
            limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
            limits[4], size = _KILL_ON_JOB_CLOSE, ctypes.sizeof(limits)
            self._job = job = HANDLE(_kernel.CreateJobObjectW(None, None))
            process = HANDLE(_kernel.OpenProcess(_ALL_ACCESS, False, pid))
            try:
                is_limited = _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, size)
                if not (is_limited and _kernel.AssignProcessToJobObject(job, process)):
                    error = ctypes.WinError(ctypes.get_last_error())
                    self.end(0)
                    raise error
                ctypes.windll.ntdll.NtResumeProcess(process)
            finally:
                _kernel.CloseHandle(process)

        def end(self, patience: float) -> None:
            _kernel.TerminateJobObject(self._job, 1)
            _kernel.CloseHandle(self._job)

        def after_fork(self) -> None:
            pass

else:
    #: In a session of its own, it does not get the terminal's Ctrl-C.
    APART: dict[str, Any] = {"start_new_session": True}

    class ProcessTree:
        """The process group led by `pid`, and the groups that its descendants have founded."""

        def __init__(self, pid: int, scratch: Path | None) -> None:
            self._pid = pid
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "thinkwell-watchdog", str(pid), scratch or ""],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                env={"PATH": os.environ.get("PATH", os.defpath)},
                start_new_session=True,
            )

        def end(self, patience: float) -> None:
            """Ask, wait, then insist."""
            groups = {self._pid, *_descendant_groups(self._pid)} - {os.getpgrp()}
            for request in (signal.SIGTERM, signal.SIGKILL):
                deadline = Deadline(patience)
                groups = _signal(groups, request)
                _signal(groups, signal.SIGCONT)
                # Only a parent can wait for a process, so this is the one place that polls.
                while _any_is_running(groups := _signal(groups, 0)) and not deadline.passed():
                    time.sleep(0.005)
            with self._watchdog:
                self._watchdog.kill()

        def after_fork(self) -> None:
            if self._watchdog.stdin:
                self._watchdog.stdin.close()
            self._watchdog.returncode = 0

    def _signal(groups: set[int], number: int) -> set[int]:
        """Signal each group, and return those that still exist."""
        alive = set()
        for group in groups:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
                alive.add(group)
        return alive

    class _Listed(NamedTuple):
        pid: int
        parent: int
        group: int
        is_zombie: bool

    def _processes() -> Iterator[_Listed]:
        """Only Linux lists them. Ending an agent reads them all, where pathlib would be slow."""
        with suppress(OSError):
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb", 0) as file:
                    state, parent, group, _ = file.read(200).rpartition(b")")[2].split(None, 3)
                    yield _Listed(int(pid), int(parent), int(group), state == b"Z")

    def _any_is_running(groups: set[int]) -> bool:
        """A sandbox's processes end as orphans, which a container may be slow to collect."""
        members = [each for each in _processes() if each.group in groups] if groups else []
        return not all(each.is_zombie for each in members) if members else bool(groups)

    def _descendant_groups(pid: int) -> set[int]:
        """Agents run shell commands in groups of their own."""
        # A process's own list of children misses one whose parent thread is just ending.
        children: dict[int, list[tuple[int, int]]] = {}
        for each in _processes():
            children.setdefault(each.parent, []).append((each.pid, each.group))
        found = children.pop(pid, [])
        for child, _ in found:  # The list grows as it is read.
            found += children.pop(child, [])
        return {group for _, group in found}
