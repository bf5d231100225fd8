"""The better sandbox: bubblewrap gives a process its own view of the files and of the network."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile

from thinkwell._errors import shorten
from thinkwell._runtime.programs import run_program

from .access import Access, Mode, Sandbox

#: Root keeps its rights over files and users, but not the one to change its own mounts.
_ROOT_KEEPS = "CHOWN DAC_OVERRIDE FOWNER KILL NET_BIND_SERVICE SETFCAP SETGID SETUID"
# bwrap stays beside its command and holds descriptors 0 to 2 open, so nobody would notice if the
# command closed them. The pipes therefore pass it by, under other numbers.
_PIPES_ASIDE = ["/bin/sh", "-c", 'exec "$@" 8<&0 9>&1 </dev/null >/dev/null', "sandbox"]
_PIPES_BACK = ["/bin/sh", "-c", 'exec "$@" <&8 >&9 8<&- 9>&-', "sandbox"]
_TRIAL_SECONDS = 20


class Bubblewrap(Sandbox):
    name = "bubblewrap"
    can_mount = can_cut_network = True

    def __init__(self, program: str, *, has_overlays: bool) -> None:
        self._program = program
        self.has_overlays = has_overlays

    def launcher(self, access: Access, cwd: str) -> list[str]:
        # Not --die-with-parent, which means the thread that started it.
        words = [self._program]
        if os.geteuid() == 0:
            words += ["--cap-drop", "ALL"]
            words += [word for cap in _ROOT_KEEPS.split() for word in ("--cap-add", f"CAP_{cap}")]
        if access.has_own_pids:
            words.append("--unshare-pid")
        if not access.has_network:
            words += ["--unshare-net", "--unshare-ipc"]
        for path, mode in access.from_the_top():
            source = access.mounts.get(path, path)
            words += self._root(mode, access) if path == "/" else self._mount(source, path, mode)
        return [*_PIPES_ASIDE, *words, "--chdir", cwd, "--", *_PIPES_BACK]

    def _root(self, mode: Mode, access: Access) -> list[str]:
        if mode == "hide":
            return ["--dev", "/dev", "--proc", "/proc"]
        if mode == "write":
            return ["--dev-bind", "/", "/", *(["--proc", "/proc"] if access.has_own_pids else [])]
        return ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]

    def _mount(self, source: str, path: str, mode: Mode) -> list[str]:
        if mode == "hide" and os.path.isfile(path):
            return ["--ro-bind", os.devnull, path]
        if mode == "hide":
            return ["--tmpfs", path] if os.path.isdir(path) else []
        if mode == "scratch" and self.has_overlays and os.path.isdir(source):
            return ["--overlay-src", source, "--tmp-overlay", path]
        return ["--bind-try" if mode == "write" else "--ro-bind-try", source, path]


def find() -> Bubblewrap | str:
    """It, or else why it cannot be had."""
    if sys.platform != "linux":
        return "it needs Linux"
    program = shutil.which("bwrap")
    return _try_out(os.path.abspath(program)) if program else "`bwrap` is not on PATH"


@functools.cache
def _try_out(program: str) -> Bubblewrap | str:
    """A system may forbid its namespaces, and overlays came with version 0.11."""
    with tempfile.TemporaryDirectory(prefix="thinkwell-") as folder:
        access = Access({"/": "read", folder: "scratch"}, has_network=False, has_own_pids=True)
        for has_overlays in (True, False):
            sandbox = Bubblewrap(program, has_overlays=has_overlays)
            command = [*sandbox.launcher(access, "/"), "/bin/sh", "-c", ":"]
            try:
                ran = run_program(command, b"", {}, _TRIAL_SECONDS)
            except subprocess.TimeoutExpired:
                return f"it did not start within {_TRIAL_SECONDS} s"
            if not ran.returncode:
                return sandbox
    said = shorten(ran.stderr.decode(errors="replace").strip()) or f"status {ran.returncode}"
    return f"it cannot start ({said})"
