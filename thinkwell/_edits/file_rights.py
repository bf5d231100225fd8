"""Keeps who may read and write a file, when an edit replaces or renames it."""

import os
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .changes import LINK, PROGRAM, Change, Content

_OWNER, _GROUP, _ANYONE = range(3)


def predecessors(folder: Path, steps: Sequence[Change]) -> dict[str, str]:
    """For each file that is written, the one that it takes the place of, if any.

    A new file follows the most private of those whose lines have moved into it.
    """
    files = [step for step in steps if LINK not in (side and side.mode for side in step[1:])]
    added = [(path, after) for path, before, after in files if after and not before]
    found = {path: path for path, before, after in files if before and after}
    old = [(path, before, after) for path, before, after in files if before and added]
    readers = {path: _readers(folder / path) for path, _, _ in old}
    old.sort(key=lambda step: readers[step[0]])  # So a line that a public file had is public.
    deleted = {path: before.data for path, before, after in old if not after}
    by_content = {data: path for path, data in reversed(deleted.items())}
    by_line = {line: path for path, before, _ in old for line in before.data.splitlines()}
    for path, content in added:
        lines = {*content.data.splitlines()} & by_line.keys()
        shared = Counter(by_line[line] for line in lines if line.strip())
        origins = [name for name in shared if name in deleted or readers[name] < _ANYONE]
        if content.data in by_content:
            found[path] = by_content[content.data]
        elif origins:
            found[path] = min(origins, key=lambda name: (readers[name], -shared[name], name))
        elif len(added) == len(deleted) == 1:
            [found[path]] = deleted
    return found


def _readers(path: Path) -> int:
    with suppress(OSError):
        mode = path.stat().st_mode
        return _ANYONE if mode & stat.S_IROTH else _GROUP if mode & stat.S_IRGRP else _OWNER
    return _OWNER


def write_draft(path: Path, content: Content, predecessor: Path | None) -> None:
    """It gets the rights of the file that it replaces, but for whether it can be run."""
    if content.mode == LINK:
        os.symlink(content.data, path)
    else:
        path.touch(0o600 if predecessor else 0o666, exist_ok=False)
        path.write_bytes(content.data)
    copy_rights(path, predecessor)
    if content.mode != LINK:
        mode = stat.S_IMODE(path.stat().st_mode)
        if content.mode != PROGRAM and mode & stat.S_IXUSR:
            path.chmod(mode & ~0o111)
        elif content.mode == PROGRAM and not mode & stat.S_IXUSR:
            path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.


def copy_rights(path: Path, predecessor: Path | None) -> None:
    """With no predecessor, what root makes belongs to the owner of the folder that it is in."""
    if not predecessor:
        if os.geteuid() == 0 and (folder := path.parent.stat()).st_uid:
            with suppress(OSError):
                os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)
        return
    old = predecessor.stat()
    for owner in (-1, old.st_uid):
        with suppress(OSError):
            os.chown(path, owner, old.st_gid)
    new, (owners, groups, others) = path.stat(), (old.st_mode >> n & 6 for n in (6, 3, 0))
    # Where the group may do all that the owner may, it does not matter which of them owns it.
    if (new.st_uid != old.st_uid and owners != groups) or (
        new.st_gid != old.st_gid and groups != others
    ):
        raise PermissionError(f"{predecessor} would get another owner or group. Run as its owner")
    if sys.platform == "linux":
        with suppress(OSError):  # The list that it has got from its folder.
            os.removexattr(path, "system.posix_acl_access")
    with suppress(PermissionError):  # On some disks all files have one mode.
        shutil.copystat(predecessor, path)  # With its access list.
    os.utime(path)
