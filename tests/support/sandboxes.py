"""Makes this machine look like one that has less to confine a process with."""

import ctypes
import functools
import os
import shutil
import struct
import subprocess
import sys

import pytest

_LANDLOCK_CALL = 444


@functools.cache
def has_bubblewrap():
    trial = ["bwrap", "--ro-bind", "/", "/", "--unshare-all", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and not subprocess.run(trial, capture_output=True).returncode


def has_landlock():
    """In a version that can stop TCP."""
    arguments = map(ctypes.c_long, (_LANDLOCK_CALL, 0, 0, 1))
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(*arguments) >= 4


def use(name, folder, monkeypatch):
    """Return the options for `open`, or skip the test if this machine lacks that sandbox."""
    if name != "none" and not (has_bubblewrap() if name == "bubblewrap" else has_landlock()):
        pytest.skip(f"This machine has no {name}.")
    if name != "bubblewrap":  # As on a system that forbids user namespaces.
        (folder / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
        (folder / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return {"sandbox": False} if name == "none" else {}


def remove_landlock():
    """For the rest of this process, have the kernel say that it has no such call."""
    load_number, jump_if_equal, give = 0x20, 0x15, 0x06
    no_such_call, allow = 0x50000 | 38, 0x7FFF0000
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, _LANDLOCK_CALL),
        (give, 0, 0, no_such_call),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc, number = ctypes.CDLL(None), ctypes.c_ulong
    assert libc.prctl(38, *map(number, (1, 0, 0, 0))) == 0  # No new privileges.
    assert libc.prctl(22, number(2), program, number(0), number(0)) == 0  # A seccomp filter.
