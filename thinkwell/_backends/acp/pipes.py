"""A process's three pipes.

A descendant that has escaped may hold their far ends open for ever, so every wait on them also
watches a pipe of our own. Windows cannot do that, and waits on them alone.
"""

import os
import select
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, cast

from thinkwell._runtime.host import without_sigpipe

_CAN_POLL = hasattr(select, "poll")


class Pipes:
    def __init__(self, popen: "subprocess.Popen[bytes]") -> None:
        self.stdin, self.stdout, self.stderr = cast(
            list[IO[bytes]], [popen.stdin, popen.stdout, popen.stderr]
        )
        alarm, trigger = os.pipe()
        self._alarm, self._trigger = open(alarm, "rb", 0), open(trigger, "wb", 0)  # noqa: SIM115
        if _CAN_POLL:
            os.set_blocking(self.stdin.fileno(), False)

    def chunks(self, pipe: IO[bytes]) -> Iterator[bytes]:
        wait = self._waiter(pipe, "POLLIN")
        while wait() and (chunk := os.read(pipe.fileno(), 65_536)):
            yield chunk

    def write(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent := unsent[self._write_some(unsent) :]:
            if not self._waiter(self.stdin, "POLLOUT")():
                raise BrokenPipeError

    def try_write(self, data: bytes) -> bool:
        """Write all of it or none of it, without waiting."""
        with suppress(OSError, ValueError):
            return _CAN_POLL and len(data) <= select.PIPE_BUF and bool(self._write_some(data))
        return False

    def abandon(self) -> None:
        """End every wait."""
        self._trigger.close()

    def close(self) -> None:
        for pipe in (self.stdin, self.stdout, self.stderr, self._alarm, self._trigger):
            pipe.close()

    def _write_some(self, data: bytes | memoryview) -> int:
        with without_sigpipe():
            return self.stdin.write(data) or 0

    def _waiter(self, pipe: IO[bytes], event: str) -> Callable[[], bool]:
        """A function that waits for the pipe, and says whether it is still wanted."""
        if not _CAN_POLL:
            return lambda: True
        poller = select.poll()
        poller.register(pipe, getattr(select, event))
        poller.register(self._alarm, select.POLLIN)

        def wait() -> bool:
            poller.poll()
            return not self._trigger.closed

        return wait
