"""Agents that speak the Agent Client Protocol, each in a subprocess."""
