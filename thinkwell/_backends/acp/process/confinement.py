"""`writable=`: works out where an agent may write, and has the kernel hold it to that."""

import os
from collections.abc import Sequence

from thinkwell._errors import UnsupportedError

from ..programs import command_for, landlock
from .process import ProcessSpec

# Not all of /dev, which has the disks and a folder that every user shares.
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")


def why_unenforceable() -> str | None:
    if landlock.version() < landlock.LEAST_VERSION:
        return "it needs Linux 6.2 or later, with Landlock turned on"
    return None if command_for("landlock") else "it needs python3 on PATH, and Thinkwell's files"


def confine(spec: ProcessSpec, writable: Sequence[str], state_folders: Sequence[str]) -> None:
    """Make the agent's state and temporary folders, and give `start` its launcher."""
    if reason := why_unenforceable():
        raise UnsupportedError(
            f"writable= cannot be enforced here: {reason}. Use a container, or leave it out."
        )
    state = [spec.path(folder) for folder in state_folders]
    if os.path.basename(spec.command[0]) == "npx":
        state.append(spec.path("${npm_config_cache:-~/.npm}"))
        # An .npmrc might otherwise send it to a folder that is closed.
        spec.env["npm_config_cache"] = str(state[-1])
    for folder in state:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    spec.env["TMPDIR"] = temporary = str(spec.scratch.folder("tmp"))
    devices = filter(os.path.exists, (f"/dev/{name}" for name in _DEVICES))
    copies = [spec.copies()] if spec.copies else []
    paths = [*writable, *map(str, [*state, *copies]), temporary, *devices]
    spec.launcher = [*(command_for("landlock") or ()), *paths, "--"]
