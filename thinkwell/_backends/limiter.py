"""Holds back all the threads of an agent: to a rate, and while a limit or an outage lasts.

A request takes a `Ticket`, waits with it before each attempt, and tells it how that went. A failure
that would meet any request makes all of them pause: for as long as was told, or else twice as long
as the last time. One request then probes, and the others go on once that gets through.
"""

import logging
import random
import time
from collections.abc import Callable
from copy import copy
from datetime import datetime, timedelta, timezone
from typing import NamedTuple, NoReturn

from thinkwell._errors import AgentError, AgentTimeoutError, CancelledError, fatal
from thinkwell._runtime import forking
from thinkwell._runtime.threads import Deadline, new_lock

from .seam import Wait

log = logging.getLogger("thinkwell")

USUAL_MAX_WAIT = 120
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 300
#: A probe may be slow because it has got through, so the next does not wait for it any longer.
_PROBE_SECONDS = 5
_POLL_SECONDS = 0.02
#: When this many requests have failed and none has worked, even a new agent takes it for an outage.
_PROOF_OF_OUTAGE = 20
_WORTH_A_WARNING = 30


class Pause(NamedTuple):
    error: AgentError
    #: When the first of those in a row began, and when this one ends.
    began: float
    until: float
    is_told: bool


class Limiter:
    def __init__(self, per_minute: float | None = None, max_wait: float | None = None) -> None:
        self.max_wait = USUAL_MAX_WAIT if max_wait is None else max_wait
        self.successes = 0
        self._interval = 60 / per_minute if per_minute else 0
        self._was_asked_to_wait = max_wait is not None
        self._next_slot = 0.0
        self.after_fork()
        forking.watch(self)

    def retry_at(self) -> datetime | None:
        """When the next try is, if any request is waiting for one."""
        pause = self._pause
        return self._retry_at if pause and self._line and pause.until > time.monotonic() else None

    def after_fork(self) -> None:
        self._lock = new_lock()
        #: Those that wait, in the order in which they are to go.
        self._line: dict[Ticket, None] = {}
        self._pause: Pause | None = None
        self._retry_at: datetime | None = None
        self._probe: Ticket | None = None
        self._probe_until = 0.0
        #: The pauses, and the requests that have failed, since one got through.
        self._pauses = self._failing = 0

    def _seconds_before(self, ticket: "Ticket", *, is_last_try: bool) -> float:
        """Zero lets it go."""
        now = time.monotonic()
        with self._lock:
            self._line[ticket] = None
            if (pause := self._pause) and self._probe is not ticket and not is_last_try:
                if pause.until > now:
                    return pause.until - now
                if self._probe and self._probe_until > now:
                    return _POLL_SECONDS
            ahead = [*self._line].index(ticket) if self._interval else 0
            if ahead or self._next_slot > now:
                return max(_POLL_SECONDS / 10, self._next_slot - now + ahead * self._interval / 2)
            self._next_slot = now + self._interval
            if pause:
                self._probe, self._probe_until = ticket, now + _PROBE_SECONDS
            del self._line[ticket]
            return 0

    def _close(self, ticket: "Ticket", error: AgentError, seconds: float, is_told: bool) -> None:
        """Requests that were in flight together fail together, which counts as once."""
        now, last = time.monotonic(), self._pause
        if last is None or self._probe is ticket or (is_told and now + seconds > last.until):
            self._pauses += last is None or self._probe is ticket
            self._pause = Pause(error, last.began if last else now, now + seconds, is_told)
            self._retry_at, self._probe = moment_in(seconds), None
            level = logging.WARNING if seconds >= _WORTH_A_WARNING else logging.INFO
            log.log(level, "Trying again in %.1f s. %s", seconds, _reason(error))


