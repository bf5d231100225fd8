"""The sandbox that needs nothing installed. It cannot move a folder, only allow or forbid one."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from thinkwell._runtime.programs import python_command

from . import landlock_launcher
from .access import Access, Mode, Sandbox, is_within

#: The first versions that stop a file's truncation (Linux 6.2), and TCP (Linux 6.7).
_FOR_FILES, _FOR_NETWORK = 3, 4
# Not all of /dev, which has the disks and a folder that every user shares.
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
_RANKS: dict[Mode, int] = {"hide": 0, "read": 1, "scratch": 1, "write": 2}


class Landlock(Sandbox):
    name = "Landlock"
    can_mount = False

    def __init__(self, command: list[str], version: int) -> None:
        self._command = command
        self.can_cut_network = version >= _FOR_NETWORK

    def launcher(self, access: Access, cwd: str) -> list[str]:
        grants = [f"write:/dev/{name}" for name in _DEVICES]
        for path, mode in access.from_the_top():
            grants += _grants(path, mode, access.modes)
        return [*self._command, "online" if access.has_network else "offline", *grants, "--"]


def _grants(path: str, mode: Mode, modes: Mapping[str, Mode]) -> Iterator[str]:
    """Landlock takes no exception to a grant, so a folder with one is granted entry by entry."""
    if mode == "hide":
        return
    stricter = {p: m for p, m in modes.items() if _RANKS[m] < _RANKS[mode] and is_within(p, path)}
    if not stricter:
        yield f"{'write' if mode == 'write' else 'read'}:{path}"
        return
    yield f"{'list' if 'hide' in stricter.values() else 'read'}:{path}"
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if not (entry.is_symlink() or entry.path in modes):
                yield from _grants(entry.path, mode, stricter)


def find() -> Landlock | str:
    """It, or else why it cannot be had."""
    if (version := landlock_launcher.version()) < _FOR_FILES:
        return "it needs Linux 6.2 or later, with Landlock turned on"
    command = python_command(os.path.join(os.path.dirname(__file__), "landlock_launcher.py"))
    return Landlock(command, version) if command else "it needs python3 on PATH"
