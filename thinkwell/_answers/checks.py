"""The user's own tests of an answer, from `plan.check`."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from thinkwell._errors import shorten
from thinkwell._schema import Checked, Invalid

#: Room for the output of a test suite.
_LONGEST_PROBLEM = 20_000


class Check(NamedTuple):
    test: Callable[[Any], object]
    message: str | None

    def problem_with(self, value: Any) -> str | None:
        name = getattr(self.test, "__name__", "<lambda>")
        called = "a check" if name == "<lambda>" else f"the check {name}"
        otherwise = self.message or f"It did not pass {called}."
        try:
            verdict: Any = self.test(value)
        except (ValueError, AssertionError) as error:
            return shorten(str(error), _LONGEST_PROBLEM) or otherwise
        if verdict is None or isinstance(verdict, bool) or _is_numpy_bool(verdict):
            return None if verdict is None or verdict else otherwise
        if inspect.iscoroutine(verdict):
            verdict.close()  # Or Python would also warn that it was never awaited.
        # A complaint that is returned as text is true, and would accept the answer.
        raise TypeError(
            f"A check must return True, False or None, and {called} returned "
            f"{shorten(repr(verdict))}. To give a reason, raise ValueError with it."
        )


def run_checks(checks: Iterable[Check], answer: Checked) -> Checked:
    """Raise `Invalid` at the first that rejects the answer."""
    for check in checks:
        if problem := check.problem_with(answer.value):
            raise Invalid(answer.data, [problem])
    return answer


def _is_numpy_bool(value: Any) -> bool:
    return getattr(value, "shape", None) == () and value.dtype.kind == "b"
