"""Reads the images and files that go into a prompt."""

import base64
import io
import os
import re
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from thinkwell._util.json import to_text
from thinkwell._util.text import Part, quote_block, well_formed
from thinkwell._values.images import SIZE_LIMIT, image_in, is_pil_image
from thinkwell._values.items import Image, Pdf

_NEVER_TEXT = re.compile(r"\.(pdf|png|jpe?g|gif|webp|docx|xlsx|pptx)$", re.IGNORECASE)
_AS_TEXT = "Save it as PDF or as UTF-8 text, or extract its text and use quote()."
#: How the files that people most often try begin, with what each is and its cure.
_OTHER_KINDS = {
    rb"PK.*?word/": ("a Word document", _AS_TEXT),
    rb"PK.*?xl/": ("an Excel workbook", 'Save it as "CSV UTF-8", or read it and use data().'),
    rb"PK.*?ppt/": ("a PowerPoint presentation", _AS_TEXT),
    rb"PK.{,99}opendocument": ("an OpenDocument file", _AS_TEXT),
    rb"PK\x03\x04": ("a ZIP archive", "Add the files in it, one by one."),
    rb"\x1f\x8b": ("compressed with gzip", "Add what it holds."),
    rb"\xd0\xcf\x11\xe0": ("an older or an encrypted Office file", _AS_TEXT),
    rb".{4}ftyp(hei|mif|avif)|II\*\0|MM\0\*|BM.{4}\0{4}": (
        "a HEIC, AVIF, TIFF or BMP image",
        "Convert it to PNG or JPEG.",
    ),
    rb"\xff\xfe|\xfe\xff": (
        "UTF-16 text",
        'Save it as UTF-8, or use quote(path.read_text(encoding="utf-16")).',
    ),
    rb"[^\0]*\Z": (
        "text in another encoding than UTF-8, such as Windows-1252",
        "Save it as UTF-8, or use quote(path.read_text(encoding=...)) with its encoding.",
    ),
    rb"": ("binary data, or UTF-16 text", _AS_TEXT),
}


class OpenFile(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...


class PilImage(Protocol):
    def getbands(self) -> tuple[str, ...]: ...


FileSource: TypeAlias = str | os.PathLike[str] | bytes | OpenFile


def load_image(source: FileSource | PilImage) -> Image:
    name, data = ("", source) if is_pil_image(source) else _read(source)
    if image := image_in(data):
        return image
    raise ValueError(
        f"{name or 'The image'} is not a PNG, JPEG, GIF or WebP image. Convert it to one of those."
    )


def load_file(source: FileSource) -> Image | Pdf | Part:
    path, data = _read(source)
    name = well_formed(os.path.basename(path))  # Not its folder, which differs between machines.
    if data.lstrip(b"\xef\xbb\xbf\r\n ").startswith(b"%PDF-"):
        return Pdf(name or "document.pdf", base64.b64encode(data).decode())
    if image := image_in(data):
        return image
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise _unreadable(path, data) from None
    if "\0" in text:
        raise _unreadable(path, data)
    if suffix := _NEVER_TEXT.search(name):  # Such as an error page, from a download that failed.
        fault = "holds only text" if text else "is empty"
        raise ValueError(
            f"{path} is named as a {suffix[1].upper()}, but {fault}. Download or save it again."
        )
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


def _unreadable(path: str, data: bytes) -> ValueError:
    kind, cure = next(
        known for start, known in _OTHER_KINDS.items() if re.match(start, data, re.DOTALL)
    )
    return ValueError(
        f"{path or 'The file'} is {kind}, and not a PDF, an image or UTF-8 text. {cure}"
    )
