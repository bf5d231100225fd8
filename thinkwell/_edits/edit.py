"""`Edit`: what a plan with `edit()` returns."""

import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from thinkwell._backends.seam import Capabilities
from thinkwell._errors import EditError, UnsupportedError
from thinkwell._runtime.programs import Command
from thinkwell._sandbox.policy import Policy
from thinkwell._util.display import DIFF_STYLE, diff_html, diff_text, takes_colour

from .changes import Change
from .temp_dir import EditTempDir

if TYPE_CHECKING:
    import subprocess

    from .command import EditCommand
    from .copy import Copy

T = TypeVar("T", covariant=True)


@dataclass(frozen=True, repr=False)
class Edit(Generic[T]):
    """The agent's answer, `value`, and the changes that it made in its copy of a folder.

    `patch` is a git patch and `files` has the changed paths, both relative to the folder. `folder`
    is the copy, which exists only while checks run. `commit` is the id of its commit on a branch,
    if it has one. An edit prints as its diff.
    """

    value: T
    patch: str
    files: list[str]
    folder: Path = field(compare=False)
    _original: Path = field(compare=False)
    _changes: tuple[Change, ...] = field(compare=False)
    _made: dict[str, Change] = field(compare=False, default_factory=dict)
    commit: str | None = field(default=None, kw_only=True)

    # These are no fields, so that `dataclasses.asdict` meets only plain data.
    _policy = Policy("all")
    _copy = cast("weakref.ref[Copy] | None", None)
    #: The commit that it was made on, unless it was made on the folder's own files.
    _base = cast("str | None", None)
    #: For an edit of a branch, what its trailer names.
    _plan = cast("str | None", None)

    def apply(self) -> None:
        """Make the changes in the original folder: all of them or, with `EditError`, none.

        They are merged with what has changed there since, such as other edits of the same batch.
        """
        from .applying import apply

        apply(self._original, self._changes, self._made)

    def run(
        self,
        command: Command,
        *,
        env: Mapping[str, str | None] | None = None,
        timeout: float | None = None,
    ) -> "subprocess.CompletedProcess[str]":
        """Run a command in the sandbox, in a copy with the changes. No shell reads it.

        It has no network, and of your variables only a toolchain's and `env`. After `timeout`
        seconds, or by default 30 minutes, it is ended with `subprocess.TimeoutExpired`. Once the
        checks are over, each call makes a new copy: of the folder as it is then or, for an edit
        of a branch, of its own commit.
        """
        from .command import EditCommand

        ready = EditCommand(self._original, command, env, timeout)
        with self._in_a_copy() as copy:
            return ready.run(copy, self._policy)

    @contextmanager
    def _in_a_copy(self) -> Iterator["Copy"]:
        if self._copy and (copy := self._copy()) and copy.checkout:
            yield copy
            return
        from .commits import Commits
        from .copy import Copy
        from .snapshot import Snapshot

        if not self._original.is_dir():
            raise EditError(f"The folder {self._original} is gone, so there is nothing to copy.")
        with closing(EditTempDir(set())) as temp_dir:
            home, rules = temp_dir.new_place("private"), self._policy.reading_rules
            snapshot = Snapshot(self._original, temp_dir, home, rules)
            base = Commits(snapshot).tree_of(self._base) if self._base else snapshot.working_tree()
            copy = Copy(snapshot, base)
            copy.check_out(copy.begin())
            self._apply_to(copy)
            yield copy

    def _apply_to(self, copy: "Copy") -> None:
        from .applying import apply_to_copy

        apply_to_copy(copy.folder, self._changes, {} if self._base else self._made)

    def __getstate__(self) -> dict[str, Any]:
        """Plain values, so that a pickle names no private class."""
        return vars(self) | {
            "_changes": [change.to_tuples() for change in self._changes],
            "_made": {path: change.to_tuples() for path, change in self._made.items()},
            "_policy": self._policy.to_plain(),
            "_copy": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            state,
            _changes=tuple(Change.from_tuples(*change) for change in state["_changes"]),
            _made={path: Change.from_tuples(*change) for path, change in state["_made"].items()},
            _policy=Policy(**state.get("_policy", {"permissions": "all"})),
        )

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


@dataclass(frozen=True)
class CommandCheck:
    command: "EditCommand"

    def __call__(self, edit: Any) -> None:
        with edit._in_a_copy() as copy:
            self.command.check(copy, edit._policy)


def check_can_edit(
    backend: Capabilities, policy: Policy, *, in_session: bool, runs_commands: bool
) -> None:
    if in_session:
        problem = "A session keeps one working directory. Make the plan with agent.think()."
    elif not backend.has_files:
        problem = "A model has no tools for files. Open a coding agent."
    elif "edit" not in policy.kinds:
        problem = f'{policy!r} allows no edit. Pass open() "all", or a set with "edit".'
    elif os.name != "posix":
        problem = "It needs Linux or macOS. Use WSL."
    else:
        if runs_commands:  # Better to raise now than after the agent has worked.
            from .command import sandbox_for_commands

            sandbox_for_commands(policy)
        return
    raise UnsupportedError(f"edit() cannot work here. {problem}")
