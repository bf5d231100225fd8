"""Tries a request again after a failure that may pass."""

import email.utils
import time
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from typing import TypeVar

from thinkwell._backends.limiter import Limiter, Ticket
from thinkwell._errors import AgentError, CancelledError

from ..provider import Abandoned, Control

T = TypeVar("T")

_ATTEMPTS = 3


class RetryableError(Exception):
    """`error` is raised if it does not pass."""

    def __init__(self, error: AgentError) -> None:
        error.retryable = True
        self.error = error


def with_retries(limiter: Limiter, action: Callable[[Control], T], control: Control) -> T:
    ticket = Ticket(limiter, _ATTEMPTS, control.deadline, control.report)
    try:
        while True:
            try:
                result = action(control._replace(wait_to_send=ticket.wait))
            except RetryableError as failure:
                error = failure.error
                error.__cause__ = failure.__cause__
            else:
                ticket.succeed()
                return result
            ticket.fail(error)
    except CancelledError:
        raise Abandoned from None
    finally:
        ticket.leave()


def requested_wait(headers: Message) -> float | None:
    """The seconds that the server asks for, if it does."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if (seconds := float(headers.get(name, "")) * unit) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        moment = email.utils.parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, moment.timestamp() - time.time())
    return None
