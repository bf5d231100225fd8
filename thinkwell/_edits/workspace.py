"""Where one run of an edit works: its snapshot, its copy, and the `Edit` that comes of them."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from thinkwell._backends.seam import Capabilities, Workplace
from thinkwell._errors import EditError, ResultError, shorten
from thinkwell._sandbox.access import Sandbox, is_within
from thinkwell._sandbox.policy import Policy
from thinkwell._schema import Checked, Invalid
from thinkwell._util.json import Json, dig, digest, without_none
from thinkwell._values.permissions import EDITING, Objection, PermissionRequest

from .changes import Change, NotPatchable
from .edit import Edit
from .temp_dir import EditTempDir, remove_folder

if TYPE_CHECKING:
    from .branch import Branch
    from .commits import Commits
    from .copy import Copy
    from .repository import Tree
    from .snapshot import Snapshot


class EditSpec(NamedTuple):
    """The arguments of `Plan.edit`."""

    folder: Path
    branch: str | None = None
    message: str | Callable[[Any], str] | None = None
    #: The edit that it works on top of.
    earlier: Edit[Any] | None = None


class EditCheck(Protocol):
    @property
    def test(self) -> object: ...

    def problem_with(self, value: Any) -> str | None: ...


class Snapshots:
    """Those of one run or one batch, which sees each folder as it was at first."""

    def __init__(self) -> None:
        self._taken: dict[tuple[Path, EditTempDir], Snapshot] = {}
        self._commits: dict[Snapshot, Commits] = {}
        self._branches: dict[tuple[Snapshot, str], Branch] = {}
        self._homes: list[Path] = []

    def of(self, folder: Path, temp_dir: EditTempDir, policy: Policy) -> "Snapshot":
        from .snapshot import Snapshot

        if (folder, temp_dir) not in self._taken:
            self._homes.append(home := temp_dir.new_place("private"))
            self._taken[folder, temp_dir] = Snapshot(folder, temp_dir, home, policy.reading_rules)
        return self._taken[folder, temp_dir]

    def commits(self, snapshot: "Snapshot") -> "Commits":
        from .commits import Commits

        return self._commits.setdefault(snapshot, Commits(snapshot))

    def branch(self, snapshot: "Snapshot", name: str) -> "Branch":
        from .branch import Branch

        if (snapshot, name) not in self._branches:
            self._branches[snapshot, name] = Branch(snapshot, self.commits(snapshot), name)
        return self._branches[snapshot, name]

    def remove(self) -> None:
        for home in self._homes:
            remove_folder(home)


class EditWorkspace:
    """Makes an `Edit` of each valid answer, and has the user's checks judge that."""

    _plan: str | None = None

    def __init__(
        self,
        spec: EditSpec,
        checks: Sequence[EditCheck],
        policy: Policy,
        temp_dir: EditTempDir,
        shared: Snapshots | None,
    ) -> None:
        """`shared` snapshots are a batch's. A run by itself takes and removes its own."""
        self._spec = spec
        self._checks = checks
        self._failed_check: EditCheck | None = None
        self._policy = policy
        self._temp_dir = temp_dir
        self._own = Snapshots()
        self._snapshots = shared or self._own
        self._copy: Copy | None = None
        #: The commit that the copy is of, unless it is of the folder's own files.
        self._base = spec.earlier._base if spec.earlier else None
        self._last_edit: Edit[Any] | None = None

    def prepare(self) -> Json:
        """Take the snapshot, and return its share of the cache key."""
        earlier = {"on top of": digest(self._spec.earlier.patch)} if self._spec.earlier else {}
        return {"edit": self._base_tree().id, **earlier}

    def open(self, backend: Capabilities) -> tuple[Workplace, Policy]:
        """Make the agent's copy, and keep it from changing anything else."""
        from .view import View

        policy, sandbox = self._policy, self._sandbox_for(backend)
        copy = self._begin_copy()
        may_run_commands = "execute" in policy.kinds and not backend.is_fake
        view = (
            View(copy, sandbox, policy.readable).set_up() if sandbox or may_run_commands else None
        )
        cwd = view.folder if view else str(copy.folder)
        return Workplace(cwd, True, view), policy.with_rule(self._objection_to)

    def finish(self, answer: Checked) -> Checked:
        """Read the changes from the agent's copy."""
        assert self._copy
        return self._checked(answer, self._copy, self._read_copy(answer))

    def restore(self, stored: Any, check_value: Callable[[Any], Checked]) -> Checked:
        """Make the edit of a cached answer, in a copy of its own."""
        with self._restored(stored, check_value) as (answer, copy, tree):
            return self._checked(answer, copy, tree)

    def last_attempt(self) -> Edit[Any] | None:
        """For a run that fails: the copy as it is now or, if no patch can hold that, as it was."""
        if copy := self._copy:
            with suppress(NotPatchable, EditError):
                value = self._last_edit and self._last_edit.value
                return self._edit(value, copy, self._current_tree(copy))
        return self._last_edit

    def remove(self, outcome: object) -> None:
        if self._copy:
            # After any other outcome, a thread may still be at work in it.
            is_left = isinstance(outcome, Checked | ResultError)
            self._copy.remove(may_be_used_again=is_left and self._snapshots is not self._own)
        self._own.remove()

    def _snapshot(self) -> "Snapshot":
        return self._snapshots.of(self._spec.folder, self._temp_dir, self._policy)

    def _commits(self) -> "Commits":
        return self._snapshots.commits(self._snapshot())

    def _base_tree(self) -> "Tree":
        return (
            self._commits().tree_of(self._base) if self._base else self._snapshot().working_tree()
        )

    def _begin_copy(self) -> "Copy":
        from .copy import Copy

        self._copy = copy = Copy(self._snapshot(), self._base_tree())
        copy.check_out(copy.begin())
        if self._spec.earlier:
            self._spec.earlier._apply_to(copy)
        return copy

    @contextmanager
    def _restored(
        self, stored: Any, check_value: Callable[[Any], Checked]
    ) -> Iterator[tuple[Checked, "Copy", "Tree"]]:
        from .copy import Copy

        if not isinstance(patch := dig(stored, "patch"), str):
            raise Invalid(stored, ["it has no patch"])
        answer = check_value(stored.get("value"))
        copy, is_left = Copy(self._snapshot(), self._base_tree()), False
        try:
            try:
                tree = copy.begin(patch)
            except EditError:
                raise Invalid(answer.data, ["its patch does not apply"]) from None
            if self._checks:
                copy.check_out(tree)
            yield answer, copy, tree
            is_left = True
        finally:
            copy.remove(may_be_used_again=is_left and self._snapshots is not self._own)

    def _current_tree(self, copy: "Copy") -> "Tree":
        return copy.current_tree()

    def _read_copy(self, answer: Checked) -> "Tree":
        assert self._copy
        try:
            return self._current_tree(self._copy)
        except NotPatchable as problem:
            raise Invalid(answer.data, [str(problem)]) from None

    def _sandbox_for(self, backend: Capabilities) -> Sandbox | None:
        from thinkwell._sandbox.choice import required_sandbox

        policy = self._policy
        if backend.is_fake or not policy.uses_sandbox:
            return None
        if not backend.is_known_to_ask:
            return required_sandbox("An edit by an agent with no profile", "Or use a tested agent.")
        if "execute" in policy.kinds or policy.writable is not None:
            cure = 'Or allow no commands, with permissions={"read", "search", "edit"}.'
            return required_sandbox("An edit whose agent may run commands", cure)
        return None

    def _checked(self, answer: Checked, copy: "Copy", tree: "Tree") -> Checked:
        edit = self._edit(answer.value, copy, tree)
        dropped = copy.drop_strays() if self._checks else []
        for check in self._checks:
            if check is not self._checks[0]:
                copy.undo_changes_to_files()
            if problem := check.problem_with(edit):
                self._failed_check = check
                copy.go_to(tree)  # Or what a check left would be in the next patch.
                note = f"No patch would have {shorten(str(dropped))}, so that was removed first."
                raise Invalid(answer.data, [problem, note] if dropped else [problem])
        return self._with_patch(answer, edit)

    def _edit(self, value: Any, copy: "Copy", tree: "Tree") -> Edit[Any]:
        self._last_edit = self._new_edit(value, copy.changes(tree), copy.patch(tree), copy)
        return self._last_edit

    def _new_edit(
        self,
        value: Any,
        changes: Sequence[Change],
        patch: str,
        copy: "Copy",
        commit: str | None = None,
    ) -> Edit[Any]:
        files, original = sorted(change.path for change in changes), self._spec.folder
        edit = Edit(value, patch, files, copy.folder, original, tuple(changes), commit=commit)
        vars(edit).update(_policy=self._policy, _base=self._base, _copy=weakref.ref(copy))
        vars(edit).update(_plan=self._plan)
        return edit

    def _with_patch(self, answer: Checked, edit: Edit[Any]) -> Checked:
        """Its JSON is what the cache and the log keep."""
        facts = without_none(base=edit._base, commit=edit.commit)
        return Checked({"value": answer.data, "patch": edit.patch, **facts}, edit)

    def _objection_to(self, request: PermissionRequest, cwd: str) -> Objection | None:
        folder = self._spec.folder
        outside = [path for path in request.paths if not is_within(path, cwd)]
        if request.kind in EDITING and any(is_within(path, str(folder)) for path in outside):
            reason = f"it is for the original folder, and not for the copy, which is {cwd}"
            return Objection(reason, "Give paths that are relative.", is_about_path=True)
        return None