class Ticket:
    """One request, with all its attempts."""

    def __init__(
        self, limiter: Limiter, attempts: int, deadline: Deadline, note: Callable[[Wait], None]
    ) -> None:
        """A failure that may be the request's own gets at least this many `attempts`."""
        self._limiter, self._attempts, self._deadline, self._note = (
            limiter,
            attempts,
            deadline,
            note,
        )
        self._failures = self._own_faults = 0
        #: When it began to wait with nobody getting through, and how many had got through by then.
        self._since, self._successes = 0.0, -1

    def wait(self) -> None:
        """Block until it may be sent. Raise if that is too long."""
        limiter, noted = self._limiter, None
        if not (limiter._pause or limiter._interval):
            return
        try:
            while True:
                left = self._time_left() if (pause := limiter._pause) else 0
                is_last_try = bool(pause and not pause.is_told and left <= 0)
                if not (seconds := limiter._seconds_before(self, is_last_try=is_last_try)):
                    return
                if pause and pause is not noted and (more := pause.until - time.monotonic()) > 0:
                    if pause.is_told:
                        self._check_max_wait(more, pause.error)
                    self._check_timeout(more, pause.error)
                    self._note(Wait(more, _reason((noted := pause).error)))
                elif seconds > 1:
                    self._note(Wait(seconds, None))
                self._sleep(min(seconds, left) if left > 0 else seconds)
        finally:
            with limiter._lock:
                limiter._line.pop(self, None)

    def succeed(self) -> None:
        """It has got through, whatever comes of it."""
        limiter = self._limiter
        with limiter._lock:
            limiter.successes += 1
            limiter._pauses = limiter._failing = 0
            if limiter._probe is self:  # Any other was sent before the pause, and shows nothing.
                limiter._pause = limiter._probe = None

    def fail(self, error: AgentError) -> None:
        """Raise the error, unless the request is to be sent again."""
        limiter = self._limiter
        with limiter._lock:
            have_others_passed = self._failures > 0 and self._successes != limiter.successes
            limiter._failing += have_others_passed or not self._failures
            self._failures += 1
            self._own_faults += have_others_passed and not error._is_limit
            left = self._time_left()
            # A server that has never answered is more likely a wrong address than an outage.
            has_worked = limiter.successes or limiter._failing >= _PROOF_OF_OUTAGE
            is_patient = error._is_limit or has_worked or limiter._was_asked_to_wait
            is_quick = not error._is_limit and self._failures < self._attempts
            if not is_quick and (not is_patient or self._own_faults > 1):
                raise error
            is_shared = error._is_limit or bool(is_patient and limiter._failing > 1)
            seconds, is_told = self._pause_after(error, limiter._pauses if is_shared else None)
            if not (is_told or is_quick):
                if left <= 0:
                    self._give_up(fatal(copy(error)) if is_shared else error, "max_wait")
                seconds = min(seconds, left)
            if is_told:
                self._check_max_wait(seconds, error)
            if is_shared:
                limiter._close(self, error, seconds, is_told)
        self._check_timeout(seconds, error)
        if not is_shared:
            log.info("Trying again in %.1f s. %s", seconds, _reason(error))
            self._note(Wait(seconds, _reason(error)))
            self._sleep(seconds)

    def leave(self, outcome: object = None) -> None:
        """It is over. If it was the probe, and has shown nothing, another takes its place."""
        if self._limiter._probe is self:
            self._limiter._probe = None

    def _pause_after(self, error: AgentError, pauses: int | None) -> tuple[float, bool]:
        """Its seconds, and whether they were told."""
        count = self._failures - 1 if pauses is None else pauses
        longest = min(_LONGEST_PAUSE, max(2 * _FIRST_PAUSE, self._limiter.max_wait / 4))
        guess = min(longest, _FIRST_PAUSE * 2 ** min(count, 20)) * random.uniform(0.75, 1)
        if error.retry_at is None:
            return guess, False
        told = max(0.0, (error.retry_at - moment_in(0)).total_seconds())
        # A server that says "at once" again and again is not asked as fast as it can refuse.
        return (guess, False) if count > 2 and told < guess else (told, True)

    def _time_left(self) -> float:
        """Of `max_wait`. While others get through, a limit is a queue, and that starts afresh."""
        limiter, now = self._limiter, time.monotonic()
        if self._successes != limiter.successes:
            self._since, self._successes = now, limiter.successes
        return self._since + limiter.max_wait - now

    def _check_max_wait(self, seconds: float, error: AgentError) -> None:
        if seconds > max(0.0, self._time_left()) + _POLL_SECONDS:
            self._give_up(fatal(copy(error)), "max_wait")

    def _check_timeout(self, seconds: float, error: AgentError) -> None:
        left, whole = self._deadline.remaining(), self._deadline.seconds
        if left is not None and whole is not None and seconds > left:
            lasted = time.monotonic() - pause.began if (pause := self._limiter._pause) else 0
            # No other item of a batch could wait that long either.
            self._give_up(
                fatal(copy(error)) if lasted + seconds > whole else copy(error), "timeout"
            )

    def _give_up(self, error: AgentError, option: str) -> NoReturn:
        when = f" It lifts at {error.retry_at.astimezone():%Y-%m-%d %X}." if error.retry_at else ""
        error.args = (f"{error.args[0]}{when}\nTo wait for longer, raise {option}=.",)
        raise error

    def _sleep(self, seconds: float) -> None:
        deadline = self._deadline
        if deadline.cancelled.wait(deadline.within(seconds).remaining()):
            raise CancelledError("The turn was cancelled while it waited to be sent.")
        if deadline.passed():
            raise AgentTimeoutError(
                f"After {deadline.seconds} s the turn was still waiting to be sent. Raise "
                "timeout=, or run fewer at once."
            )


def moment_in(seconds: float) -> datetime:
    return datetime.now(timezone.utc) + timedelta(seconds=min(seconds, 1e10))


def _reason(error: AgentError) -> str:
    return str(error).partition("\n")[0]
