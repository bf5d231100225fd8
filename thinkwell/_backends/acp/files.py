"""Reads and writes files for an agent that asks the client to, as ACP's `fs/` methods."""

import subprocess
from pathlib import Path

from thinkwell._util.json import Json

from .start import Start

_SIZE_LIMIT = 16 * 2**20
_PATIENCE = 30


def read_file(params: Json, start: Start) -> Json:
    path = Path(params["path"])
    if not start.may_use("read"):
        raise PermissionError("Reading files is not allowed.")
    if path.stat().st_size > _SIZE_LIMIT or not path.is_file():
        raise OSError(f"{path} is not a regular file of at most {_SIZE_LIMIT >> 20} MiB.")
    lines = path.read_bytes().splitlines(keepends=True)[(params.get("line") or 1) - 1 :]
    return {"content": b"".join(lines[: params.get("limit")]).decode()}


def write_file(params: Json, start: Start) -> Json:
    path, content = Path(params["path"]), params["content"].encode()
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is not a regular file.")
    if not start.launcher:
        path.write_bytes(content)
        return {}
    # The kernel must limit this write as it does the agent's own.
    command = [*start.launcher, "/bin/sh", "-c", 'exec /bin/cat > "$0"', str(path)]
    ran = subprocess.run(command, input=content, capture_output=True, timeout=_PATIENCE)
    if ran.returncode:
        raise OSError(ran.stderr.decode(errors="replace").strip())
    return {}
