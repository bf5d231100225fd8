"""Turns what an agent reports of a session's usage into what each turn used."""

from thinkwell._values.usage import Usage, tokens


class Tally:
    """Some agents report each turn's tokens, and some the session's running total.

    Where it is not known which, the figures tell. Each request to a model repeats the whole
    conversation, so a running total's input grows by at least as much a request as it did before.
    Once a report does not, the agent is taken at its word for the rest of the session.
    """

    def __init__(self, is_running_total: bool | None) -> None:
        self._is_running_total = is_running_total
        self._last: Usage | None = None
        self._input_per_request = 0.0
        self._cost = 0.0

    def tokens_used(self, report: Usage, requests: int) -> Usage:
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

    def cost_added(self, so_far: float) -> Usage:
        """ACP's cost is always the session's."""
        added, self._cost = max(0.0, so_far - self._cost), so_far
        return Usage(cost=added)


def _growth(before: Usage, after: Usage) -> Usage:
    def of(figure: str) -> int | None:
        now: int | None = getattr(after, figure)
        return None if now is None else max(0, now - (getattr(before, figure) or 0))

    return tokens(of("input_tokens"), of("cached_input_tokens"), of("output_tokens"))
