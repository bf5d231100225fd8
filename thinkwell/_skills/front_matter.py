"""Reads text values from the YAML front matter of a Markdown file.

Only top-level scalars are read, in every form that YAML has for them. Where an author wrote what
YAML forbids, such as `description: Use when: x`, the text is taken as it stands.
"""

import re
import sys
from collections.abc import Collection
from itertools import takewhile

_FRONT_MATTER = re.compile(r"\s*---[ \t]*(?:#.*)?\n(?s:(.*?))^(?:---|\.\.\.)[ \t]*$\n?", re.M)
_QUOTED = r""""[^"\\]*(?:\\(?s:.)[^"\\]*)*"|'[^']*(?:''[^']*)*'"""
_KEY = re.compile(r"""( *)("[^"\n]*" *|'[^'\n]*' *|[^\s#:][^\n:]*):(?=\s)""")
_GAP = re.compile(r"(?:\s|#.*)*")
_PROPERTY = re.compile(r"[&!]\S*(?=\s)")  # An anchor or a tag.
_QUOTED_VALUE = re.compile(rf"({_QUOTED})[ \t]*(?:#.*)?\n")
_BLOCK_HEADER = re.compile(r"([|>])([+-]?[1-9]?|[1-9][+-])(?:[ \t]+(?:#.*)?)?\n")
# In a folded block, lines that are indented further keep their breaks.
_FOLDABLE = re.compile(r"^([^ \t\n].*)\n(\n*)(?=[^ \t\n])", re.M)
_FLOW_TOKEN = re.compile(rf"(?<![^\s\[{{,:])(?:{_QUOTED})|(?<!\S)#.*|[\[\]{{}}]")
_ESCAPE_OR_BREAK = re.compile(
    r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)|\\\n(\s*)|[ \t\n]+", re.ASCII
)
_ESCAPES = dict(
    zip('0abt\tnvfre "/\\N_LP', '\0\a\b\t\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029', strict=True)
)
_NULLS = ("", "~", "null", "Null", "NULL")


def read_front_matter(document: str, keys: Collection[str]) -> tuple[dict[str, str], str]:
    """Return the values of `keys`, and the rest of the document. Lines must end in LF."""
    found = _FRONT_MATTER.match(document)
    if not found:
        raise ValueError("it must begin with front matter between two lines of ---")
    reader, values = _Reader(found[1]), {}
    while key := reader.next_key():
        value = reader.value()
        if key in keys:
            if value is None:
                raise ValueError(f"its {key} is not text; put it in quotes")
            values[key] = value
            if stray := reader.stray_line():
                raise ValueError(
                    f"the line {stray[:60]!r} follows its {key}; indent it, or quote the value"
                )
    return values, document[found.end() :]


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._margin: int | None = None
        self._has_open_bracket = False

    def next_key(self) -> str | None:
        while self._at < len(self._text):
            key = _KEY.match(self._text, self._at)
            if key and self._margin is None:
                self._margin = len(key[1])
            if key and len(key[1]) == self._margin and not key[2].startswith("- "):
                self._at = key.end()
                return key[2].strip().strip("\"'") or " "
            self._line()
        return None

    def stray_line(self) -> str | None:
        """The next line, if it is neither a key nor a comment, and so would be lost."""
        gap = _GAP.match(self._text, self._at)
        start = gap.end() if gap else self._at
        return None if _KEY.match(self._text, start) else self._text[start:].partition("\n")[0]

    def value(self) -> str | None:
        """Read what follows a key. A collection or an alias gives None."""
        margin = self._margin or 0
        while True:
            start = self._at
            self._take(_GAP)
            line_start = self._text.rfind("\n", start, self._at) + 1
            if self._at == len(self._text) or (line_start and self._at - line_start <= margin):
                self._at = line_start or self._at
                return None if self._text.startswith("- ", self._at + margin) else ""
            if not self._take(_PROPERTY):
                break
        if header := self._take(_BLOCK_HEADER):
            return self._block(header[1], header[2], margin)
        if quoted := self._take(_QUOTED_VALUE):
            return _unquote(quoted[1])
        if self._skip_flow_collection():
            return None
        text = self._plain(margin)
        if re.fullmatch(r"\*[\w-]+", text) or (line_start and text.startswith("- ")):
            return None
        return "" if text in _NULLS else text

    def _plain(self, margin: int) -> str:
        lines = [self._line(), *self._lines_indented_past(margin)]
        kept = [re.split(r"[ \t]#", line)[0] for line in lines if not line.lstrip().startswith("#")]
        return _fold("\n".join(kept).strip(" \t\n"))

    def _block(self, style: str, indicators: str, margin: int) -> str:
        lines = self._lines_indented_past(margin)
        stated = indicators.strip("+-")
        first = next((_indent(line) for line in lines if line.strip(" ")), sys.maxsize)
        indent = margin + int(stated) if stated else first

        def is_text(line: str) -> bool:
            return _indent(line) >= indent or not line.lstrip().startswith("#")

        text = "".join(
            f"{line[min(indent, _indent(line)) :]}\n" for line in takewhile(is_text, lines)
        )
        content = text.rstrip("\n")
        breaks = text[len(content) :]
        if style == ">":
            content = _FOLDABLE.sub(lambda found: found[1] + (found[2] or " "), content)
        if "+" in indicators:
            return content + breaks
        return content if "-" in indicators or not content else content + "\n"

    def _skip_flow_collection(self) -> bool:
        if self._text[self._at] not in "[{" or self._has_open_bracket:
            return False
        depth = 0
        for token in _FLOW_TOKEN.finditer(self._text, self._at):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                rest = self._text[token.end() : self._text.index("\n", token.end())].strip()
                if rest and not rest.startswith("#"):
                    return False  # Such as "[Beta] Does things".
                self._at = token.end()
                return True
        self._has_open_bracket = True  # It is plain text, and another search would be as long.
        return False

    def _lines_indented_past(self, margin: int) -> list[str]:
        lines = []
        while self._at < len(self._text):
            start, line = self._at, self._line()
            if line.strip() and _indent(line) <= margin and not line.startswith("\t"):
                self._at = start
                break
            lines.append(line)
        return lines

    def _line(self) -> str:
        start, self._at = self._at, self._text.index("\n", self._at) + 1
        return self._text[start : self._at - 1]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _fold(text: str) -> str:
    return re.sub(r"[ \t\n]+", lambda space: _folded(space[0]), text)


def _folded(space: str) -> str:
    """One line break reads as a space, and each further one as a break."""
    breaks = space.count("\n")
    return space if breaks == 0 else "\n" * (breaks - 1) or " "


def _unquote(quoted: str) -> str:
    if quoted[0] == "'":
        return _fold(quoted[1:-1]).replace("''", "'")
    text = _ESCAPE_OR_BREAK.sub(_unescape, quoted[1:-1])
    # JSON writers escape an emoji as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescape(found: re.Match[str]) -> str:
    escape, after_escaped_break = found.groups()
    if after_escaped_break is not None:
        return "\n" * after_escaped_break.count("\n")
    if escape is None:
        return _folded(found[0])
    if len(escape) > 1 and int(escape[1:], 16) <= sys.maxunicode:
        return chr(int(escape[1:], 16))
    return _ESCAPES.get(escape, found[0])  # A Windows path, most likely.
