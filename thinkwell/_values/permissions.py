"""An agent's requests to use its own tools, and the setting that allows them."""

import copy
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from thinkwell._pickles import loads_older_pickles

READING = frozenset({"read", "search", "think"})
EDITING = frozenset({"edit", "delete", "move"})
KINDS = READING | EDITING | {"execute", "fetch", "switch_mode", "other"}
_PRESETS = {"none": frozenset[str](), "read": READING, "all": KINDS}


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


#: Says why a request is denied whatever its kind, if it is.
PermissionRule: TypeAlias = Callable[[PermissionRequest], str | None]


class Policy:
    """The `permissions` argument, checked."""

    def __init__(self, permissions: Permissions) -> None:
        self.callback = permissions if callable(permissions) else None
        #: The kinds that may be allowed: with a callback, any.
        self.kinds = KINDS if callable(permissions) else _kinds(permissions)
        self.allows_all = not self.callback and self.kinds == KINDS
        self._given = permissions
        self._rules: tuple[PermissionRule, ...] = ()

    def __repr__(self) -> str:
        return f"permissions={self._given!r}"

    def with_rule(self, rule: PermissionRule) -> "Policy":
        stricter = copy.copy(self)
        stricter._rules += (rule,)
        return stricter

    def always_allows(self, kind: str) -> bool:
        return not self.callback and kind in self.kinds

    def objection_to(self, request: PermissionRequest) -> str | None:
        """Why a request is denied, and the cure. It reads on from "because"."""
        if objection := next(filter(None, (rule(request) for rule in self._rules)), None):
            return objection
        if self._allows(request):
            return None
        if self.callback:
            return "of your permissions function, which did not return true for it."
        return f"of {self!r}. To allow it, pass open() permissions= that include {request.kind!r}."

    def _allows(self, request: PermissionRequest) -> bool:
        allowed = self.callback(request) if self.callback else request.kind in self.kinds
        if not isinstance(allowed, bool | None) and not hasattr(allowed, "__bool__"):
            # A coroutine or a string such as "no" is true, and would allow everything.
            raise TypeError(f"The permissions function must return a bool, not {allowed!r}.")
        return bool(allowed)


def _kinds(permissions: Collection[str]) -> frozenset[str]:
    if isinstance(permissions, str):
        if permissions in _PRESETS:
            return _PRESETS[permissions]
    elif isinstance(permissions, Set | Sequence) and KINDS.issuperset(permissions):
        return frozenset(permissions)  # Not a dict, whose false values would be passed over.
    raise ValueError(
        f'permissions must be "none", "read", "all", a function, or a set of these tool kinds: '
        f"{', '.join(sorted(KINDS))}. Got {permissions!r}."
    )
