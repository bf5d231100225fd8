"""A file with one run on each line, which threads and processes can share."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from thinkwell._runtime.file_locks import unlock, wait_for_lock
from thinkwell._runtime.threads import Deadline
from thinkwell._util.json import Json, dig

from .run import FORMAT_VERSION, Run

#: Appending is not atomic on Windows, so a line without the lock could overwrite another.
_NEEDS_LOCK = os.name == "nt"
_LOCKED_SECONDS = 30 if _NEEDS_LOCK else 1


class LogFile:
    """It is opened for each line, so nothing is carried over a fork, and it can be rotated."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise ValueError(f"The log {self._path} is not a file in a folder that exists.")

    def __call__(self, run: Run[Any]) -> None:
        line = json.dumps(run._line, ensure_ascii=False).translate(_LINE_BREAKS)
        data = line.encode(errors="backslashreplace") + b"\n"
        with open(self._path, "a+b", 0, opener=open_privately) as file:
            # The lock also keeps a line in progress from seeming cut off.
            if not wait_for_lock(file.fileno(), Deadline(_LOCKED_SECONDS)) and _NEEDS_LOCK:
                raise TimeoutError(f"{self._path} stays locked. End the program that holds it.")
            try:
                if file.seekable() and (size := file.seek(0, os.SEEK_END)):
                    file.seek(size - 1)
                    # After a writer was killed in mid-line, keep this line apart from that one.
                    data = data if file.read(1) == b"\n" else b"\n" + data
                while data:
                    data = data[file.write(data) :]
            finally:
                unlock(file.fileno())


#: Some readers take these for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def open_privately(path: str, flags: int) -> int:
    """Prompts may be private, so a new file is the owner's alone."""
    return os.open(path, flags, 0o600)


def read_log(path: str, skip: Callable[[int, str], object]) -> Iterator[tuple[int, Json]]:
    """Each run with its line's number. `skip` is told of each other line that is not blank."""
    with open(path, encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for number, text in enumerate(file, 1):
            try:
                if text.strip():
                    yield number, _checked(json.loads(text))
            except json.JSONDecodeError:
                skip(number, "it is not a whole line of JSON in UTF-8")
            except (ValueError, RecursionError) as error:
                skip(number, str(error))


_SHAPE = {"prompt": str, "started": str, "seconds": int | float, "usage": dict, "events": list}


def _checked(line: Any) -> Json:
    version = dig(line, "format")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(f"it has format {version}, which needs a newer Thinkwell")
    if version != FORMAT_VERSION or not all(isinstance(line.get(k), t) for k, t in _SHAPE.items()):
        raise ValueError("it is not a run")
    checked: Json = line
    return checked
