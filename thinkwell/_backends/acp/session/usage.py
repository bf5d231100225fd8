"""Turns what an agent reports of a session's usage into what each turn used."""

from dataclasses import replace

from thinkwell._backends.seam import Correction
from thinkwell._values.usage import Usage, tokens

from ..profile import Profile


class UsageTally:
    """Most agents report tokens only when a turn ends, and not at all if it fails.

    Meanwhile they say how full the context is after each request to the model, which is about what
    that request used. So those figures stand in as estimates, until a report corrects them.

    Some agents report each turn's tokens, and some the session's running total. Where it is not
    known which, the figures tell. Each request repeats the whole conversation, so a running total's
    input grows by at least as much a request as it did before. Once a report does not, the agent is
    taken at its word for the rest of the session.
    """

    def __init__(self, profile: Profile, cost_so_far: float) -> None:
        #: Whether the agent reports each request by itself, so that any total would count it twice.
        self.is_itemised = False
        self._profile = profile
        self._is_running_total = (
            None if profile.usage_covers is None else profile.usage_covers == "session"
        )
        self._last: Usage | None = None
        self._input_per_request = 0.0
        self.cost = cost_so_far
        self._is_resumed = cost_so_far > 0
        #: For each request of this turn, the sizes that the context was said to have.
        self._sizes: list[list[int]] = []
        #: The estimates of earlier turns that no report corrected.
        self._uncorrected = Usage()

    def estimate(self, context_size: int) -> Correction:
        if not self._sizes or len(self._sizes[-1]) == self._profile.sizes_per_request:
            self._sizes.append([])
        before = _estimate(sizes := self._sizes[-1])
        sizes.append(context_size)
        return Correction(_estimate(sizes), before)

    def end_turn(self, report: Usage | None, requests: int) -> Correction | None:
        sizes, self._sizes = self._sizes, []
        covered = sizes[-1:] if self._profile.usage_covers == "last request" else sizes
        estimate = sum(map(_estimate, covered), Usage())
        if report is None:
            self._uncorrected += estimate
            return None
        used = self._tokens_used(report, requests)
        if self._is_running_total:  # It has those earlier turns in it.
            estimate, self._uncorrected = estimate + self._uncorrected, Usage()
        return Correction(used, estimate)

    def cost_added(self, so_far: float) -> Usage:
        """ACP's cost is always the session's."""
        if so_far < self.cost and self._is_resumed:  # It has begun its count again.
            self.cost = 0.0
        added, self.cost, self._is_resumed = max(0.0, so_far - self.cost), so_far, False
        return Usage(cost=added)

    def _tokens_used(self, report: Usage, requests: int) -> Usage:
        last, self._last = self._last, report
        used = report
        if last and self._is_running_total is not False:
            growth = _growth(last, report)
            has_grown = (growth.input_tokens or 0) / requests >= 0.9 * self._input_per_request
            if self._is_running_total or (has_grown and growth.output_tokens):
                used = growth
            else:
                self._is_running_total = False
        self._input_per_request = (used.input_tokens or 0) / requests
        return used


def _estimate(sizes: list[int]) -> Usage:
    """The context grows by the model's output, so the first size is the input."""
    return tokens(sizes[0], None, max(sizes) - sizes[0] or None) if sizes else Usage()


def _growth(before: Usage, after: Usage) -> Usage:
    def of(figure: str) -> int | None:
        now: int | None = getattr(after, figure)
        return None if now is None else max(0, now - (getattr(before, figure) or 0))

    grown = tokens(of("input_tokens"), of("cached_input_tokens"), of("output_tokens"))
    return replace(grown, cache_write_tokens=of("cache_write_tokens"))
