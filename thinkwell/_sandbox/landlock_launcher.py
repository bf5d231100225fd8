"""`landlock_launcher.py online|offline RIGHT:PATH... -- COMMAND...` becomes the command.

It can then touch only those paths. Landlock needs no privileges. Every descendant inherits the
limit, and none can lift it. This program does not import Thinkwell.
"""

import ctypes
import os
import signal
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION, _PATH_BENEATH, _DROP_CAPABILITY, _NO_NEW_PRIVILEGES = 1, 1, 24, 38
#: The same as under bubblewrap. With the others it could read any process's environment.
_ROOT_KEEPS = (0, 1, 3, 5, 6, 7, 10, 31)
# The rights, as bits. To run a file, a process must be able to read it.
_READ_FILE, _LIST, _CHANGE_FILE = 1 << 2, 1 << 3, 1 << 1 | 1 << 14
_MAKE_DEVICE = 1 << 6 | 1 << 11
_ALL = sum(1 << bit for bit in range(1, 15))
_RIGHTS = {"list": _LIST, "read": _LIST | _READ_FILE, "write": _ALL & ~_MAKE_DEVICE}
_TCP = 0b11
#: From version 6 it can keep abstract Unix sockets and signals inside.
_SCOPES = 0b11


def version() -> int:
    """The version of Landlock that the kernel has, or 0."""
    try:
        return _call(_CREATE_RULESET, 0, 0, _ASK_FOR_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def _confine(network: str, *grants: str) -> None:
    offline = (_TCP, _SCOPES if version() >= 6 else 0) if network == "offline" else (0, 0)
    handled = struct.pack("=QQQ", _ALL, *offline)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    for grant in grants:
        right, _, path = grant.partition(":")
        try:
            descriptor = os.open(path, os.O_PATH)
        except (FileNotFoundError, PermissionError):
            continue  # Which grants less.
        possible = _ALL if os.path.isdir(descriptor) else _READ_FILE | _CHANGE_FILE
        rule = struct.pack("=Qi", _RIGHTS[right] & possible, descriptor)
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        os.close(descriptor)
    prctl = ctypes.CDLL(None).prctl
    for capability in set(range(64)) - set(_ROOT_KEEPS):  # Other users have none to drop.
        prctl(*map(ctypes.c_ulong, (_DROP_CAPABILITY, capability, 0, 0, 0)))
    prctl(*map(ctypes.c_ulong, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    _call(_RESTRICT_SELF, ruleset, 0)


def _call(*arguments: int | bytes) -> int:
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    split = sys.argv.index("--")
    try:
        _confine(*sys.argv[1:split])
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(sys.argv[split + 1], sys.argv[split + 1 :])
    except OSError as error:
        sys.exit(f"{sys.argv[split + 1]} could not be started in the sandbox: {error}")
