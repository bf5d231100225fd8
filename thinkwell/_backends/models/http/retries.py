"""When to try a request again. A rate limit holds back every thread of an agent."""

import email.utils
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from typing import TypeVar

from thinkwell._errors import AgentError, ThinkwellError, fatal

from ..provider import Abandoned, Control

log = logging.getLogger("thinkwell")

T = TypeVar("T")

ATTEMPTS = 3
LONGEST_WAIT = 120.0


class RetryableError(Exception):
    """A failure that may pass. `error` is raised if it does not."""

    def __init__(
        self, error: AgentError, wait: float | None = None, *, is_rate_limit: bool = False
    ) -> None:
        error.retryable = True
        self.error = error
        self.wait = wait
        self.is_rate_limit = is_rate_limit


class RetryPolicy:
    def __init__(self) -> None:
        self._not_before = 0.0
        self._limit = ""
        self.successes = 0

    def attempt(self, action: Callable[[], T], control: Control) -> T:
        failures, successes = 0, self.successes
        while True:
            while (wait := self._not_before - time.monotonic()) > 0:
                _check_wait(wait, AgentError(self._limit, status=429, retryable=True), control)
                _sleep(wait * random.uniform(1, 1.25), control)  # Not all at once.
            try:
                result = action()
            except RetryableError as failure:
                # While others get through, a rate limit is a queue and not a failure.
                is_queue = failure.is_rate_limit and successes != self.successes
                failures, successes = (1 if is_queue else failures + 1), self.successes
                self._back_off(failure, failures, control)
            else:
                self.successes += 1
                return result

    def _back_off(self, failure: RetryableError, failures: int, control: Control) -> None:
        backoff = 0.5 * 2 ** (failures - 1) * random.uniform(0.75, 1)
        wait = backoff if failure.wait is None else failure.wait
        if failure.is_rate_limit and wait <= LONGEST_WAIT:
            self._limit = str(failure.error)
            self._not_before = max(self._not_before, time.monotonic() + wait)
        _check_wait(wait, failure.error, control)
        if failures == ATTEMPTS:
            raise failure.error from failure.__cause__
        log.info("Trying again in %.1f s. %s", wait, failure.error)
        if not failure.is_rate_limit:
            _sleep(wait, control)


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


def _check_wait(wait: float, error: ThinkwellError, control: Control) -> None:
    if wait > min(LONGEST_WAIT, control.deadline.seconds or LONGEST_WAIT):
        raise fatal(error) from None  # No other item of a batch could wait that long either.
    if (left := control.deadline.remaining()) is not None and wait > left:
        raise error from None


def _sleep(seconds: float, control: Control) -> None:
    if control.deadline.cancelled.wait(seconds):
        raise Abandoned
