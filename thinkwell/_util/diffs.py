"""Shows a unified diff in colour."""

import re

from .terminal import printable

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


def diff_text(diff: str, *, in_colour: bool) -> str:
    return "\n".join(
        f"\x1b[{_COLOURS[kind]}m{line}\x1b[0m" if in_colour and kind else line
        for kind, line in _lines(diff)
    )


def diff_html(diff: str) -> str:
    import html

    spans = [
        f'<span class="{kind}">{html.escape(line) or " "}</span>' for kind, line in _lines(diff)
    ]
    return f'<pre class="tw-diff">{"".join(spans)}</pre>'


def _lines(diff: str) -> list[tuple[str, str]]:
    lines = printable(_BINARY.sub("Binary file\n", diff)).removesuffix("\n").split("\n")
    return [(_KINDS.get(line[:1], ""), line) for line in lines]
