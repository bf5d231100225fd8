"""The files in a skill's folder."""

import functools
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

FILE_LIMIT = 2**20
# The coarsest file systems keep times to two seconds.
_CLOCK_TICK = 2


class Unreadable(Exception):
    """A file of a skill cannot be given to an agent. The message says why."""


def read_text(path: Path) -> str:
    try:
        if not path.is_file():  # Opening a named pipe would hang.
            raise Unreadable("there is no such file")
        if path.stat().st_size > FILE_LIMIT:
            raise Unreadable(f"it is larger than {FILE_LIMIT >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Unreadable("it is binary, or text that is not saved as UTF-8") from None
    except OSError as error:
        raise Unreadable(error.strerror) from None
    if "\0" in text:
        raise Unreadable("it is binary, or text that is not saved as UTF-8")
    return text


def list_files(folder: Path) -> Iterator[str]:
    """The relative paths of a skill's files, without hidden ones."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        for name in sorted(files):
            path = Path(parent, name).relative_to(folder).as_posix()
            if name[0] != "." and path != "SKILL.md" and inside(folder, path):
                yield path


def inside(folder: Path, path: str) -> Path | None:
    """The file at this path, unless it or a link leads out of the folder."""
    try:
        file = (folder / path).resolve(strict=True)
    except (OSError, RuntimeError):  # Missing, or a loop of links.
        file = Path(os.path.normpath(folder / path))
        return file if file.is_relative_to(folder) and not os.path.exists(file) else None
    return file if file.is_relative_to(folder) else None


def file_digests(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file that an agent can read. An unchanged file is not read again."""
    digests = {}
    for name in list_files(folder):
        with suppress(Unreadable, OSError):
            status = (path := folder / name).stat()
            # A second change within one tick of the clock would leave the times as they are.
            is_settled = time.time() - status.st_ctime > _CLOCK_TICK
            digest = _digest if is_settled else _digest.__wrapped__
            digests[name] = digest(path, (status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
    return digests


@functools.lru_cache(4096)
def _digest(path: Path, version: tuple[int, int, int]) -> str:
    import hashlib  # Slow to import, and needed only with a cache.

    return hashlib.sha256(read_text(path).encode()).hexdigest()
