"""Runs the `git` program."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from thinkwell._errors import EditError, UnsupportedError, shorten
from thinkwell._runtime.host import environment_for_children
from thinkwell._runtime.programs import run_program

_SECONDS = 300
_USERS_VARIABLES = ("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_LFS_", "GIT_SSH")
_WITHOUT_HOOKS = "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}"
_WITHOUT_SETTINGS = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "HOME": os.devnull,
    "XDG_CONFIG_HOME": os.devnull,
}


def run_git(
    folder: str | Path,
    *words: str | Path,
    input: bytes = b"",
    with_users_settings: bool = False,
    index: Path | None = None,
) -> "subprocess.CompletedProcess[bytes]":
    # Inside a hook, variables such as GIT_INDEX_FILE would point it at the user's repository.
    env = environment_for_children()
    env = {k: v for k, v in env.items() if k[:4] != "GIT_" or k.startswith(_USERS_VARIABLES)}
    if not with_users_settings:
        env = {k: v for k, v in env.items() if k[:4] != "GIT_"} | _WITHOUT_SETTINGS
    env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    # Or glibc gives memory back to the system after each file, which doubles the time.
    env.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**24))
    command = ["git", "-C", folder, *_WITHOUT_HOOKS, *words]
    try:
        return run_program(command, input, env, _SECONDS)
    except subprocess.TimeoutExpired:
        raise EditError(f"git took over {_SECONDS} s in {folder}. Edit a smaller folder.") from None
    except FileNotFoundError:
        raise UnsupportedError("edit() needs the git program. Install it, on PATH.") from None


def output_of(ran: "subprocess.CompletedProcess[bytes]") -> bytes:
    if ran.returncode:
        said = shorten(ran.stderr.decode(errors="replace").strip(), 2000)
        raise EditError(f"git failed in {ran.args[2]}: {said}\nMend that, and try again.")
    return ran.stdout


def split_names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def join_names(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))
