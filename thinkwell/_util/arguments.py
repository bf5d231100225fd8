"""Checks of arguments, whose errors name the cure."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def is_missing(value: object) -> bool:
    """Whether it is what a table holds in an empty cell."""
    kind = type(value).__name__
    if kind.startswith(("float", "datetime64", "timedelta64", "Decimal")):
        return str(value).lower() in ("nan", "nat")
    return kind in ("NoneType", "NAType", "NaTType")


def pandas_index(rows: Any) -> Any:
    return rows.index if hasattr(rows, "iloc") else None


def check_text(name: str, text: str) -> str:
    if not isinstance(text, str):
        if is_missing(text):
            raise TypeError(
                f"{name} takes a string, and got {text!r}, as from a cell that is empty. Skip such "
                'rows, or fill them in first, as with fillna("").'
            )
        raise TypeError(
            f"{name} takes a string, not a {type(text).__name__}. "
            "Convert it first, with str(), json.dumps() or bytes.decode()."
        )
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{name} got text with a lone surrogate at index {error.start}, which no agent can "
            'read. Decode its source with the right encoding, or with errors="replace".'
        ) from None
    return text


def check_seconds(name: str, seconds: float | None, for_none: str = "no limit") -> None:
    if seconds is None:
        return
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{name} must be a number of seconds, or None. Got {seconds!r}.")
    if math.isnan(seconds) or seconds <= 0:
        raise ValueError(
            f"{name} must be above 0 seconds, or None for {for_none}. Got {seconds!r}."
        )


def check_count(name: str, count: int, least: int) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or count < least:
        raise ValueError(f"{name} must be a whole number, {least} or more. Got {count!r}.")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}. Got {value!r}.")


def check_env(name: str, value: object) -> None:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} takes a dict of variables and their values.")
    for variable, text in value.items():
        if not isinstance(text, str | None):
            raise TypeError(f"{name}[{variable!r}] must be a string, or None to remove it.")


def check_paths(
    name: str, paths: Iterable[str | os.PathLike[str]], *, takes_files: bool = False
) -> list[str]:
    """Return their real paths, which a later change of directory does not affect."""
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        raise TypeError(f'{name} takes a list of folders, such as ["."] or []. Got {paths!r}.')
    real = []
    for path in map(os.path.expanduser, paths):
        if not (os.path.exists(path) if takes_files else os.path.isdir(path)):
            fault = "does not exist" if takes_files else "is not a folder"
            raise ValueError(f"{name} has {path!r}, which {fault}. Create it, or name another.")
        real.append(os.path.realpath(path))
    return real


def check_keys(name: str, value: object, shape: Any) -> None:
    """Check that `value` has the keys of the TypedDict `shape`, so no typo is passed over."""
    known = shape.__annotations__
    if not isinstance(value, Mapping):
        raise TypeError(
            f"{name} must be a dict with keys among: {', '.join(known)}. Got {value!r}."
        )
    if unknown := [key for key in value if key not in known]:
        raise TypeError(f"{name} does not take {unknown[0]!r}. It takes: {', '.join(known)}.")
    if missing := shape.__required_keys__ - value.keys():
        raise TypeError(f"{name} needs the key {min(missing)!r}.")


def check_headers(headers: object) -> dict[str, str] | None:
    """No message shows a value, which may be a key."""
    if not isinstance(headers, Mapping | None):
        raise TypeError("headers takes a dict of names and values.")
    for name, value in (headers or {}).items():
        if not (isinstance(name, str) and re.fullmatch(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+", name)):
            raise ValueError(
                "A header's name takes only letters, digits and marks such as - and _."
            )
        if name.lower() in ("content-length", "transfer-encoding"):
            raise ValueError(f"Thinkwell sets the header {name} itself. Leave it out.")
        if not (isinstance(value, str) and re.fullmatch(r"[ -~\t]*", value.strip())):
            raise ValueError(f"The header {name} needs one line of ASCII text as its value.")
    return {name: value.strip() for name, value in headers.items()} if headers else None
