"""What one turn spends: the budgets that it draws on or inherits, and the charging of them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

from thinkwell._backends.seam import Capabilities, Correction, usage_added
from thinkwell._errors import AgentError, BudgetError, ThinkwellError, UnsupportedError
from thinkwell._runtime.threads import Deadline
from thinkwell._values.usage import RequestUsage, Usage

from .budget import Budget
from .prices import Pricer

log = logging.getLogger("thinkwell")

_NO_REPORT = "Try stop_at_result=False, pass prices= for a cost, or limit tool_calls instead."
_CUT_OFF = "That happens when one is cut off, so limit tool_calls too, and set a timeout."


class Reporting(dict[str, bool]):
    """Whether an agent has been seen to give "tokens", and a "cost", with its answers."""


class Spending:
    """The backend's threads report usage to it, and any thread may find a budget used up."""

    def __init__(
        self, budgets: Sequence[Budget], pricer: Pricer | None, can: Capabilities, seen: "Reporting"
    ) -> None:
        #: Set once a budget is used up, or cannot hold. The turn may then finish, but not spend.
        self.refusal: ThinkwellError | None = None
        #: Whether it needs the usage that a backend gives only on request.
        self.is_watching = bool(budgets or pricer)
        self._ledgers = [budget._ledger for budget in dict.fromkeys(budgets)]
        self._limits_cost = any(budget.cost is not None for budget in budgets)
        self._limits_tokens = any(budget.tokens is not None for budget in budgets)
        self._pricer = pricer
        self._can = can
        self._seen = seen
        self._model: str | None = None
        self._on_refusal: Callable[[], None] = lambda: None
        #: What prices have added since the agent last reported a cost.
        self._priced = 0.0
        #: Whether it has reported one for the prompt in flight.
        self._has_cost = False
        self._has_asked = False

    def begin(self, on_refusal: Callable[[], None]) -> None:
        """Raise if a budget is used up. Until `end`, have any thread call back once one is."""
        self._on_refusal = on_refusal
        for ledger in self._ledgers:
            ledger.stoppers.add(self._refuse)
            ledger.check()
        for limit in self._limits():
            if self._seen.get(limit) is False:
                raise _unmeasurable(f"has answered, and reported no {limit}", limit, _NO_REPORT)

    def end(self, usage: Usage, outcome: object) -> None:
        for ledger in self._ledgers:
            ledger.stoppers.discard(self._refuse)
        self._on_refusal = lambda: None  # Or the turn and this would keep each other alive.
        if self._has_asked:
            self._has_asked = False
            self._note_if_unmeasured(usage, outcome)

    def check(self) -> None:
        """Raise if the turn may spend no more."""
        if self.refusal:
            raise self.refusal

    def dollars_left(self) -> float | None:
        budgets = [ledger.budget for ledger in self._ledgers]
        return min((b.cost - b.spent.cost for b in budgets if b.cost is not None), default=None)

    @property
    def needs_estimates(self) -> bool:
        return self._limits_cost and not self._pricer

    def use_model(self, model: str | None) -> None:
        self._model = model
        is_unpriced = any(model in ledger.unpriced_models for ledger in self._ledgers)
        needs_prices = self._limits_cost and (self._can.reports_cost is False or is_unpriced)
        if needs_prices and not (self._pricer and self._pricer(Usage(), model) is not None):
            raise self._unpriced()

    @contextmanager
    def prompting(self) -> Iterator[None]:
        """Around the sending of each prompt."""
        self.check()
        self._has_cost = False
        yield
        self._has_asked = True

    def charge(self, report: Usage | Correction) -> Usage:
        """Return what the report adds to the turn's usage, with a cost if prices can give one."""
        usage = usage_added(report)
        if self._pricer and isinstance(report, RequestUsage):
            cost = self._pricer(report, self._model) if report.total_tokens is not None else None
            usage = replace(usage, cost=cost if report.cost is None else report.cost)
        elif self._pricer:
            usage = replace(usage, cost=self._cost_added(report, usage.cost))
        for ledger in self._ledgers:
            ledger.charge(usage)
        is_one_request = isinstance(report, Usage) and report.total_tokens
        if self._limits_cost and is_one_request and usage.cost is None and not self._has_cost:
            self._refuse(self._unpriced())
            for ledger in self._ledgers:
                ledger.unpriced_models.add(self._model)
        return usage

    def take_tool_call(self) -> None:
        """Count a tool call against every budget, or against none if one refuses it."""
        self.check()
        for index, ledger in enumerate(self._ledgers):
            try:
                ledger.take_tool_call()
            except BudgetError:
                for charged in self._ledgers[:index]:
                    charged.count_tool_calls(-1)
                raise

    def _refuse(self, error: ThinkwellError) -> None:
        self.refusal = self.refusal or error
        self._on_refusal()

    def _limits(self) -> list[str]:
        return ["tokens"] * self._limits_tokens + ["cost"] * self._limits_cost

    def _note_if_unmeasured(self, usage: Usage, outcome: object) -> None:
        """One turn may be cut off. An agent that answers and has never reported is refused."""
        is_turned_away = isinstance(outcome, AgentError) and outcome.status is not None
        if self._can.is_fake or ((is_turned_away or self.refusal) and not usage.total_tokens):
            return
        is_free = usage.cost == 0 and (self._pricer or self._can.keeps_history)
        for limit in self._limits():
            if usage.total_tokens if limit == "tokens" else usage.cost or is_free:
                self._seen[limit] = True
                continue
            if not (isinstance(outcome, BaseException) or (usage.total_tokens and self.refusal)):
                self._seen.setdefault(limit, False)
            log.warning(
                "The agent reported no %s for a turn, so the budget was not charged for it. %s",
                *(limit, "Pass prices=." if usage.total_tokens else _CUT_OFF),
            )

    def _unpriced(self) -> UnsupportedError:
        lack = f"runs {self._model or 'a model'}, whose prices are not known"
        return _unmeasurable(lack, "cost", "Pass them as prices={...}.")

    def _cost_added(self, report: Usage | Correction, reported: float | None) -> float | None:
        """A reported cost takes the place of the priced one. Agents report 0 for "not known"."""
        if reported:
            added = reported - self._priced
            self._has_cost, self._priced = True, 0.0
            return added
        if isinstance(report, Usage):
            report = Correction(actual=report, estimate=Usage())
        if self._has_cost or not self._pricer or report.actual.total_tokens is None:
            return reported
        if (cost := self._pricer(report.actual, self._model)) is None:
            return reported
        cost -= self._pricer(report.estimate, self._model) or 0
        self._priced += cost
        return cost


