"""Writes a prompt as ACP's content blocks."""

from collections.abc import Sequence

from thinkwell._backends.support import refuse_detail
from thinkwell._errors import UnsupportedError, per_item
from thinkwell._util.json import Json
from thinkwell._values.items import Image, Item, MessageItem, Text


def content_blocks(
    items: Sequence[Item], instructions: str | None, takes_images: bool
) -> list[Json]:
    parts: list[Text | Image] = []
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
    return [_block(part, takes_images) for part in parts]


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _block(part: Text | Image, takes_images: bool) -> Json:
    if isinstance(part, Text):
        # Agents would run a leading slash as one of their commands.
        is_command = part.text.lstrip().startswith("/")
        return text_block(f"The request:\n{part.text}" if is_command else part.text)
    if not takes_images:
        raise per_item(
            UnsupportedError("This agent takes no images. Use another, or leave it out.")
        )
    if not (inline := part.inline()):
        raise UnsupportedError("A coding agent cannot fetch an image. Send it as a data: URL.")
    refuse_detail("A coding agent", part)
    return {"type": "image", "mimeType": inline[0], "data": inline[1]}
