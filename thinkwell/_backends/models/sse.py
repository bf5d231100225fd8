"""Reads server-sent events."""

from collections.abc import Iterable, Iterator

from thinkwell._util.lines import LINE_LIMIT, LineTooLong, split_lines


def event_data(chunks: Iterable[bytes]) -> Iterator[str]:
    """Yield each event's data. Every API repeats the event's name there."""
    data: list[str] = []
    size = 0
    for line in split_lines(_with_plain_newlines(chunks)):
        if not line:
            if data:
                yield "\n".join(data)
            data, size = [], 0
        elif line.startswith(("data:", "\ufeffdata:")):
            data.append(line.partition(":")[2].removeprefix(" "))
            size += len(line) + 64  # Many short lines take more room than their text.
            if size > LINE_LIMIT:
                raise LineTooLong
    if data:  # Some servers leave out the last blank line. A cut event fails to parse.
        yield "\n".join(data)


def _with_plain_newlines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    follows_cr = False
    for chunk in filter(None, chunks):
        rest = chunk.removeprefix(b"\n") if follows_cr else chunk
        follows_cr = chunk.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
