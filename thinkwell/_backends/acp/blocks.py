"""Writes a prompt as ACP's content blocks."""

import re
from collections.abc import Callable, Sequence
from urllib.parse import quote

from thinkwell._backends.support import refuse_detail
from thinkwell._errors import UnsupportedError, per_item
from thinkwell._util.json import Json
from thinkwell._values.items import PDF, ContentPart, Image, Item, MessageItem, Pdf, Text

#: Agents would run a text that starts so as a command, of their own or of the shell.
_COMMAND = re.compile(r"[\s\ufeff]*[/$!]")


def content_blocks(
    items: Sequence[Item],
    instructions: str | None,
    takes_images: bool,
    plain_pieces: Callable[[str], list[str]],
    pdf_block: Callable[[Pdf], Json],
) -> list[Json]:
    parts: list[ContentPart] = []
    for item in items:
        if not isinstance(item, MessageItem) or item.role != "user":
            raise UnsupportedError(
                "A coding agent takes only the user's messages. To go on from an earlier reply, "
                "use run() or a session."
            )
        parts += [Text("\n\n"), *item.content] if parts else item.content
    if instructions:
        preface = f"Follow these instructions throughout:\n{instructions}\n\n"
        first = parts[0]
        parts[:1] = (
            [Text(preface + first.text)] if isinstance(first, Text) else [Text(preface), first]
        )
    blocks: list[Json] = []
    for part in parts:
        if isinstance(part, Text):
            text = f"The request:\n{part.text}" if _COMMAND.match(part.text) else part.text
            blocks += map(text_block, plain_pieces(text))
        elif isinstance(part, Pdf):
            blocks.append(pdf_block(part))
        else:
            blocks.append(_image_block(part, takes_images))
    return blocks


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def embedded_pdf(pdf: Pdf) -> Json:
    resource = {"uri": f"attachment:///{quote(pdf.name)}", "mimeType": PDF, "blob": pdf.data}
    return {"type": "resource", "resource": resource}


def _image_block(part: Image, takes_images: bool) -> Json:
    if not takes_images:
        raise per_item(
            UnsupportedError("This agent takes no images. Use another, or leave it out.")
        )
    if not (inline := part.inline()):
        raise UnsupportedError("A coding agent cannot fetch an image. Send it as a data: URL.")
    refuse_detail("A coding agent", part)
    return {"type": "image", "mimeType": inline[0], "data": inline[1]}
