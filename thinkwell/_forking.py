"""Lets go of the parent's descriptors and locks in a forked child."""

import functools
import os
import weakref
from typing import Protocol


class Inherited(Protocol):
    def after_fork(self) -> None:
        """Drop what belongs to the parent, without taking a lock or telling any peer."""


_watched: weakref.WeakSet[Inherited] = weakref.WeakSet()


def watch(resource: Inherited) -> None:
    _register_hook()
    _watched.add(resource)


@functools.cache
def _register_hook() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_reset_all)


def _reset_all() -> None:
    for resource in list(_watched):
        resource.after_fork()
