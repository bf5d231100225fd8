"""The part of a plan's run that is about its private copy."""

from collections.abc import Sequence

from thinkwell._edits.copy import Copy, NotPatchable
from thinkwell._edits.snapshot import Snapshot
from thinkwell._errors import EditError
from thinkwell._schema import Checked, Invalid
from thinkwell._turns.checks import Check, run_checks


class Editing:
    """Makes an `Edit` of each valid answer, and has the user's checks judge that."""

    def __init__(self, snapshot: Snapshot, checks: Sequence[Check]) -> None:
        self._snapshot = snapshot
        self._checks = checks
        self._copy = Copy(snapshot)

    def make_copy(self) -> str:
        self._copy.begin()
        self._copy.check_out()
        return str(self._copy.folder)

    def remove_copy(self) -> None:
        self._copy.remove()

    def finish(self, answer: Checked) -> Checked:
        """Read the changes from the agent's copy."""
        try:
            tree = self._copy.current_tree()
        except NotPatchable as problem:
            raise Invalid(answer.data, [str(problem)]) from None
        try:
            return self._checked(answer, self._copy, tree)
        except Invalid:
            self._copy.go_back_to(tree)  # Or what a check left would be in the next patch.
            raise

    def restore(self, answer: Checked, patch: str) -> Checked:
        """Make the edit of a cached answer, in a copy of its own."""
        copy = Copy(self._snapshot)
        try:
            try:
                tree = copy.begin(patch)
            except EditError:
                raise Invalid(answer.data, ["its patch does not apply"]) from None
            if self._checks:
                copy.check_out()
            return self._checked(answer, copy, tree)
        finally:
            copy.remove()

    def _checked(self, answer: Checked, copy: Copy, tree: str) -> Checked:
        edit = copy.edit(answer.value, tree)
        run_checks(self._checks, Checked(answer.data, edit))
        return Checked({"value": answer.data, "patch": edit.patch}, edit)
