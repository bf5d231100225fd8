"""The items that a conversation is made of, in a form that no vendor owns."""

import base64
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from thinkwell._util.json import parse_leniently

IMAGE_LIMIT = 32 * 2**20
_IMAGE_SIGNATURES = {
    (0, b"\x89PNG\r\n\x1a\n"): "image/png",
    (0, b"\xff\xd8\xff"): "image/jpeg",
    (0, b"GIF8"): "image/gif",
    (8, b"WEBP"): "image/webp",
}


class Original(NamedTuple):
    """An item as an API sent it. That API gets it back unchanged, signatures and all."""

    api: str
    payload: Any


@dataclass(frozen=True, slots=True)
class Text:
    """Text in a message."""

    text: str
    type: Literal["input_text", "output_text"] = "input_text"


@dataclass(frozen=True, slots=True)
class Image:
    """An image in a message, as a web address or a `data:` URL."""

    image_url: str = field(repr=False)
    detail: str | None = None
    type: Literal["input_image"] = "input_image"

    def inline(self) -> tuple[str, str] | None:
        """The media type and base64 data, or None for a web address."""
        if not self.image_url.startswith("data:"):
            return None
        media_type, _, data = self.image_url.removeprefix("data:").partition(";base64,")
        return media_type, data


@dataclass(frozen=True, slots=True)
class MessageItem:
    """Something that the user or the model said."""

    role: Literal["user", "assistant"]
    content: tuple[Text | Image, ...]
    original: Original | None = field(default=None, repr=False, compare=False)
    type: Literal["message"] = "message"

    @property
    def text(self) -> str:
        """The text parts, joined."""
        return "".join(part.text for part in self.content if isinstance(part, Text))


@dataclass(frozen=True, slots=True)
class Reasoning:
    """The model's thinking. `text` is a summary, or empty where the vendor hides it."""

    text: str
    original: Original | None = field(default=None, repr=False, compare=False)
    type: Literal["reasoning"] = "reasoning"


@dataclass(frozen=True, slots=True)
class FunctionCall:
    """The model's call of a function. `arguments` is a dict, or the text if that was not JSON."""

    call_id: str
    name: str
    arguments: Any
    original: Original | None = field(default=None, repr=False, compare=False)
    type: Literal["function_call"] = "function_call"


@dataclass(frozen=True, slots=True)
class FunctionCallOutput:
    """What a function returned."""

    call_id: str
    output: str
    is_error: bool = False
    type: Literal["function_call_output"] = "function_call_output"


@dataclass(frozen=True, slots=True)
class NativeToolCall:
    """A step that the vendor or the coding agent ran itself, such as a web search."""

    name: str
    original: Original | None = field(default=None, repr=False, compare=False)
    type: Literal["native_tool_call"] = "native_tool_call"


Item: TypeAlias = MessageItem | Reasoning | FunctionCall | FunctionCallOutput | NativeToolCall


def user_says(text: str, *images: Image) -> MessageItem:
    return MessageItem("user", (Text(text), *images))


def model_says(text: str, original: Original | None = None) -> MessageItem:
    return MessageItem("assistant", (Text(text, "output_text"),), original)


def function_call(
    call_id: str, name: str, arguments: Any, original: Original | None = None
) -> FunctionCall:
    """Some APIs give the arguments as JSON text."""
    parsed = parse_arguments(arguments) if isinstance(arguments, str) else arguments
    return FunctionCall(call_id, name, parsed, original)


def parse_arguments(text: str) -> Any:
    """Text that is not JSON stays text, so that the model can be told what is wrong with it."""
    with suppress(ValueError):
        return parse_leniently(text or "{}")
    return text


def with_text(items: Sequence[Item], text: str) -> list[Item]:
    """The items, with a paragraph added to what the user says last."""
    if not text:
        return list(items)
    match items:
        case [*earlier, MessageItem("user", content)]:
            return [*earlier, MessageItem("user", (*content, Text(f"\n\n{text}")))]
    return [*items, user_says(text)]


def load_image(source: str | os.PathLike[str] | bytes) -> Image:
    if isinstance(source, bytes | bytearray):
        name, data = "The image", bytes(source)
    else:
        with Path(source).expanduser().open("rb") as file:
            name, data = os.fspath(source), file.read(IMAGE_LIMIT + 1)
    if len(data) > IMAGE_LIMIT:
        raise ValueError(f"{name} is larger than {IMAGE_LIMIT >> 20} MiB. Scale it down.")
    for (offset, signature), media_type in _IMAGE_SIGNATURES.items():
        if data.startswith(signature, offset):
            return Image(f"data:{media_type};base64,{base64.b64encode(data).decode()}")
    raise ValueError(f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it to one of those.")
