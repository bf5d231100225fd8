"""What an agent is allowed: `permissions`, `readable`, `writable` and `sandbox`, checked."""

import copy
from collections.abc import Callable, Collection, Sequence, Set
from typing import Any, TypeAlias

from thinkwell._values.permissions import (
    KINDS,
    READING,
    Objection,
    PermissionRequest,
    Permissions,
)

from .access import is_within
from .path_rules import PathRules

_PRESETS = {"none": frozenset[str](), "read": READING, "all": KINDS}

#: Says why a request, made in a working directory, is denied whatever its kind, if it is.
PermissionRule: TypeAlias = Callable[[PermissionRequest, str], Objection | None]


class Policy:
    def __init__(
        self,
        permissions: Permissions,
        readable: Sequence[str] = (),
        writable: Sequence[str] | None = None,
        *,
        uses_sandbox: bool = True,
    ) -> None:
        """The paths are real ones."""
        self.callback = permissions if callable(permissions) else None
        #: The kinds that may be allowed: with a callback, any.
        self.kinds = KINDS if callable(permissions) else _kinds(permissions)
        self.allows_all = not self.callback and self.kinds == KINDS
        self.readable = tuple(readable)
        self.writable = writable
        self.uses_sandbox = uses_sandbox
        #: None under "all" or a function, which hold everywhere.
        self.paths = None if self.kinds == KINDS else PathRules(self.readable, (*(writable or ()),))
        self._given = permissions
        self._rules: tuple[PermissionRule, ...] = ()

    def __repr__(self) -> str:
        return f"permissions={self._given!r}"

    @property
    def reading_rules(self) -> PathRules | None:
        """The path rules, if they keep anything from being read."""
        return self.paths if self.paths and self.paths.limits_reading else None

    @property
    def rules_for_unasked_reads(self) -> PathRules | None:
        """There is no point in closing the other ways to a file, if a command can read it."""
        return None if "execute" in self.kinds else self.reading_rules

    def excess_over(self, other: "Policy") -> str | None:
        """The keyword by which it allows something that the other does not."""
        if not self.kinds <= other.kinds or (
            other.callback not in (None, self.callback) and self.kinds
        ):
            return "permissions"
        if not self.kinds:
            return None
        if other.paths and not all(is_within(it, *other.readable) for it in self.readable):
            return "readable"
        if other.uses_sandbox and not self.uses_sandbox:
            return "sandbox"
        if self.kinds <= READING:
            return None
        # With no `writable`, path rules open only the working directory, and the kernel everything.
        writable = other.writable if other.writable is not None else () if other.paths else ("/",)
        is_unlimited = self.writable is None and other.writable is not None
        if is_unlimited or not all(is_within(it, *writable) for it in self.writable or ()):
            return "writable"
        return None

    def to_plain(self) -> dict[str, Any]:
        """The arguments for one that confines a command alike, as values that pickle."""
        sandbox = {"readable": self.readable, "uses_sandbox": self.uses_sandbox}
        return {"permissions": sorted(self.kinds), **sandbox}

    def with_rule(self, rule: PermissionRule) -> "Policy":
        stricter = copy.copy(self)
        stricter._rules += (rule,)
        return stricter

    def always_allows(self, kind: str) -> bool:
        return not self.callback and kind in self.kinds

    def objection_to(self, request: PermissionRequest, cwd: str) -> Objection | None:
        if request.kind not in self.kinds:
            cure = f"To allow it, pass open() permissions= that include {request.kind!r}."
            return Objection(f"of {self!r}", cure)
        rules = (*self._rules, self.paths.objection_to) if self.paths else self._rules
        if objection := next(filter(None, (rule(request, cwd) for rule in rules)), None):
            return objection
        if self.callback and not _verdict(self.callback(request)):
            return Objection("of your permissions function, which did not return true for it")
        return None

    def objection_to_unasked(self, request: PermissionRequest, cwd: str) -> Objection | None:
        """Why the agent should have asked about a change that it has already made, if it should."""
        if self.callback:
            cure = 'To let it go ahead unasked, pass open() permissions="all".'
            return Objection("your permissions function was to decide", cure)
        return (
            self.objection_to(request, cwd)
            if request.paths or request.kind not in self.kinds
            else None
        )


def _verdict(allowed: object) -> bool:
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
