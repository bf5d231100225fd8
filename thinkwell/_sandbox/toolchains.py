"""What a confined program needs in order to run: its toolchains' folders, and their variables."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from .access import home_folder, is_within

_SYSTEM = """
    /bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec
    /usr/share /nix/store /sys/devices/system/cpu /sys/fs/cgroup /etc/alternatives /etc/ld.so.cache
    /etc/localtime /etc/passwd /etc/hosts /etc/resolv.conf /etc/nsswitch.conf /etc/ca-certificates
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/tls/certs
"""
#: Enough to start a program and to reach a server, and none of the system's other settings.
SYSTEM = _SYSTEM.split()
_VARIABLE = re.compile(
    r"""
    PATH | HOME | USER | LOGNAME | SHELL | LANG | LANGUAGE | LC_\w+ | TZ | CC | CXX
    | (LD_LIBRARY|LIBRARY|PKG_CONFIG|NODE|GEM)_PATH | (C|CXX|CPP|LD)FLAGS | (PYTHON|GO|CLASS)PATH
    | VIRTUAL_ENV | CONDA_PREFIX | (PY|RB)ENV_(ROOT|VERSION) | (GO|SDK|DOTNET_)ROOT | NVM_DIR
    | (JAVA|CARGO|RUSTUP|GEM|VOLTA)_HOME | RUSTUP_TOOLCHAIN
    """,
    re.VERBOSE,
)
#: Where an installation keeps what its programs need. The rest may be a project, or private data.
_BESIDE_PROGRAMS = """
    lib lib64 libexec include share pkg conf release version versions installs plugins pyenv.d
"""
_SPECIAL = {".local": "lib", ".cargo": "registry git ../.rustup", "node_modules": "."}
_WHOLE_IF_IT_HAS = ("pyvenv.cfg", "conda-meta", "go.env")
_MOST_LINKS = 10


def toolchain_variables(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if _VARIABLE.fullmatch(name)}


def toolchain_paths(env: Mapping[str, str], words: Iterable[str] = ()) -> list[str]:
    """The installations that PATH, the running Python and a command name, and its other files."""
    home = home_folder(env)
    programs = [sys.executable, *filter(os.path.isfile, filter(os.path.isabs, words))]
    found = {sys.prefix, sys.base_prefix}
    for folder in filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep)):
        if not is_within(folder, *SYSTEM):
            found.update(_installation(Path(folder), home))
            with suppress(OSError), os.scandir(folder) as entries:
                programs += [entry.path for entry in entries if entry.is_symlink()]
    # pipx, uv, npm and every virtual environment link to programs that are kept elsewhere.
    for program in {hop for each in programs for hop in _links_from(each)}:
        found.add(program)
        if "node_modules" in program:
            found.add("".join(program.partition("node_modules")[:2]))
        elif Path(program).parent.name == "bin":
            found.update(_installation(Path(program).parent, home))
    spellings = {spelling for path in found for spelling in (path, os.path.realpath(path))}
    return _outermost(path for path in spellings if not is_within(home, os.path.realpath(path)))


def _installation(programs: Path, home: str) -> list[str]:
    above = programs.parent
    if programs.name not in ("bin", "shims", ".bin") or is_within(home, str(above)):
        return [str(programs)]
    if any(os.path.exists(above / mark) for mark in _WHOLE_IF_IT_HAS):
        return [str(above)]
    beside = _SPECIAL.get(above.name, _BESIDE_PROGRAMS).split()
    return [str(programs), *(os.path.normpath(above / name) for name in beside)]


def _links_from(path: str) -> Iterator[str]:
    for _ in range(_MOST_LINKS):
        yield path
        if not os.path.islink(path):
            return
        folder = os.path.realpath(os.path.dirname(path))
        path = os.path.normpath(os.path.join(folder, os.readlink(path)))


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(filter(os.path.exists, map(os.path.normpath, paths)), key=Path):
        if not (kept and is_within(path, kept[-1])):
            kept.append(path)
    return kept
