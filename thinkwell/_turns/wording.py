"""The words that Thinkwell adds to a prompt."""

from collections.abc import Sequence

from thinkwell._backends.seam import AnswerForm, ToolSpec
from thinkwell._schema.references import descriptions, object_schema
from thinkwell._tools.tool import CALL_TOOL, RETURN_RESULT, Tool
from thinkwell._util.json import Json, to_text
from thinkwell._util.text import paragraphs

RESULT_KEY = "result"
_RETURN_DESCRIPTION = "Give your final answer. Call this once, when the work is done."

#: Agents do not notice a changed tool in mid-session, so a session only ever lists these.
SESSION_TOOLS = (
    ToolSpec(
        RETURN_RESULT,
        _RETURN_DESCRIPTION,
        object_schema(
            {RESULT_KEY: {"description": "The answer, fitting the latest request's schema."}},
            [RESULT_KEY],
        ),
    ),
    ToolSpec(
        CALL_TOOL,
        "Call one of the tools that the latest request describes.",
        object_schema(
            {
                "name": {"type": "string"},
                "arguments": {"type": "object", "additionalProperties": True},
            },
            ["name"],
        ),
    ),
)


def return_tool(schema: Json) -> ToolSpec:
    return ToolSpec(RETURN_RESULT, _RETURN_DESCRIPTION, schema)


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
        return (f"{by_tool}." if form.tool else "Answer as JSON.") + notes
    request = f"{by_tool}, with arguments that fit" if form.tool else "Answer as JSON that fits"
    return f"{request} this JSON Schema:\n{to_text(form.schema)}"


def ask_again(problems: Sequence[str], *, by_tool: bool) -> str:
    fault = "\n".join(["Your answer is invalid:", *(f"- {problem}" for problem in problems)])
    request = (
        f"Call the `{RETURN_RESULT}` tool now, with a valid answer."
        if by_tool
        else "Reply with only a valid answer, as JSON."
    )
    return paragraphs(fault if problems else "No answer has arrived.", request)
