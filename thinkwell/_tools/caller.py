"""The turn on whose behalf the user's code is running, if there is one."""

from contextvars import ContextVar
from typing import NamedTuple

from thinkwell._runtime.waiting import Deadline
from thinkwell._values.budget import Budget


class Caller(NamedTuple):
    """What a tool or a check hands down to the work that it starts."""

    budgets: tuple[Budget, ...] = ()
    deadline: Deadline | None = None


caller: ContextVar[Caller] = ContextVar("thinkwell_caller", default=Caller())  # noqa: B039


def budgets_with(own: Budget | None) -> tuple[Budget, ...]:
    """The budgets of a run that starts here."""
    inherited = caller.get().budgets
    return (*inherited, own) if own else inherited
