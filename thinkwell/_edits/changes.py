"""What an edit does to each file."""

import re
from typing import Any, NamedTuple

LINK, PROGRAM, PLAIN = 0o120000, 0o100755, 0o100644
#: The files with which `apply` works. They are left only if its process is killed.
LEFTOVER = re.compile(r"(^|/)\.thinkwell-[0-9a-f]{12}([-./]|$)")


class NotPatchable(Exception):
    """The copy holds something that no patch can. The agent can be asked to mend that."""


class Content(NamedTuple):
    #: One of git's three modes.
    mode: int
    #: For a link, its target.
    data: bytes


class Blob(NamedTuple):
    """A file as git stores it."""

    mode: int
    id: str


class Change(NamedTuple):
    """None is for a file that does not exist."""

    path: str
    before: Content | None
    after: Content | None

    def to_tuples(self) -> tuple[Any, ...]:
        return self.path, *(side and tuple(side) for side in (self.before, self.after))

    @classmethod
    def from_tuples(cls, path: str, before: Any, after: Any) -> "Change":
        return cls(path, before and Content(*before), after and Content(*after))
