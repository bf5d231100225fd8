"""Keeps the checked answers of one-off plans, and serves each while its inputs are unchanged.

It works as a build system does. A plan's `key` says what was asked. Beside the answer, the `store`
has its `dependencies`: who answered, and what that read or called. `cache` decides by those, and by
the mode, whether the answer is served.
"""

from .cache import Cache, CachedRun, NoAgent, check_mode_suits
from .folders import FolderScans
from .key import Identity
from .store import Backlog, MemoryStore, Store

__all__ = [
    "Backlog",
    "Cache",
    "CachedRun",
    "FolderScans",
    "Identity",
    "MemoryStore",
    "NoAgent",
    "Store",
    "check_mode_suits",
]
