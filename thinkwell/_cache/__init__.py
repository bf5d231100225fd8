"""Keeps the checked answers of one-off plans in a file."""

from .cache import Cache, Entry
from .key import Identity
from .replay import NoAgent

__all__ = ["Cache", "Entry", "Identity", "NoAgent"]
