"""Agents that speak the Agent Client Protocol, each in a subprocess."""

from thinkwell._backends.seam import Capabilities

from .agents import AGENTS

__all__ = ["AGENTS", "CAPABILITIES"]

CAPABILITIES = Capabilities(starts_slowly=True)
