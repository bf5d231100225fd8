"""Tells the cache what an agent's own tool calls have read. When in doubt, that is more."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice, product

from thinkwell._backends.seam import Read, Uncheckable, Workplace
from thinkwell._sandbox.access import is_within
from thinkwell._sandbox.policy import Policy
from thinkwell._util.json import Json, as_text, dig
from thinkwell._util.text import well_formed

from ..profile import Profile

_TO_DO_LIST = re.compile("todo_?(write|read|list)|write_todos", re.IGNORECASE)
_WORD = re.compile(r"""[^\s'"`;|&<>()=,\\\0]+""")
_QUOTED = re.compile(r"""(?=['"]([^'"\n\0]+)['"])""")
_EXCLUSION = re.compile(r"""--(exclude|ignore)[\w-]*[= ]\S+|-not -path \S+""")
_LIKE_A_FILE = re.compile(r"[\w/.~-]{0,200}\w\.\w{1,10}")
_MOST_WORDS = 1000


class Reads:
    def __init__(self, profile: Profile, policy: Policy, workplace: Workplace) -> None:
        self._profile, self._policy = profile, policy
        self._cwd, self._is_copy = str(workplace.cwd), workplace.is_copy

    def unreported(self) -> Iterator[Read]:
        """Nobody knows whether an agent with no profile reports what it reads."""
        if self._policy.kinds and not self._profile.is_tested:
            yield from self._outside_copy(self._all_that_is_open())

    def of_call(self, call: Json, kind: str, named: Sequence[str]) -> Iterator[Read | Uncheckable]:
        """`named` has the absolute paths that the call names."""
        paths = [os.path.realpath(path) for path in named if ".." in path]
        paths += map(os.path.normpath, named)
        if self._is_copy:  # What its commands read elsewhere is their toolchain.
            yield from self._outside_copy(paths if kind in ("read", "search") else ())
            return
        name = str(self._profile.tool_name(call) or call.get("title") or "a tool")
        if kind in ("think", "other") and _TO_DO_LIST.fullmatch(name):
            return
        if kind == "execute" or self._profile.reads_by_command:
            paths += [*self._all_that_is_open(), *self._named_by_command(call)]
        elif kind != "read" or not paths:
            paths.append(self._cwd)
        yield from (Read(path, self._profile.reports_real_paths) for path in paths)
        is_remote = kind == "fetch" or (kind == "other" and self._profile.is_tested)
        if is_remote and call.get("status") == "completed":
            yield Uncheckable(f"the agent's own tool {name[:100]!r}")

    def _all_that_is_open(self) -> list[str]:
        opened = (*self._policy.readable, *(self._policy.writable or ()))
        return [self._cwd, *(path for path in opened if path != os.path.dirname(path))]

    def _named_by_command(self, call: Json) -> Iterator[str]:
        """Any word may be a path. That finds the files which git ignores, or are far away."""
        command = well_formed(
            _EXCLUSION.sub("", f"{call.get('title')} {as_text(call.get('rawInput'))}")
        )
        words = [*dict.fromkeys([*_WORD.findall(command), *_QUOTED.findall(command)])][:_MOST_WORDS]
        if "git" in map(os.path.basename, words):
            yield os.path.join(self._cwd, ".git")
        given = [
            *re.findall(r"""\bcd +['"]?([^\s'";&]+)""", command)[:10],
            dig(call, "rawInput", "cwd"),
        ]
        folders = {self._cwd, *(os.path.join(self._cwd, it) for it in given if isinstance(it, str))}
        for folder, word in product(sorted(folders), words):
            path = os.path.normpath(os.path.join(folder, os.path.expanduser(word)))
            is_pattern = "*" in word and is_within(path, *self._all_that_is_open())
            for each in islice(glob.iglob(path), _MOST_WORDS) if is_pattern else [path]:
                # A missing file counts too, since it may be an ignored one that is yet to come.
                if (os.path.lexists(each) or _LIKE_A_FILE.fullmatch(word)) and self._is_data(each):
                    yield each

    def _is_data(self, path: str) -> bool:
        rules, folder = self._policy.paths, os.path.dirname(path)
        is_program = os.path.isfile(path) and folder.endswith("/bin")
        is_closed = rules and rules.objection_to_read(os.path.realpath(path), self._cwd)
        return not (is_program or is_closed or path == folder)

    def _outside_copy(self, paths: Sequence[str]) -> Iterator[Read]:
        """An edit's key has all that is in its copy."""
        return (Read(path) for path in paths if not (self._is_copy and is_within(path, self._cwd)))
