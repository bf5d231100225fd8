"""A limit on what runs may spend between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

from thinkwell._errors import BudgetError
from thinkwell._runtime import forking
from thinkwell._runtime.threads import new_lock
from thinkwell._util.arguments import check_count
from thinkwell._values.usage import Usage


@dataclass(frozen=True, slots=True)
class Spent:
    """What has been charged to a `Budget`. `cost` is in US dollars."""

    cost: float = 0.0
    tokens: int = 0
    tool_calls: int = 0


class Budget:
    """Limits that are shared by every agent and run that is given this object, on any thread.

    `cost` is in US dollars, and `tokens` counts input and output. `tool_calls` counts calls of your
    tools and of the agent's own. Once a limit is reached, runs in flight are cancelled and new ones
    raise `BudgetError`. Answers from the cache are free.
    """

    def __init__(
        self, cost: float | None = None, tokens: int | None = None, tool_calls: int | None = None
    ) -> None:
        is_number = isinstance(cost, int | float) and not isinstance(cost, bool)
        if cost is not None and not (is_number and math.isfinite(cost) and cost >= 0):
            raise ValueError(f"cost must be a number of dollars, 0 or more. Got {cost!r}.")
        for name, count in (("tokens", tokens), ("tool_calls", tool_calls)):
            if count is not None:
                check_count(name, count, 0)
        self.cost, self.tokens, self.tool_calls = cost, tokens, tool_calls
        self._ledger = Ledger(self)

    @property
    def spent(self) -> Spent:
        """The `cost`, `tokens` and `tool_calls` so far."""
        return self._ledger.spent

    def __repr__(self) -> str:
        limits = {name: getattr(self, name) for name in ("cost", "tokens", "tool_calls")}
        shown = [
            f"{name} {round(getattr(self.spent, name), 6):,.12g} of {limit:,}"
            for name, limit in limits.items()
            if limit is not None
        ]
        return f"<Budget: {', '.join(shown) or 'no limit'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A budget cannot be pickled or copied, since the copy would spend it all again. Make "
            "one in each process, with that process's share."
        )


class Ledger:
    """The private side of a budget: it takes charges, and stops the turns that draw on it."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.spent = Spent()
        #: For each turn in flight, the function that stops it.
        self.stoppers: set[Callable[[BudgetError], None]] = set()
        #: The models for which an agent was seen to give tokens but no cost.
        self.unpriced_models: set[str | None] = set()
        self._lock = new_lock()
        forking.watch(self)

    def check(self) -> None:
        """Raise if there is nothing left for a new turn."""
        if limit := self._reached_by_usage():
            raise self._error(limit)
        if self.spent.tool_calls and self._is_reached("tool_calls"):  # A limit of 0 allows answers.
            raise self._error("tool_calls")

    def charge(self, usage: Usage) -> None:
        with self._lock:
            spent = self.spent
            cost, tokens = spent.cost + (usage.cost or 0), spent.tokens + (usage.total_tokens or 0)
            self.spent = replace(spent, cost=cost, tokens=tokens)
        if limit := self._reached_by_usage():
            self._stop_all(limit)

    def take_tool_call(self) -> None:
        """Count a call, or raise if it is one too many. The last one may lead to an answer."""
        with self._lock:
            if not self._is_reached("tool_calls"):
                return self.count_tool_calls(1)
        self._stop_all("tool_calls")
        raise self._error("tool_calls")

    def count_tool_calls(self, count: int) -> None:
        with self._lock:
            spent = self.spent
            self.spent = replace(spent, tool_calls=spent.tool_calls + count)

    def after_fork(self) -> None:
        self._lock = new_lock()

    def _reached_by_usage(self) -> str | None:
        return next(filter(self._is_reached, ("cost", "tokens")), None)

    def _is_reached(self, name: str) -> bool:
        limit = getattr(self.budget, name)
        # Ten charges of 0.1 add up to a hair less than 1.
        return limit is not None and getattr(self.spent, name) >= limit - 1e-12

    def _stop_all(self, limit: str) -> None:
        for stop in self.stoppers.copy():
            stop(self._error(limit))

    def _error(self, name: str) -> BudgetError:
        spent, limit = getattr(self.spent, name), getattr(self.budget, name)
        return BudgetError(
            f"The budget is used up: {name}={limit!r}, and {round(spent, 6)!r} spent. To go on, "
            "pass a new Budget."
        )
