"""Makes an `Image` of bytes or of a PIL image, the right way up."""

import base64
import io
import re
from typing import Any

from .items import Image

SIZE_LIMIT = 32 * 2**20
_SIGNATURES = {
    (0, b"\x89PNG\r\n\x1a\n"): "image/png",
    (0, b"\xff\xd8\xff"): "image/jpeg",
    (0, b"GIF87a"): "image/gif",
    (0, b"GIF89a"): "image/gif",
    (8, b"WEBPVP8"): "image/webp",
}
#: Where the Exif data of a JPEG, a PNG or a WebP image begins.
_EXIF = re.compile(rb"(?:Exif\0\0|eXIf|EXIF.{4})(II\*\0|MM\0\*)", re.DOTALL)
_ORIENTATION = 0x0112


def is_pil_image(value: object) -> bool:
    return hasattr(type(value), "getbands")


def image_in(value: Any) -> Image | None:
    """The image that a value is, if it is one. Raise `ValueError` if that cannot be sent."""
    if is_pil_image(value) and value.mode in ("I", "F"):  # Converting would clip it to a blank.
        raise ValueError(f'An image of mode {value.mode} has no fixed range. Scale it to mode "L".')
    data = _upright(value, "PNG") if is_pil_image(value) else value
    if not isinstance(data, bytes | bytearray):
        return None
    found = (
        kind for (at, signature), kind in _SIGNATURES.items() if data.startswith(signature, at)
    )
    if not (media_type := next(found, None)):
        return None
    if _is_rotated(data):  # Some servers ignore the tag, and the model would see it sideways.
        data = _turned(data, media_type.removeprefix("image/"))
    if len(data) > SIZE_LIMIT:
        raise ValueError(f"The image is larger than {SIZE_LIMIT >> 20} MiB. Make it smaller.")
    return Image(f"data:{media_type};base64,{base64.b64encode(data).decode()}")


def _is_rotated(data: bytes | bytearray) -> bool:
    if not (exif := _EXIF.search(data)):
        return False

    def number(offset: int, size: int) -> int:
        field = data[exif.start(1) + offset : exif.start(1) + offset + size]
        return int.from_bytes(field, "little" if exif[1].startswith(b"II") else "big")

    table = number(4, 4)
    entries = range(table + 2, table + 2 + 12 * number(table, 2), 12)
    return any(number(at, 2) == _ORIENTATION and 2 <= number(at + 8, 2) <= 8 for at in entries)


def _turned(data: bytes | bytearray, format: str) -> bytes:
    try:
        import PIL.Image
    except ImportError:
        raise ValueError(
            "The image has a rotation tag, as photos from phones do, so a model may see it "
            "sideways. To have it turned upright, run: pip install Pillow"
        ) from None
    try:
        with PIL.Image.open(io.BytesIO(data)) as image:
            return _upright(image, format)
    except OSError as error:
        raise ValueError(f"The image is damaged: {error}. Save it again.") from None


def _upright(image: Any, format: str) -> bytes:
    from PIL import ImageOps

    upright, saved = ImageOps.exif_transpose(image), io.BytesIO()
    if format == "PNG" and upright.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
        upright = upright.convert("RGBA")
    upright.save(saved, format, quality=95)
    return saved.getvalue()
