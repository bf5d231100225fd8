"""Tells whether a person is watching and where, and makes text safe to show them."""

import os
import re
import sys
from typing import TextIO

_CONTROL_CHARACTERS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_HALF_CHARACTERS = re.compile(r"[\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that cannot drive a terminal, and that UTF-8 can encode."""
    return _HALF_CHARACTERS.sub("\ufffd", _CONTROL_CHARACTERS.sub("", text))


def checkbox(status: str) -> str:
    return {"completed": "[x]", "in_progress": "[>]"}.get(status, "[ ]")


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def is_watched(output: TextIO | None) -> bool:
    """Whether a person sees this output as it is written."""
    return output is not None and (output.isatty() or in_notebook())


def takes_colour(output: TextIO | None) -> bool:
    return is_watched(output) and not os.environ.get("NO_COLOR")
