"""Reads the images and files that go into a prompt."""

import base64
import io
import os
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from thinkwell._util.json import to_text
from thinkwell._util.text import Part, quote_block, well_formed
from thinkwell._values.items import Image, Pdf

SIZE_LIMIT = 32 * 2**20
_IMAGE_SIGNATURES = {
    (0, b"\x89PNG\r\n\x1a\n"): "image/png",
    (0, b"\xff\xd8\xff"): "image/jpeg",
    (0, b"GIF87a"): "image/gif",
    (0, b"GIF89a"): "image/gif",
    (8, b"WEBPVP8"): "image/webp",
}


class OpenFile(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...


class PilImage(Protocol):
    def getbands(self) -> tuple[str, ...]: ...


FileSource: TypeAlias = str | os.PathLike[str] | bytes | OpenFile


def load_image(source: FileSource | PilImage) -> Image:
    name, data = _read(_as_png(source) if hasattr(source, "getbands") else source)
    if image := _image_in(data):
        return image
    raise ValueError(
        f"{name or 'The image'} is not a PNG, JPEG, GIF or WebP image. Convert it to one of those."
    )


def load_file(source: FileSource) -> Image | Pdf | Part:
    path, data = _read(source)
    name = well_formed(os.path.basename(path))  # Not its folder, which differs between machines.
    if data.lstrip(b"\xef\xbb\xbf\r\n ").startswith(b"%PDF-"):
        return Pdf(name or "document.pdf", base64.b64encode(data).decode())
    if image := _image_in(data):
        return image
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
        if "\0" in text:
            raise ValueError("it has zero bytes, as UTF-16 and binary files do")
    except ValueError as error:
        raise ValueError(
            f"{path or 'The file'} is not a PDF, an image or UTF-8 text: {error}. Convert it to "
            "one of those, or decode it yourself and use quote()."
        ) from None
    heading = f"The file {to_text(name)}:\n" if name else ""
    return Part(heading + quote_block(text, "file").text, is_block=True)


def _read(source: Any) -> tuple[str, bytes]:
    """Its path, if it has one, and its bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = "", bytes(source)
    elif isinstance(source, str | os.PathLike):
        with Path(source).expanduser().open("rb") as file:
            name, data = os.fspath(source), file.read(SIZE_LIMIT + 1)
    elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        name, data = getattr(source, "name", ""), source.read(SIZE_LIMIT + 1)
        name = name if isinstance(name, str) else ""
        if not data:
            raise ValueError("The open file has nothing left to read. Call seek(0) on it first.")
    else:
        kind = type(source).__name__
        raise TypeError(f'Give a path, bytes, or a file that is open as "rb". Got a {kind}.')
    if len(data) > SIZE_LIMIT:
        raise ValueError(f"{name or 'It'} is larger than {SIZE_LIMIT >> 20} MiB. Make it smaller.")
    return name, data


def _image_in(data: bytes) -> Image | None:
    for (offset, signature), media_type in _IMAGE_SIGNATURES.items():
        if data.startswith(signature, offset):
            return Image(f"data:{media_type};base64,{base64.b64encode(data).decode()}")
    return None


def _as_png(image: Any) -> bytes:
    from PIL import ImageOps

    upright, png = ImageOps.exif_transpose(image), io.BytesIO()  # A PNG would lose the rotation.
    is_storable = upright.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
    (upright if is_storable else upright.convert("RGBA")).save(png, "PNG")
    return png.getvalue()
