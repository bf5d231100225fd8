"""Makes text and diffs safe and fit to show to a person, in a terminal or a notebook."""

import os
import re
import sys
from typing import TextIO

from thinkwell._errors import visible

_CONTROL_CHARACTERS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_HALF_CHARACTERS = re.compile(r"[\ud800-\udfff]")
DIFF_STYLE = """
.tw-diff span { display: block }
.tw-diff .added { background: #2a915033 }
.tw-diff .removed { background: #d9453b33 }
.tw-diff .hunk { color: #2a7fd4 }
.tw-diff .file { font-weight: 600 }
"""
_KINDS = {"+": "added", "-": "removed", "@": "hunk", "d": "file"}
_COLOURS = {"added": "32", "removed": "31", "hunk": "36", "file": "1"}
_BINARY = re.compile(r"^GIT binary patch\n.*?(?=^diff --git |\Z)", re.DOTALL | re.MULTILINE)


def printable(text: str) -> str:
    """Text that cannot drive a terminal, and that UTF-8 can encode."""
    return visible(_HALF_CHARACTERS.sub("\ufffd", _CONTROL_CHARACTERS.sub("", text)))


def checkbox(status: str) -> str:
    return {"completed": "[x]", "in_progress": "[>]"}.get(status, "[ ]")


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def is_seen_live(output: TextIO | None) -> bool:
    """Whether a person sees this output as it is written."""
    return output is not None and (output.isatty() or in_notebook())


def takes_colour(output: TextIO | None) -> bool:
    return is_seen_live(output) and not os.environ.get("NO_COLOR")


def diff_text(diff: str, *, in_colour: bool) -> str:
    return "\n".join(
        f"\x1b[{_COLOURS[kind]}m{line}\x1b[0m" if in_colour and kind else line
        for kind, line in _diff_lines(diff)
    )


def diff_html(diff: str) -> str:
    import html

    spans = [
        f'<span class="{kind}">{html.escape(line) or " "}</span>'
        for kind, line in _diff_lines(diff)
    ]
    return f'<pre class="tw-diff">{"".join(spans)}</pre>'


def _diff_lines(diff: str) -> list[tuple[str, str]]:
    """Nothing is stripped from a diff, since a reviewer must see all that it changes."""
    lines = visible(_BINARY.sub("Binary file\n", diff)).removesuffix("\n").split("\n")
    return [(_KINDS.get(line[:1], ""), line) for line in lines]
