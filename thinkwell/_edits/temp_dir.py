"""The temporary folder in which one agent's copies are made.

Its owner keeps it locked, and so does a forked child. The system lets go of that lock however they
end, so any such folder that is not locked can be removed.
"""

import os
import re
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import Literal

from thinkwell._runtime import forking
from thinkwell._runtime.file_locks import try_lock
from thinkwell._runtime.threads import new_lock

_PREFIX = "thinkwell-edits-"
_ROOT = re.compile(rf"/{_PREFIX}\w{{8}}/((copies|private)/|$)")


class EditTempDir:
    """An agent writes in one of `copies`. What our own git reads is kept in `private`."""

    def __init__(self, own_files: Set[str]) -> None:
        """`own_files` are the agent's cache and log, which change with every run."""
        self.own_files = {*own_files}
        self._root: Path | None = None
        self._held: list[int] = []
        self._lock = new_lock()
        forking.watch(self)

    def folder(self, part: Literal["copies", "private"]) -> Path:
        with self._lock:
            # A cleaner of /tmp may have taken it, or a sweep in the moment before it was locked.
            while not (self._root and self._root.is_dir()):
                self._root = self._make_root()
            (self._root / part).mkdir(exist_ok=True)
            return self._root / part

    @property
    def root(self) -> Path:
        return self.folder("copies").parent

    def new_place(self, part: Literal["copies", "private"]) -> Path:
        """A path that nothing has yet, so that its removal can be arranged before it exists."""
        return self.folder(part) / os.urandom(6).hex()

    def is_ours(self, path: str, top: str) -> bool:
        """Whether it is the cache or the log, or is in this or another such folder."""
        return path in self.own_files or _ROOT.search(path, len(top)) is not None

    def close(self) -> None:
        while self._held:
            os.close(self._held.pop())
        if self._root:
            _remove_if_unlocked(self._root)

    def after_fork(self) -> None:
        self._lock = new_lock()

    def _make_root(self) -> Path | None:
        import tempfile

        for abandoned in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            _remove_if_unlocked(abandoned)
        root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        with suppress(FileNotFoundError):
            self._held.append(descriptor := os.open(root, os.O_RDONLY))
            return root if try_lock(descriptor) else None
        return None


def remove_folder(path: Path) -> None:
    import shutil

    shutil.rmtree(path, ignore_errors=True)
    if path.is_dir() and not path.is_symlink():  # Tools leave folders that are read-only.
        with suppress(OSError):
            path.chmod(0o700)
            for inner in path.iterdir():
                remove_folder(inner)
        shutil.rmtree(path, ignore_errors=True)


def _remove_if_unlocked(root: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(descriptor).st_uid == os.getuid() and try_lock(descriptor):
                remove_folder(root)
        finally:
            os.close(descriptor)
