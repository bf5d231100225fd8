"""Reads a command line without a shell."""

import os
import shlex
from collections.abc import Sequence
from typing import TypeAlias

Command: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def split_command(command: Command, *, windows: bool = os.name == "nt") -> list[str]:
    if isinstance(command, str):
        lexer = shlex.shlex(command, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        if windows:
            lexer.escape, lexer.quotes = "", '"'
        try:
            # A bare path may hold spaces, as under "Program Files".
            words = [command] if os.path.isfile(command) else list(lexer)
        except ValueError as error:
            raise ValueError(f"cmd cannot be split into words: {error}. Pass a list.") from None
    elif isinstance(command, os.PathLike):
        words = [os.fspath(command)]
    else:
        words = [os.fspath(word) for word in command]
    if not words:
        raise ValueError("cmd is empty. Give the program and its arguments.")
    return words
