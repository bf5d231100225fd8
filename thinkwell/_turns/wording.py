"""The words that Thinkwell adds to a prompt."""

from collections.abc import Sequence

from thinkwell._backends.seam import AnswerForm, ToolSpec
from thinkwell._schema.references import descriptions
from thinkwell._tools.tool import CALL_TOOL, RETURN_RESULT, Tool
from thinkwell._util.json import Json, to_text
from thinkwell._util.text import ask_for_json, paragraphs

RESULT_KEY = "result"
RETURN_DESCRIPTION = "Give your final answer. Call this once, when the work is done."


def return_tool(schema: Json) -> ToolSpec:
    return ToolSpec(RETURN_RESULT, RETURN_DESCRIPTION, schema)


def list_tools(tools: Sequence[Tool]) -> str:
    lines = [
        f"- {tool.spec.name}: {tool.spec.description}".rstrip(": ")
        for tool in tools
        if tool.advertised
    ]
    return "\n".join(["You can use these tools:", *lines]) if lines else ""


def explain_call_tool(tools: Sequence[Tool]) -> str:
    def line(tool: Tool) -> str:
        name, description, schema = tool.spec
        described = schema if tool.advertised else {**schema, "description": description}
        return f"{name} takes {to_text(described)}"

    opening = f'Call each of these through `{CALL_TOOL}`, with its "name" and its "arguments":'
    return "\n".join([opening, *map(line, tools)]) if tools else ""


def ask_for_answer(form: AnswerForm, *, in_brief: bool) -> str:
    by_tool = f"When you are done, give your answer by calling the `{form.tool}` tool"
    if in_brief:
        notes = "".join(f"\n- {name}: {text}" for name, text in descriptions(form.schema).items())
        return (f"{by_tool}." if form.tool else ask_for_json(None)) + notes
    if not form.tool:
        return ask_for_json(form.schema)
    return f"{by_tool}, with arguments that fit this JSON Schema:\n{to_text(form.schema)}"


def ask_again(problems: Sequence[str], *, by_tool: bool) -> str:
    fault = "\n".join(["Your answer is invalid:", *(f"- {problem}" for problem in problems)])
    request = (
        f"Call the `{RETURN_RESULT}` tool now, with a valid answer."
        if by_tool
        else "Reply with only a valid answer, as JSON."
    )
    return paragraphs(fault if problems else "No answer has arrived.", request)
