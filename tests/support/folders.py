"""Makes folders, edits them through the scripted agent, and reads them back."""

import os
import subprocess
from pathlib import Path

from .host import script


def write_files(folder, files):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def contents(folder, *, with_git=False):
    """For each file its bytes and whether it can be run, or a link's target."""
    found = {}
    for place, inner, names in os.walk(folder):
        inner[:] = [name for name in inner if with_git or name != ".git"]
        for path in (Path(place, name) for name in [*names, *inner]):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = path.read_bytes(), bool(path.stat().st_mode & 0o100)
    return found


def git(folder, *words, **options):
    settings = ["user.name=Test", "user.email=test@localhost", "protocol.file.allow=always"]
    command = ["git", "-C", folder, *(f for each in settings for f in ("-c", each)), *words]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout.decode()


def doing(*commands):
    """A prompt at which the scripted agent runs each shell command, and answers after each."""
    return script("; ".join(f"answer(shell({command!r}))" for command in commands))


def copies(temporary):
    return list(temporary.glob("thinkwell-edits-*/*/*"))
