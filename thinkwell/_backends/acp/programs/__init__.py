"""Small programs that run beside an agent, or inside it. None imports Thinkwell."""

import os
import shutil
import sys


def path_of(file_name: str) -> str:
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), file_name)


def command_for(name: str) -> list[str] | None:
    """The command that runs a Python one, or None where there is no interpreter to do so."""
    program = path_of(f"{name}.py")
    # In a frozen application or under uWSGI, `sys.executable` is not an interpreter.
    is_python = os.path.basename(sys.executable or "").lower().startswith(("python", "pypy"))
    python = sys.executable if is_python else shutil.which("python3")
    return [python, "-I", "-S", program] if python and os.path.isfile(program) else None
