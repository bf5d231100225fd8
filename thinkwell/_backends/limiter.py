"""Holds back all the threads of an agent: to a rate, and while a limit or an outage lasts.

A request takes a `Ticket`, waits with it before each attempt, and tells it how that went. A failure
that would meet any request makes all of them pause: for as long as was told, or else twice as long
as the last time. One request then probes, and the others go on once that gets through. After any
other failure, only that request waits.
"""

import logging
import random
import time
from collections.abc import Callable
from copy import copy
from datetime import datetime, timedelta, timezone
from typing import NamedTuple, NoReturn

from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    CancelledError,
    fatal,
    first_line,
    is_fatal,
)
from thinkwell._runtime import forking
from thinkwell._runtime.threads import Deadline, new_lock

from .seam import Wait

log = logging.getLogger("thinkwell")

_USUAL_MAX_WAIT = 120
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 300
#: A probe may be slow because it has got through, so the next does not wait for it any longer.
_PROBE_SECONDS = 5
_POLL_SECONDS = 0.02
#: How long a request is tried again, if its failure may be due to what it holds.
_DOUBT_SECONDS = 30
#: When this many requests in a row have failed, that is an outage, whatever their status.
_PROOF_OF_OUTAGE = 10
_WORTH_A_WARNING = 30


class Pause(NamedTuple):
    error: AgentError
    #: When the first of those in a row began, and when this one ends.
    began: float
    until: float
    retry_at: datetime
    #: Whether its end was told, and is no guess.
    is_told: bool


class Limiter:
    def __init__(self, per_minute: float | None = None, max_wait: float | None = None) -> None:
        self.max_wait = _USUAL_MAX_WAIT if max_wait is None else max_wait
        self.interval = 60 / per_minute if per_minute else 0
        self.pause: Pause | None = None
        self.successes = 0
        #: The pauses, and the requests that have failed, since one got through.
        self.pauses = self._failed_requests = 0
        self._was_asked_to_wait = max_wait is not None
        self._next_slot = self._probe_until = 0.0
        #: Those that wait, in the order in which they are to go.
        self._line: dict[Ticket, None] = {}
        self._probe: Ticket | None = None
        self._lock = new_lock()
        forking.watch(self)

    @property
    def waits_for_outages(self) -> bool:
        """A server that has never answered is more likely a wrong address."""
        return bool(self.successes or self._was_asked_to_wait)

    def retry_at(self) -> datetime | None:
        """When the next try is, if any request is waiting for one."""
        pause = self.pause
        return pause.retry_at if pause and self._line and pause.until > time.monotonic() else None

    def seconds_before(self, ticket: "Ticket", *, is_last_try: bool) -> float:
        """Zero lets it go. Otherwise it stays in line until it `leaves`."""
        now = time.monotonic()
        with self._lock:
            self._line[ticket] = None
            if (pause := self.pause) and self._probe is not ticket and not is_last_try:
                if pause.until > now:
                    return pause.until - now
                if self._probe and self._probe_until > now:
                    return _POLL_SECONDS
            ahead = [*self._line].index(ticket) if self.interval else 0
            if ahead or self._next_slot > now:
                return max(_POLL_SECONDS / 10, self._next_slot - now + ahead * self.interval / 2)
            self._next_slot, ticket.sent_after = now + self.interval, pause
            if pause:
                self._probe, self._probe_until = ticket, now + _PROBE_SECONDS
            del self._line[ticket]
            return 0

    def leave(self, ticket: "Ticket") -> None:
        """If it was the probe, and has shown nothing, another takes its place."""
        with self._lock:
            self._line.pop(ticket, None)
            self._probe = None if self._probe is ticket else self._probe

    def note_success(self, ticket: "Ticket") -> None:
        with self._lock:
            self.successes += 1
            self.pauses = self._failed_requests = 0
            if ticket.sent_after is self.pause:  # One that was sent before the pause shows nothing.
                self.pause = self._probe = None

    def would_meet_all(self, error: AgentError, *, is_new_request: bool) -> bool:
        with self._lock:
            self._failed_requests += is_new_request
        is_down = error.status in (503, 529) or is_fatal(error)
        is_proven = self._failed_requests >= _PROOF_OF_OUTAGE
        return error._is_limit or is_proven or (is_down and self.waits_for_outages)

    def begin_pause(
        self, ticket: "Ticket", error: AgentError, seconds: float, is_told: bool
    ) -> None:
        """Requests that were in flight together fail together, which counts as once."""
        now = time.monotonic()
        with self._lock:
            is_news = (last := self.pause) is None or ticket.sent_after is last
            if is_news or (last and is_told and now + seconds > last.until):
                began, self._probe = last.began if last else now, None
                # A copy has no traceback, which would keep a dropped agent alive.
                self.pause = Pause(copy(error), began, now + seconds, moment_in(seconds), is_told)
                self.pauses += is_news
                _log_wait(seconds, error)

    def after_fork(self) -> None:
        self._lock, self._line, self._probe = new_lock(), {}, None


