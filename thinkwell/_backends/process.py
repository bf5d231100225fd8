"""The process of an agent or of an MCP server: its lines in and out, and its end."""

import logging
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import IO, cast

from thinkwell._errors import AgentError, fatal, shorten
from thinkwell._runtime.host import without_sigpipe
from thinkwell._runtime.process_tree import APART, ProcessTree
from thinkwell._runtime.threads import Promise, join_threads, new_lock, new_queue, start_thread
from thinkwell._util.lines import LINE_LIMIT, LineTooLong, split_lines
from thinkwell._util.secrets import Redactor

log = logging.getLogger("thinkwell")

_STDERR_KEPT = 16_384
_PATIENCE = 0.5


class Scratch:
    """A private temporary folder, which lasts as long as the process."""

    def __init__(self) -> None:
        #: None until something needs it.
        self.root: Path | None = None

    def folder(self, name: str) -> Path:
        self.root = self.root or Path(tempfile.mkdtemp(prefix="thinkwell-"))
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name

    def write(self, name: str, text: str, *, is_program: bool = False) -> str:
        """Write a file of settings or a script, and return its path."""
        path = self.folder("settings") / name
        path.write_text(text, encoding="utf-8")
        path.chmod(0o700 if is_program else 0o600)
        return str(path)

    def remove(self) -> None:
        if self.root:
            shutil.rmtree(self.root, ignore_errors=True)


class Pipes:
    """A process's three pipes.

    A descendant that has escaped may hold their far ends open for ever, so every wait on them also
    watches a pipe of our own. Windows cannot do that, and waits on them alone.
    """

    def __init__(self, popen: "subprocess.Popen[bytes]") -> None:
        self.stdin, self.stdout, self.stderr = cast(
            list[IO[bytes]], [popen.stdin, popen.stdout, popen.stderr]
        )
        alarm, trigger = os.pipe()
        self._alarm, self._trigger = open(alarm, "rb", 0), open(trigger, "wb", 0)  # noqa: SIM115
        if sys.platform != "win32":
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
        if sys.platform != "win32":
            with suppress(OSError, ValueError):
                return len(data) <= select.PIPE_BUF and bool(self._write_some(data))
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
        if sys.platform == "win32":
            return lambda: True
        poller = select.poll()
        poller.register(pipe, getattr(select, event))
        poller.register(self._alarm, select.POLLIN)

        def wait() -> bool:
            poller.poll()
            return not self._trigger.closed

        return wait


class Process:
    """Nothing here blocks its caller but `wait`, so a frozen agent cannot hold anyone up."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None = None,
        launcher: Sequence[str] = (),
        scratch: Scratch | None = None,
    ) -> None:
        self._scratch = scratch or Scratch()
        self.redact = Redactor.for_process(command, env)
        self.command = self.redact(shorten(shlex.join(command)))
        #: Why it is ending, as soon as that is known. None means that it exited by itself.
        self.ending: Promise[str | None] = Promise()
        #: The full story, once nothing of it is left.
        self.ended: Promise[str] = Promise()
        self._outgoing: SimpleQueue[bytes | None] = new_queue()
        self._unsent = 0
        self._sending = new_lock()
        self._stderr = b""
        self._reapers: list[Thread] = []
        self._pumps: list[Thread] = []
        pipe = subprocess.PIPE
        try:
            self._popen = subprocess.Popen(
                [*launcher, *command], 0, None, pipe, pipe, pipe, cwd=cwd, env=env, **APART
            )
        except OSError as error:
            raise fatal(
                AgentError(f"Cannot run `{self.command}`: {error}. Check that it runs in a shell.")
            ) from None
        try:
            self._pipes = Pipes(self._popen)
            self._tree = ProcessTree(self._popen.pid, self._scratch.root)
        except OSError as error:
            with self._popen:
                self._popen.kill()
            advice = "Check the system's limits on processes and files, as with `ulimit`."
            raise AgentError(f"Cannot watch over the agent: {error}. {advice}") from None

    def start(self, on_line: Callable[[str], None]) -> None:
        pumps = {
            "writer": self._write,
            "reader": lambda: self._read(on_line),
            "stderr": self._keep_stderr,
        }
        try:
            self._reapers = [start_thread("reaper", self._reap)]
            for name, pump in pumps.items():
                self._pumps.append(start_thread(name, pump))
            self._undertaker = start_thread("undertaker", self._clean_up)
        except AgentError:
            self.stop("could not be served")
            self._clean_up()
            self._popen.poll()
            raise

    def send(self, line: bytes) -> None:
        """Write a short line at once if the pipe takes it, and leave any other to the writer."""
        with self._sending:
            if self._unsent or not self._pipes.try_write(line):
                self._unsent += 1
                self._outgoing.put(line)

    def close_stdin(self) -> None:
        """After what has been sent. That asks an MCP server to end in good order."""
        with self._sending:
            self._unsent += 1
            self._outgoing.put(None)

    def stop(self, reason: str) -> None:
        self.ending.resolve(reason)

    def wait(self) -> None:
        join_threads([self._undertaker], 10 * _PATIENCE)

    def stderr_tail(self) -> str:
        text = self.redact(self._stderr.decode(errors="replace"))[-2000:]
        lines = "\n".join(text.strip().splitlines()[-15:])
        return f"\nThe end of its stderr:\n{lines}" if lines else ""

    def forget(self) -> None:
        """In a forked child: let go of the parent's process."""
        self._pipes.close()
        self._popen.returncode = 0
        self._tree.after_fork()

    def _write(self) -> None:
        with suppress(OSError):
            while (line := self._outgoing.get()) is not None:
                self._pipes.write(line)
                with self._sending:
                    self._unsent -= 1
            with self._sending:
                return self._pipes.stdin.close()
        return self._lost("closed its stdin")

    def _read(self, on_line: Callable[[str], None]) -> None:
        try:
            for line in split_lines(self._pipes.chunks(self._pipes.stdout)):
                on_line(line)
        except LineTooLong:
            self.stop(f"sent a line of more than {LINE_LIMIT >> 20} MiB")
        finally:
            self._pipes.stdout.close()
            self._lost("closed its stdout")

    def _keep_stderr(self) -> None:
        for chunk in self._pipes.chunks(self._pipes.stderr):
            self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]

    def _lost(self, reason: str) -> None:
        # A pipe usually closes because the process exits, and its status says more.
        if not self.ending.wait(_PATIENCE):
            self.stop(reason)

    def _reap(self) -> None:
        self._popen.wait()
        self.ending.resolve(None)

    def _clean_up(self) -> None:
        self.ending.wait(None)
        try:
            if sys.platform == "win32":  # No signal can ask it to end in good order.
                self.close_stdin()
                join_threads(self._reapers, _PATIENCE)
            self._tree.end(_PATIENCE)
            self._outgoing.put(None)
            # The reader gets to deliver the last lines before the end is announced.
            join_threads([*self._reapers, *self._pumps], _PATIENCE)
            self._pipes.abandon()
            join_threads(self._pumps, _PATIENCE)
            with self._sending:
                self._pipes.close()
            self._scratch.remove()
        finally:
            reason = self.ending.value or _exit_status(self._popen.returncode)
            self.ended.resolve(reason)
        log.debug("`%s` %s", self.command, reason)


def _exit_status(code: int) -> str:
    cause = f" ({signal.strsignal(-code)})" if code < 0 else ""
    return f"exited with status {code}{cause}"
