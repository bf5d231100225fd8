"""Installs a Windows Python from conda-forge, and runs it under wine."""

import os
import subprocess
import sys
from contextlib import contextmanager

from .host import ROOT
from .installing import install_once

# Wine 8 lacks what newer Rust extensions call, and what `platform` calls from Python 3.12 on.
PYTHON = "3.11"
PACKAGES = """
    jsonschema typing-extensions rpds-py==0.18.0 pydantic==2.6.4 attrs pandas tzdata pillow
    pytest pytest-timeout pytest-xdist colorama
""".split()  # noqa: SIM905


def install(prefix, env):
    """Return the path of `python.exe`."""
    packages = prefix / "Lib/site-packages"

    def download():
        create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        create += ["--platform", "win-64", "--prefix", prefix, f"python={PYTHON}"]
        subprocess.run(create, env=env | {"CONDA_OVERRIDE_WIN": "10"}, check=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", packages]
        pip += ["--platform", "win_amd64", "--python-version", PYTHON, "--only-binary", ":all:"]
        subprocess.run([*pip, *PACKAGES], env=env, check=True)

    install_once(prefix.with_suffix(".installed"), " ".join([PYTHON, *PACKAGES]), download)
    (packages / "thinkwell.pth").write_text(f"Z:{ROOT}")
    return prefix / "python.exe"


@contextmanager
def running(python, drive):
    """Yield a function that runs it, and gives its status and output. Drive C is in `drive`."""
    # Without mscoree and mshtml it downloads nothing. NumPy needs conda's own ucrtbase.
    overrides = "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b"
    env = os.environ | {
        "WINEPREFIX": str(drive),
        "WINEDLLOVERRIDES": overrides,
        "WINEDEBUG": "-all",
    }

    def run(*arguments):
        command = ["wine", python, *arguments]
        ran = subprocess.run(command, cwd=ROOT, env=env, input=b"", capture_output=True)
        print(said := (ran.stdout + ran.stderr).decode(errors="replace"))
        return ran.returncode, said

    try:
        yield run
    finally:
        subprocess.run(["wineserver", "--kill"], env=env)
