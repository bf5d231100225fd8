"""Small programs that run beside an agent, or inside it. None imports Thinkwell."""

import os

from thinkwell._runtime.programs import python_command


def path_of(file_name: str) -> str:
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), file_name)


def relay_command() -> list[str] | None:
    return python_command(path_of("relay.py"))
