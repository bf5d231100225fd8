"""Runs a short-lived program, in a way that Ctrl-C cannot leave it behind.

An interrupt within `subprocess.run` can lose the child's pipes, and it then waits on them for ever.
So the main thread, where interrupts land, leaves the child to another.
"""

import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from thinkwell._errors import AgentError

from .host import without_sigpipe
from .waiting import Promise, start_thread

_SECONDS_TO_DIE = 0.5


def run_program(
    command: Sequence[str | Path], input: bytes, env: Mapping[str, str], seconds: float
) -> "subprocess.CompletedProcess[bytes]":
    """Return its status and output, or kill it and raise `subprocess.TimeoutExpired`."""
    outcome: Promise[subprocess.CompletedProcess[bytes] | BaseException] = Promise()
    unwanted: Promise[None] = Promise()

    def run() -> "subprocess.CompletedProcess[bytes]":
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env) as child:
            try:
                unwanted.then(lambda _: child.kill())
                with without_sigpipe():
                    output = child.communicate(input, seconds)
            finally:
                child.kill()  # Harmless if it has ended.
        return subprocess.CompletedProcess(command, child.returncode, *output)

    def run_aside() -> None:
        try:
            outcome.resolve(run())
        except BaseException as error:
            outcome.resolve(error)

    if threading.current_thread() is not threading.main_thread():
        return run()
    try:
        start_thread("program", run_aside)
        outcome.wait(None)
    except AgentError:  # No thread can be had, as when Python is exiting.
        return run()
    except BaseException:
        unwanted.resolve(None)
        outcome.wait(_SECONDS_TO_DIE)  # The caller may now remove the folder that it writes in.
        raise
    if isinstance(outcome.value, BaseException):
        raise outcome.value
    return outcome.value
