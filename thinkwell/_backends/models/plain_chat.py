"""Tool calls for a model that knows only text.

Many small models have no notion of a tool. So the tools are described in words, and a grammar
leaves the model only two things to write: a call, or its reply.
"""

import itertools
from typing import Any

from thinkwell._backends.support import takes_no_pdf
from thinkwell._errors import UnsupportedError, per_item
from thinkwell._schema.references import as_definition, object_schema
from thinkwell._util.json import Json, parse, to_text
from thinkwell._values.items import (
    FunctionCall,
    FunctionCallOutput,
    Image,
    Item,
    MessageItem,
    Pdf,
    model_says,
)
from thinkwell._values.options import chosen_tool

from .provider import ModelRequest, new_call_id


class PlainChat:
    def __init__(self, request: ModelRequest, who: str) -> None:
        self.has_tools = bool(request.tools)
        self._request = request
        self._who = who
        form = request.options.get("response_format")
        self._format: Json | None = form.get("schema", {"type": "object"}) if form else None
        #: What the model's output must fit, if anything.
        self.schema = self._choices() if self.has_tools else self._format
        system = "\n\n".join(filter(None, [request.instructions, self._explanation()]))
        turns = [("system", system), *map(self._turn, request.items)]
        # Chat templates want the roles to alternate.
        self.messages = [
            {"role": role, "content": "\n\n".join(text for _, text in run)}
            for role, run in itertools.groupby((t for t in turns if t[1]), lambda turn: turn[0])
        ]

    def read(self, text: str) -> Item:
        match parse(text) if self.has_tools else None:
            case {"call": name, "arguments": arguments}:
                return FunctionCall(new_call_id(), name, arguments)
            case {"reply": reply}:
                return model_says(reply if self._format is None else to_text(reply))
        return model_says(text)

    def _choices(self) -> Json:
        request, definitions = self._request, dict[str, Any]()

        def embedded(name: str, schema: Json) -> Json:
            definitions[name] = as_definition(schema, name)
            return {"$ref": f"#/$defs/{name}"}

        choice = request.options.get("tool_choice", "auto")
        choices = [
            {"call": {"const": name}, "arguments": embedded(f"tool-{name}", schema)}
            for name, _, schema in request.tools
            if chosen_tool(request.options) in (None, name)
        ]
        if choice == "auto" and not request.answer_tool:
            choices.append({"reply": embedded("reply", self._format or {"type": "string"})})
        return {
            "anyOf": [object_schema(each, list(each)) for each in choices],
            "$defs": definitions,
        }

    def _explanation(self) -> str:
        lines = [
            f"- {name}({', '.join(schema.get('properties', ()))}): {description}"
            for name, description, schema in self._request.tools
        ]
        how = 'To use a tool, write {"call": NAME, "arguments": {...}}.'
        if not self._request.answer_tool:
            how += ' To answer, write {"reply": ...}.'
        return "\n".join([f"{how} The tools are:", *lines]) if lines else ""

    def _turn(self, item: Item) -> tuple[str, str]:
        if isinstance(item, FunctionCall):
            return "assistant", to_text({"call": item.name, "arguments": item.arguments})
        if isinstance(item, FunctionCallOutput):
            return "user", f"The tool {'failed' if item.is_error else 'returned'}: {item.output}"
        if not isinstance(item, MessageItem):
            return "assistant", ""
        if any(isinstance(part, Pdf) for part in item.content):
            raise takes_no_pdf(self._who)
        if any(isinstance(part, Image) for part in item.content):
            raise per_item(UnsupportedError(f"{self._who} takes no images. Use another connector."))
        return item.role, item.text
