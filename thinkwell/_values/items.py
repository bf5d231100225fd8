"""The items that a conversation is made of, in a form that no vendor owns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from thinkwell._util.json import Json, parse_leniently

PDF = "application/pdf"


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
class Pdf:
    """A PDF in a message. `data` is in base64."""

    name: str
    data: str = field(repr=False)
    type: Literal["input_file"] = "input_file"

    @property
    def url(self) -> str:
        return f"data:{PDF};base64,{self.data}"


ContentPart: TypeAlias = Text | Image | Pdf


@dataclass(frozen=True, slots=True)
class MessageItem:
    """Something that the user or the model said."""

    role: Literal["user", "assistant"]
    content: tuple[ContentPart, ...]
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


def user_says(text: str) -> MessageItem:
    return MessageItem("user", (Text(text),))


def model_says(text: str, original: Original | None = None) -> MessageItem:
    return MessageItem("assistant", (Text(text, "output_text"),), original)


def has_image(item: Item) -> bool:
    return isinstance(item, MessageItem) and any(isinstance(it, Image) for it in item.content)


def function_call(
    call_id: str, name: str, arguments: Any, original: Original | None = None
) -> FunctionCall:
    """Some APIs give the arguments as JSON text."""
    parsed = parse_arguments(arguments) if isinstance(arguments, str) else arguments
    return FunctionCall(call_id, name, {} if parsed is None else parsed, original)


def parse_arguments(text: str) -> Any:
    """Text that is not JSON stays text, so that the model can be told what is wrong with it."""
    with suppress(ValueError):
        return parse_leniently(text.strip() or "{}")
    return text


def with_text(items: Sequence[Item], text: str) -> list[Item]:
    """The items, with a paragraph added to what the user says last."""
    if not text:
        return list(items)
    match items:
        case [*earlier, MessageItem("user", content)]:
            return [*earlier, MessageItem("user", (*content, Text(f"\n\n{text}")))]
    return [*items, user_says(text)]


_CLASSES: dict[str, Any] = {
    "message": MessageItem,
    "reasoning": Reasoning,
    "function_call": FunctionCall,
    "function_call_output": FunctionCallOutput,
    "native_tool_call": NativeToolCall,
    "input_text": Text,
    "output_text": Text,
    "input_image": Image,
    "input_file": Pdf,
}


def item_to_json(item: Any) -> Json:
    """For a saved conversation. Later releases must go on reading this form."""
    fields = {name: getattr(item, name) for name in item.__dataclass_fields__}
    if "content" in fields:
        fields["content"] = list(map(item_to_json, fields["content"]))
    if fields.get("original"):
        fields["original"] = fields["original"]._asdict()
    return fields


def item_from_json(stored: Json) -> Any:
    fields = stored.copy()
    if "content" in fields:
        fields["content"] = tuple(map(item_from_json, fields["content"]))
    if fields.get("original"):
        fields["original"] = Original(**fields["original"])
    return _CLASSES[fields["type"]](**fields)
