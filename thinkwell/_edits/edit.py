"""`Edit`: what a plan with `edit()` returns."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from thinkwell._util.display import DIFF_STYLE, diff_html, diff_text, takes_colour

if TYPE_CHECKING:
    from .merging import Change

T = TypeVar("T", covariant=True)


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
    _changes: "tuple[Change, ...]" = field(compare=False)
    _made: "dict[str, Change]" = field(compare=False, default_factory=dict)

    def apply(self) -> None:
        """Make the changes in the original folder: all of them or, with `EditError`, none.

        They are merged with what has changed there since, such as other edits of the same batch.
        """
        from .applying import apply

        apply(self._original, self._changes, self._made)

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
