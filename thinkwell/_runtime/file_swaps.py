"""Replaces a file so that it is never missing, and so that what it held can be looked at after."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HERE, _EXCHANGE = -100, 2  # Linux's AT_FDCWD, and the flag on both systems.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def swap(spare: Path, path: Path) -> None:
    """Give each the other's name: at once where the disk can, and else in three steps."""
    import ctypes

    system, failure = ctypes.CDLL(None, use_errno=True), errno.ENOSYS
    if exchange := getattr(system, "renameat2", None):
        failure = (
            exchange(_HERE, bytes(spare), _HERE, bytes(path), _EXCHANGE) and ctypes.get_errno()
        )
    elif exchange := getattr(system, "renamex_np", None):
        failure = exchange(bytes(spare), bytes(path), _EXCHANGE) and ctypes.get_errno()
    if failure in _UNSUPPORTED:
        try:
            os.link(path, aside := f"{spare}.old", follow_symlinks=False)
        except OSError:
            shutil.copy2(path, aside, follow_symlinks=False)
        os.replace(spare, path)
        os.replace(aside, spare)
    elif failure:
        raise OSError(failure, os.strerror(failure), str(path))


def rename_if_free(source: Path, target: Path) -> None:
    """Raise `FileExistsError` if there is such a file."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # Not every disk has hard links.
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None
        os.rename(source, target)
    else:
        source.unlink()


def is_open_for_writing(path: Path) -> bool:
    """In any process. Only Linux tells, by refusing a lease."""
    if sys.platform == "linux":
        import fcntl
        import signal

        with suppress(OSError), _opened(path) as descriptor:
            # A writer that comes during the lease sets off a signal, and this one is harmless.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return not _is_remote(path)
            is_broken = fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            return is_broken
    return False


def _is_remote(path: Path) -> bool:
    """A network's disk may refuse a lease on any file, even on one that nobody else has seen."""
    import fcntl

    probe = path.with_name(f"{path.name}.probe")
    try:
        probe.touch()
        with _opened(probe) as descriptor:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    finally:
        probe.unlink(missing_ok=True)
    return False


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
