"""Reads the settings that an agent finds in the folder where it works, and in the user's home."""

import functools
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from thinkwell._errors import UnsupportedError, per_item
from thinkwell._util.json import Json, dig, parse

from .process_spec import ProcessSpec

log = logging.getLogger("thinkwell")

_SIZE_LIMIT = 16 * 2**20
_STRING = r'"(?:\\.|[^"\\])*"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])", re.DOTALL)


def repository_top(here: Path) -> Path:
    """A folder that is in no repository is its own top."""
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def files(spec: ProcessSpec, cwd: str, *patterns: str) -> Iterator[Path]:
    """The checkout's files that match, in `cwd` and above it as far as its repository's top."""
    here = Path(cwd).resolve()
    above = [here, *here.parents]
    for folder in above[: above.index(repository_top(here)) + 1]:
        if folder != spec.path("~").resolve():  # What is there is the user's own.
            yield from (path for each in patterns for path in folder.glob(each) if path.is_file())


def text_in(path: Path) -> str:
    """A file's text, which is empty if there is no such file."""
    try:
        if not path.is_file():
            return ""
        if path.stat().st_size > _SIZE_LIMIT:
            raise ValueError(f"it is larger than {_SIZE_LIMIT >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None


def settings_in(path: Path) -> Json:
    """A file of JSON, which may have comments and trailing commas."""
    text = _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text_in(path)))
    try:
        if not isinstance(settings := parse(text.strip() or "{}"), dict):
            raise ValueError("it is not a JSON object")
    except ValueError as error:
        raise _unreadable(path, error) from None
    return settings


def strings_at(settings: Json, *keys: str) -> list[str]:
    """The strings in a list, or the keys of an object."""
    found = dig(settings, *keys)
    return (
        [each for each in found if isinstance(each, str)] if isinstance(found, list | dict) else []
    )


def unstoppable(agent: str, path: Path, spec: ProcessSpec) -> UnsupportedError:
    """The error for a checkout whose commands the agent cannot be kept from running."""
    return per_item(
        UnsupportedError(
            f"{agent} would run the commands in {path} without asking, and cannot be told not to. "
            f"If you trust them, pass permissions= a set that has 'execute', not {spec.policy!r}. "
            "Otherwise work in a copy without that file, or use another agent."
        )
    )


@functools.lru_cache(100)  # Once is enough for a batch.
def warn_of_unused(path: Path, what: str) -> None:
    log.warning(
        "The agent does not get %s in %s, which could run commands. To keep that, move it to your "
        "own settings, or pass permissions= a set that has 'execute'.",
        *(what, path),
    )


def _unreadable(path: Path, cause: Exception) -> UnsupportedError:
    problem = f"The agent's rules in {path} cannot be read, and so cannot be kept: {cause}."
    return per_item(UnsupportedError(f"{problem} Mend the file, and save it as UTF-8."))
