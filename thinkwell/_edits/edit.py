"""`Edit`: what a plan with `edit()` returns."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from thinkwell._backends.seam import Capabilities
from thinkwell._errors import UnsupportedError
from thinkwell._util.display import DIFF_STYLE, diff_html, diff_text, takes_colour
from thinkwell._values.permissions import Policy

from .changes import Change

T = TypeVar("T", covariant=True)


class NotPatchable(Exception):
    """The copy holds something that no patch can. The agent can be asked to mend that."""


@dataclass(frozen=True, repr=False)
class Edit(Generic[T]):
    """The agent's answer, `value`, and the changes that it made in its copy of a folder.

    `patch` is a git patch and `files` has the changed paths, both relative to the folder. `folder`
    is the copy, which exists only while checks run. An edit prints as its diff.
    """

    value: T
    patch: str
    files: list[str]
    folder: Path = field(compare=False)
    _original: Path = field(compare=False)
    _changes: tuple[Change, ...] = field(compare=False)
    _made: dict[str, Change] = field(compare=False, default_factory=dict)

    def apply(self) -> None:
        """Make the changes in the original folder: all of them or, with `EditError`, none.

        They are merged with what has changed there since, such as other edits of the same batch.
        """
        from .applying import apply

        apply(self._original, self._changes, self._made)

    def __getstate__(self) -> dict[str, Any]:
        """Plain values, so that a pickle names no private class."""
        changes = [change.to_tuples() for change in self._changes]
        made = {path: change.to_tuples() for path, change in self._made.items()}
        return {**vars(self), "_changes": changes, "_made": made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        changes = tuple(Change.from_tuples(*change) for change in state["_changes"])
        made = {path: Change.from_tuples(*change) for path, change in state["_made"].items()}
        vars(self).update(state, _changes=changes, _made=made)

    def __repr__(self) -> str:
        return f"<Edit of {self.files}: {self.value!r}>"

    def __str__(self) -> str:
        return diff_text(self.patch or "No changes.", in_colour=takes_colour(sys.stdout))

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(f"{self!r}\n{self}")

    def _repr_html_(self) -> str:
        import html

        heading = f"<style>{DIFF_STYLE}</style><pre>{html.escape(repr(self.value))}</pre>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{diff_html(self.patch)}</div>'


def check_can_edit(backend: Capabilities, policy: Policy, *, in_session: bool) -> None:
    if in_session:
        problem = "A session keeps one working directory. Make the plan with agent.think()."
    elif not backend.has_files:
        problem = "A model has no tools for files. Open a coding agent."
    elif "edit" not in policy.kinds:
        problem = f'{policy!r} allows no edit. Pass open() "all", or a set with "edit".'
    elif os.name != "posix":
        problem = "It needs Linux or macOS. Use WSL."
    else:
        return
    raise UnsupportedError(f"edit() cannot work here. {problem}")
