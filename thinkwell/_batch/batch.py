"""Runs a plan for each of many items, several at a time."""

import contextvars
import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from thinkwell._errors import (
    AgentError,
    BatchError,
    BudgetError,
    SchemaError,
    SkillError,
    is_fatal,
    let_go_of_variables,
    per_item,
    shorten,
)
from thinkwell._options import PlanOptions
from thinkwell._plans.execution import PlanExecution, SharedFolders
from thinkwell._plans.plan import Plan
from thinkwell._records.recorder import Recorder, unsent
from thinkwell._records.run import Run
from thinkwell._runtime.host import is_from_signal_handler
from thinkwell._runtime.threads import join_threads, new_queue, start_thread
from thinkwell._schema import Checked, Checker
from thinkwell._turns.engine import Engine
from thinkwell._util.arguments import pandas_index

from .frames import library_of, row_label
from .progress import ProgressCounter
from .results import Results, Row, preview

log = logging.getLogger("thinkwell")

T = TypeVar("T")

BatchErrors: TypeAlias = Literal["raise", "keep"]

_TICK = 0.2
#: With this many duplicates held back, no more items are read.
_MOST_HELD = 1000
_PATIENCE = 0.5


class Job(NamedTuple):
    position: int
    execution: PlanExecution
    recorder: Recorder | None
    #: Jobs with the same one share an answer.
    key: tuple[str, int] | None
    context: contextvars.Context
    made: float


class Samples:
    """Numbers the items that have equal plans, since each wants an answer of its own.

    Equal items get one number, if they can be hashed.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._numbers: dict[tuple[str, object], int] = {}

    def number(self, item: object, key: str) -> int:
        number = unused = self._counts[key]
        with suppress(TypeError, ValueError):  # An array may refuse to say whether it is equal.
            number = self._numbers.setdefault((key, _without_texts(item)), unused)
        self._counts[key] += number == unused
        return number


def _without_texts(item: object) -> object:
    """It is equal where the item is, so a batch's memory need not grow with its input."""
    if isinstance(item, tuple):
        return tuple(map(_without_texts, item))
    return (isinstance(item, str), hash(item), ...) if isinstance(item, str | bytes) else item


class Duplicates:
    """Holds a job back while an equal one is in flight, so that it finds the answer in the cache.

    Those that are held back take no worker.
    """

    def __init__(self) -> None:
        self.count = 0
        self._held: dict[object, list[Job]] = {}

    @property
    def is_full(self) -> bool:
        return self.count >= _MOST_HELD

    def hold(self, job: Job) -> bool:
        """Say whether the job has to wait. If not, later ones wait for it."""
        key = job.key
        if key in self._held:
            self._held[key].append(job)
            self.count += 1
            return True
        if key:
            self._held[key] = []
        return False

    def release(self, finished: Job) -> list[Job]:
        """All that waited for this job. If it has no answer, only the next is to try."""
        key = finished.key
        jobs = self._held.pop(key, [])
        if jobs and isinstance(finished.execution.task.outcome.value, BaseException):
            jobs, self._held[key] = jobs[:1], jobs[1:]
        self.count -= len(jobs)
        return jobs


