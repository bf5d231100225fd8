"""Splits a stream of bytes into lines of bounded size."""

from collections.abc import Iterable, Iterator

LINE_LIMIT = 128 * 2**20


class LineTooLong(Exception):
    pass


def split_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Yield each line without its LF. A last line needs none."""
    partial = bytearray()
    for chunk in chunks:
        complete, newline, rest = chunk.rpartition(b"\n")
        if newline:
            partial += complete
            yield from partial.decode(errors="replace").split("\n")
            partial.clear()
        partial += rest
        if len(partial) > LINE_LIMIT:
            raise LineTooLong
    if partial:
        yield partial.decode(errors="replace")
