"""Every word that Thinkwell adds to a prompt."""

import re
from collections.abc import Sequence
from typing import Any

from thinkwell._backends.seam import AnswerForm, ToolReply, ToolSpec
from thinkwell._schema.references import descriptions, follow, object_schema
from thinkwell._tools.tool import CALL_TOOL, GIVE_UP, RETURN_RESULT, Tool
from thinkwell._util.json import Json, dig, to_text
from thinkwell._util.text import ask_for_json, bullets, paragraphs, quote_block

RESULT_KEY = "result"
#: For a plan that is only a type and tools, since no API takes an empty message.
WITHOUT_TEXT = "Give your answer."
RETURN_DESCRIPTION = "Give your final answer. Call this once, when the work is done."
GIVE_UP_DESCRIPTION = "End the task without an answer, if you cannot give a true one."
IN_A_COPY = (
    "Your working directory is a private copy of the project. Make your changes to the files "
    "there, and nowhere else."
)
_REPLY_AS_JSON = "Reply with only a valid answer, as JSON."
_NO_GUESS = "Nobody can answer questions. If the task cannot be done, do not make an answer up:"
_LONGEST_RECAP = 300
_DEEPEST_RECAP = 5


def give_up_tool(name: str) -> ToolSpec:
    reason = {"type": "string", "description": "What stopped you, or what is missing."}
    return ToolSpec(name, GIVE_UP_DESCRIPTION, object_schema({"reason": reason}, ["reason"]))


#: Agents do not notice a changed tool in mid-session, so a session only ever lists these.
SESSION_TOOLS = (
    ToolSpec(
        RETURN_RESULT,
        RETURN_DESCRIPTION,
        object_schema(
            {RESULT_KEY: {"description": "The answer, fitting the latest request's schema."}},
            [RESULT_KEY],
        ),
    ),
    give_up_tool(GIVE_UP),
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
    return ToolSpec(RETURN_RESULT, RETURN_DESCRIPTION + _yes_or_no(schema), schema)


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
    by_tool = f"{_may_give_up(form)}\n{by_tool}"
    if in_brief:
        notes = "".join(f"\n- {name}: {text}" for name, text in descriptions(form.schema).items())
        return (f"{by_tool}." if form.tool else ask_for_json(None)) + notes
    if not form.tool:
        return ask_for_json(form.schema)
    return f"{by_tool}, with arguments that fit this JSON Schema:\n{to_text(form.schema)}"


def ask_model_to_go_on(form: AnswerForm, *, has_used_tools: bool) -> str:
    """Told that no answer has arrived, a small model gives up on the one that it has just said."""
    if not has_used_tools:
        return (
            f"Call the tool that can find this out. If none can, call `{form.tool}` with an answer "
            f"that you are sure of, or else `{form.give_up_tool}`. There is nobody to ask."
        )
    return (
        f"Write that as a tool call: `{form.tool}` with the answer that you gave, or "
        f"`{form.give_up_tool}` if you could find none.{_yes_or_no(form.schema)}"
    )


def ask_again(problems: Sequence[str], form: AnswerForm, *, has_tools: bool) -> str:
    fault = bullets("Your answer is invalid:", problems) or "No answer has arrived."
    if not form.tool:
        request = _REPLY_AS_JSON
    elif has_tools:
        request = f"Call the `{form.tool}` tool now, with a valid answer. {_may_give_up(form)}"
    else:
        call = to_text({"name": form.give_up_tool, "arguments": {"reason": "..."}})
        request = f"{_REPLY_AS_JSON} {_NO_GUESS} reply with only {call}."
    return paragraphs(fault, request)


def tell_result(name: str, reply: ToolReply) -> str:
    """The result of a call that was written as text, and so cannot be sent as a tool's."""
    opening = f"The tool `{name}` {'failed' if reply.is_error else 'returned'}:\n"
    return opening + quote_block(reply.text, "result").text


def _may_give_up(form: AnswerForm) -> str:
    return f"{_NO_GUESS} call the `{form.give_up_tool}` tool with the reason."


def _yes_or_no(schema: Json) -> str:
    """A small model would take a lone `result: true` to mean that it has succeeded."""
    is_boolean = dig(schema, "properties", RESULT_KEY, "type") == "boolean"
    return " The result is true for yes, and false for no." if is_boolean else ""


def recap(schema: Json) -> str:
    """One line after the user's text, which names the answer's fields and their choices again.

    With the schema only ahead of the item, a small model tends to take each first choice. It is
    empty if no required field has choices, or if it would not be short.
    """
    # Optional fields are left out, since the model would fill in any that it is reminded of.
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    fields = {name: _in_words(schema, dig(schema, "properties", name)) for name in required}
    if not any(fields.values()):
        return ""
    said = [f"{name} ({words})" if words else name for name, words in fields.items()]
    line = f"Answer as JSON with {_listed(said, 'and')}."
    return line if len(line) <= _LONGEST_RECAP else ""


def _in_words(root: Json, field: Any) -> str:
    opening, values = "", _values(root, field)
    if not values and dig(field, "type") == "array" and "prefixItems" not in field:
        opening, values = "a list of any of ", _values(root, field.get("items"))
    return opening + _listed([_word(each) for each in values], "or") if values[1:] else ""


def _values(root: Json, node: Any, depth: int = 0) -> list[Any]:
    """All that a schema allows, or nothing if it is open. A part of them would mislead."""
    if not isinstance(node, dict) or depth > _DEEPEST_RECAP:
        return []
    if "const" in node or node.get("type") == "null":
        return [node.get("const")]
    if "enum" in node:
        return list(node["enum"])
    if "$ref" in node:
        return _values(root, follow(root, node["$ref"]), depth + 1)
    members = node.get("anyOf") or node.get("oneOf") or ()
    branches = [_values(root, member, depth + 1) for member in members]
    return [value for branch in branches for value in branch] if all(branches) else []


def _word(value: Any) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"(?!null$|true$|false$|\d+$)[\w-]+", value)
    return str(value) if is_plain else to_text(value)


def _listed(words: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if words[1:] else words[0]