class Ticket:
    """One request, with all its attempts."""

    def __init__(
        self, limiter: Limiter, attempts: int, deadline: Deadline, note: Callable[[Wait], None]
    ) -> None:
        """A failure that may be the request's own gets at least this many `attempts`."""
        self._limiter, self._attempts = limiter, attempts
        self._deadline, self._note = deadline, note
        #: The pause that was in force when it was last sent, which makes that attempt a probe.
        self.sent_after: Pause | None = None
        self._failures = self._failures_among_successes = 0
        #: When it began to wait with nobody getting through, and how many had got through by then.
        self._stalled_since, self._successes = 0.0, -1

    def wait(self) -> None:
        """Block until it may be sent. Raise if that is too long."""
        limiter, noted = self._limiter, None
        if not (limiter.pause or limiter.interval):
            return
        try:
            while True:
                pause = limiter.pause
                self._note_others()
                left = self._left_of(limiter.max_wait) if pause else 0
                is_last_try = bool(pause and not pause.is_told and left <= 0)
                if not (seconds := limiter.seconds_before(self, is_last_try=is_last_try)):
                    return
                if pause and pause is not noted and (more := pause.until - time.monotonic()) > 0:
                    self._check_wait(more, copy(pause.error), is_told=pause.is_told)
                    self._note(Wait(more, first_line((noted := pause).error)))
                elif seconds > 1:
                    self._note(Wait(seconds, None))
                self._sleep(min(seconds, left) if left > 0 else seconds)
                if not pause:  # Keeping to the rate is no part of `max_wait`.
                    self._stalled_since = time.monotonic()
        except BaseException:
            self.leave()
            raise

    def succeed(self) -> None:
        """It has got through, whatever comes of it."""
        self._limiter.note_success(self)

    def fail(self, error: AgentError) -> None:
        """Raise the error, unless the request is to be sent again."""
        have_others_passed = self._note_others() and self._failures > 0
        is_new_request = have_others_passed or not self._failures
        self._failures += 1
        if self._limiter.would_meet_all(error, is_new_request=is_new_request):
            self._pause_all(error)
        else:
            self._failures_among_successes += have_others_passed
            self._pause_alone(error)

    def leave(self, outcome: object = None) -> None:
        self._limiter.leave(self)

    def _pause_all(self, error: AgentError) -> None:
        limiter = self._limiter
        seconds, is_told = self._pause_after(error, limiter.pauses)
        if not is_told and (seconds := min(seconds, self._left_of(limiter.max_wait))) <= 0:
            _give_up(fatal(error), "max_wait")
        if seconds <= limiter.max_wait:  # Or it could not be lifted early, as by paying.
            limiter.begin_pause(self, error, seconds, is_told)
        self._check_wait(seconds, error, is_told=is_told)

    def _pause_alone(self, error: AgentError) -> None:
        limiter = self._limiter
        seconds, is_told = self._pause_after(error, self._failures - 1)
        may_be_outage = limiter.waits_for_outages and self._failures_among_successes < 2
        has_time = seconds <= self._left_of(min(_DOUBT_SECONDS, limiter.max_wait))
        if self._failures >= self._attempts and not (may_be_outage and has_time):
            raise error
        self.leave()
        self._check_wait(seconds, error, is_told=is_told)
        _log_wait(seconds, error)
        self._note(Wait(seconds, first_line(error)))
        self._sleep(seconds)

    def _pause_after(self, error: AgentError, earlier: int) -> tuple[float, bool]:
        """Its seconds, and whether they were told."""
        longest = min(_LONGEST_PAUSE, max(2 * _FIRST_PAUSE, self._limiter.max_wait / 4))
        guess = min(longest, _FIRST_PAUSE * 2 ** min(earlier, 20)) * random.uniform(0.75, 1)
        if error.retry_at is None:
            return guess, False
        told = max(0.0, (error.retry_at - moment_in(0)).total_seconds())
        # A server that says "at once" again and again is not asked as fast as it can refuse.
        return (guess, False) if earlier > 2 and told < guess else (told, True)

    def _note_others(self) -> bool:
        """Say whether any have got through meanwhile. A limit is then a queue, and no stall."""
        if have_passed := self._successes != self._limiter.successes:
            self._stalled_since, self._successes = time.monotonic(), self._limiter.successes
        return have_passed

    def _left_of(self, allowance: float) -> float:
        return self._stalled_since + allowance - time.monotonic()

    def _check_wait(self, seconds: float, error: AgentError, *, is_told: bool) -> None:
        if is_told and seconds > max(0.0, self._left_of(self._limiter.max_wait)) + _POLL_SECONDS:
            _give_up(fatal(error), "max_wait")
        left, whole = self._deadline.remaining(), self._deadline.seconds
        if left is not None and whole is not None and seconds > left:
            lasted = time.monotonic() - pause.began if (pause := self._limiter.pause) else 0
            # No other item of a batch could wait that long either.
            _give_up(fatal(error) if lasted + seconds > whole else error, "timeout")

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


def _give_up(error: AgentError, option: str) -> NoReturn:
    when = f"It lifts at {error.retry_at.astimezone():%Y-%m-%d %X}. " if error.retry_at else ""
    error.args = (f"{error.args[0]}\n{when}To wait for longer, raise {option}=.",)
    raise error


def _log_wait(seconds: float, error: AgentError) -> None:
    level = logging.WARNING if seconds >= _WORTH_A_WARNING else logging.INFO
    log.log(level, "Trying again in %.1f s. %s", seconds, first_line(error))
