"""What happens to an edit on its way onto a branch."""

from typing import Literal, NamedTuple


class LandingStep(NamedTuple):
    #: It was "merged" onto a new tip, went back to its agent for a "conflict" there or a check
    #: that "failed" there, or "landed".
    type: Literal["merged", "conflict", "failed", "landed"]
    #: The tip, or for "landed" the edit's own commit.
    commit: str
    #: Those in conflict.
    files: tuple[str, ...] = ()