class Batch:
    """One call of `map`. The caller's thread reads items and makes plans, and workers run them."""

    def __init__(
        self,
        engine: Engine,
        make_plan: Callable[[Any], Plan[Any]],
        workers: int,
        errors: BatchErrors,
        counter: ProgressCounter,
        options: PlanOptions,
        records: bool,
    ) -> None:
        self._engine = engine
        self._has_warned = False
        self._make_plan = make_plan
        self._workers = workers
        self._errors = errors
        self._counter = counter
        self._options = options
        self._results: Results[Any] = Results()
        self._rows: list[Row] = []
        self._results._rows = self._rows
        self._row_labels: list[Any] = []
        self._keeps_items = False
        self._checker: Checker | None = None
        self._records = records
        self._runs: dict[int, Run[Any]] = {}
        self._in_flight: dict[int, Job] = {}
        self._duplicates = Duplicates()
        #: Failures that are kept, and whose tracebacks may still hold their prompts.
        self._new_failures: list[BaseException] = []
        self._samples = Samples()
        self._folders = SharedFolders()
        #: The first item that met a used-up budget.
        self._over_budget: int | None = None
        self._threads: list[Thread] = []
        self._jobs: SimpleQueue[Job | None] = new_queue()
        self._finished: SimpleQueue[tuple[int, BaseException | None]] = new_queue()

    def run(self, items: Iterable[Any]) -> Results[Any]:
        remaining = _iterate(items)
        self._results._index, self._results._library = pandas_index(items), library_of(items)
        # Those of a collection are in memory anyway. A stream of items may be larger than that.
        self._keeps_items = isinstance(items, Collection)
        try:
            while self._over_budget is None and self._start_next(remaining):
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
        self._rows.append(Row(item if self._keeps_items else preview(item)))
        self._row_labels += row_label(item)
        try:
            plan = self._make_plan(item)
        except Exception as error:
            # If other items got their plans, a bad type or skill is this item's own.
            if self._checker and isinstance(error, SchemaError | SkillError):
                per_item(error)
            self._fail(index, error)
        else:
            self._start(index, item, self._admit(plan))
        return True

    def _admit(self, plan: object) -> Plan[Any]:
        if not isinstance(plan, Plan):
            raise TypeError(
                f"make_plan must return a plan, without running it. Got {shorten(repr(plan))}."
            )
        if plan._scope.persistent:
            raise ValueError("A session takes one turn at a time. Make plans with agent.think().")
        if (other := plan._scope.engine) is not self._engine and not self._has_warned:
            log.warning(
                "map() was called on %s, but a plan is from another agent, %s, and runs there. "
                "Call map() on that one, or move the plan with plan.on(agent).",
                *(self._engine.name, other.name),
            )
            self._has_warned = True
        last, own = self._checker, plan._parts.checker
        if not last:
            self._results._fields = tuple(own.schema.get("properties", ()))
        if not last or (last.name, last.schema) != (own.name, own.schema):
            self._checker = own  # Equal ones are kept once.
        self._rows[-1] = self._rows[-1]._replace(checker=self._checker)
        self._results._has_votes |= bool(plan._parts.vote)
        return plan

    def _start(self, index: int, item: object, plan: Plan[Any]) -> None:
        try:
            execution = plan._execution(self._options, shared=self._folders)
        except Exception as error:
            return self._fail(index, error)
        recorder = Recorder.of(execution.task) if self._records else None
        key = execution.prepare_ahead(partial(self._samples.number, item))
        context = contextvars.copy_context()
        job = self._in_flight[index] = Job(
            index, execution, recorder, key, context, time.monotonic()
        )
        if execution.task.outcome.done:
            return self._settle(index)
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
                job.context.run(job.execution.run)
            except Exception as error:
                job.execution.task.outcome.resolve(error)
            except BaseException as error:  # Such as `sys.exit()` in a tool.
                interrupt = error
            self._finished.put((job.position, interrupt))

    def _collect(self, *, until: int) -> None:
        """Take what has finished, and wait until no more than this many need a worker."""
        while self._busy > until or self._duplicates.is_full or not self._finished.empty():
            try:
                index, interrupt = self._finished.get(timeout=_TICK)
            except Empty:
                self._counter.tick()
                continue
            if interrupt:
                raise interrupt
            self._settle(index)
        while self._new_failures:
            let_go_of_variables(self._new_failures.pop())

    def _settle(self, index: int) -> None:
        job = self._in_flight[index]
        observers = job.execution.task.observers
        self._record(index)
        self._counter.note_landing(observers.landing)
        if not observers.is_cached:
            self._counter.note_asked(job.made, observers.meter.usage.cost)
        if error := self._results.errors.get(index):
            self._fail(index, error)
        else:
            self._counter.count(is_cached=observers.is_cached)
        for released in self._duplicates.release(job):
            self._submit(released)

    def _record(self, index: int) -> None:
        job = self._in_flight[index]
        outcome, observers = job.execution.task.outcome.value, job.execution.task.observers
        self._results.usage += (usage := observers.meter.usage)
        price = None if observers.is_cached or observers.is_partly_cached else usage
        agreement = observers.agreement and observers.agreement * isinstance(outcome, Checked)
        self._rows[index] = self._rows[index]._replace(usage=price, agreement=agreement)
        if job.recorder:
            self._runs[index] = job.recorder.run(outcome)
        if isinstance(outcome, BaseException):
            self._results.errors[index] = outcome
        else:
            self._results[index] = outcome.value
        del self._in_flight[index]

    def _fail(self, index: int, error: BaseException) -> None:
        self._results.errors[index] = error
        if is_from_signal_handler(error):  # Such as a task queue's time limit.
            raise error
        self._counter.count(has_failed=True)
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
        for index, job in self._in_flight.copy().items():
            job.execution.task.cancel("The batch stopped, which ended this turn")
            self._record(index)
        for _ in range(len(self._threads) + 1):  # One more, if Ctrl-C came as one was starting.
            self._jobs.put(None)
        join_threads(self._threads, _PATIENCE)
        self._folders.close()
        self._results.errors = dict(sorted(self._results.errors.items()))
        self._settle_index()
        if self._records:
            self._results._runs = [
                self._runs.get(index) or unsent(self._results.errors.get(index))
                for index in range(len(self._results))
            ]
        self._counter.finish()

    def _settle_index(self) -> None:
        results = self._results
        if results._index is not None:  # A batch that was stopped has only the first rows.
            results._index = results._index[: len(results)]
        elif len(self._row_labels) == len(results) > 0 and "pandas" in sys.modules:
            results._index = sys.modules["pandas"].Index(self._row_labels)
        if results._index is not None:
            results._library = "pandas"


def _iterate(items: Iterable[T]) -> Iterator[T]:
    if isinstance(items, str | bytes):
        raise TypeError("items is one string, whose items are its letters. Pass a list.")
    if rows := next((it for it in ("itertuples", "iter_rows") if hasattr(items, it)), None):
        raise TypeError(
            f"items is a table, whose items are its columns. Pass one column, or table.{rows}()."
        )
    return iter(items)


def size_of(items: Any) -> int | None:
    with suppress(TypeError):
        return len(items)
    return None
