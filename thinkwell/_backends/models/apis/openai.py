"""What OpenAI's two APIs write alike."""

import re

from thinkwell._backends.seam import ToolSpec
from thinkwell._errors import UnsupportedError
from thinkwell._util.json import Json
from thinkwell._values.backend_options import Options, ResponseFormat
from thinkwell._values.items import FunctionCallOutput, MessageItem

from ..provider import ModelRequest
from .api import Api, ask_for_format, present
from .strict import for_openai

CACHE_COUNTS = "cached_tokens", "cache_write_tokens"


class OpenAIStyle(Api):
    def json_hint(self, request: ModelRequest) -> str:
        form = request.options["response_format"]
        if "schema" in form:
            return "" if self.takes_schema(form["schema"]) else ask_for_format(request.options)
        # JSON mode is refused unless a message asks for JSON.
        said = (item.text for item in request.items if isinstance(item, MessageItem))
        return (
            "" if any("json" in text.lower() for text in said) else ask_for_format(request.options)
        )

    def takes_schema(self, schema: Json) -> bool:
        return schema.get("type") == "object"

    def named_schema(self, form: ResponseFormat) -> Json | None:
        name, wish = form.get("name", "response"), form.get("strict")
        if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
            raise ValueError("A response_format's name is 1 to 64 ASCII letters, digits, _ and -.")
        strict = None if wish is False else for_openai(form["schema"])
        if wish and not strict:
            raise UnsupportedError(
                f"{self.name} is strict only with an object of typed properties that are all "
                "required. Leave out strict: the reply is checked against the schema either way."
            )
        if not self.takes_schema(form["schema"]):
            return None
        schema = {"schema": strict or form["schema"], "strict": bool(strict)}
        return present(name=name, description=form.get("description")) | schema

    def effort(self, options: Options) -> str | None:
        thinking = options.get("thinking")
        if thinking and "budget_tokens" in thinking:
            raise self.unsupported("a thinking budget", 'Give an effort, as in thinking="high".')
        return thinking.get("effort", "medium") if thinking and thinking["enabled"] else None


def function(tool: ToolSpec) -> Json:
    strict = for_openai(tool.schema)
    schema = {"parameters": strict or tool.schema, "strict": bool(strict)}
    return {"name": tool.name, "description": tool.description, **schema}


def output_text(result: FunctionCallOutput) -> str:
    return f"Error: {result.output}" if result.is_error else result.output
