"""Items as JSON, for a saved conversation. Later releases must go on reading this form."""

from typing import Any

from thinkwell._util.json import Json

from .items import (
    FunctionCall,
    FunctionCallOutput,
    Image,
    MessageItem,
    NativeToolCall,
    Original,
    Pdf,
    Reasoning,
    Text,
)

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
