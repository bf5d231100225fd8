"""What a tool call did, as text: its diffs, and what its command printed."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from thinkwell._util.json import Json, dig

#: Above this many lines, finding the fewest changes could take minutes.
_MOST_LINES_COMPARED = 3000
_CONTEXT = 3


def text_of(content: Any) -> str:
    """A content block as text. What has none is named, so that it does not vanish."""
    text = content.get("text")
    if isinstance(text, str):
        return text
    if content["type"] == "content":
        return text_of(content["content"])
    if content["type"] == "diff" and isinstance(content.get("newText"), str):
        return "".join(_diff(str(content.get("path")), content.get("oldText"), content["newText"]))
    where = content.get("path") or content.get("uri") or dig(content, "resource", "uri")
    return f"[{content['type']}: {where}]" if where else f"[{content['type']}]"


class Output:
    """What one call has shown. Agents repeat themselves, so each text is taken only once."""

    def __init__(self) -> None:
        self._new: list[str] = []
        #: The last one of each file.
        self._diffs: dict[str, str] = {}
        self._last_text = ""
        self._printed: list[str] = []

    def learn(self, update: Json) -> None:
        self.learn_diffs(update)
        blocks = [each for each in _blocks(update) if each.get("type") not in ("diff", "terminal")]
        if (text := "\n".join(map(text_of, blocks))) not in ("", self._last_text):
            self._new.append(text)
            self._last_text = text
        for key in ("terminal_output_delta", "terminal_output"):
            if isinstance(piece := dig(update, "_meta", key, "data"), str):
                self._printed.append(piece)

    def learn_diffs(self, report: Json) -> None:
        # A file that changed in several places may have a block for each.
        by_file: dict[str, list[str]] = {}
        for block in _blocks(report):
            if block.get("type") == "diff":
                by_file.setdefault(str(block.get("path")), []).append(text_of(block))
        for path, pieces in by_file.items():
            if (diff := "".join(pieces)) != self._diffs.get(path):
                self._diffs[path] = diff
                self._new.append(diff)

    def take(self) -> list[str]:
        texts, self._new = self._new, []
        return texts

    def take_rest(self, call: Json) -> list[str]:
        """When the call ends: also what its command printed, or else its raw result."""
        has_content = self._last_text or self._diffs
        rest = "".join(self._printed) or ("" if has_content else _raw_output(call))
        return self.take() + ([rest] if rest not in ("", self._last_text) else [])


def _blocks(report: object) -> list[Json]:
    content = dig(report, "content")
    blocks = content if isinstance(content, list) else []
    return [each for each in blocks if dig(each, "type") or dig(each, "text")]


def _raw_output(call: Json) -> str:
    output = call.get("rawOutput")
    keys = ("formatted_output", "aggregated_output", "output", "stdout")
    texts = (output, *(dig(output, key) for key in keys))
    result = "\n".join(map(text_of, _blocks(dig(output, "result"))))  # An MCP tool's.
    return next((text for text in texts if isinstance(text, str)), result)


def _diff(path: str, old: str | None, new: str) -> Iterator[str]:
    import difflib

    before, after = (old or "").splitlines(keepends=True), new.splitlines(keepends=True)
    # Most edits touch a small part of a file, so only that part is compared.
    start = max(0, _same(before, after) - _CONTEXT)
    end = max(0, _same(before[start:][::-1], after[start:][::-1]) - 2 * _CONTEXT)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    lines: Iterable[str] = islice(difflib.unified_diff(before, after, n=_CONTEXT), 2, None)
    if before and after and len(before) + len(after) > _MOST_LINES_COMPARED:
        heading = f"@@ -1,{len(before)} +1,{len(after)} @@"
        lines = [heading, *(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    yield f"--- {'/dev/null' if old is None else path}\n+++ {path}\n"
    for line in lines:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)
        yield line.rstrip("\n") + "\n"


def _same(one: list[str], other: list[str]) -> int:
    """How many lines the two begin with in common."""
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
