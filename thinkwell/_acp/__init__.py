"""Agents that speak the Agent Client Protocol, each in a subprocess."""

from collections.abc import Mapping

from .._backend import Backend
from .._permissions import Policy
from .command import Command, split_command
from .profiles import AGENTS

__all__ = ["AGENTS", "Command", "split_command", "start_agent"]


def start_agent(
    name: str | None,
    cmd: Command | None,
    env: Mapping[str, str | None],
    timeout: float | None,
    policy: Policy,
    stop_at_result: bool,
) -> Backend:
    from .backend import AcpBackend  # Its sockets and servers are slow to import.
    from .launch import Launch

    return AcpBackend(Launch.of(name, cmd, env, timeout, policy, stop_at_result))
