"""Chooses the best sandbox that this machine has, or says how to get one."""

from thinkwell._errors import UnsupportedError

from . import bubblewrap
from .access import Sandbox

_GET_BUBBLEWRAP = (
    "On Linux, install bubblewrap (`apt install bubblewrap`, or `dnf`) and allow it user namespaces"
)


def best_sandbox() -> Sandbox | str:
    """It, or else why there is none."""
    if isinstance(first := bubblewrap.find(), Sandbox):
        return first
    from . import landlock  # ctypes is slow to import.

    if isinstance(second := landlock.find(), Sandbox):
        return second
    return f"As for bubblewrap, {first}. As for Landlock, {second}."


def required_sandbox(work: str, other_cure: str = "", *, cuts_network: bool = False) -> Sandbox:
    """`work` names what cannot go on without one."""
    if isinstance(found := best_sandbox(), Sandbox):
        if found.can_cut_network or not cuts_network:
            return found
        found = "Landlock can cut off the network only from Linux 6.7."
    raise UnsupportedError(
        f"{work} needs a sandbox, and there is none here. {found} {_GET_BUBBLEWRAP}. "
        f"{other_cure and other_cure + ' '}To go on unconfined, pass open() sandbox=False."
    )


def sandbox_status() -> str:
    """For a person to read."""
    if isinstance(found := best_sandbox(), str):
        return f"none. {found} {_GET_BUBBLEWRAP}."
    if found.can_mount:
        older = ". From version 0.11, tools can also write in large ignored folders."
        return found.name + ("" if found.has_overlays else older)
    return f"{found.name}. Bubblewrap holds more, but {bubblewrap.find()}. {_GET_BUBBLEWRAP}."
