"""Decides whether a stored answer is served, and keeps a new one."""

import functools
import logging
import weakref
from collections.abc import Callable, Set
from copy import copy
from typing import TYPE_CHECKING, Any

from thinkwell._answers.plan_parts import PlanParts
from thinkwell._backends.seam import Backend, Capabilities, Conversation, Setup
from thinkwell._errors import CacheError, fatal, shorten
from thinkwell._runtime.threads import Deadline
from thinkwell._schema import Checked, Invalid
from thinkwell._turns.engine import Engine
from thinkwell._turns.task import Task
from thinkwell._util.json import Json, digest, parse, to_bytes, to_text
from thinkwell._values.backend_options import CacheMode, Options
from thinkwell._values.permissions import READING

from .dependencies import Dependencies, Inputs
from .files import Files
from .folders import FolderScans
from .key import Identity, Keys
from .store import RECORD_IT, Backlog, Entry, MemoryStore, Slot, Write

if TYPE_CHECKING:
    from thinkwell._edits.landing import Landed

log = logging.getLogger("thinkwell")

_FROM_FORMAT_1 = "an earlier release stored it, so it may be stale or a guess"
_ASKING_AGAIN = (
    "The answers that an earlier release cached are asked for again, since they may be stale or "
    'guesses. To keep the rest of them, stop and pass cache_mode="resume".'
)


class Cache:
    def __init__(
        self, store: Backlog | MemoryStore, mode: CacheMode, agent: Identity, own_files: Set[str]
    ) -> None:
        self.mode = mode
        self.store = store
        self.agent = agent
        self.keys = Keys(agent, store.path.parent)
        self.files = Files(own_files)
        self.warn_once = functools.cache(log.warning)
        self.close = weakref.finalize(self, store.close)  # Also at exit.

    def for_agent(self, agent: Identity) -> "Cache":
        """The same file and mode, for a fallback."""
        other = copy(self)
        other.agent, other.keys = agent, Keys(agent, self.store.path.parent)
        return other

    def new_scans(self) -> FolderScans:
        return FolderScans(self.files)


