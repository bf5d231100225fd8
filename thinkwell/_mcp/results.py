"""Turns an MCP tool's result into text and images: all that it holds, and each part once."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from thinkwell._util.json import Json, canonical, parse, to_text
from thinkwell._values.images import image_in
from thinkwell._values.items import Image

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXT = re.compile(r"^text/|json|xml|yaml|^$")


class Binary(NamedTuple):
    media_type: str
    #: In base64.
    data: str
    block: Json

    def as_image(self) -> Image:
        if image := image_in(base64.b64decode(self.data)):
            return image
        if self.media_type in _IMAGES:
            return Image(f"data:{self.media_type};base64,{self.data}")
        raise ValueError(
            f"It is {self.media_type or 'binary data'}. Leave that tool out, or lend a function "
            "that calls it and converts the result."
        )


def read_result(result: Json) -> tuple[str, list[Binary]]:
    parts = list(map(_part, result.get("content", ())))
    texts = [part for part in parts if isinstance(part, str)]
    binaries = [part for part in parts if isinstance(part, Binary)]
    if (data := result.get("structuredContent")) is None:
        return "\n".join(texts), binaries
    # Servers often give the same twice, as text and as data, which may be wrapped.
    is_wrapped = isinstance(data, dict) and data.keys() in ({"result"}, {"content"})
    whole = [data, *data.values()] if is_wrapped else [data]
    if len(texts) == 1 and _readings(texts[0]) & set(map(canonical, whole)):
        return texts[0], binaries
    held, as_json = set(map(canonical, _pieces(data))), to_text(data)
    for encoded in filter(None, (binary.data for binary in binaries)):
        as_json = as_json.replace(to_text(encoded), '"(attached)"')
    return "\n".join([*(text for text in texts if not _readings(text) & held), as_json]), binaries


def _part(block: Json) -> str | Binary:
    if block["type"] == "text":
        return str(block["text"])
    source = block.get("resource", block)
    heading = f"{source['uri']}:\n" if "resource" in block else ""
    if "text" in source:
        return heading + str(source["text"])
    if (data := source.get("blob", source.get("data"))) is None:
        return to_text(block)
    if _TEXT.search(media_type := source.get("mimeType", "")):
        with suppress(ValueError):
            return heading + base64.b64decode(data).decode()
    return Binary(media_type, data, block)


def _readings(text: str) -> set[str]:
    with suppress(ValueError):
        return {canonical(text), canonical(parse(text))}
    return {canonical(text)}


def _pieces(data: Any) -> Iterator[Any]:
    """Those that a server may repeat as blocks of text: the whole, its values, and their items."""
    yield data
    for value in data.values() if isinstance(data, dict) else [data]:
        yield from [value, *value] if isinstance(value, list) else [value]
