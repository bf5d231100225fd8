"""Runs a plan for each of many items, several at a time."""

import contextvars
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Literal, TypeAlias, TypeVar

from thinkwell._edits import Snapshots
from thinkwell._errors import (
    AgentError,
    BatchError,
    BudgetError,
    SchemaError,
    SkillError,
    is_fatal,
    per_item,
    shorten,
)
from thinkwell._plans.plan import Plan, answer_fields, prepare, scope_of
from thinkwell._plans.run import PlanRun
from thinkwell._runs.recorder import unsent
from thinkwell._runs.run import Run
from thinkwell._runtime.host import is_from_signal_handler
from thinkwell._runtime.threads import join_threads, start_thread
from thinkwell._runtime.waiting import new_queue
from thinkwell._turns.engine import Engine
from thinkwell._util.exceptions import let_go_of_variables
from thinkwell._values.options import PlanOptions

from .duplicates import Duplicates, Job
from .progress import Tally
from .results import Results

log = logging.getLogger("thinkwell")

T = TypeVar("T")

BatchErrors: TypeAlias = Literal["raise", "keep"]

_TICK = 0.2
_PATIENCE = 0.5


class Batch:
    """One call of `map`. The caller's thread reads items and makes plans, and workers run them."""

    def __init__(
        self,
        engine: Engine,
        make_plan: Callable[[Any], Plan[Any]],
        workers: int,
        errors: BatchErrors,
        tally: Tally,
        options: PlanOptions,
        records: bool,
    ) -> None:
        self._engine = engine
        self._has_warned = False
        self._make_plan = make_plan
        self._workers = workers
        self._errors = errors
        self._tally = tally
        self._options = options
        self._results: Results[Any] = Results()
        self._records = records
        self._runs: dict[int, Run[Any]] = {}
        self._in_flight: dict[int, PlanRun] = {}
        self._duplicates = Duplicates()
        #: Failures that are kept, and whose tracebacks may still hold their prompts.
        self._new_failures: list[BaseException] = []
        self._snapshots = Snapshots()
        self._has_planned = False
        #: The first item that met a used-up budget.
        self._over_budget: int | None = None
        self._threads: list[Thread] = []
        self._jobs: SimpleQueue[Job | None] = new_queue()
        self._finished: SimpleQueue[tuple[int, BaseException | None]] = new_queue()

    def run(self, items: Iterator[Any]) -> Results[Any]:
        try:
            while self._over_budget is None and self._start_next(items):
                self._collect(until=self._workers - 1)
            self._collect(until=0)
            if (index := self._over_budget) is not None:
                cause = self._results.errors[index]
                raise self._batch_error(index, cause, "No further item was begun.") from cause
            self._stop()
            return self._results
        except BaseException as error:
            self._stop()
            with suppress(AttributeError):  # So that Ctrl-C loses nothing.
                error.results = self._results  # type: ignore[attr-defined]
            raise

    def _start_next(self, items: Iterator[Any]) -> bool:
        index = len(self._results)
        try:
            item = next(items)
        except StopIteration:
            return False
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            self._collect(until=0)
            raise self._batch_error(index, error, "Mend the source of the items.") from error
        self._results.append(None)
        try:
            plan = self._make_plan(item)
        except Exception as error:
            # If other items got their plans, a bad type or skill is this item's own.
            if self._has_planned and isinstance(error, SchemaError | SkillError):
                per_item(error)
            self._fail(index, error)
        else:
            self._start(index, self._admit(plan))
        return True

    def _admit(self, plan: object) -> Plan[Any]:
        if not isinstance(plan, Plan):
            raise TypeError(
                f"make_plan must return a plan, without running it. Got {shorten(repr(plan))}."
            )
        if scope_of(plan).persistent:
            raise ValueError("A session takes one turn at a time. Make plans with agent.think().")
        if (other := scope_of(plan).engine) is not self._engine and not self._has_warned:
            log.warning(
                "map() was called on %s, but a plan is from another agent, %s, and runs there. "
                "Call map() on that one, or move the plan with plan.on(agent).",
                *(self._engine.name, other.name),
            )
            self._has_warned = True
        if not self._has_planned:
            self._results._fields, self._has_planned = answer_fields(plan), True
        return plan

    def _start(self, index: int, plan: Plan[Any]) -> None:
        try:
            run = self._in_flight[index] = prepare(
                plan, self._options, records=self._records, snapshots=self._snapshots
            )
        except Exception as error:
            return self._fail(index, error)
        if run.turn.outcome.done:
            return self._settle(index)
        self._tally.start()
        job = Job(index, run, contextvars.copy_context())
        return None if self._duplicates.hold(job) else self._submit(job)

    @property
    def _busy(self) -> int:
        return len(self._in_flight) - self._duplicates.count

    def _submit(self, job: Job) -> None:
        if len(self._threads) < min(self._workers, self._busy):
            try:
                self._threads.append(start_thread("batch", self._work))
            except AgentError as error:
                if not self._threads:
                    raise
                self._workers = len(self._threads)
                log.warning("The batch goes on with workers=%d. %s", self._workers, error)
        self._jobs.put(job)

    def _work(self) -> None:
        while job := self._jobs.get():
            interrupt = None
            try:
                job.context.run(job.run.answer)
            except Exception as error:
                job.run.turn.outcome.resolve(error)
            except BaseException as error:  # Such as `sys.exit()` in a tool.
                interrupt = error
            self._finished.put((job.position, interrupt))

    def _collect(self, *, until: int) -> None:
        """Take what has finished, and wait until no more than this many need a worker."""
        while self._busy > until or self._duplicates.is_full or not self._finished.empty():
            try:
                index, interrupt = self._finished.get(timeout=_TICK)
            except Empty:
                self._tally.tick()
                continue
            if interrupt:
                raise interrupt
            self._settle(index)
        while self._new_failures:
            let_go_of_variables(self._new_failures.pop())

    def _settle(self, index: int) -> None:
        run = self._in_flight[index]
        self._record(index)
        self._tally.spend(run.turn.record.meter.usage.cost)
        if error := self._results.errors.get(index):
            self._fail(index, error)
        else:
            self._tally.count(is_cached=run.turn.record.is_cached)
        for job in self._duplicates.release(run):
            self._submit(job)

    def _record(self, index: int) -> None:
        run = self._in_flight[index]
        outcome = run.turn.outcome.value
        self._results.usage += run.turn.record.meter.usage
        if self._records:
            self._runs[index] = run.record()
        if isinstance(outcome, BaseException):
            self._results.errors[index] = outcome
        else:
            self._results[index] = outcome.value
        del self._in_flight[index]

    def _fail(self, index: int, error: BaseException) -> None:
        self._results.errors[index] = error
        if is_from_signal_handler(error):  # Such as a task queue's time limit.
            raise error
        self._tally.count(has_failed=True)
        if isinstance(error, BudgetError):  # Answers in flight are paid for, so wait for those.
            self._over_budget = index if self._over_budget is None else self._over_budget
        elif is_fatal(error):
            raise self._batch_error(index, error, "Every other item would fail too.") from error
        elif self._errors == "raise":
            advice = 'To go on past a failure, pass errors="keep".'
            raise self._batch_error(index, error, advice) from error
        else:
            self._new_failures.append(error)

    def _batch_error(self, index: int, cause: BaseException, advice: str) -> BatchError:
        reason = f"{type(cause).__name__}: {shorten(str(cause), 2000)}"
        return BatchError(
            f"The batch stopped at item {index}. {reason}\n"
            f"{advice} The answers so far are in this error's `results`.",
            index=index,
        )

    def _stop(self) -> None:
        for index, run in self._in_flight.copy().items():
            run.turn.cancel("The batch stopped, which ended this turn")
            self._record(index)
        for _ in range(len(self._threads) + 1):  # One more, if Ctrl-C came as one was starting.
            self._jobs.put(None)
        join_threads(self._threads, _PATIENCE)
        self._snapshots.remove()
        self._results.errors = dict(sorted(self._results.errors.items()))
        if self._records:
            self._results._runs = [
                self._runs.get(index) or unsent(self._results.errors.get(index))
                for index in range(len(self._results))
            ]
        self._tally.finish()


def iterate(items: Iterable[T]) -> Iterator[T]:
    if isinstance(items, str | bytes):
        raise TypeError("items is one string, whose items are its letters. Pass a list.")
    if hasattr(items, "itertuples"):
        raise TypeError(
            "items is a table, whose items are its column names. Pass one column, or "
            "table.itertuples()."
        )
    return iter(items)


def size_of(items: Any) -> int | None:
    with suppress(TypeError):
        return len(items)
    return None
