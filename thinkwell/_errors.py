"""Every error that Thinkwell raises on purpose, grouped by what a caller would catch.

ThinkwellError
├── SchemaError             a type cannot be expressed
├── SkillError              a skill cannot be loaded
├── UnsupportedError        the agent cannot honour an option
├── ResultError             the agent gave no valid answer
│   └── DeclinedError       it gave up, and said why
├── AgentTimeoutError       time ran out
├── CancelledError          the turn was cancelled
├── BudgetError             a budget is used up
├── BatchError              an item of a batch failed
├── EditError               a folder cannot be copied, or an edit conflicts
├── SessionError            a saved conversation cannot be resumed
├── CacheError              the cache file is unusable, or lacks an answer to replay
└── AgentError              the agent or its model failed
    └── AuthenticationError it is not signed in
"""

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
#: What can drive a terminal or reorder a line, and the halves of a character that UTF-8 lacks.
_HIDDEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff]"
)


def visible(text: str) -> str:
    """The text, with each character that could hide some of it written as its escape."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


class ThinkwellError(Exception):
    """The base of Thinkwell's errors. The message says what to do next."""

    _is_fatal = False

    def __str__(self) -> str:
        return visible(super().__str__().replace("\r\n", "\n"))  # It may quote a model or a file.


class SchemaError(ThinkwellError):
    """A type cannot be expressed as JSON Schema, or a given schema is invalid."""

    _is_fatal = True


class SkillError(ThinkwellError):
    """A skill is missing or malformed."""

    _is_fatal = True


class UnsupportedError(ThinkwellError):
    """The agent cannot honour an option. The prompt was not sent."""

    _is_fatal = True


class ResultError(ThinkwellError):
    """The agent gave no valid answer.

    `value` is its last attempt and `problems` lists what was wrong with that, by path. `text` is
    its last message and `stop_reason` is why its turn ended. For an edit, `edit` is the `Edit` of
    its last attempt.
    """

    edit: Any = None  # Also for a pickle that was written without it.

    def __init__(
        self,
        message: str,
        *,
        value: Any = None,
        problems: Sequence[str] = (),
        text: str = "",
        stop_reason: str | None = None,
        edit: Any = None,
    ) -> None:
        super().__init__(message)
        self.edit = edit
        self.value = value
        self.problems = list(problems)
        self.text = text
        self.stop_reason = stop_reason


class DeclinedError(ResultError):
    """The agent gave up rather than guess. `reason` is why, in its own words."""

    def __init__(self, message: str, *, reason: str = "", **details: Any) -> None:
        super().__init__(message, **details)
        self.reason = reason


class AgentTimeoutError(ThinkwellError, TimeoutError):
    """Time ran out, and the work was cancelled."""


class CancelledError(ThinkwellError):
    """The turn was cancelled before it had a result."""


class BudgetError(ThinkwellError):
    """A `Budget` is used up, so the turn was cancelled or never began."""

    _is_fatal = True


class BatchError(ThinkwellError):
    """The item at `index` failed with `__cause__`. `results` has the answers so far."""

    def __init__(self, message: str, *, results: list[Any] | None = None, index: int = 0) -> None:
        super().__init__(message)
        self.results = [] if results is None else results
        self.index = index


class EditError(ThinkwellError):
    """A folder cannot be copied, or an edit cannot be applied. `files` has those in conflict."""

    def __init__(self, message: str, files: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.files = list(files)


class SessionError(ThinkwellError):
    """A saved conversation cannot be resumed, now or later."""


class CacheError(ThinkwellError):
    """The cache file cannot be used, or has no answer to replay."""


class AgentError(ThinkwellError):
    """The agent could not start, crashed or reported a failure.

    `status` is the HTTP status of its model's reply, if that is known. `retryable` says whether the
    same call may succeed later, and nothing has had an effect. `retry_at` is when a limit lifts, if
    that was told.
    """

    # Also the values for a pickle that was written without them.
    status: int | None = None
    retryable = False
    retry_at: datetime | None = None
    _is_limit = False

    def __init__(self, *args: object, status: int | None = None, retryable: bool = False) -> None:
        super().__init__(*args)
        self.status = status
        self.retryable = retryable


class AuthenticationError(AgentError):
    """The agent is not signed in, or its key was refused."""

    _is_fatal = True


START_AFRESH = "Create a new session or, for agent.run(), call agent.context.clear()."

E = TypeVar("E", bound=ThinkwellError)


def fatal(error: E) -> E:
    """Mark an error that any other plan would meet too, so that a batch stops at it."""
    error._is_fatal = True
    return error


def per_item(error: E) -> E:
    """Mark an error as due to one plan's input, so that a batch can go on past it."""
    error._is_fatal = False
    return error


def limit_reached(
    error: AgentError, retry_at: datetime | None, *, lifts: bool = True
) -> AgentError:
    """Mark a rate or usage limit. One that `lifts` only when somebody pays is not waited for."""
    error._is_limit, error.retry_at, error.retryable = True, retry_at, lifts or bool(retry_at)
    return error if error.retryable else fatal(error)


def is_fatal(error: BaseException) -> bool:
    return isinstance(error, ThinkwellError) and error._is_fatal


def agent_closed() -> AgentError:
    return fatal(AgentError("The agent is closed. Open a new one with thinkwell.open()."))


def shorten(text: str, limit: int = 300) -> str:
    """Cut the middle out of a text that is too long to quote in a message."""
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def first_line(error: BaseException) -> str:
    """What went wrong, without the advice that follows."""
    return str(error).partition("\n")[0]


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