def check_measurable(budgets: Sequence[Budget], pricer: Pricer | None, can: Capabilities) -> None:
    for budget in budgets:
        if budget.tokens is not None and can.reports_tokens is False:
            raise _unmeasurable("reports no tokens", "tokens", "Limit tool_calls instead.")
        if budget.cost is not None and can.reports_cost is False:
            if can.reports_tokens is False:
                raise _unmeasurable("reports no usage", "cost", "Limit tool_calls instead.")
            if not pricer:
                raise _unmeasurable("reports no cost", "cost", "Pass prices=, or limit tokens.")


def _unmeasurable(lack: str, limit: str, cure: str) -> UnsupportedError:
    return UnsupportedError(f"This agent {lack}, so a budget of {limit} cannot hold. {cure}")


class Caller(NamedTuple):
    """What a tool or a check hands down to the work that it starts."""

    budgets: tuple[Budget, ...] = ()
    deadline: Deadline | None = None

    def run(self, work: Callable[[], None]) -> None:
        """Be the `caller` of this work, and of nothing after it, wherever Ctrl-C lands."""
        outer = caller.get()
        try:
            caller.set(self)
            work()
            caller.set(outer)
        except BaseException:  # An interrupt could land in a `finally`, ahead of its first line.
            caller.set(outer)
            raise


#: The turn on whose behalf the user's code is running, if there is one.
caller: ContextVar[Caller] = ContextVar("thinkwell_caller", default=Caller())  # noqa: B039


def budgets_with(own: Budget | None) -> tuple[Budget, ...]:
    """The budgets of a run that starts here."""
    inherited = caller.get().budgets
    return (*inherited, own) if own else inherited
