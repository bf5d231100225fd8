"""Runs a plan. `PlanExecution.begin` shows the whole way."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from thinkwell._answers.judge import Judge
from thinkwell._answers.plan_parts import PlanParts, plan_id, run_checks
from thinkwell._answers.prompt_wording import brief_plan
from thinkwell._backends.seam import Capabilities, Prompt, Workplace
from thinkwell._budgets.budget import Budget
from thinkwell._budgets.spending import budgets_with
from thinkwell._edits import EditTempDir, EditWorkspace, Snapshots
from thinkwell._errors import ThinkwellError
from thinkwell._options import PlanOptions, for_backend
from thinkwell._runtime.threads import Deadline
from thinkwell._sandbox.policy import Policy
from thinkwell._schema import Checked
from thinkwell._turns.engine import ConversationScope, Engine, OneOff
from thinkwell._turns.task import Task, TurnObservers
from thinkwell._turns.turn import Running, run_to_end
from thinkwell._util.json import Json, digest
from thinkwell._values.backend_options import CacheMode
from thinkwell._values.permissions import READING

if TYPE_CHECKING:
    from thinkwell._cache import Cache, CachedRun, FolderScans
    from thinkwell._edits.landing import Landed


class Storage(NamedTuple):
    """What an agent keeps on disk for its one-off plans."""

    cache: "Cache | None"
    edits: EditTempDir
    #: Gives this agent's side of another's cache file, under these instructions.
    borrow_cache: "Callable[[Cache, str | None], Cache]"
    fallback: "Fallback | None" = None


@dataclass(eq=False)
class Fallback:
    """The agent that takes over, made ready for the plans of the one that names it."""

    scope: OneOff
    storage: Storage
    #: Until this time on the monotonic clock, the first agent is known to be of no use.
    skip_until: float = 0.0
    reason: str = ""

    @property
    def is_passed_over(self) -> bool:
        return time.monotonic() < self.skip_until


class SharedFolders:
    """What the runs of a batch share, so that each folder is stored or checked only once."""

    def __init__(self) -> None:
        self.snapshots = Snapshots()
        self._scans: dict[Cache, FolderScans] = {}

    def scans(self, cache: "Cache") -> "FolderScans":
        return self._scans.setdefault(cache, cache.new_scans())

    def close(self) -> None:
        for scans in self._scans.copy().values():
            scans.close()
        self.snapshots.remove()


class PlainWorkspace:
    """Where a plan works that is no edit. `EditWorkspace` shows what each method is for."""

    def __init__(self, cwd: str | None, policy: Policy) -> None:
        self._cwd = cwd
        self._policy = policy

    def prepare(self) -> Json:
        return {}

    def open(self, backend: Capabilities) -> tuple[Workplace, Policy]:
        return Workplace(self._cwd), self._policy

    def finish(self, answer: Checked) -> Checked:
        return answer

    def restore(self, stored: Any, check_value: Callable[[Any], Checked]) -> Checked:
        return check_value(stored)

    def last_attempt(self) -> None:
        pass

    def remove(self, outcome: object) -> None:
        pass


class RunRequest(NamedTuple):
    """A plan, where it is to run, and how."""

    scope: ConversationScope
    storage: Storage | None
    parts: PlanParts
    options: PlanOptions
    streams: bool
    shared: SharedFolders | None
    #: Which of the plan's votes it is for.
    vote: int | None = None
    #: For a fallback, those of the agents before it.
    budgets: tuple[Budget, ...] = ()


class PlanExecution:
    """One run of a plan. Making it starts nothing, so an interrupt leaves nothing to clean up."""

    def __init__(self, request: RunRequest, whole: "PlanExecution | None" = None) -> None:
        """With `whole`, it is one of the turns of that run, and has no record of its own."""
        scope, storage, parts, options, streams, shared, *_ = self._request = request
        self._scope = scope
        self._parts = parts
        self._may_give_up = options["give_up"]
        self._shared = shared
        snapshots = shared.snapshots if shared else None
        self._workspace = _workspace_for(parts, scope.engine.policy, storage, snapshots)
        self._cache, self._cache_mode = _cache_for(scope.engine, parts, storage, options)
        self._cache_key: str | None = None
        self._sample: int = whole._sample if whole else 0
        #: For an edit of a branch: what its trailer names, and the key that also has its agent.
        self._plan_id = self._asked_of = ""
        #: Those of the agent that was asked, also if this is for its fallback.
        self._instructions: str | None = whole._instructions if whole else scope.instructions
        self._cached: CachedRun | None = None
        self.task: Task = self._new_task(options, streams, whole.task if whole else None)
        if self._cache:
            from thinkwell._cache import check_mode_suits

            check_mode_suits(self._cache_mode, scope.engine, parts, self.task.prompt.options)
        (scope.engine.check if whole else scope.engine.accept)(self.task)

    def run(self) -> Checked:
        answer: Checked = run_to_end(self.task, self.begin)
        return answer

    def begin(self, deadline: Deadline | None = None) -> Running | None:
        """Prepare the folder, look in the cache, run the turn, and keep the result.

        It returns once the prompt is sent, and whoever waits on the turn then drives it. If there
        is no turn, the task already has its outcome.
        """
        deadline = deadline or Deadline(self.task.timeout, self.task.outcome)
        self.look_up(deadline)
        return self.ask(deadline)

    def look_up(self, deadline: Deadline) -> None:
        task = self.task
        with task.failing(), self._removing_workspace():
            self._scope.engine.track(task)
            self._prepare_folder()
            self._cached = cached = self._cached_run(deadline)
            landed = self._join_branch(cached, deadline)
            if cached and (answer := cached.look_up(self._check_stored, landed)):
                task.observers.is_cached = True
                task.outcome.resolve(answer)

    def ask(self, deadline: Deadline) -> Running | None:
        task, cached = self.task, self._cached
        if task.outcome.done:
            return None
        with task.failing(), self._removing_workspace():
            if cached:
                cached.watch()
            task.check_not_over()
            workplace, policy = self._workspace.open(self._scope.engine.capabilities)
            turn = self._scope.begin(task, deadline, workplace, policy)
            if cached:
                task.outcome.then(partial(self._keep, cached))
            return turn
        return None

    def prepare_ahead(self, sample_for: Callable[[str], int]) -> tuple[str, int] | None:
        """Do what a batch does in the order of its items, and need not give to a worker.

        `sample_for` numbers the items that have one key. Runs that return the same key and number
        would get each other's answer from the cache.
        """
        with self.task.failing():
            self._prepare_folder()
        if not self._cache_key:
            return None
        self._sample = sample_for(self._cache_key)
        if self._cache_mode == "replay" and not (self._parts.checks or self._parts.edit):
            self.begin()  # So a batch stops at its first miss, and not at any.
        return (
            None if self._cache_mode in ("refresh", "replay") else (self._cache_key, self._sample)
        )

    @contextmanager
    def _removing_workspace(self) -> Iterator[None]:
        """Once the task is over, which another thread may bring about while it is being made."""
        workspace, outcome = self._workspace, self.task.outcome
        outcome.last(workspace.remove)  # After the agent has been stopped.
        try:
            yield
        finally:
            if outcome.done:
                workspace.remove(outcome.value)

    def _prepare_folder(self) -> None:
        self.task.check_not_over()
        facts = self._workspace.prepare() | self._more_of_key()
        parts, engine = self._parts, self._scope.engine
        if parts.edit and parts.edit.spec.branch:
            self._plan_id = plan_id(parts, self._instructions, facts)
        if not self._may_give_up:  # A guess must not be served to a run that wants none.
            facts = {**facts, "give_up": False}
        if self._cache and not self._cache_key:
            keys = self._cache.keys
            self._cache_key = keys.of(parts, engine.tools, self.task.prompt.options, facts)
            if parts.edit and self._plan_id:  # What has landed is done, whichever agent did it.
                self._asked_of = self._cache_key
                self._cache_key = keys.of_landing(self._plan_id, parts.edit.spec.folder)

    def _more_of_key(self) -> Json:
        return {}

    @staticmethod
    def _keep(cached: "CachedRun", outcome: object) -> None:
        cached.keep(outcome)

    def _cached_run(self, deadline: Deadline) -> "CachedRun | None":
        if not ((cache := self._cache) and (key := self._cache_key)):
            return None
        from thinkwell._cache import CachedRun

        scans = self._shared.scans(cache) if self._shared else cache.new_scans()
        engine, mode = self._scope.engine, self._cache_mode
        route = {"the agent or the type": self._asked_of} if self._asked_of else {}
        return CachedRun(
            cache, mode, engine, self.task, self._parts, key, self._sample, scans, deadline, route
        )

    def _join_branch(self, cached: "CachedRun | None", deadline: Deadline) -> "Landed | None":
        if not (self._parts.edit and self._parts.edit.spec.branch):
            return None
        from thinkwell._edits.landing import BranchWorkspace, Landing

        assert isinstance(self._workspace, BranchWorkspace)
        landing = Landing(
            plan=digest([self._plan_id, self._sample])[:32],
            default_message=self._parts.text().strip().partition("\n")[0] or "Edit",
            lands_once=bool(cached) and self._cache_mode != "refresh",
            note=self.task.observers.note,
            keep=cached.keep if cached else lambda answer: None,
            secrets_in=self.task.observers.redact.found_in,
            until=deadline,
        )
        return self._workspace.join(landing)

    def _check_stored(self, stored: Any) -> Checked:
        parts = self._parts
        with _checking(self.task.observers):
            return self._workspace.restore(
                stored, lambda data: run_checks(parts.checks, parts.checker.check(data))
            )

    def _new_task(self, options: PlanOptions, streams: bool, whole: Task | None) -> Task:
        engine, parts, workspace = self._scope.engine, self._parts, self._workspace
        chosen = for_backend(options, engine.options)
        chosen.pop("response_format", None)  # The plan's type takes its place.
        backend, in_session = engine.capabilities, self._scope.persistent
        briefing = brief_plan(
            backend, in_session, engine.tools, parts, may_give_up=self._may_give_up
        )
        form, observers = briefing.answer, engine.new_observers(chosen, whole)
        assert form
        preamble, messages = briefing.arrange(parts)
        prompt = Prompt(messages, briefing.listed, chosen, form, streams, preamble=preamble)

        def finish(answer: Checked) -> Checked:
            with _checking(observers):
                return workspace.finish(run_checks(parts.checks, answer))

        names, retries, last_edit = briefing.tool_names, options["retries"], workspace.last_attempt
        return Task(
            prompt._replace(shared_items=len(messages) - 1),
            briefing.tools,
            Judge(parts.checker, form, retries, observers, names, finish, briefing.held, last_edit),
            observers,
            self._scope.instructions,
            options.get("timeout"),
            (*whole.budgets, *self._request.budgets)
            if whole
            else budgets_with(options.get("budget")),
            options["tool_errors"],
        )


@contextmanager
def _checking(observers: TurnObservers) -> Iterator[None]:
    try:
        yield
    except ThinkwellError:  # Such as that of another agent, which a check has asked.
        observers.has_check_raised = True
        raise


def _workspace_for(
    parts: PlanParts, policy: Policy, storage: Storage | None, snapshots: Snapshots | None
) -> PlainWorkspace | EditWorkspace:
    if not (parts.edit and storage):
        return PlainWorkspace(parts.cwd, policy)
    spec, checks = parts.edit
    if not spec.branch:
        return EditWorkspace(spec, checks, policy, storage.edits, snapshots)
    from thinkwell._edits.landing import BranchWorkspace

    return BranchWorkspace(spec, checks, policy, storage.edits, snapshots)


def _cache_for(
    engine: Engine, parts: PlanParts, storage: Storage | None, options: PlanOptions
) -> "tuple[Cache | None, CacheMode]":
    """The cache, if it keeps this plan, and how it is to be used."""
    cache, asked = storage.cache if storage else None, options.get("cache_mode")
    mode = asked or (cache.mode if cache else "use")
    if mode == "replay" and engine.capabilities.is_fake:  # Its script stands for the recording.
        mode = "resume"
    # Under wider permissions, a hit would skip the work that they allow.
    has_effects = not parts.edit and not engine.policy.kinds <= READING
    if mode == "off" or (has_effects and mode in ("use", "recheck")):
        cache = None
    if asked not in (None, "use", "off") and not (cache or engine.capabilities.is_fake):
        raise ValueError(
            f"cache_mode={asked!r} needs a cache, and a plan that it keeps. Pass cache= to open(). "
            'It keeps no session and, if the agent may do more than read, needs "resume".'
        )
    return cache, mode
