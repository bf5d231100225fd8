"""Moves a one-off plan to the agent's `fallback`, when that cannot answer and has had no effect."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from typing import cast

from thinkwell._edits import CommandCheck, check_can_edit
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    CacheError,
    ThinkwellError,
    UnsupportedError,
    is_fatal,
)
from thinkwell._options import PlanOptions
from thinkwell._runtime.threads import Deadline
from thinkwell._schema import Checked
from thinkwell._turns.sequence import Parts, TurnSequence
from thinkwell._turns.task import HandOver
from thinkwell._turns.turn import Running

from .execution import PlanExecution, RunRequest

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

    def begin(self, deadline: Deadline | None = None) -> Running | None:
        deadline = deadline or Deadline(self.task.timeout)
        with self.task.failing():
            self._scope.engine.track(self.task)
            return TurnSequence(self.task, self._try_each(deadline), deadline).begin()
        return None

    def _try_each(self, deadline: Deadline) -> Parts:
        tries, observers = list(self._executions()), self.task.observers
        for one in tries if self._cache else ():
            yield one.task, one.look_up
            if one.task.observers.is_cached:
                observers.is_cached = True
                return one.task.result()
            if one.task.outcome.done and not (self._is_miss(one) or _cannot_answer(one, deadline)):
                return one.task.result()
        if self._cache and self._cache_mode == "replay":
            return tries[0].task.result()
        failures: list[ThinkwellError] = []
        options = self._request.options
        for one, after in zip(tries, [*tries[1:], None], strict=True):
            fallback = after and one._request.storage and one._request.storage.fallback
            if fallback and time.monotonic() < fallback.skip_until and "model" not in options:
                observers.note(HandOver(one.task.observers.agent, fallback.reason))
                continue
            started = time.monotonic()
            if not one.task.outcome.done:
                yield one.task, one.ask if self._cache else one.begin
            if not (error := _cannot_answer(one, deadline)):
                return one.task.result()
            failures.append(error)
            # A model would answer a question about files without having seen them.
            needs_files = one.task.observers.has_used_own_tools
            if not (fallback and after) or (needs_files and not _has_files(after)):
                break
            fallback.reason, now = str(error).partition("\n")[0], time.monotonic()
            if "model" not in options:  # One model may be down, and not the others.
                fallback.skip_until = now + _seconds_down(error, now - started)
            observers.note(HandOver(one.task.observers.agent, fallback.reason))
            log.info("A plan moves to %s. %s", after.task.observers.agent, fallback.reason)
        raise _combined(failures)

    def _is_miss(self, one: PlanExecution) -> bool:
        return self._cache_mode == "replay" and isinstance(one.task.outcome.value, CacheError)

    def _executions(self) -> Iterator[PlanExecution]:
        """One for each agent that could take this plan."""
        request = self._request
        yield self._single(request, self)
        while request.storage and (fallback := request.storage.fallback):
            engine, plan = request.scope.engine, request.parts
            kept = {name: it for name, it in request.options.items() if name not in _SET_ASIDE}
            if request.vote is not None and (
                usual := fallback.scope.engine.capabilities.vote_temperature
            ):
                kept["temperature"] = usual
            own = {tool.spec.name for tool in plan.tools}
            lent = [tool for tool in engine.tools if tool.spec.name not in own]
            request = request._replace(
                scope=fallback.scope,
                storage=fallback.storage,
                parts=plan._replace(tools=(*lent, *plan.tools)),
                options=cast(PlanOptions, kept),
                budgets=(*request.budgets, *engine.budgets),
            )
            with suppress(UnsupportedError):
                _check_can_take(request)
                yield self._single(request, self)


def _check_can_take(request: RunRequest) -> None:
    engine, plan = request.scope.engine, request.parts
    if plan.edit:
        runs_commands = any(type(check.test) is CommandCheck for check in plan.edit.checks)
        check_can_edit(
            engine.capabilities, engine.policy, in_session=False, runs_commands=runs_commands
        )
    elif plan.cwd and not engine.capabilities.has_files:
        raise UnsupportedError("A model has no working directory.")


def _has_files(one: PlanExecution) -> bool:
    return one._scope.engine.capabilities.has_files and bool(one._scope.engine.policy.kinds)


def _cannot_answer(one: PlanExecution, deadline: Deadline) -> ThinkwellError | None:
    """Its error, if that is an outage or a limit, and another agent can safely start afresh."""
    error = one.task.outcome.value
    if isinstance(error, Checked) or one.task.observers.has_had_effects or deadline.passed():
        return None
    is_down = isinstance(error, AgentError) and (error.retryable or error._is_limit)
    return error if is_down or isinstance(error, AgentTimeoutError) else None


def _seconds_down(error: ThinkwellError, took: float) -> float:
    if isinstance(error, AgentError) and error.retry_at:
        return min(_SKIP_SECONDS, (error.retry_at - datetime.now(timezone.utc)).total_seconds())
    return _SKIP_SECONDS if took > _SLOW_FAILURE else 0


def _combined(failures: list[ThinkwellError]) -> ThinkwellError:
    """The last, which stops a batch only if all would."""
    *earlier, last = failures
    for error in earlier:
        last.args = (f"{last}\nBefore that: {str(error).splitlines()[0]}",)
    last._is_fatal = all(map(is_fatal, failures))
    return last
