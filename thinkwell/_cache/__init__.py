"""Keeps the checked answers of one-off plans in a file."""

from .cache import Cache, NoAgent
from .key import Identity

__all__ = ["Cache", "Identity", "NoAgent"]
