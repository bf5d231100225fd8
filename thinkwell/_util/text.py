"""Puts text into a prompt, in blocks that the text cannot close."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .json import Json, to_text


class Part(NamedTuple):
    text: str
    is_block: bool = False


def quote_block(content: str, label: str) -> Part:
    words = re.findall(r"[\w-]+", label)
    if not words:
        raise ValueError(f"A quote's label needs a letter or a digit. Got {label!r}.")
    tag = "_".join(words)
    # Models read `</QUOTE >` as a closing tag too.
    closing = re.findall(rf"</\s*{re.escape(tag)}(?:-(\d{{1,9}}))?", content, re.IGNORECASE)
    if closing:
        tag += f"-{max(int(number or 1) for number in closing) + 1}"
    return Part(f"<{tag}>\n{_whole_lines(content)}</{tag}>\n", is_block=True)


def code_block(content: str, language: str) -> Part:
    if re.search(r"[`\r\n]", language):
        raise ValueError(f"A language's name cannot hold a backtick or a newline: {language!r}.")
    fence = "`" * (max(map(len, re.findall("```+", content)), default=2) + 1)
    return Part(f"{fence}{language}\n{_whole_lines(content)}{fence}\n", is_block=True)


def set_apart(parts: Iterable[tuple[str, bool]]) -> Iterator[str]:
    """The text of each part, with the line break that a block needs before it."""
    is_mid_line = False
    for text, is_block in parts:
        yield f"\n{text}" if is_block and is_mid_line else text
        is_mid_line = not text.endswith("\n") if text else is_mid_line


def paragraphs(*texts: str) -> str:
    """Set texts apart with blank lines, changing none of them."""
    *leading, last = [text for text in texts if text] or [""]
    return "".join(_whole_lines(text) + "\n" for text in leading) + last


def bullets(heading: str, items: Sequence[str]) -> str:
    """A list under its heading, or nothing if it has no items."""
    return "\n- ".join([heading, *items]) if items else ""


def ask_for_json(schema: Json | None) -> str:
    return (
        f"Answer as JSON that fits this JSON Schema:\n{to_text(schema)}"
        if schema
        else "Answer as JSON."
    )


def well_formed(text: str) -> str:
    """Replace each half of a surrogate pair, as in a file name that is not UTF-8."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _whole_lines(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"
