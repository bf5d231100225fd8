"""Reads a command line without a shell, and runs a short-lived program."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from thinkwell._errors import AgentError

from .host import without_sigpipe
from .threads import Background, Promise

if TYPE_CHECKING:
    import subprocess

Command: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_SECONDS_TO_DIE = 0.5


def split_command(command: Command, *, windows: bool = os.name == "nt") -> list[str]:
    if isinstance(command, str):
        lexer = shlex.shlex(command, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        if windows:
            lexer.escape, lexer.quotes = "", '"'
        try:
            # A bare path may hold spaces, as under "Program Files".
            words = [command] if os.path.isfile(command) else list(lexer)
        except ValueError as error:
            raise ValueError(
                f"A command cannot be split into words: {error}. Pass a list."
            ) from None
    elif isinstance(command, os.PathLike):
        words = [os.fspath(command)]
    else:
        words = [os.fspath(word) for word in command]
    if not words:
        raise ValueError("The command is empty. Give the program and its arguments.")
    return words


def python_command(program: str) -> list[str] | None:
    """The command that runs a script of ours, or None where there is no interpreter to do so."""
    import shutil

    # In a frozen application or under uWSGI, `sys.executable` is not an interpreter.
    is_python = os.path.basename(sys.executable or "").lower().startswith(("python", "pypy"))
    python = sys.executable if is_python else shutil.which("python3")
    return [python, "-I", "-S", program] if python and os.path.isfile(program) else None


def run_program(
    command: Sequence[str | Path], input: bytes, env: Mapping[str, str], seconds: float
) -> "subprocess.CompletedProcess[bytes]":
    """Return its status and output, or kill it and raise `subprocess.TimeoutExpired`.

    An interrupt within `subprocess.run` can lose the child's pipes, and it then waits on them for
    ever. So the child is left to another thread.
    """
    import subprocess  # It is slow to import.

    unwanted: Promise[None] = Promise()
    ended: Promise[None] = Promise()

    def run() -> "subprocess.CompletedProcess[bytes]":
        pipe = subprocess.PIPE
        try:
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env) as child:
                try:
                    unwanted.then(lambda _: child.kill())
                    with without_sigpipe():
                        output = child.communicate(input, seconds)
                finally:
                    child.kill()  # Harmless if it has ended.
        finally:
            ended.resolve(None)
        return subprocess.CompletedProcess(command, child.returncode, *output)

    try:
        running = None
        with suppress(AgentError):  # No thread can be had, as when Python is exiting.
            running = Background("program", run)
        return running.result() if running else run()
    except BaseException:
        unwanted.resolve(None)
        ended.wait(_SECONDS_TO_DIE)  # The caller may then remove the folder that it writes in.
        raise
