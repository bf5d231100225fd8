"""Watches a turn, and makes its `Run`."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from itertools import groupby
from typing import Any

from thinkwell._backends.seam import Prompt, Unasked, Wait
from thinkwell._edits import Edit
from thinkwell._errors import CancelledError, ResultError
from thinkwell._schema import Checked
from thinkwell._turns.task import (
    Ballot,
    HandOver,
    Happening,
    Rejection,
    Task,
    ToolRun,
    TurnObservers,
    with_usage,
)
from thinkwell._util.json import Json
from thinkwell._util.secrets import Redactor
from thinkwell._util.text import paragraphs
from thinkwell._values.events import ThoughtEvent, ToolDone, ToolStart, ToolUpdate
from thinkwell._values.items import FunctionCallOutput, MessageItem
from thinkwell._values.landing import LandingStep
from thinkwell._values.permissions import Denial
from thinkwell._values.response import Response
from thinkwell._values.usage import Meter

from .run import FORMAT_VERSION, Run, event_lines, fields_of, plain

log = logging.getLogger("thinkwell")


class Recorder:
    """Attach it before the task begins. It does not hold the task, so it goes when that does."""

    def __init__(self, observers: TurnObservers, prompt: Prompt, instructions: str | None) -> None:
        self._observers = observers
        self._prompt = prompt
        self._instructions = instructions
        self._started = time.time()
        self._zero = time.monotonic()
        self._seconds: float | None = None
        # Two flat lists, since a pair for each event would slow a fast stream down.
        self._happenings: list[Happening] = []
        self._moments: list[float] = []
        self._forgotten = 0
        observers.listeners.append(self._observe)
        observers.is_watched = True

    @classmethod
    def of(cls, task: Task) -> "Recorder":
        recorder = cls(task.observers, task.prompt, task.instructions)
        task.outcome.then(recorder._stop_clock)
        return recorder

    def forget_first(self, count: int) -> None:
        """For a stream that is too long to keep just in case its record is asked for."""
        if (more := count - self._forgotten) > 0:
            self._forgotten = count
            del self._happenings[:more], self._moments[:more]

    def run(self, outcome: object) -> Run[Any]:
        observers = self._observers
        error = outcome if isinstance(outcome, BaseException) else None
        if self._forgotten:
            log.warning(
                "The record lacks the stream's first %d events or so, which were not kept. To keep "
                "all, call record() before reading, or pass log=.",
                self._forgotten,
            )
        moments = [round(moment - self._zero, 6) for moment in self._moments.copy()]
        timed = list(zip(moments, self._happenings.copy(), strict=False))
        turns = [list(_events(turn)) for turn in _by_turn(timed)]
        value, data = _answer(
            with_usage(outcome, observers) if isinstance(outcome, Response) else outcome
        )
        prompt, usage = prompt_text(self._prompt), observers.meter.usage
        seconds = self._seconds or time.monotonic() - self._zero
        started = datetime.fromtimestamp(self._started, timezone.utc)
        line = {
            "format": FORMAT_VERSION,
            "started": started.isoformat("T", "milliseconds"),
            "seconds": round(seconds, 6),
            "agent": observers.agent,
            "model": observers.model,
            "cached": observers.is_cached,
            "stale": observers.stale,
            "instructions": self._instructions,
            "prompt": prompt,
            "value": data,
            "error": error and {"type": type(error).__name__, "message": str(error)},
            "usage": fields_of(usage),
            "events": [line for events in turns for line in event_lines(events)],
            **_incidents(timed),
        }
        if observers.agreement is not None:
            line["agreement"] = observers.agreement
        if isinstance(value, Edit):
            line |= {"value": data["value"], "patch": value.patch, "commit": value.commit}
        elif isinstance(error, ResultError) and error.edit:
            line["patch"] = error.edit.patch
        return Run(
            prompt=prompt,
            error=error,
            events=[event for events in turns for _, event in events],
            rejected=list(observers.rejected),
            denied=[denial.request for denial in observers.denied],
            usage=usage,
            seconds=seconds,
            cached=observers.is_cached,
            stale=observers.stale,
            agreement=observers.agreement,
            agent=observers.agent,
            model=observers.model,
            _value=value,
            _line=plain(line, observers.redact),
        )

    def _observe(self, happening: Happening) -> None:
        if self._seconds is None:
            self._moments.append(time.monotonic())
            self._happenings.append(happening)

    def _stop_clock(self, outcome: object) -> None:
        self._seconds = self._seconds or time.monotonic() - self._zero


def unsent(error: BaseException | None) -> Run[Any]:
    """The record of an item that failed, or was interrupted, before it had a plan."""
    observers = TurnObservers("", None, Meter(), Redactor())
    recorder = Recorder(observers, Prompt((), (), {}, None, streams=False), None)
    return recorder.run(error or CancelledError("The batch stopped before this item began."))


def log_when_over(task: Task, write: Callable[[Run[Any]], object]) -> None:
    recorder = Recorder.of(task)

    def log_it(outcome: object) -> None:
        try:
            write(recorder.run(outcome))
        except Exception as error:
            log.warning("A run was not logged: %r", error)

    task.outcome.last(log_it)  # After the agent has been stopped.


def prompt_text(prompt: Prompt) -> str:
    texts = [
        item.text if isinstance(item, MessageItem) else item.output
        for item in prompt.input
        if isinstance(item, MessageItem | FunctionCallOutput)
    ]
    return paragraphs(prompt.preamble, *texts)


def _answer(outcome: object) -> tuple[Any, Any]:
    """The value that the user gets, and the same as JSON."""
    if isinstance(outcome, Checked):
        return outcome.value, outcome.data
    if not isinstance(outcome, Response):
        return None, None
    calls = [item for item in outcome.output if item.type == "function_call"]
    if calls and not outcome.output_text and outcome.output_parsed is None:
        return outcome, [{"call": call.name, "arguments": call.arguments} for call in calls]
    return outcome, outcome.output_text if outcome.output_parsed is None else outcome.output_parsed


def _by_turn(timed: list[tuple[float, Happening]]) -> Iterator[list[tuple[float, Happening]]]:
    """So that the last message of one vote or attempt is not joined to the first of the next."""
    for _, turn in groupby(timed, lambda each: isinstance(each[1], Ballot | Wait | HandOver)):
        yield list(turn)


def _events(timed: list[tuple[float, Happening]]) -> Iterator[tuple[float, ThoughtEvent]]:
    """The turn's events, with some for each call of a tool that the agent did not report."""
    reported = Counter(each.title for _, each in timed if isinstance(each, ToolStart))
    for index, (at, each) in enumerate(timed):
        if isinstance(each, ThoughtEvent):
            yield at, each
        elif isinstance(each, ToolRun):
            reported[each.name] -= 1
            if reported[each.name] < 0:
                id, failed = f"unreported-{index}", each.reply.is_error
                yield round(at - each.seconds, 6), ToolStart(id, each.name, "other", each.arguments)
                yield at, ToolUpdate(id, "failed" if failed else "completed", each.reply.text)
                yield at, ToolDone(id, "failed" if failed else "completed")


def _incidents(timed: list[tuple[float, Happening]]) -> Json:
    lists: Json = {"rejected": [], "denied": [], "unasked": [], "reminders": []}
    for at, each in timed:
        if isinstance(each, Rejection):
            lists["rejected"].append({"at": at, **each._asdict()})
        elif isinstance(each, Denial | Unasked):
            key = "denied" if isinstance(each, Denial) else "unasked"
            lists[key].append({"at": at, **fields_of(each.request)})
        elif isinstance(each, LandingStep):
            lists.setdefault("landing", []).append({"at": at, **each._asdict()})
        elif isinstance(each, Ballot):
            lists.setdefault("votes", []).append({"at": at, **each._asdict()})
        elif isinstance(each, Wait | HandOver):
            key = "waits" if isinstance(each, Wait) else "hand_overs"
            lists.setdefault(key, []).append({"at": at, **each._asdict()})
        elif isinstance(each, Prompt) and each.is_retry:
            lists["reminders"].append({"at": at, "text": prompt_text(each)})
    return lists
