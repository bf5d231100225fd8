"""Model APIs, and a model in this process."""

from .connectors import CONNECTORS, Access

__all__ = ["CONNECTORS", "Access"]
