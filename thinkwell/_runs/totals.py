"""The sums of a log's runs, and the row that lists each."""

import os
from collections import Counter
from datetime import datetime, timezone

from thinkwell._util.json import Json
from thinkwell._values.usage import total

from .transcript import amounts, amounts_of, name_of, status_of

COLUMNS = ("#", "Started (UTC)", "Agent", "Outcome", "Time", "Tokens", "Cost", "Prompt")
_PROMPT_WIDTH = 200
_SHARED_WIDTH = 20


class Rows:
    """A batch's prompts all begin alike, so a row shows its own from where that differs."""

    def __init__(self) -> None:
        self._last_prompt = ""

    def of(self, number: int, run: Json) -> list[str]:
        started = datetime.fromisoformat(run["started"]).astimezone(timezone.utc)
        seconds, tokens, cost = amounts_of(run)
        cells = [name_of(run), status_of(run), seconds, tokens.removesuffix(" tokens"), cost]
        return [str(number), f"{started:%Y-%m-%d %H:%M:%S}", *cells, self._excerpt(run["prompt"])]

    def _excerpt(self, prompt: str) -> str:
        shared = os.path.commonprefix([prompt, self._last_prompt])  # noqa: RUF071
        self._last_prompt = prompt
        if _SHARED_WIDTH < len(shared) < len(prompt):
            prompt = "…" + prompt[len(shared) - _SHARED_WIDTH :]
        return " ".join(prompt[: 4 * _PROMPT_WIDTH].split())[:_PROMPT_WIDTH]


class Totals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._seconds = 0.0
        self._tokens = self._cost = None

    def add(self, run: Json) -> None:
        self.counts.update(runs=1, failed=bool(run["error"]), cached=bool(run["cached"]))
        self.counts["unpriced"] += run["usage"]["cost"] is None and not run["cached"]
        self._seconds += run["seconds"]
        self._tokens = total(self._tokens, run["usage"]["total_tokens"])
        self._cost = total(self._cost, run["usage"]["cost"])

    def __str__(self) -> str:
        runs = self.counts["runs"]
        parts = [f"{runs:,} run{'' if runs == 1 else 's'}"]
        parts += [
            f"{self.counts[kind]:,} {kind}" for kind in ("failed", "cached") if self.counts[kind]
        ]
        parts += amounts(self._seconds, self._tokens, self._cost)
        if self._cost is not None and self.counts["unpriced"]:
            parts.append(f"and {self.counts['unpriced']:,} of unknown cost")
        return ", ".join(filter(None, parts))
