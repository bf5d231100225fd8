"""Gets along with what the program around us has set up."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

_GIT_HOOK_VARIABLES = """
    GIT_DIR GIT_WORK_TREE GIT_IMPLICIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_PREFIX GIT_CONFIG
    GIT_CONFIG_PARAMETERS GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_QUARANTINE_PATH
    GIT_NAMESPACE GIT_GRAFT_FILE GIT_SHALLOW_FILE GIT_REPLACE_REF_BASE GIT_NO_REPLACE_OBJECTS
"""


def without_sigpipe() -> AbstractContextManager[None]:
    """Make a write to a closed pipe or socket raise, even in a host that it would kill.

    Python ignores SIGPIPE, but scripts often undo that so as to end quietly under `| head`.
    """
    is_ignored = sys.platform == "win32" or signal.getsignal(signal.SIGPIPE) is signal.SIG_IGN
    return nullcontext() if is_ignored else _blocking_sigpipe()


@contextmanager
def _blocking_sigpipe() -> Iterator[None]:
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no such signal.")
    was_blocked = signal.SIGPIPE in signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    try:
        yield
    finally:
        if not was_blocked:
            if signal.SIGPIPE in signal.sigpending():
                signal.sigwait([signal.SIGPIPE])
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPIPE])


def is_from_signal_handler(error: BaseException) -> bool:
    """Whether it is an interruption, such as a task queue's time limit, and no fault."""
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = {_code_of(handler) for handler in handlers if callable(handler)}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _code_of(function: Callable[..., object]) -> object:
    if isinstance(function, partial):
        return _code_of(function.func)
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def environment_for_children() -> dict[str, str]:
    """Ours, without the path to its own libraries that a PyInstaller build sets."""
    env = dict(os.environ)
    if (bundle := getattr(sys, "_MEIPASS", None)) and bundle in env.get("LD_LIBRARY_PATH", ""):
        del env["LD_LIBRARY_PATH"]
        if original := env.pop("LD_LIBRARY_PATH_ORIG", None):
            env["LD_LIBRARY_PATH"] = original
    return env


def current_folder() -> str | None:
    """The working directory, or None if it has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def without_git_hook_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Inside a hook, these point git at the user's repository from whatever folder it runs in."""
    unwanted = _GIT_HOOK_VARIABLES.split()
    return {name: value for name, value in env.items() if name not in unwanted}
