"""`thinkwell check`"""

import shutil
import subprocess
import sys
from importlib.util import find_spec

# Each checker's flag for the interpreter whose packages it should see.
_CHECKERS = {"mypy": "--python-executable", "pyright": "--pythonpath"}


def check(paths: list[str]) -> int:
    for name, flag in _CHECKERS.items():
        program = [sys.executable, "-m", name] if find_spec(name) else [shutil.which(name) or ""]
        if program[0]:
            return subprocess.call([*program, flag, sys.executable, *(paths or ["."])])
    print("No type checker is installed. Run `pip install mypy`, or pyright.", file=sys.stderr)
    return 2