class CachedRun:
    """One run's use of the cache: `look_up`, and after a miss `watch` and `keep`."""

    def __init__(
        self,
        cache: Cache,
        mode: CacheMode,
        engine: Engine,
        task: Task,
        plan: PlanParts,
        key: str,
        sample: int,
        scans: FolderScans,
        deadline: Deadline,
        route: Json,
    ) -> None:
        """`sample` tells apart the items of a batch that have one key, and want an answer each.

        `route` has whatever else decides who answers, and is not in the key.
        """
        self._cache, self._mode, self._engine, self._task = cache, mode, engine, task
        self._plan, self._sample, self._scans, self._deadline = plan, sample, scans, deadline
        places = [offset for offset, _ in plan.placed_attachments()]
        self._slot = Slot(key, digest([sample, places])[:32] if sample or places else "")
        route, project = cache.keys.route | route, str(cache.store.path.parent)
        self._inputs = Inputs(engine, task, plan, route, cache.files, scans, project, deadline)
        self._is_checkable = bool(plan.edit) or engine.policy.kinds <= READING

    def look_up(self, check: Callable[[Any], Checked], landed: "Landed | None") -> Checked | None:
        """The stored answer, if it is to be served and still passes the check.

        An edit that has `landed` as some commit is done, whatever has changed.
        """
        problem = "has no answer to this plan, or to one with this agent and these options"
        if landed and landed.answer:
            entry: Entry | None = Entry(landed.answer, None)
        elif landed:
            entry = next(iter(self._cache.store.get(self._slot, self._deadline)), None)
        else:
            entry = None if self._mode == "refresh" else self._choose()
        if entry:
            try:
                return check(entry.answer)
            except Invalid as invalid:
                problem = f"has an answer that this plan now rejects ({invalid.problems[-1]})"
                self._task.observers.stale = f"it is now rejected: {shorten(invalid.problems[-1])}"
                if (edit := self._plan.edit) and not edit.spec.branch:  # It may have been reviewed.
                    cure = 'It was kept. To ask for another, pass cache_mode="refresh".'
                    raise self._error(problem, cure) from None
        if landed:
            cure = 'Pass the cache that it ran with or, to do it again, cache_mode="refresh".'
            raise self._error(problem, f"Yet the plan has landed, as {landed.commit[:12]}. {cure}")
        if self._mode == "replay":
            raise self._error(problem, RECORD_IT)
        return None

    def watch(self) -> None:
        if self._is_checkable:
            self._inputs.watch()

    def keep(self, outcome: object) -> None:
        if not isinstance(outcome, Checked):
            return
        answer, redact = to_text(outcome.data), self._task.observers.redact
        if secrets := redact.found_in(answer):
            log.warning("An answer was not cached, because it holds %s.", secrets)
            return

        def retract(doubt: str) -> None:
            self._store(answer, rested_on | {"doubt": doubt}, is_same)

        def is_same(other: Dependencies) -> bool:
            return other == rested_on

        def has_same_origin(other: Dependencies) -> bool:
            return other.get("origin") == rested_on.get("origin")

        with self._scans.lock:
            rested_on = Dependencies(doubt="its agent could do more than read")
            if self._is_checkable:
                rested_on = self._inputs.collect(answer, retract)
            if secrets := redact.found_in(to_text(rested_on)):
                doubt = f"a tool was called with {secrets}, which cannot be stored"
                rested_on = Dependencies(origin=rested_on["origin"], doubt=doubt)
            is_refresh = self._mode == "refresh"
            self._store(answer, rested_on, has_same_origin if is_refresh else is_same)

    def _choose(self) -> Entry | None:
        entries = self._cache.store.get(self._slot, self._deadline)
        known = [(entry, entry.dependencies) for entry in entries if entry.dependencies is not None]
        if not known:
            return entries[0] if entries and self._trusts_format_1() else None
        if self._mode in ("resume", "replay"):
            fitting = (entry for entry, rested_on in known if self._inputs.fits(rested_on))
            return next(fitting, known[0][0]) if len(known) > 1 else known[0][0]
        changes = []
        for entry, rested_on in known:
            if not (change := self._inputs.change_since(rested_on)):
                return entry
            changes.append(change)
        self._task.observers.stale = changes[0]
        if self._plan.edit:  # Someone may have reviewed the stored one.
            log.warning("An edit is made afresh, and its patch may differ: %s.", changes[0])
        return None

    def _trusts_format_1(self) -> bool:
        """Such an answer may be a guess, and does not say what it rested on.

        But an edit's key has its files, and its patch may have been reviewed.
        """
        if self._mode == "replay":
            return True
        if self._sample:  # It stands for the first alone.
            return False
        plan = self._plan
        has_image = not all(each.is_file for each in plan.attachments)
        is_plain_edit = plan.edit and not (has_image or _lends_tools(self._engine, plan))
        if self._mode == "resume" or is_plain_edit:
            return True
        self._task.observers.stale = _FROM_FORMAT_1
        self._cache.warn_once(_ASKING_AGAIN)
        return False

    def _store(
        self, answer: str, rested_on: Dependencies, replaces: Callable[[Dependencies], bool]
    ) -> None:
        # As ASCII, since SQLite refuses half of a surrogate pair.
        write = Write(to_bytes(parse(answer)).decode(), to_bytes(rested_on).decode(), replaces)
        self._cache.store.add(self._slot, write, self._deadline)

    def _error(self, problem: str, cure: str) -> CacheError:
        prompt = shorten(self._plan.text())
        return CacheError(f"{self._cache.store.path} {problem}. {cure}\nThe prompt: {prompt}")


def check_mode_suits(mode: CacheMode, engine: Engine, plan: PlanParts, options: Options) -> None:
    """Raise if the mode promises a fresh answer, and nothing could show that one is."""
    native = {tool["capability"] for tool in options.get("native_tools", ())} - {"code_execution"}
    if mode in ("use", "recheck") and (native or options.get("vendor_options", {}).get("tools")):
        raise fatal(
            CacheError(
                "The vendor runs this plan's tools, so the cache cannot tell whether their data "
                'has changed. Pass cache_mode="resume" to serve a stored answer whatever has '
                'changed, or "off" to ask each time.'
            )
        )
    if mode == "use" and _lends_tools(engine, plan):
        raise fatal(
            CacheError(
                "This plan lends tools, and the cache cannot know whether their data has changed. "
                'If they only read, pass cache_mode="recheck", which calls them again before it '
                'serves an answer. If they have effects, pass cache_mode="resume", which serves it '
                "whatever has changed."
            )
        )


def _lends_tools(engine: Engine, plan: PlanParts) -> bool:
    return bool(engine.tools or plan.tools or any(skill.tools for skill in plan.skills))


class NoAgent(Backend):
    """The backend of an agent that only replays its cache.

    It claims the real backend's capabilities, so that plans read as they would live.
    """

    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities

    @property
    def capabilities(self) -> Capabilities:
        return self._capabilities

    def check(self, options: Options) -> None:
        pass

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        raise fatal(
            CacheError(
                'cache_mode="replay" starts no agent, and only one-off plans are cached. For '
                "anything else, use another mode or testing.fake()."
            )
        )

    def close(self) -> None:
        pass
