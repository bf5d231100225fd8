"""Tidies an exception, and those that led to it, before it is shown or kept."""

import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

from thinkwell._errors import ThinkwellError

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def blank_out_secrets(error: ThinkwellError, redact: Callable[[str], str]) -> None:
    """Redact the error's message, and drop its causes if they hold a secret."""
    if (clean := redact(str(error))) != str(error):
        error.args = (clean,)
    if any(redact(str(cause)) != str(cause) for cause in _with_causes(error)[1:]):
        error.__cause__ = error.__context__ = None


def let_go_of_variables(error: BaseException) -> None:
    """Free the variables, such as a whole prompt, that the error's tracebacks keep alive."""
    handled = sys.exc_info()[1]  # The caller's own, if it is inside an `except`.
    for each in _with_causes(error, handled):
        if isinstance(error, ThinkwellError):  # Its message says it all.
            each.__traceback__ = None
        else:
            for frame, _ in traceback.walk_tb(each.__traceback__):
                if not frame.f_code.co_flags & _RESUMABLE:  # Clearing a generator would end it.
                    with suppress(RuntimeError):  # It is still running.
                        frame.clear()


def _with_causes(error: BaseException, short_of: object = None) -> list[BaseException]:
    found = [error]
    for each in found:  # The list grows as it is read.
        for cause in (each.__cause__, each.__context__):
            if cause is not None and not any(cause is known for known in (*found, short_of)):
                found.append(cause)
    return found
