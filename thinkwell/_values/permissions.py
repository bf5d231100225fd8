"""An agent's requests to use its own tools, and the refusals of them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from thinkwell._pickles import loads_older_pickles

READING = frozenset({"read", "search", "think"})
EDITING = frozenset({"edit", "delete", "move"})
KINDS = READING | EDITING | {"execute", "fetch", "switch_mode", "other"}


@loads_older_pickles
@dataclass(frozen=True, slots=True)
class PermissionRequest:
    """An agent's request to use one of its own tools.

    `kind` is an ACP tool kind, such as "edit" or "execute". The model may have written `title`.
    `paths` has the files that the request names, absolute and with links resolved. Those that a
    command will touch are not known.
    """

    title: str
    kind: str
    input: Any
    paths: tuple[str, ...] = field(default=(), compare=False)


Permissions: TypeAlias = (
    Literal["none", "read", "all"] | Collection[str] | Callable[[PermissionRequest], bool]
)


class Objection(NamedTuple):
    """Why a request is denied."""

    #: It reads on from "because".
    reason: str
    #: For the user, and not for the agent.
    cure: str = ""
    #: Whether the agent may well do the same elsewhere, and so is told the reason.
    is_about_path: bool = False

    def __str__(self) -> str:
        return f"{self.reason}. {self.cure}".rstrip()


class Denial(NamedTuple):
    request: PermissionRequest
    objection: Objection
