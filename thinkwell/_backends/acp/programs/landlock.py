"""`landlock.py PATH... -- COMMAND...` becomes the command, able to write only under the paths.

Linux's Landlock needs no privileges. Every descendant inherits the limit, and none can lift it.
"""

import ctypes
import os
import signal
import struct
import sys

#: The first version that stops a file from being truncated. It came with Linux 6.2.
LEAST_VERSION = 3

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
# The rights, as bits. 0, 2 and 3 are for running and reading, which stay free.
_CHANGE_FILE = 1 << 1 | 1 << 14
_MAKE_DEVICE = 1 << 6 | 1 << 11
_ANY_WRITE = _CHANGE_FILE | sum(1 << bit for bit in range(4, 14))


def version() -> int:
    """The version of Landlock that the kernel has, or 0."""
    try:
        return _call(_CREATE_RULESET, 0, 0, _ASK_FOR_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def _confine(paths: list[str]) -> None:
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", _ANY_WRITE), 8, 0)
    for path in paths:
        rights = _ANY_WRITE & ~_MAKE_DEVICE if os.path.isdir(path) else _CHANGE_FILE
        rule = struct.pack("=Qi", rights, os.open(path, os.O_PATH))
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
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
        _confine(sys.argv[1:split])
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(sys.argv[split + 1], sys.argv[split + 1 :])
    except OSError as error:
        sys.exit(f"The agent could not be started under writable=: {error}")
