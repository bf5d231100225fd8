"""Merges two sets of changes to one file, line by line."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from .changes import LINK, Content
from .git import run_git

_MARKER = re.compile(rb"^(?:<{7}|>{7}|\|{7})(?= |\r?$)", re.MULTILINE)
_DIVIDER = re.compile(rb"^={7}\r?$", re.MULTILINE)
_MOST_CONFLICTS = 127  # A higher status is a failure, as for a binary file.


class Merged(NamedTuple):
    #: After a conflict it has git's markers or, where it cannot, is as the file is now.
    content: Content | None
    is_clean: bool = True


def merge(before: Content | None, now: Content | None, after: Content | None) -> Merged:
    """Make the change from `before` to `after` in what the file is `now`."""
    if now in (before, after):
        return Merged(after)
    if not (now and after) or LINK in (now.mode, after.mode, before and before.mode):
        return Merged(now, is_clean=False)
    old = before or Content(now.mode, b"")
    mode = now.mode if after.mode == old.mode else after.mode
    if old.data in (now.data, after.data) or now.data == after.data:
        return Merged(
            Content(mode, now.data if after.data == old.data else after.data), bool(before)
        )
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"theirs": now, "before": old, "yours": after}
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content.data)
        ran = run_git(scratch, "merge-file", "--stdout", *sides)
    if not 0 <= ran.returncode <= _MOST_CONFLICTS:
        return Merged(now, is_clean=False)
    return Merged(Content(mode, ran.stdout), is_clean=not ran.returncode)


def count_markers(content: Content | None) -> int:
    return len(_MARKER.findall(content.data)) if content else 0


def count_dividers(content: Content | None) -> int:
    """Such a line may also underline a heading."""
    return len(_DIVIDER.findall(content.data)) if content else 0
