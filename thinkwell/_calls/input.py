"""Reads the input of a call: text, or a list of items and of dicts that stand for them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from thinkwell._errors import shorten
from thinkwell._schema import to_data
from thinkwell._util.arguments import check_text
from thinkwell._util.json import as_text
from thinkwell._values.items import (
    FunctionCall,
    FunctionCallOutput,
    Image,
    Item,
    MessageItem,
    Text,
    function_call,
    user_says,
)

Input: TypeAlias = str | Sequence[Item | Mapping[str, Any]]

_IMAGE_URL = re.compile(r"https?://|data:image/[\w.+-]+;base64,")


def read_input(given: Input) -> list[Item]:
    if isinstance(given, str):
        return [user_says(check_text("The input", given))] if given.strip() else []
    if not isinstance(given, list | tuple):
        raise TypeError(f"The input is a string or a list of items, not a {type(given).__name__}.")
    items = [item if isinstance(item, Item) else _item(item) for item in given]
    return [] if all(map(_is_blank, items)) else items


def check_calls_are_answered(items: Sequence[Item]) -> None:
    calls = {item.call_id for item in items if isinstance(item, FunctionCall)}
    outputs = {item.call_id for item in items if isinstance(item, FunctionCallOutput)}
    if unpaired := calls ^ outputs:
        raise ValueError(
            f"The input needs both a function_call and a function_call_output for "
            f"{min(unpaired)!r}. Send back all of response.output, then an output for each call."
        )


def _is_blank(item: Item) -> bool:
    if not isinstance(item, MessageItem):
        return False
    return all(isinstance(part, Text) and not part.text.strip() for part in item.content)


def _item(given: Any) -> Item:
    match given:
        case {"type": "function_call_output", "call_id": str(id), "output": output, **rest} if (
            rest.keys() <= {"is_error"}
        ):
            return FunctionCallOutput(id, as_text(to_data(output)), bool(rest.get("is_error")))
        case {"type": "function_call", "call_id": str(id), "name": str(name), "arguments": values}:
            return function_call(id, name, values)
        case {
            "role": "user" | "assistant" as role,
            "content": str() | [_, *_] as content,
            **rest,
        } if rest in ({}, {"type": "message"}):
            parts = (
                [{"type": "input_text", "text": content}] if isinstance(content, str) else content
            )
            return MessageItem(role, tuple(_part(part, role) for part in parts))
    raise ValueError(
        f"Cannot read the input item {shorten(repr(given))}. Give an item of a response's output, "
        '{"role": "user" or "assistant", "content": ...} or {"type": "function_call_output", '
        '"call_id": ..., "output": ...}. A system message goes in instructions=.'
    )


def _part(given: Any, role: str) -> Text | Image:
    match given:
        case {"type": "input_text" | "output_text", "text": str(text)}:
            check_text("The input", text)
            return Text(text, "input_text" if role == "user" else "output_text")
        case {"type": "input_image", "image_url": str(url)} if role == "user" and _IMAGE_URL.match(
            url
        ):
            return Image(url, given.get("detail"))
    raise ValueError(
        f'Cannot read the content {shorten(repr(given))}. Give {{"type": "input_text", "text": '
        '...} or, from the user, {"type": "input_image", "image_url": ...} with a web address or '
        "a base64 data: URL."
    )
