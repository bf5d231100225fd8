"""`thinkwell run`"""

import builtins
import os
import sys
from pathlib import Path
from types import ModuleType, TracebackType

from thinkwell._errors import ThinkwellError


def run(script: str, arguments: list[str]) -> int:
    """An exception is left to end the interpreter, so that the exit status is Python's own."""
    sys.argv = [script, *arguments]
    sys.excepthook = _report
    module = module_for(script, "__main__")
    exec(compile(Path(script).read_bytes(), str(module.__file__), "exec"), vars(module))
    return 0


def module_for(script: str, name: str) -> ModuleType:
    """Unlike the module that `runpy` makes, this one is still there for threads and `atexit`."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(__file__=os.path.abspath(script), __builtins__=builtins)
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    return module


def _report(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    if isinstance(error, ThinkwellError):
        print(f"{kind.__name__}: {error}", file=sys.stderr)
        return
    while frames and frames.tb_frame.f_globals is not vars(sys.modules["__main__"]):
        frames = frames.tb_next
    sys.__excepthook__(kind, error.with_traceback(frames), frames)
