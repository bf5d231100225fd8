"""Keeps the checked answers of one-off plans in a file."""

from .cache import Cache
from .key import Identity
from .replay import NoAgent

__all__ = ["Cache", "Identity", "NoAgent"]
