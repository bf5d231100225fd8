"""What a plan asks for, as plain data."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from thinkwell._schema import Checker
from thinkwell._skills import LoadedSkill
from thinkwell._tools.tool import Tool
from thinkwell._util.text import join_parts
from thinkwell._values.items import ContentPart, Image, MessageItem, Pdf, Text

from .checks import Check

#: A linked list of the prompt's pieces, last first: (text, is_block, the rest). Adding a piece
#: copies nothing, and plain tuples of text cost the garbage collector little.
Chain: TypeAlias = tuple[str, bool, "Chain | None"]


class Attachment(NamedTuple):
    content: Image | Pdf
    #: The text that was added before it.
    after: Chain | None
    #: Whether it is from `file()`. A cache key has the place only of those.
    is_file: bool = False

    def offset(self) -> int:
        return len(_text_of(self.after))


class EditRequest(NamedTuple):
    folder: Path
    #: Those that were added after `edit()`, and so are given the `Edit`.
    checks: tuple[Check, ...] = ()


class PlanParts(NamedTuple):
    checker: Checker
    chain: Chain | None = None
    attachments: tuple[Attachment, ...] = ()
    tools: tuple[Tool, ...] = ()
    skills: tuple[LoadedSkill, ...] = ()
    checks: tuple[Check, ...] = ()
    cwd: str | None = None
    edit: EditRequest | None = None

    def text(self) -> str:
        return _text_of(self.chain)

    def message(self, prompt: str) -> MessageItem:
        """A text that begins with `text()`, with each attachment in its place."""
        content: list[ContentPart] = []
        start = 0
        for attachment in self.attachments:
            if (before := prompt[start : attachment.offset()]).strip():  # Vendors refuse a blank.
                content.append(Text(before))
                start += len(before)
            content.append(attachment.content)
        if (rest := prompt[start:]).strip():
            content.append(Text(rest))
        return MessageItem("user", tuple(content))


def _text_of(chain: Chain | None) -> str:
    def backwards(link: Chain | None) -> Iterator[tuple[str, bool]]:
        while link:
            text, is_block, link = link
            yield text, is_block

    return join_parts(reversed(list(backwards(chain))))
