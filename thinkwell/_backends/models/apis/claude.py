"""What each generation of Claude takes. A name that has no version is taken for the newest."""

import re

from thinkwell._backends.support import cannot_honour
from thinkwell._util.json import Json
from thinkwell._values.options import Options

_LEAST_BUDGET, _DEFAULT_BUDGET = 1024, 4096


class Claude:
    def __init__(self, name: str) -> None:
        self._name = name
        found = re.search(r"claude-(?:[a-z]+-)?(\d)(?:-(\d)(?!\d))?", name)
        self._version = (int(found[1]), int(found[2] or 0)) if found else (9, 9)
        self._always_thinks = bool(re.search("fable|mythos|opus-5-[5-9]", name))
        #: Whether replayed thinking is checked against everything before it.
        self.binds_thinking = bool(found) and self._version > (5, 0)
        # Another vendor's model behind this API has the last word itself.
        self._is_known = bool(found)

    def thinking(self, options: Options) -> tuple[Json | None, str | None]:
        """The `thinking` field and the effort."""
        given = options.get("thinking")
        if not given or not given["enabled"]:
            return None, None
        effort, budget = given.get("effort"), given.get("budget_tokens")
        if effort == "none" or budget == 0:
            return self._no_thinking(), None
        if effort == "minimal":
            raise cannot_honour(self._name, 'the effort "minimal"', 'Use "low".')
        if effort and self._version < (4, 6) and "opus-4-5" not in self._name:
            raise cannot_honour(self._name, "an effort", "Give thinking a budget_tokens instead.")
        if budget is None and self._version >= (4, 6):
            return {"type": "adaptive", "display": "summarized"}, effort
        if self._is_known and self._version > (4, 6):
            raise cannot_honour(
                self._name, "a thinking budget", 'Give an effort, as in thinking="high".'
            )
        budget = budget or _DEFAULT_BUDGET
        if not _LEAST_BUDGET <= budget < options.get("max_output_tokens", budget + 1):
            cure = f"Give one of at least {_LEAST_BUDGET}, and below max_output_tokens."
            raise cannot_honour(self._name, f"a thinking budget of {budget}", cure)
        return {"type": "enabled", "budget_tokens": budget, "display": "summarized"}, effort

    def check(self, options: Options, thinking_type: str | None) -> None:
        if "temperature" in options:
            if self._is_known and self._version > (4, 6):
                raise cannot_honour(self._name, "temperature")
            if thinking_type in ("adaptive", "enabled") or options["temperature"] > 1:
                raise cannot_honour(self._name, "a temperature above 1, or with thinking")
        if options.get("tool_choice", "auto") != "auto":
            is_refused = self.binds_thinking and "haiku" not in self._name
            if is_refused or thinking_type == "enabled":
                raise cannot_honour(
                    self._name, "a forced tool_choice", "Ask for the tool in the prompt."
                )

    def native_tools(self) -> dict[str, Json]:
        versions = {"web_search": "20260318", "web_fetch": "20260318", "code_execution": "20260521"}
        if self._version < (4, 6):
            versions = {
                "web_search": "20250305",
                "web_fetch": "20250910",
                "code_execution": "20250825",
            }
        return {name: {"type": f"{name}_{date}", "name": name} for name, date in versions.items()}

    def _no_thinking(self) -> Json:
        if self._always_thinks:
            raise cannot_honour(self._name, 'the effort "none"', 'It always thinks. Use "low".')
        return {"type": "between_tools" if "sonnet-5-5" in self._name else "disabled"}
