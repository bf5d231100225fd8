"""Lets go of the parent's descriptors and locks in a forked child."""

import functools
import os
import weakref
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Protocol

from . import greenlets
from .threads import new_lock

if TYPE_CHECKING:
    from socket import socket


class Inherited(Protocol):
    def after_fork(self) -> None:
        """Drop what belongs to the parent, without taking a lock or telling any peer."""


_watched: weakref.WeakSet[Inherited] = weakref.WeakSet()
_barrier = new_lock()


def watch(resource: Inherited) -> None:
    _register_hook()
    _watched.add(resource)


def drop_sockets(sockets: Iterable["socket"]) -> None:
    """Close inherited sockets without shutting them down, which would end the parent's too."""
    for inherited in list(sockets):
        if inherited.fileno() >= 0:
            with suppress(OSError):
                os.close(inherited.detach())


def postponed() -> AbstractContextManager[object]:
    """A lock that keeps other threads from forking, while what a child would inherit is made."""
    _register_hook()
    return _barrier


@functools.cache
def _register_hook() -> None:
    if hasattr(os, "register_at_fork"):  # The lock is looked up late, since gevent may replace it.
        os.register_at_fork(
            before=lambda: _barrier.acquire(),
            after_in_parent=lambda: _barrier.release(),
            after_in_child=_reset_all,
        )


def _reset_all() -> None:
    _barrier.release()
    greenlets.end_inherited()
    for resource in list(_watched):
        resource.after_fork()
