"""Runs a command that may take long, print without end, and start others. It needs POSIX."""

import os
import selectors
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

from thinkwell._errors import CancelledError

from . import forking
from .process_tree import ProcessTree
from .threads import Background, Deadline, Promise

_MOST_BYTES = 16 * 2**20
_PATIENCE, _PAUSE = 0.5, 0.05


def run_command(
    words: Sequence[str], cwd: Path, env: Mapping[str, str], deadline: Deadline
) -> tuple[int | None, str, str]:
    """The status, which is None if time ran out, and the output. No process is left."""
    unwanted: Promise[None] = Promise()

    def run() -> tuple[int | None, str, str]:
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        # Through the shell, so that a program which is missing is a failure like any other.
        command = ["/bin/sh", "-c", 'exec "$@"', "sh", *words]
        with ExitStack() as ending:
            with forking.postponed():
                child = subprocess.Popen(
                    command, 0, None, nothing, pipe, pipe, cwd=cwd, env=env, start_new_session=True
                )
                ending.enter_context(child)
                ending.callback(child.kill)
                forking.watch(tree := ProcessTree(child.pid, None))
            output = _Output(child)
            try:
                while not (unwanted.done or deadline.cancelled.done or deadline.passed()):
                    if child.poll() is not None:
                        break
                    output.read(_PAUSE)
                status = child.poll()
            finally:
                tree.end(_PATIENCE)
            return status, *output.finish()

    running = None
    try:
        running = Background("command", run)
        outcome = running.result()
    finally:
        unwanted.resolve(None)
        if running:
            running.wait(4 * _PATIENCE)
    if outcome[0] is None and deadline.cancelled.done:
        raise CancelledError("The turn ended while its command ran.")
    return outcome


class _Output:
    """The end of a child's two streams. It never waits for them to close, as a daemon may not."""

    def __init__(self, child: "subprocess.Popen[bytes]") -> None:
        self._selector = selectors.PollSelector()
        self._kept = bytearray(), bytearray()
        for pipe, kept in zip((child.stdout, child.stderr), self._kept, strict=True):
            self._selector.register(cast(IO[bytes], pipe), selectors.EVENT_READ, kept)

    def read(self, seconds: float) -> bool:
        """Say whether there was anything."""
        ready = self._selector.select(seconds if self._selector.get_map() else min(seconds, 0.002))
        for key, _ in ready:
            if not (chunk := os.read(key.fd, 2**20)):
                self._selector.unregister(key.fileobj)
            key.data.extend(chunk)
            del key.data[: -_MOST_BYTES - 1]
        return bool(ready)

    def finish(self) -> tuple[str, str]:
        deadline = Deadline(_PATIENCE)
        while self.read(0) and not deadline.passed():
            pass
        cut = f"[Only the last {_MOST_BYTES >> 20} MiB are kept.]\n"
        stdout, stderr = (
            cut * (len(kept) > _MOST_BYTES) + kept.decode(errors="replace") for kept in self._kept
        )
        return stdout, stderr
