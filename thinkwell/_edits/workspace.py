"""Where one run of an edit works: its snapshot, its copy, and the `Edit` that comes of them."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thinkwell._backends.seam import Capabilities, Workplace
from thinkwell._errors import EditError
from thinkwell._sandbox.access import Sandbox, is_within
from thinkwell._sandbox.policy import Policy
from thinkwell._schema import Checked, Invalid
from thinkwell._util.json import Json, dig
from thinkwell._values.permissions import EDITING, Objection, PermissionRequest

from .changes import NotPatchable
from .edit import Edit
from .temp_dir import EditTempDir, remove_folder

if TYPE_CHECKING:
    from .copy import Copy
    from .snapshot import Snapshot


class Snapshots:
    """Those of one run or one batch, which sees each folder as it was at first."""

    def __init__(self) -> None:
        self._taken: dict[tuple[Path, EditTempDir], Snapshot] = {}
        self._homes: list[Path] = []

    def of(self, folder: Path, temp_dir: EditTempDir, policy: Policy) -> "Snapshot":
        from .snapshot import Snapshot

        if (folder, temp_dir) not in self._taken:
            self._homes.append(home := temp_dir.new_place("private"))
            self._taken[folder, temp_dir] = Snapshot(folder, temp_dir, home, policy.reading_rules)
        return self._taken[folder, temp_dir]

    def remove(self) -> None:
        for home in self._homes:
            remove_folder(home)


class EditWorkspace:
    """Makes an `Edit` of each valid answer, and has the user's checks judge that."""

    def __init__(
        self,
        folder: Path,
        check: Callable[[Checked], object] | None,
        policy: Policy,
        temp_dir: EditTempDir,
        shared: Snapshots | None,
    ) -> None:
        """`shared` snapshots are a batch's. A run by itself takes and removes its own."""
        self._folder = folder
        self._check = check
        self._policy = policy
        self._temp_dir = temp_dir
        self._own = Snapshots()
        self._snapshots = shared or self._own
        self._copy: Copy | None = None

    def prepare(self) -> Json:
        """Take the snapshot, and return its share of the cache key."""
        return {"edit": self._snapshot().tree}

    def open(self, backend: Capabilities) -> tuple[Workplace, Policy]:
        """Make the agent's copy, and keep it from changing anything else."""
        from .view import View

        policy, sandbox = self._policy, self._sandbox_for(backend)
        self._copy = copy = self._new_copy()
        copy.begin()
        copy.check_out()
        may_run_commands = "execute" in policy.kinds and not backend.is_fake
        view = (
            View(copy, sandbox, policy.readable).set_up() if sandbox or may_run_commands else None
        )
        cwd = view.folder if view else str(copy.folder)
        return Workplace(cwd, True, view), policy.with_rule(self._objection_to)

    def finish(self, answer: Checked) -> Checked:
        """Read the changes from the agent's copy."""
        assert self._copy
        try:
            tree = self._copy.current_tree()
        except NotPatchable as problem:
            raise Invalid(answer.data, [str(problem)]) from None
        try:
            return self._checked(answer, self._copy, tree)
        except Invalid:
            self._copy.go_back_to(tree)  # Or what a check left would be in the next patch.
            raise

    def restore(self, stored: Any, check_value: Callable[[Any], Checked]) -> Checked:
        """Make the edit of a cached answer, in a copy of its own."""
        if not isinstance(patch := dig(stored, "patch"), str):
            raise Invalid(stored, ["it has no patch"])
        answer, copy = check_value(stored.get("value")), self._new_copy()
        try:
            try:
                tree = copy.begin(patch)
            except EditError:
                raise Invalid(answer.data, ["its patch does not apply"]) from None
            if self._check:
                copy.check_out()
            return self._checked(answer, copy, tree)
        finally:
            copy.remove()

    def remove(self) -> None:
        if self._copy:
            self._copy.remove()
        self._own.remove()

    def _snapshot(self) -> "Snapshot":
        return self._snapshots.of(self._folder, self._temp_dir, self._policy)

    def _new_copy(self) -> "Copy":
        from .copy import Copy

        return Copy(self._snapshot())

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

    def _checked(self, answer: Checked, copy: "Copy", tree: str) -> Checked:
        changes = tuple(copy.changes(tree))
        files = sorted(change.path for change in changes)
        patch, original = copy.patch(tree), self._folder
        edit = Edit(answer.value, patch, files, copy.folder, original, changes)
        vars(edit).update(_policy=self._policy, _copy=copy)
        if self._check:
            self._check(Checked(answer.data, edit))
        return Checked({"value": answer.data, "patch": edit.patch}, edit)

    def _objection_to(self, request: PermissionRequest, cwd: str) -> Objection | None:
        outside = [path for path in request.paths if not is_within(path, cwd)]
        if request.kind in EDITING and any(is_within(path, str(self._folder)) for path in outside):
            reason = f"it is for the original folder, and not for the copy, which is {cwd}"
            return Objection(reason, "Give paths that are relative.", is_about_path=True)
        return None
