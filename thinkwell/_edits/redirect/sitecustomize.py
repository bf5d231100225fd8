"""Python runs this as it starts. It makes an import of the original's code get the copy's.

An editable install names the original folder, in `sys.path` or in a finder of its own. This runs
in the user's Python, which may be an old one, and does not import Thinkwell.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_ORIGINAL = os.path.join(os.environ.get("THINKWELL_ORIGINAL", os.devnull), "")
_COPY = os.path.join(os.environ.get("THINKWELL_COPY", os.devnull), "")
# What is installed in an environment inside the folder is no part of the project.
_INSTALLED = tuple(
    os.path.join(os.path.realpath(prefix), "lib", "") for prefix in (sys.prefix, sys.base_prefix)
)


def _in_copy(path: str) -> str:
    real = os.path.join(os.path.realpath(path), "")
    if not real.startswith(_ORIGINAL) or real.startswith((_COPY, *_INSTALLED)):
        return path
    return os.path.normpath(_COPY + real[len(_ORIGINAL) :])


class _Redirect:
    def find_spec(self, name: str, *where: "Any") -> "ModuleSpec | None":
        others = [each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, *where) for finder in others)), None)
        if not (spec and spec.origin and spec.has_location) or _in_copy(spec.origin) == spec.origin:
            return spec
        if not os.path.exists(_in_copy(spec.origin)):
            problem = f"No module named {name!r} in the edited copy. Only the original has it."
            raise ModuleNotFoundError(problem, name=name)
        return spec_from_file_location(name, _in_copy(spec.origin))


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [_in_copy(entry) for entry in sys.path if entry != here]
    sys.meta_path.insert(0, _Redirect())
    shadowed = PathFinder.find_spec("sitecustomize")
    if shadowed and shadowed.loader:
        shadowed.loader.exec_module(module_from_spec(shadowed))


if __name__ == "sitecustomize":
    _start()
