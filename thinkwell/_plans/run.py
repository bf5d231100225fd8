"""Makes a plan ready for a turn."""

from typing import TYPE_CHECKING, Any

from thinkwell._backends.seam import Prompt
from thinkwell._runs.recorder import Recorder
from thinkwell._runs.run import Run
from thinkwell._schema import Checked
from thinkwell._tools.caller import budgets_with
from thinkwell._turns.briefing import Briefing, brief
from thinkwell._turns.checks import run_checks
from thinkwell._turns.judge import Judge
from thinkwell._turns.scopes import ConversationScope
from thinkwell._turns.task import Task
from thinkwell._util.text import paragraphs
from thinkwell._values.items import user_says
from thinkwell._values.options import PlanOptions, check_plan_options, chosen_by

from .fingerprint import fingerprint, former_fingerprint
from .parts import PlanParts

if TYPE_CHECKING:
    from thinkwell._cache import Cache, Entry


class PlanRun:
    """One run of a plan. Its turn has not begun, or is already over if the cache had the answer.

    With checks, a cached answer waits for `recall`, so that they run on the thread that waits.
    """

    def __init__(
        self,
        scope: ConversationScope,
        cache: "Cache | None",
        parts: PlanParts,
        options: PlanOptions,
        *,
        streams: bool,
        records: bool,
    ) -> None:
        task, mode = _task(scope, parts, options, streams=streams), options.get("cache_mode")
        if mode not in (None, "use") and not (cache or scope.engine.capabilities.is_fake):
            raise ValueError(
                f"cache_mode={mode!r} needs a cache, and a plan that is not in a session. Pass "
                "cache= to open()."
            )
        self.turn = scope.new_turn(task)
        self._recorder = Recorder.of(self.turn) if records else None
        self._scope = scope
        self._parts = parts
        self._entry: Entry | None = None
        if cache:
            with self.turn.failing():
                tools = scope.engine.tools
                self._entry = cache.look_up(
                    self.turn,
                    mode,
                    fingerprint(parts, tools),
                    lambda: former_fingerprint(parts, tools),
                )
            if not parts.checks:
                self.recall()

    @property
    def cache_key(self) -> str | None:
        """Runs with the same key would get the same answer from the cache."""
        return self._entry.key if self._entry else None

    def record(self) -> Run[Any]:
        """The record of a run that was asked to keep one, once its turn is over."""
        assert self._recorder
        return self._recorder.run(self.turn.outcome.value)

    def recall(self) -> None:
        """End the turn with the answer that is known for it, if there is one and it still holds."""
        if self._entry and not self.turn.outcome.done:
            with self.turn.failing():
                self._entry.serve(self._checked, self._parts.text)

    def answer(self) -> Checked:
        """Run the turn on this thread."""
        self.recall()
        answer: Checked = self._scope.run(self.turn)
        return answer

    def share(self, outcome: object) -> None:
        """Know the outcome of a run with the same key, if it is an answer."""
        if self._entry and isinstance(outcome, Checked):
            self._entry.known = (outcome.data,)

    def _checked(self, data: Any) -> Checked:
        return run_checks(self._parts.checks, self._parts.checker.check(data))


def briefing_for(scope: ConversationScope, parts: PlanParts) -> Briefing:
    engine = scope.engine
    tools = list({tool.spec.name: tool for tool in (*engine.tools, *parts.tools)}.values())
    return brief(engine.capabilities, scope.persistent, tools, parts.skills, parts.checker)


def render(parts: PlanParts, briefing: Briefing) -> str:
    return paragraphs(parts.text(), briefing.tools_text, briefing.answer_text)


def _task(
    scope: ConversationScope, parts: PlanParts, options: PlanOptions, *, streams: bool
) -> Task:
    check_plan_options(options)
    engine, briefing = scope.engine, briefing_for(scope, parts)
    assert briefing.answer
    chosen = engine.options | chosen_by(options)
    chosen.pop("response_format", None)  # The plan's type takes its place.
    message, record = user_says(render(parts, briefing), *parts.images), engine.new_record()
    return Task(
        Prompt([message], briefing.listed, chosen, briefing.answer, streams),
        briefing.tools,
        Judge(
            parts.checker,
            briefing.answer,
            options.get("retries", 2),
            record,
            briefing.tool_names,
            parts.checks,
        ),
        record,
        options.get("timeout"),
        options.get("tool_errors", "report"),
        parts.cwd,
        engine.instructions,
        budgets_with(options.get("budget")),
    )
