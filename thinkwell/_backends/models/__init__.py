"""Model APIs, and a model in this process."""

from thinkwell._backends.seam import Backend
from thinkwell._config import Config

from .connectors import CONNECTORS

__all__ = ["CONNECTORS", "start_model"]


def start_model(config: Config) -> Backend:
    from .backend import ModelBackend

    if config.cmd is not None:
        raise ValueError(
            f"{config.name} is a model connector, and runs no command. Leave out cmd=."
        )
    return ModelBackend(CONNECTORS[str(config.name)].start(config), config)
