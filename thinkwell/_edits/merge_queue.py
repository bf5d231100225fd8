"""Has the edits of one branch take turns to land, across threads and processes.

It is made of locks on files, so a process that is killed leaves the queue at once. An edit has the
turn only to merge, check and commit, and never while its agent works.

An edit whose repairs are slow could lose every race for the same lines. So after a few conflicts it
reserves those files. Edits that change them then wait for it, and all others go on landing.
"""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from thinkwell._errors import AgentTimeoutError, CancelledError, EditError, ThinkwellError
from thinkwell._runtime.file_locks import try_lock, unlock, wait_for_lock
from thinkwell._runtime.threads import Deadline

from .git import join_names, split_names

#: A reservation lapses, in case nobody is reading its stream.
_RESERVED_SECONDS = 600
_turns_held: ContextVar[tuple[Path, ...]] = ContextVar("thinkwell_turns", default=())


class Reservation:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._held = ExitStack()
        draft = path.with_name(f"new-{path.name}")  # It is locked before anyone can find it.
        self._descriptor = self._held.enter_context(_lock_file(draft))
        try_lock(self._descriptor)
        draft.rename(path)

    def add(self, files: Collection[str]) -> None:
        os.write(self._descriptor, join_names(files))

    def release(self) -> None:
        self.path.unlink(missing_ok=True)
        self._held.close()


class MergeQueue:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def reserve(self) -> Reservation:
        """Their names sort by age."""
        return Reservation(self._folder / f"reserved-{time.time_ns():020}-{os.urandom(4).hex()}")

    @contextmanager
    def turn(
        self, files: Collection[str], own: Reservation | None, deadline: Deadline
    ) -> Iterator[None]:
        if self._folder in (outer := _turns_held.get()):
            raise EditError("A check cannot land an edit on the branch that it is checking.")
        while True:
            with _lock_file(self._folder / "turn") as turn:
                # Whoever is at the door is next, so the one who has just left cannot barge in.
                with _lock_file(self._folder / "door") as door:
                    if not (wait_for_lock(door, deadline) and wait_for_lock(turn, deadline)):
                        raise _left_the_queue(deadline)
                if not (ahead := self._reservation_of(files, own)):
                    try:
                        _turns_held.set((*outer, self._folder))
                        yield
                    finally:
                        _turns_held.set(outer)
                    return
            while self._is_in_force(ahead):
                if deadline.cancelled.wait(0.02) or deadline.passed():
                    raise _left_the_queue(deadline)

    def _reservation_of(self, files: Collection[str], own: Reservation | None) -> Path | None:
        """Only one that is older than the edit's own counts, so no two wait for each other."""
        for path in sorted(self._folder.glob("reserved-*")):
            if own and path >= own.path:
                break
            with suppress(FileNotFoundError):
                if self._is_in_force(path) and {*split_names(path.read_bytes())} & {*files}:
                    return path
        return None

    def _is_in_force(self, reservation: Path) -> bool:
        with suppress(FileNotFoundError), reservation.open("rb") as file:
            if not try_lock(file.fileno(), shared=True):
                return time.time() - reservation.stat().st_mtime < _RESERVED_SECONDS
            reservation.unlink()  # Its process was killed.
        return False


def _left_the_queue(deadline: Deadline) -> ThinkwellError:
    if deadline.cancelled.done:
        return CancelledError("The turn ended while its edit waited to land.")
    return AgentTimeoutError(
        f"The edit was still waiting to land after {deadline.seconds} s. Raise timeout=, or use "
        "fewer workers. With a cache, the next run lands it without asking again."
    )


@contextmanager
def _lock_file(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        yield descriptor
    finally:
        unlock(descriptor)
        os.close(descriptor)
