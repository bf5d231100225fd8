"""Moves a one-off plan to the agent's `fallback`, when that cannot answer and has had no effect."""

import logging
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any, cast

from thinkwell._edits import check_can_edit
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    ThinkwellError,
    UnsupportedError,
    first_line,
    is_fatal,
)
from thinkwell._options import PlanOptions
from thinkwell._runtime.threads import Deadline
from thinkwell._turns.sequence import Parts, TurnSequence
from thinkwell._turns.task import HandOver
from thinkwell._turns.turn import Running

from .execution import Fallback, PlanExecution, RunRequest

log = logging.getLogger("thinkwell")

#: An agent that is known to be down is tried again after this long, at the latest.
_SKIP_SECONDS = 300
#: If finding out took less than this, the next plan simply tries again.
_SLOW_FAILURE = 10
#: These were chosen for the first agent.
_SET_ASIDE = ("model", "thinking", "temperature")


def with_fallback(
    single: type[PlanExecution], request: RunRequest, whole: PlanExecution | None = None
) -> PlanExecution:
    """`single` runs the plan on one agent."""
    has_fallback = request.storage and request.storage.fallback
    return FallbackExecution(request, whole, single) if has_fallback else single(request, whole)


class FallbackExecution(PlanExecution):
    """Its own task has no turn. It looks in the cache under each agent, and then asks each."""

    def __init__(
        self, request: RunRequest, whole: PlanExecution | None, single: type[PlanExecution]
    ) -> None:
        super().__init__(request, whole)
        self._single = single
        #: Why some fallback cannot take this plan.
        self._unfit: list[str] = []

    def begin(self, deadline: Deadline | None = None) -> Running | None:
        deadline = deadline or Deadline(self.task.timeout)
        with self.task.failing():
            self._scope.engine.track(self.task)
            return TurnSequence(self.task, self._try_each(deadline), deadline).begin()
        return None

    def _try_each(self, deadline: Deadline) -> Parts:
        tries = list(self._executions())
        for one in tries if self._cache else ():
            yield one.task, one.look_up
            is_miss = self._cache_mode == "replay" and one.task.outcome.done
            if one.task.observers.is_cached or not (is_miss or _may_go_on(one, deadline)):
                return self._result_of(one)
        if self._cache and self._cache_mode == "replay":
            return self._result_of(tries[0])
        return (yield from self._ask_each(tries, deadline))

    def _ask_each(self, tries: list[PlanExecution], deadline: Deadline) -> Parts:
        """Those that are known to be down come last."""
        observers, failures = self.task.observers, list[ThinkwellError]()
        down = {one: link for one in tries if (link := self._link_of(one)) and link.is_passed_over}
        if tries[0] in down and tries[1:]:
            observers.note(HandOver(observers.agent, down[tries[0]].reason))
        tries = sorted(tries, key=down.__contains__)
        for one, after in zip(tries, [*tries[1:], None], strict=True):
            started = time.monotonic()
            if not one.task.outcome.done:
                yield one.task, one.ask if self._cache else one.begin
            if not _may_go_on(one, deadline):
                return self._result_of(one)
            failures.append(error := one.task.outcome.value)
            # A model would answer a question about files without having seen them.
            if not after or (one.task.observers.has_used_own_tools and not _has_files(after)):
                break
            reason, now = first_line(error), time.monotonic()
            if link := self._link_of(one):
                link.reason, link.skip_until = reason, now + _seconds_down(error, now - started)
            observers.note(HandOver(one.task.observers.agent, reason))
            log.info("A plan moves to %s. %s", after.task.observers.agent, reason)
        raise _combined(failures, self._unfit)

    def _link_of(self, one: PlanExecution) -> Fallback | None:
        """It notes that the agent is down. One model may be, and not the others."""
        storage, options = one._request.storage, one._request.options
        return storage.fallback if storage and "model" not in options else None

    def _result_of(self, one: PlanExecution) -> Any:
        self.task.observers.is_cached = one.task.observers.is_cached
        return one.task.result()

    def _executions(self) -> Iterator[PlanExecution]:
        """One for each agent that could take this plan."""
        request = self._request
        yield self._single(request, self)
        while request.storage and (fallback := request.storage.fallback):
            try:
                _check_can_take(request := _moved(request, fallback))
                yield self._single(request, self)
            except (UnsupportedError, AgentError) as error:
                self._unfit.append(f"The fallback {fallback.scope.engine.name} could not: {error}")


def _moved(request: RunRequest, fallback: Fallback) -> RunRequest:
    engine, plan = request.scope.engine, request.parts
    kept = {name: it for name, it in request.options.items() if name not in _SET_ASIDE}
    if request.vote is not None and (usual := fallback.scope.engine.capabilities.vote_temperature):
        kept["temperature"] = usual
    own = {tool.spec.name for tool in plan.tools}
    lent = [tool for tool in engine.tools if tool.spec.name not in own]
    return request._replace(
        scope=fallback.scope,
        storage=fallback.storage,
        parts=plan._replace(tools=(*lent, *plan.tools)),
        options=cast(PlanOptions, kept),
        budgets=(*request.budgets, *engine.budgets),
    )


def _check_can_take(request: RunRequest) -> None:
    engine, plan = request.scope.engine, request.parts
    if plan.edit:
        check_can_edit(
            engine.capabilities,
            engine.policy,
            in_session=False,
            runs_commands=plan.edit.runs_commands,
        )
    elif plan.cwd and not engine.capabilities.has_files:
        raise UnsupportedError("A model has no working directory.")


def _has_files(one: PlanExecution) -> bool:
    return one._scope.engine.capabilities.has_files and bool(one._scope.engine.policy.kinds)


def _may_go_on(one: PlanExecution, deadline: Deadline) -> bool:
    """Whether it is not over, or has met an outage or a limit, and another can start afresh."""
    outcome, observers = one.task.outcome, one.task.observers
    if not outcome.done:
        return True
    if observers.has_had_effects or observers.has_check_raised or deadline.passed():
        return False
    is_down = isinstance(error := outcome.value, AgentError) and (
        error.retryable or error._is_limit
    )
    return is_down or isinstance(error, AgentTimeoutError)


def _seconds_down(error: ThinkwellError, took: float) -> float:
    if isinstance(error, AgentError) and error.retry_at:
        return min(_SKIP_SECONDS, (error.retry_at - datetime.now(timezone.utc)).total_seconds())
    return _SKIP_SECONDS if took > _SLOW_FAILURE else 0


def _combined(failures: list[ThinkwellError], unfit: list[str]) -> ThinkwellError:
    """The last, which stops a batch only if all would."""
    *earlier, last = failures
    notes = [f"Before that: {first_line(error)}" for error in earlier]
    last.args = ("\n".join([str(last), *notes, *unfit]),)
    last._is_fatal = all(map(is_fatal, failures))
    if isinstance(last, AgentError):
        times = (error.retry_at for error in failures if isinstance(error, AgentError))
        last.retry_at = min(filter(None, times), default=None)
    return last
