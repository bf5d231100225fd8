"""Where one run of an edit works: its snapshot, its copy, and the `Edit` that comes of them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thinkwell._errors import EditError
from thinkwell._schema import Checked, Invalid
from thinkwell._util.json import Json, dig
from thinkwell._values.permissions import EDITING, PermissionRequest, Policy

from .edit import NotPatchable
from .temp_dir import EditTempDir, remove_folder

if TYPE_CHECKING:
    from .copy import Copy
    from .snapshot import Snapshot


class Snapshots:
    """Those of one run or one batch, which sees each folder as it was at first."""

    def __init__(self) -> None:
        self._taken: dict[tuple[Path, EditTempDir], Snapshot] = {}
        self._homes: list[Path] = []

    def of(self, folder: Path, temp_dir: EditTempDir) -> "Snapshot":
        from .snapshot import Snapshot

        if (folder, temp_dir) not in self._taken:
            self._homes.append(home := temp_dir.new_place("private"))
            self._taken[folder, temp_dir] = Snapshot(folder, temp_dir, home)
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
        temp_dir: EditTempDir,
        shared: Snapshots | None,
    ) -> None:
        """`shared` snapshots are a batch's. A run by itself takes and removes its own."""
        self._folder = folder
        self._check = check
        self._temp_dir = temp_dir
        self._own = Snapshots()
        self._snapshots = shared or self._own
        self._copy: Copy | None = None

    def prepare(self) -> Json:
        """Take the snapshot, and return its share of the cache key."""
        return {"edit": self._snapshots.of(self._folder, self._temp_dir).tree}

    def open(self, policy: Policy) -> tuple[str, Policy]:
        """Make the agent's copy, and keep it from changing the original."""
        self._copy = copy = self._new_copy()
        copy.begin()
        copy.check_out()
        return str(copy.folder), policy.with_rule(partial(self._objection_to, copy.folder))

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

    def _new_copy(self) -> "Copy":
        from .copy import Copy

        return Copy(self._snapshots.of(self._folder, self._temp_dir))

    def _checked(self, answer: Checked, copy: "Copy", tree: str) -> Checked:
        edit = copy.edit(answer.value, tree)
        if self._check:
            self._check(Checked(answer.data, edit))
        return Checked({"value": answer.data, "patch": edit.patch}, edit)

    def _objection_to(self, copy: Path, request: PermissionRequest) -> str | None:
        outside = [path for path in map(Path, request.paths) if not path.is_relative_to(copy)]
        if request.kind in EDITING and any(path.is_relative_to(self._folder) for path in outside):
            return "it is for the original folder, and not the copy. Give paths that are relative."
        return None
