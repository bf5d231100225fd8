"""Tells whether a person is watching, and where."""

import sys
from typing import TextIO


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def is_watched(output: TextIO | None) -> bool:
    """Whether a person sees this output as it is written."""
    return output is not None and (output.isatty() or in_notebook())
