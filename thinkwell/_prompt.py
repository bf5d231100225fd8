"""The words of a prompt: blocks of the user's text, and what Thinkwell adds after it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ._backend import AnswerForm, ToolSpec
from ._json import Json, to_text
from ._schema.references import descriptions, object_schema
from ._tools import CALL_TOOL, RETURN_RESULT, Tool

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


class Part(NamedTuple):
    text: str
    is_block: bool = False


def quote_block(content: str, label: str) -> Part:
    words = re.findall(r"[\w-]+", label)
    if not words:
        raise ValueError(f"A quote's label needs a letter or a digit. Got {label!r}.")
    tag = "_".join(words)
    # Models read `</QUOTE >` as a closing tag too.
    closing = re.findall(rf"</\s*{re.escape(tag)}(?:-(\d{{1,9}}))?", content, re.IGNORECASE)
    if closing:
        tag += f"-{max(int(number or 1) for number in closing) + 1}"
    return Part(f"<{tag}>\n{_whole_lines(content)}</{tag}>\n", is_block=True)


def code_block(content: str, language: str) -> Part:
    if re.search(r"[`\r\n]", language):
        raise ValueError(f"A language's name cannot hold a backtick or a newline: {language!r}.")
    fence = "`" * (max(map(len, re.findall("```+", content)), default=2) + 1)
    return Part(f"{fence}{language}\n{_whole_lines(content)}{fence}\n", is_block=True)


def join_parts(parts: Iterable[tuple[str, bool]]) -> str:
    pieces: list[str] = []
    for text, is_block in parts:
        if is_block and pieces and not pieces[-1].endswith("\n"):
            pieces.append("\n")
        if text:
            pieces.append(text)
    return "".join(pieces)


def paragraphs(*texts: str) -> str:
    """Set texts apart with blank lines, changing none of them."""
    *leading, last = [text for text in texts if text] or [""]
    return "".join(_whole_lines(text) + "\n" for text in leading) + last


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


def _whole_lines(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"
