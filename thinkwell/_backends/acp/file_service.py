"""Reads and writes files for an agent that has the client do so.

If the agent is in a sandbox then so is this work, which gives it the same limits and the same view.
"""

import errno
import os
from pathlib import Path

from thinkwell._runtime.programs import run_program
from thinkwell._util.json import Json

from .process_spec import ProcessSpec

_LIMIT = 16 * 2**20
_SECONDS = 30
_MISSING, _IRREGULAR = 44, 45
_READ = f"""[ -e "$0" ] || exit {_MISSING}; [ -f "$0" ] || exit {_IRREGULAR}
exec head -c {_LIMIT + 1} "$0"
"""
_WRITE = f"""[ ! -e "$0" ] || [ -f "$0" ] || exit {_IRREGULAR}; exec cat > "$0" """


def read_file(params: Json, spec: ProcessSpec) -> Json:
    path = _absolute(params["path"])
    if not spec.may_use("read"):
        raise PermissionError("Reading files is not allowed.")
    if spec.launcher:
        data = _in_sandbox(_READ, path, b"", spec)
    else:
        _refuse_irregular(path)
        with path.open("rb") as file:
            data = file.read(_LIMIT + 1)
    if len(data) > _LIMIT:
        raise OSError(f"{path} is larger than {_LIMIT >> 20} MiB.")
    lines = data.splitlines(keepends=True)[(params.get("line") or 1) - 1 :]
    return {"content": b"".join(lines[: params.get("limit")]).decode()}


def write_file(params: Json, spec: ProcessSpec) -> Json:
    path, content = _absolute(params["path"]), params["content"].encode()
    if spec.launcher:
        _in_sandbox(_WRITE, path, content, spec)
    else:
        _refuse_irregular(path)
        path.write_bytes(content)
    return {}


def _absolute(path: str) -> Path:
    if not os.path.isabs(path):  # It was judged from the session's folder, which is not ours.
        raise OSError(f"{path} is not an absolute path.")
    return Path(path)


def _refuse_irregular(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is not a regular file.")


def _in_sandbox(script: str, path: Path, input: bytes, spec: ProcessSpec) -> bytes:
    command = [*spec.launcher, "/bin/sh", "-c", script, str(path)]
    ran = run_program(command, input, {"PATH": spec.env.get("PATH", os.defpath)}, _SECONDS)
    if ran.returncode == _MISSING:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if ran.returncode == _IRREGULAR:
        raise OSError(f"{path} is not a regular file.")
    if ran.returncode:
        raise OSError(ran.stderr.decode(errors="replace").strip())
    return ran.stdout
