"""Puts the original's ignored entries in a copy, where they must stay out of the patch."""

import os
import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path

from .ignored import Stamps, stamps_if_small
from .temp_dir import remove_folder


class ShownEntries:
    """The agent may have left a link anywhere in the copy, so no path there is taken on trust."""

    def __init__(self, top: Path, our_repository: Path) -> None:
        self._top = top
        self._ours, self._agents = our_repository, top / ".git"
        #: The rules that the agent's repository has been given.
        self._agents_rules: list[str] = []
        self._stamps: dict[str, Stamps | None] = {}
        #: Those that the agent cannot have changed since they were put there.
        self._fresh: set[str] = set()
        self._disregarded: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._stamps

    def ignore(self, names: Iterable[str]) -> None:
        """Keep entries out of the patch, whatever stands in for them and whatever the rules say."""
        new = [name for name in names if name not in self]
        self._stamps |= dict.fromkeys(new)
        _exclude(self._ours, rules := [f"/{_literal(name)}" for name in new])
        self._exclude_for_agent(rules)

    def ignore_all_but(self, prefix: str) -> None:
        """For the agent's git, which sees a subfolder's neighbours once the copy is mounted."""
        folders = [prefix, *map("{}/".format, Path(prefix).parents)]
        steps = [_literal(name.removeprefix("./")) for name in reversed(folders)]
        self._exclude_for_agent([f"/{outer}*\n!/{inner}" for outer, inner in pairwise(steps)])

    def tell_agents_repository(self) -> None:
        """When that has been made anew."""
        _exclude(self._agents, self._agents_rules)

    def _exclude_for_agent(self, rules: list[str]) -> None:
        self._agents_rules += rules
        _exclude(self._agents, rules)

    def put(self, name: str, make: Callable[[Path], object]) -> None:
        """Make an entry anew, once for each of the agent's attempts."""
        if name not in self._fresh and self.make_room(name):
            path = self._top / name
            remove_folder(path) if path.is_dir() else path.unlink(missing_ok=True)
            make(path)
            self._stamps[name] = stamps_if_small(path)
            self._fresh.add(name)

    def make_room(self, name: str) -> bool:
        """Say whether an entry can be there. The agent may have replaced a folder above it."""
        path = self._top / name
        if os.path.realpath(path.parent) != str(path.parent):
            return False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            return False
        if path.is_symlink():
            path.unlink()
        return True

    def end_attempt(self) -> None:
        self._fresh.clear()

    def disregard_changes(self, names: Iterable[str]) -> None:
        """From now on. A command gets these afresh anyway."""
        self._disregarded.update(names)

    def note_state(self) -> None:
        """What has changed so far was not the agent's doing."""
        for name in filter(self._stamps.get, self._stamps):
            self._stamps[name] = stamps_if_small(self._top / name)

    def accounts_for(self, name: str) -> bool:
        """Whether an ignored entry of the copy is only what was put there."""
        if name in self._disregarded:
            return True
        if name in self:
            return not self._stamps[name] or self._stamps[name] == stamps_if_small(self._top / name)
        return any(each.startswith(f"{name}/") for each in self._stamps)


def _literal(name: str) -> str:
    """As a pattern of git's."""
    return re.sub(r"[][*?\\ ]", r"\\\g<0>", name).replace("\n", "?")


def _exclude(repository: Path, patterns: list[str]) -> None:
    path = repository / "info/exclude"
    if patterns and os.path.realpath(path) == str(path) and path.is_file():
        with path.open("ab") as file:
            file.write(os.fsencode("".join(f"\n{each}" for each in patterns) + "\n"))
