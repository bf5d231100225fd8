"""Makes a plan ready for a turn."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from thinkwell._backends.seam import Prompt
from thinkwell._edits import Snapshots
from thinkwell._runs.recorder import Recorder
from thinkwell._runs.run import Run
from thinkwell._runtime.forking import in_this_process
from thinkwell._runtime.waiting import Promise
from thinkwell._schema import Checked, Invalid
from thinkwell._tools.caller import budgets_with
from thinkwell._turns.briefing import Briefing, brief
from thinkwell._turns.checks import run_checks
from thinkwell._turns.judge import Judge
from thinkwell._turns.scopes import ConversationScope
from thinkwell._turns.task import Task
from thinkwell._turns.wording import IN_A_COPY, WITHOUT_TEXT
from thinkwell._util.json import dig
from thinkwell._util.text import paragraphs
from thinkwell._values.options import PlanOptions, check_plan_options, chosen_by
from thinkwell._values.permissions import READING

from .fingerprint import fingerprint
from .parts import EditRequest, PlanParts

if TYPE_CHECKING:
    from thinkwell._cache import Cache, Entry

    from .editing import Editing


class PlanRun:
    """One run of a plan. Its turn has not begun, or is already over if the cache had the answer.

    With checks, a cached answer waits for `make_ready`, so that they run on the thread that waits.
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
        snapshots: Snapshots | None,
    ) -> None:
        """`snapshots` are a batch's. A run by itself takes and removes its own."""
        engine, mode = scope.engine, options.get("cache_mode")
        self._scope = scope
        self._parts = parts
        self._finishing = finishing = Finishing(parts)
        task = _task(scope, parts, options, finishing, streams=streams)
        if not (parts.edit or engine.policy.kinds <= READING):
            cache = None  # A hit would skip the work that these permissions allow.
        if mode not in (None, "use") and not (cache or engine.capabilities.is_fake):
            raise ValueError(
                f"cache_mode={mode!r} needs a cache, and a plan that it keeps. Pass cache= to "
                "open(). It keeps no session and, if the agent may do more than read, only edits."
            )
        self.turn = scope.new_turn(task)
        self._recorder = Recorder.of(self.turn) if records else None
        self._entry: Entry | None = None
        facts = {}
        if parts.edit:
            with self.turn.failing():
                facts["edit"] = self._take_snapshot(parts.edit, snapshots)
        if cache and not self.turn.outcome.done:
            with self.turn.failing():
                self._entry = cache.look_up(
                    self.turn,
                    mode,
                    fingerprint(parts, engine.tools) | facts,
                )
            if not (parts.checks or parts.edit):
                self._recall()

    @property
    def cache_key(self) -> str | None:
        """Runs with the same key would get the same answer from the cache."""
        return self._entry.key if self._entry else None

    def record(self) -> Run[Any]:
        """The record of a run that was asked to keep one, once its turn is over."""
        assert self._recorder
        return self._recorder.run(self.turn.outcome.value)

    def make_ready(self) -> None:
        """End the turn with an answer that is known and still holds, or else make its copy."""
        self._recall()
        if (editing := self._finishing.editing) and not self.turn.outcome.done:
            try:
                with self.turn.failing():
                    self.turn.task = self.turn.task._replace(cwd=editing.make_copy())
            finally:
                if self.turn.outcome.done:  # Another thread may have ended it in mid-copy.
                    editing.remove_copy()

    def answer(self) -> Checked:
        """Run the turn on this thread."""
        self.make_ready()
        answer: Checked = self._scope.run(self.turn)
        return answer

    def share(self, outcome: object) -> None:
        """Know the outcome of a run with the same key, if it is an answer."""
        if self._entry and isinstance(outcome, Checked):
            self._entry.offer(outcome.data)

    def _recall(self) -> None:
        if self._entry and not self.turn.outcome.done:
            with self.turn.failing():
                self._entry.serve(self._finishing.of_stored, self._parts.text)

    def _take_snapshot(self, request: EditRequest, shared: Snapshots | None) -> str:
        """Return the hash of its files."""
        from .editing import Editing

        snapshots, outcome = shared or Snapshots(), self.turn.outcome
        if not shared:
            _when_over(outcome, snapshots.remove)
        snapshot = snapshots.of(request.folder, self._scope.engine.workshop)
        self._finishing.editing = editing = Editing(snapshot, request.checks)
        _when_over(outcome, editing.remove_copy)
        return snapshot.tree


class Finishing:
    """Makes what the caller gets of an answer that fits the type, or raises `Invalid`."""

    def __init__(self, parts: PlanParts) -> None:
        self._parts = parts
        self.editing: Editing | None = None

    def __call__(self, answer: Checked) -> Checked:
        run_checks(self._parts.checks, answer)
        return self.editing.finish(answer) if self.editing else answer

    def of_stored(self, stored: Any) -> Checked:
        if not self.editing:
            return run_checks(self._parts.checks, self._parts.checker.check(stored))
        if not isinstance(patch := dig(stored, "patch"), str):
            raise Invalid(stored, ["it has no patch"])
        answer = run_checks(self._parts.checks, self._parts.checker.check(stored.get("value")))
        return self.editing.restore(answer, patch)


def _when_over(outcome: Promise[Any], clean_up: Callable[[], None]) -> None:
    action = in_this_process(clean_up)
    outcome.last(lambda _: action())  # After the agent has been stopped.


def briefing_for(scope: ConversationScope, parts: PlanParts) -> Briefing:
    engine = scope.engine
    tools = list({tool.spec.name: tool for tool in (*engine.tools, *parts.tools)}.values())
    return brief(engine.capabilities, scope.persistent, tools, parts.skills, parts.checker)


def render(parts: PlanParts, briefing: Briefing) -> str:
    return paragraphs(*_arrange(parts, briefing))


def _arrange(parts: PlanParts, briefing: Briefing) -> tuple[str, str]:
    """The prompt's preamble, if it has one, and the text of its message."""
    users, ours = parts.text(), paragraphs(briefing.tools_text, briefing.answer_text)
    if briefing.is_preamble and (users.strip() or parts.attachments):
        return ours, paragraphs(users, briefing.recap)
    return "", paragraphs(users, IN_A_COPY if parts.edit else "", ours) or WITHOUT_TEXT


def _task(
    scope: ConversationScope,
    parts: PlanParts,
    options: PlanOptions,
    finish: Finishing,
    *,
    streams: bool,
) -> Task:
    check_plan_options(options)
    engine, briefing = scope.engine, briefing_for(scope, parts)
    assert briefing.answer
    chosen = engine.options | chosen_by(options)
    chosen.pop("response_format", None)  # The plan's type takes its place.
    preamble, text = _arrange(parts, briefing)
    said, record = [parts.message(text)], engine.new_record()
    return Task(
        Prompt(said, briefing.listed, chosen, briefing.answer, streams, preamble=preamble),
        briefing.tools,
        Judge(
            parts.checker,
            briefing.answer,
            options.get("retries", 2),
            record,
            briefing.tool_names,
            finish,
        ),
        record,
        options.get("timeout"),
        options.get("tool_errors", "report"),
        parts.cwd,
        engine.instructions,
        budgets_with(options.get("budget")),
        parts.edit.folder if parts.edit else None,
    )
