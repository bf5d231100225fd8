"""What a process may touch, said once for every sandbox."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal, TypeAlias

#: "scratch" is as "read", but where it can be done, writes succeed and are then thrown away.
Mode: TypeAlias = Literal["hide", "read", "scratch", "write"]


@dataclass(frozen=True)
class Access:
    """Each path's mode holds for all that is below it, until a deeper path says otherwise."""

    #: It has a mode for "/".
    modes: Mapping[str, Mode]
    #: For some of the paths, what is shown there instead. It needs `Sandbox.can_mount`.
    mounts: Mapping[str, str] = field(default_factory=dict)
    has_network: bool = True
    #: Whether it sees only its own processes, which then all end with it.
    has_own_pids: bool = False

    def from_the_top(self) -> list[tuple[str, Mode]]:
        return sorted(self.modes.items())


class Sandbox(ABC):
    """One of the kernel's ways to hold a process, and all that it starts, to an `Access`."""

    name: str
    can_mount: bool
    can_cut_network: bool
    #: Whether the mode "scratch" takes writes.
    has_overlays = False

    @abstractmethod
    def launcher(self, access: Access, cwd: str) -> list[str]:
        """The words that go before a command. With mounts, `cwd` may not be where it starts."""


def is_within(path: str, *folders: str) -> bool:
    """Whether an absolute path is one of the folders or below one, going by its spelling."""
    return any(PurePath(path).is_relative_to(folder) for folder in folders)


def relative_name(path: str, folder: str | PurePath) -> str:
    """The way from the folder to the path, with `/` on any system."""
    with suppress(ValueError):  # There is none to another of Windows' drives.
        path = os.path.relpath(path, folder)
    return path.replace(os.sep, "/")


def home_folder(env: Mapping[str, str]) -> str:
    return os.path.realpath(env.get("HOME") or os.path.expanduser("~"))
