"""Agents that speak the Agent Client Protocol, each in a subprocess."""

from thinkwell._backends.seam import Backend
from thinkwell._config import Config
from thinkwell._errors import UnsupportedError

from .profiles import AGENTS

__all__ = ["AGENTS", "start_agent"]


def start_agent(config: Config) -> Backend:
    from .backend import AcpBackend  # Its sockets and servers are slow to import.
    from .launch import Launch

    for name in ("api_key", "base_url", "context_window", "max_iterations"):
        if getattr(config, name) != getattr(Config, name):
            raise UnsupportedError(f"A coding agent has settings of its own. Leave out {name}=.")
    return AcpBackend(Launch.of(config))
