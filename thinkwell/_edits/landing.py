"""Lands an edit on a branch, so that every commit there has passed the checks.

An answer is merged onto the tip and checked. It then waits for its turn. If the tip has not moved
meanwhile it is committed, and otherwise it is first merged and checked again, which nothing can now
overtake. A conflict or a failure gives up the turn, and goes back to the agent.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from thinkwell._errors import CancelledError, EditError, ResultError, fatal, shorten, visible
from thinkwell._runtime.threads import Deadline
from thinkwell._schema import Checked, Invalid
from thinkwell._util.json import Json, dig, digest, to_bytes
from thinkwell._util.text import well_formed
from thinkwell._values.landing import LandingStep

from .branch import Branch
from .changes import Change, NotPatchable
from .copy import Copy
from .edit import CommandCheck
from .merge_queue import Reservation
from .repository import Tree
from .three_way import count_dividers, count_markers
from .workspace import EditCheck, EditWorkspace

_CONFLICTS_BEFORE_RESERVING = 2
_FAILURES_BEFORE_DOUBT = 2
_MOVED = "The branch has moved on. Your changes were merged onto it, in your working directory."


class Conflict(Invalid):
    uses_retry = False  # The agent did nothing wrong.


class Landing(NamedTuple):
    """What one run brings to its landing."""

    #: For the commit's trailer.
    plan: str
    default_message: str
    #: Whether a plan that has landed is not to land again.
    lands_once: bool
    note: Callable[[LandingStep], None]
    #: Stores the answer, so that it can be landed after a kill.
    keep: Callable[[Checked], None]
    #: Names the agent's keys that are in a text.
    secrets_in: Callable[[str], object]
    #: The run's own, which is cancelled when that is over.
    until: Deadline


class Landed(NamedTuple):
    commit: str
    #: As the cache would have it, if this clone has it.
    answer: Json | None


class BranchWorkspace(EditWorkspace):
    _run: Landing | None = None
    _reservation: Reservation | None = None
    _conflicts = 0
    #: For each file that was given conflict markers, the dividers that are its own.
    _dividers: dict[str, int] | None = None

    def prepare(self) -> Json:
        """The tip is no part of the key, since each landing moves it."""
        self._branch: Branch = self._snapshots.branch(self._snapshot(), str(self._spec.branch))
        facts = {"branch": self._spec.branch, "folder": self._snapshot().prefix}
        if earlier := self._spec.earlier:  # A merge or a filter can change its patch.
            facts["on top of"] = earlier._plan or digest(earlier.patch)
        return facts

    def join(self, landing: Landing) -> Landed | None:
        """Return what stands for this run, if its plan has landed and is not to do so again."""
        self._run, self._plan = landing, landing.plan
        commit = self._earlier_commit()
        return Landed(commit, self._branch.answer_of(landing.plan)) if commit else None

    def finish(self, answer: Checked) -> Checked:
        assert self._copy
        tree, keep = self._read_copy(answer), self._landing().keep
        keep(self._with_patch(answer, self._edit(answer.value, self._copy, tree)))
        try:
            return self._land(answer, self._copy, tree)
        except Invalid:
            keep(Checked({"value": answer.data}, None))  # A flaky check must not land it later.
            raise

    def restore(self, stored: Any, check_value: Callable[[Any], Checked]) -> Checked:
        if commit := self._earlier_commit():
            return self._as_landed(check_value(dig(stored, "value")), commit)
        self._base = base = str(dig(stored, "base"))
        if not (re.fullmatch("[0-9a-f]+", base) and self._commits().find(base)):
            raise Invalid(stored, ["the commit that it was made on is gone"])
        try:
            with self._restored(stored, check_value) as (answer, copy, tree):
                return self._land(answer, copy, tree)
        finally:
            self._conflicts, self._dividers, self._last_edit = 0, None, None

    def remove(self, outcome: object) -> None:
        self._run = None  # It holds the task, which holds this.
        if isinstance(outcome, ResultError) and self._failed_check:
            self._branch.failures[_command_of(self._failed_check), self._base] += 1
            self._failed_check = None
        reservation, self._reservation = self._reservation, None
        if reservation:
            reservation.release()
        super().remove(outcome)

    def _begin_copy(self) -> Copy:
        """On top of an earlier edit, it starts where that did, and the queue merges both."""
        earlier = self._spec.earlier
        if earlier and earlier.commit and self._branch.has(earlier.commit):
            self._spec, earlier = self._spec._replace(earlier=None), None
        self._base = (earlier and earlier._base) or self._branch.tip()
        copy = super()._begin_copy()
        if self._snapshot().prefix.rstrip("/") not in copy.base.folders:
            problem = f"The branch {self._branch.name} has no files in {self._spec.folder}."
            raise fatal(EditError(f"{problem} Commit them, or edit the folder above."))
        if not earlier:
            self._refuse_failing_tip(copy)
        return copy

    def _refuse_failing_tip(self, copy: Copy) -> None:
        """One edit may be meant to mend the tests. Once two have not, the rest would fail too."""
        failures = self._branch.failures
        for check in filter(_command_of, self._checks):
            if failures[key := (_command_of(check), self._base)] >= _FAILURES_BEFORE_DOUBT:
                if problem := check.problem_with(self._new_edit(None, (), "", copy)):
                    fault = f"The branch {self._branch.name} fails its check without any edit."
                    raise fatal(EditError(f"{fault} Mend that, or the command, first. {problem}"))
                del failures[key]
                copy.go_to(copy.base)

    def _earlier_commit(self) -> str | None:
        landing = self._landing()
        return self._branch.commit_of(landing.plan) if landing.lands_once else None

    def _current_tree(self, copy: Copy) -> Tree:
        tree, prefix = copy.current_tree(), self._snapshot().prefix
        changes = copy.changes(tree)
        # A file that had markers as its content, such as a test's, may have been moved.
        has_new_markers = (
            sum(count_markers(it.after) - count_markers(it.before) for it in changes) > 0
        )
        for path, before, after in changes:
            if any(f"{prefix}{path}/".startswith(f"{it}/") for it in self._commits().submodules):
                raise NotPatchable(
                    f"{path} is in a submodule, which a commit of this repository cannot change. "
                    "Put it back as it was. If the task needs that change, give up."
                )
            allowed = (self._dividers or {}).get(path)
            has_divider = allowed is not None and count_dividers(after) > allowed
            is_suspect = has_new_markers or allowed is not None
            if has_divider or (is_suspect and count_markers(after) > count_markers(before)):
                raise NotPatchable(f"{path} has conflict markers. Resolve the conflict.")
        return tree

    def _land(self, answer: Checked, copy: Copy, tree: Tree) -> Checked:
        landing, branch = self._landing(), self._branch
        if commit := self._earlier_commit():  # Another process has run the same plan.
            return self._as_landed(answer, commit)
        tree, checked = self._check_on(branch.tip(), answer, copy, tree)
        if not checked.value.files:
            return checked
        message = self._message(answer.value)
        with branch.queue.turn(copy.base.differences(tree), self._reservation, landing.until):
            while not (commit := self._earlier_commit()):
                if (tip := branch.tip()) != self._base:
                    tree, checked = self._check_on(tip, answer, copy, tree)
                changes = checked.value._changes
                if not (commit := branch.commit(tip, changes, message, landing.plan)):
                    return checked
                if landing.until.cancelled.done:
                    raise CancelledError("The turn ended before its edit had landed.")
                if not landing.secrets_in(text := to_bytes(answer.data).decode()):
                    branch.keep_answer(landing.plan, text)
                if branch.advance(tip, commit):
                    landing.note(LandingStep("landed", commit))
                    edit = self._new_edit(answer.value, changes, checked.value.patch, copy, commit)
                    return self._with_patch(answer, edit)
        return self._as_landed(answer, commit)

    def _check_on(self, tip: str, answer: Checked, copy: Copy, tree: Tree) -> tuple[Tree, Checked]:
        note, has_moved = self._landing().note, tip != self._base
        if has_moved:
            tree, conflicts = copy.rebase(tree, self._commits().tree_of(tip))
            self._base = tip
            if conflicts:
                self._send_back(answer, tip, list(conflicts.values()))
            note(LandingStep("merged", tip))
        try:
            return tree, self._checked(answer, copy, tree)
        except Invalid as invalid:
            if not has_moved:
                raise
            note(LandingStep("failed", tip))
            raise Invalid(answer.data, [_MOVED, *invalid.problems]) from None

    def _send_back(self, answer: Checked, tip: str, conflicts: list[Change]) -> NoReturn:
        prefix, problems = self._snapshot().prefix, [_MOVED]
        self._dividers = self._dividers or {}
        for name, theirs, ours in conflicts:
            path = name.removeprefix(prefix)
            self._dividers[path] = count_dividers(theirs) + count_dividers(ours)
            problems.append(f"{path} {_explain(theirs is not None, ours is not None)}")
        files = [change.path for change in conflicts]
        shown = tuple(name.removeprefix(prefix) for name in files)
        self._landing().note(LandingStep("conflict", tip, shown))
        self._conflicts += 1
        if self._conflicts >= _CONFLICTS_BEFORE_RESERVING:
            self._reservation = self._reservation or self._branch.queue.reserve()
            self._reservation.add(files)
            if not self._run:  # The run has ended meanwhile.
                self._reservation.release()
        raise Conflict(answer.data, problems)

    def _as_landed(self, answer: Checked, commit: str) -> Checked:
        commits, snapshot = self._commits(), self._snapshot()
        self._base = commits.find(f"{commit}^")
        old, new = commits.tree_of(self._base or commit), commits.tree_of(commit)
        changes = snapshot.repository.changes(old, new, snapshot.prefix)
        patch = snapshot.repository.patch(old, new, snapshot.prefix)
        edit = self._new_edit(answer.value, changes, patch, Copy(snapshot, old), commit)
        return self._with_patch(answer, edit)

    def _message(self, value: Any) -> str:
        given = self._spec.message
        message = given(value) if callable(given) else given
        if not isinstance(message, str | None):
            raise TypeError(f"message= must return text. Got {shorten(repr(message))}.")
        message = (message or "").strip() or self._landing().default_message
        lines = well_formed(message).replace("\r\n", "\n").split("\n")
        return "\n".join(visible(line.rstrip()) for line in lines)

    def _landing(self) -> Landing:
        if landing := self._run:
            return landing
        raise CancelledError("The turn is over.")


def _command_of(check: EditCheck) -> CommandCheck | None:
    return check.test if isinstance(check.test, CommandCheck) else None


def _explain(has_theirs: bool, has_ours: bool) -> str:
    if not has_theirs:
        return "was removed there, or its place was taken, so yours is gone. Redo that elsewhere."
    if not has_ours:
        return "was changed there, so it is back. Carry that change over, and remove it again."
    return (
        "has a conflict. Keep both sides' work, and remove git's conflict markers. If it has none, "
        "it is as the branch has it, so make your change again."
    )
