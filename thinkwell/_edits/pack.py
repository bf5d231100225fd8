"""Stores files in a git pack, uncompressed.

Git can do that too, but takes five times as long, and its time grows with the square of their
number. gitformat-pack(5) has the layout. The index is of version 1, which needs no checksums.
"""

import hashlib
import itertools
import os
import stat
import struct
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from thinkwell._errors import EditError

from .changes import LINK, PLAIN, PROGRAM, Blob

_CHUNK = 2**20
#: The index has four bytes for where an object starts.
_FULL = 2**31
_BLOB = 3


def store_files(top: Path, names: Iterable[str], packs: Path) -> dict[str, Blob]:
    """A name that is missing, or is neither a file nor a link, is left out."""
    stored, due = {}, list(names)
    while due:
        with open(packs / f"tmp_{os.urandom(6).hex()}", "w+b", _CHUNK) as file:
            pack = _Pack(file)
            while due and pack.size < _FULL:
                name = due.pop()
                if blob := _store(f"{top}/{name}", pack):
                    stored[name] = blob
            pack.finish()
    return stored


def _store(path: str, pack: "_Pack") -> Blob | None:
    opened: list[int] = []
    try:
        # In one step, since Ctrl-C could land between a call and the assignment of its result.
        opened.extend(map(os.open, [path], [os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK]))
        return _store_open_file(opened[0], path, pack)
    except OSError as error:
        if opened:
            raise
        if os.path.islink(path):
            target = os.readlink(os.fsencode(path))
            return Blob(LINK, pack.add(len(target), [target]))
        if not os.path.isfile(path):
            return None
        raise EditError(f"{path} cannot be read: {error}. Allow that, or ignore it.") from None
    finally:
        if opened:
            os.close(opened[0])


def _store_open_file(descriptor: int, path: str, pack: "_Pack") -> Blob | None:
    found = os.fstat(descriptor)
    if not stat.S_ISREG(found.st_mode):
        return None
    mode = PROGRAM if found.st_mode & stat.S_IXUSR else PLAIN
    if found.st_size < _CHUNK:
        data = os.read(descriptor, found.st_size)
        return Blob(mode, pack.add(len(data), [data]))
    return Blob(mode, pack.add(found.st_size, _chunks(descriptor, found.st_size, path)))


def _chunks(descriptor: int, size: int, path: str) -> Iterator[bytes]:
    while size:
        if not (chunk := os.read(descriptor, min(size, _CHUNK))):
            raise EditError(f"{path} shrank while it was being copied. Try again.")
        size -= len(chunk)
        yield chunk


class _Pack:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[bytes, int] = {}
        self.size = file.write(bytes(12))  # For the header, which has their number.

    def add(self, size: int, chunks: Iterable[bytes]) -> str:
        """Return the blob's id."""
        write, start = self._file.write, self.size
        hash, checksum = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False), 1
        self.size += write(_entry_header(size) + b"\x78\x01")
        for chunk in chunks:  # As zlib's "stored" blocks. Setting up a compressor takes far longer.
            hash.update(chunk)
            checksum = zlib.adler32(chunk, checksum)
            for at in range(0, len(chunk), 0xFFFF):
                block = chunk[at : at + 0xFFFF]
                self.size += write(struct.pack("<xHH", len(block), len(block) ^ 0xFFFF) + block)
        self.size += write(b"\x01\x00\x00\xff\xff" + checksum.to_bytes(4, "big"))
        if self._offsets.setdefault(hash.digest(), start) != start:  # It has that already.
            self.size = self._file.seek(start)
        return hash.hexdigest()

    def finish(self) -> None:
        file, ids = self._file, sorted(self._offsets)
        file.truncate()
        file.seek(0)
        file.write(struct.pack(">4sII", b"PACK", 2, len(ids)))
        file.seek(0)
        whole = hashlib.sha1(usedforsecurity=False)
        for chunk in iter(partial(file.read, _CHUNK), b""):
            whole.update(chunk)
        file.write(whole.digest())
        file.flush()

        counts = [0] * 256
        for id in ids:
            counts[id[0]] += 1
        rows = [self._offsets[id].to_bytes(4, "big") + id for id in ids]
        index = b"".join(
            [struct.pack(">256I", *itertools.accumulate(counts)), *rows, whole.digest()]
        )
        draft = Path(file.name)
        name = f"pack-{whole.hexdigest()}"
        draft.replace(draft.with_name(f"{name}.pack"))
        # Git finds a pack by its index, so that comes last, and whole.
        draft.write_bytes(index + hashlib.sha1(index, usedforsecurity=False).digest())
        draft.replace(draft.with_name(f"{name}.idx"))


def _entry_header(size: int) -> bytes:
    """The type and four bits of the size, and then seven bits a byte. A high bit means more."""
    header, size = bytearray([_BLOB << 4 | size & 15]), size >> 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)
