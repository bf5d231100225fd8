"""Tells the cache what an agent's own tool calls have read. When in doubt, that is more."""

import os
import re
from collections.abc import Iterator, Sequence

from thinkwell._backends.seam import Read, Uncheckable, Workplace
from thinkwell._sandbox.access import is_within
from thinkwell._sandbox.policy import Policy
from thinkwell._util.json import Json, as_text

from ..profile import Profile

_TO_DO_LIST = re.compile("to-?do", re.IGNORECASE)
_WORD = re.compile(r"""[^\s'"`;|&<>()=,\\\0]+""")
_QUOTED = re.compile(r"""(?=['"]([^'"\n\0]+)['"])""")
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
        if kind in ("think", "other") and _TO_DO_LIST.search(name):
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
        command = f"{call.get('title')} {as_text(call.get('rawInput'))}"
        words = dict.fromkeys([*_WORD.findall(command), *_QUOTED.findall(command)])
        if "git" in words:
            yield os.path.join(self._cwd, ".git")
        rules = self._policy.paths
        for word in list(words)[:_MOST_WORDS]:
            path = os.path.normpath(os.path.join(self._cwd, os.path.expanduser(word)))
            if re.search(r"[*?[]", path):
                path = os.path.dirname(re.split(r"[*?[]", path)[0])
            if os.path.lexists(path) and path != os.path.dirname(path):
                is_program = os.path.isfile(path) and os.path.dirname(path).endswith("/bin")
                is_closed = rules and rules.objection_to_read(os.path.realpath(path), self._cwd)
                if not (is_program or is_closed):
                    yield path

    def _outside_copy(self, paths: Sequence[str]) -> Iterator[Read]:
        """An edit's key has all that is in its copy."""
        return (Read(path) for path in paths if not (self._is_copy and is_within(path, self._cwd)))
