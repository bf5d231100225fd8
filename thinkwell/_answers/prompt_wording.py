"""The words with which Thinkwell lists tools and asks for an answer, and which an agent gets."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from thinkwell._backends.seam import AnswerForm, Capabilities, ToolReply, ToolSpec
from thinkwell._schema import Checker
from thinkwell._schema.references import (
    choices_of,
    descriptions,
    has_optional_keys,
    object_schema,
    wrap,
)
from thinkwell._skills import LoadedSkill, SkillShelf
from thinkwell._tools.tool import CALL_TOOL, GIVE_UP, RETURN_RESULT, Tool
from thinkwell._util.json import Json, dig, to_text
from thinkwell._util.text import ask_for_json, bullets, paragraphs, quote_block
from thinkwell._values.items import MessageItem, model_says, user_says

from .plan_parts import Example, PlanParts

RESULT_KEY = "result"
#: How a reply gives up. Offered that choice before it answers, a small model gives up on most of
#: what it knows, so this follows the result. It is also far more reliable than "is_made_up".
LACKS_KEY = "needs_more_information"
#: For a plan that is only a type and tools, since no API takes an empty message.
WITHOUT_TEXT = "Give your answer."
RETURN_DESCRIPTION = "Give your final answer. Call this once, when the work is done."
GIVE_UP_DESCRIPTION = "End the task without an answer, if you cannot give a true one."
IN_A_COPY = (
    "Your working directory is a private copy of the project. Make your changes to the files "
    "there, and nowhere else."
)
_EXAMPLES = "These are worked examples, each with its right answer. They are not your task."
_REPLY_AS_JSON = "Reply with only a valid answer, as JSON."
_NO_GUESS = "Nobody can answer questions. If the task cannot be done, do not make an answer up:"
_GUESS = "Nobody can answer questions. If you cannot be sure, give your best guess."
_LONGEST_RECAP = 300


class Briefing(NamedTuple):
    #: What the prompt says of skills and tools.
    tools_text: str
    #: What it says of the answer.
    answer_text: str
    #: The tools that can be run, by name.
    tools: Mapping[str, Tool]
    #: The tools that the agent is shown.
    listed: Sequence[ToolSpec]
    answer: AnswerForm | None
    #: The form of a reply that is itself the answer, if the backend can hold a reply to one.
    held: AnswerForm | None
    #: Whether the two texts go ahead of the user's.
    is_preamble: bool
    #: What then follows the user's.
    recap: str

    @property
    def tool_names(self) -> set[str]:
        return {*self.tools, *(tool.name for tool in self.listed)}

    def arrange(self, plan: PlanParts) -> tuple[str, list[MessageItem]]:
        """A plan's preamble, if it has one, and its messages. Only the last is its very own."""
        users, ours = plan.text(), paragraphs(self.tools_text, self.answer_text)
        examples = list_examples(plan.examples)
        if not (self.is_preamble and (users.strip() or plan.attachments)):
            text = paragraphs(users, IN_A_COPY if plan.edit else "", ours)
            return "", [plan.message(examples, text or WITHOUT_TEXT)]
        # Turns that use no tool would teach it to use none.
        if plan.examples and self.answer and not self.answer.tool:
            # They show the answer's form, so the recap would only double the time.
            return ours, [*_as_turns(plan.examples, self.answer), plan.message("", users)]
        return paragraphs(ours, examples), [plan.message("", paragraphs(users, self.recap))]


def brief(
    backend: Capabilities,
    in_session: bool,
    tools: Sequence[Tool],
    skills: Sequence[LoadedSkill],
    checker: Checker | None,
    *,
    may_give_up: bool = True,
) -> Briefing:
    has_fixed_tools, tools_text = in_session and not backend.changes_tools, ""
    if skills:
        shelf = SkillShelf(skills)
        tools, tools_text = [*tools, *shelf.tools()], shelf.catalogue()
    # Told of its tools a second time, a small model calls those that it does not need, and gives
    # up on answers that it has.
    if tools and not backend.is_shown_whole_tools:
        how = _explain_call_tool(tools) if has_fixed_tools else ""
        tools_text = paragraphs(tools_text, _list_tools(tools), how)
    tools_text = paragraphs(tools_text, servers_instructions(tools))
    by_name = {tool.spec.name: tool for tool in tools}
    listed, answer_text, answer, held = [tool.spec for tool in tools], "", None, None
    if checker:
        key = RESULT_KEY if has_fixed_tools or not checker.is_plain_object else None
        answer = AnswerForm(wrap(checker.schema, key) if key else checker.schema, key)
        if backend.takes_format:
            held = _with_way_out(checker) if may_give_up and not backend.has_tiny_model else answer
        if held and not tools:
            answer = held
        else:
            answer = answer._replace(tool=RETURN_RESULT)
            listed.append(_return_tool(answer.schema))
        if answer.tool and may_give_up:
            # A user's tool may have that name. Behind `call_tool` it does not clash with ours.
            give_up = GIVE_UP if has_fixed_tools else _free_name(GIVE_UP, by_name)
            answer = answer._replace(give_up_tool=give_up)
            listed.append(_give_up_tool(give_up))
        if not (answer.tool and backend.is_shown_whole_tools):
            # Some agents strip constraints from a tool's schema, so the prompt has it too.
            answer_text = _ask_for_answer(answer, in_brief=backend.has_tiny_model)
    shown = SESSION_TOOLS if has_fixed_tools else listed
    # In a session it is the history that requests have in common, so nothing may go ahead of that.
    is_preamble = backend.takes_preamble and not in_session
    is_recapped = is_preamble and not backend.has_tiny_model
    last_line = _recap(checker) if is_recapped and checker and not tools else ""
    return Briefing(tools_text, answer_text, by_name, shown, answer, held, is_preamble, last_line)


def brief_plan(
    backend: Capabilities,
    in_session: bool,
    agents_tools: Sequence[Tool],
    plan: PlanParts,
    *,
    may_give_up: bool = True,
) -> Briefing:
    tools = list({tool.spec.name: tool for tool in (*agents_tools, *plan.tools)}.values())
    return brief(backend, in_session, tools, plan.skills, plan.checker, may_give_up=may_give_up)


def servers_instructions(tools: Iterable[Tool]) -> str:
    """What MCP servers say of how to use their tools."""
    names: dict[str, list[str]] = {}
    for tool in tools:
        if tool.instructions:
            names.setdefault(tool.instructions, []).append(tool.spec.name)
    return paragraphs(
        *(
            f"The server of {_listed(its_tools, 'and')} says:\n"
            + quote_block(instructions, "server").text
            for instructions, its_tools in names.items()
        )
    )


def list_examples(examples: Sequence[Example]) -> str:
    cases = [
        f"{quote_block(each.input, 'example').text}Answer: {to_text(each.answer)}\n"
        for each in examples
    ]
    return paragraphs(_EXAMPLES, *cases) if cases else ""


def _as_turns(examples: Sequence[Example], form: AnswerForm) -> Iterator[MessageItem]:
    """A small model learns more from earlier turns than from the same cases in its instructions."""
    for input, answer in examples:
        reply = {form.key: answer} if form.key else answer
        yield user_says(quote_block(input, "quote").text)
        yield model_says(to_text(reply | {LACKS_KEY: False} if form.has_way_out else reply))


def _with_way_out(checker: Checker) -> AnswerForm:
    schema = wrap(checker.schema, RESULT_KEY)
    schema["properties"][LACKS_KEY] = {"type": "boolean"}
    schema["required"].append(LACKS_KEY)
    return AnswerForm(schema, RESULT_KEY, has_way_out=True)


def _free_name(name: str, taken: Mapping[str, Tool]) -> str:
    return _free_name(f"{name}_task", taken) if name in taken else name


def _give_up_tool(name: str) -> ToolSpec:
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
    _give_up_tool(GIVE_UP),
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


def _return_tool(schema: Json) -> ToolSpec:
    return ToolSpec(RETURN_RESULT, RETURN_DESCRIPTION + _yes_or_no(schema), schema)


def _list_tools(tools: Sequence[Tool]) -> str:
    lines = [
        f"- {tool.spec.name}: {tool.spec.description}".rstrip(": ")
        for tool in tools
        if tool.advertised
    ]
    return "\n".join(["You can use these tools:", *lines]) if lines else ""


def _explain_call_tool(tools: Sequence[Tool]) -> str:
    def line(tool: Tool) -> str:
        name, description, schema = tool.spec
        described = schema if tool.advertised else {**schema, "description": description}
        return f"{name} takes {to_text(described)}"

    opening = f'Call each of these through `{CALL_TOOL}`, with its "name" and its "arguments":'
    return "\n".join([opening, *map(line, tools)])


def _ask_for_answer(form: AnswerForm, *, in_brief: bool) -> str:
    by_tool = f"When you are done, give your answer by calling the `{form.tool}` tool"
    by_tool = f"{_may_give_up(form)}\n{by_tool}"
    if in_brief:
        notes = "".join(f"\n- {name}: {text}" for name, text in descriptions(form.schema).items())
        return (f"{by_tool}." if form.tool else ask_for_json(None)) + notes
    if not form.tool:
        return paragraphs(_explain_way_out(form), ask_for_json(form.schema))
    return f"{by_tool}, with arguments that fit this JSON Schema:\n{to_text(form.schema)}"


def _explain_way_out(form: AnswerForm) -> str:
    if not form.has_way_out:
        return ""
    words = f"{LACKS_KEY} is true only if you lack a fact and had to make the result up."
    if has_optional_keys(form.schema):  # A small model would take each for a fact that it lacks.
        words += " Optional fields do not count: leave out those that you are not given."
    return words


def _may_give_up(form: AnswerForm) -> str:
    if not form.give_up_tool:
        return _GUESS
    return f"{_NO_GUESS} call the `{form.give_up_tool}` tool with the reason."


def _yes_or_no(schema: Json) -> str:
    """A small model would take a lone `result: true` to mean that it has succeeded."""
    is_boolean = dig(schema, "properties", RESULT_KEY, "type") == "boolean"
    return " The result is true for yes, and false for no." if is_boolean else ""


def _recap(checker: Checker) -> str:
    """One line after the user's text, which names the answer's fields and their choices again.

    With the schema only ahead of the item, a small model tends to take each first choice. It is
    empty if no required field has choices, or if it would not be short.
    """
    schema = checker.schema if checker.is_plain_object else wrap(checker.schema, RESULT_KEY)
    # Optional fields are left out, since the model would fill in any that it is reminded of.
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    fields = {name: _in_words(schema, dig(schema, "properties", name)) for name in required}
    if not any(fields.values()):
        return ""
    said = [f"{name} ({words})" if words else name for name, words in fields.items()]
    line = f"Answer as JSON with {_listed(said, 'and')}."
    return line if len(line) <= _LONGEST_RECAP else ""


def _in_words(root: Json, field: Any) -> str:
    opening, values = "", choices_of(root, field)
    if not values and dig(field, "type") == "array" and "prefixItems" not in field:
        opening, values = "a list of any of ", choices_of(root, field.get("items"))
    return opening + _listed([_word(each) for each in values], "or") if values[1:] else ""


def _word(value: Any) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"(?!null$|true$|false$|\d+$)[\w-]+", value)
    return str(value) if is_plain else to_text(value)


def _listed(words: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if words[1:] else words[0]


def ask_to_use_tools(form: AnswerForm) -> str:
    """For a model that has replied in words, with work still to do."""
    way_out = f"an answer that you are sure of, or else `{form.give_up_tool}`"
    return (
        f"Call the tool that can find this out. If none can, call `{form.tool}` with "
        f"{way_out if form.give_up_tool else 'your best guess'}. There is nobody to ask."
    )


def ask_for_value(held: AnswerForm) -> str:
    """For a model that has done its work, and has answered in words.

    Offered tools again, a small one gives up on the answer that it has just said.
    """
    return paragraphs("Now give that answer as a value.", _ask_for_answer(held, in_brief=False))


def ask_again(problems: Sequence[str], form: AnswerForm, *, has_tools: bool) -> str:
    fault = bullets("Your answer is invalid:", problems) or "No answer has arrived."
    request = _REPLY_AS_JSON
    if form.tool and has_tools:
        request = f"Call the `{form.tool}` tool now, with a valid answer. {_may_give_up(form)}"
    elif form.give_up_tool:
        call = to_text({"name": form.give_up_tool, "arguments": {"reason": "..."}})
        request += f" {_NO_GUESS} reply with only {call}."
    return paragraphs(fault, request)


def tell_result(name: str, reply: ToolReply) -> str:
    """The result of a call that was written as text, and so cannot be sent as a tool's."""
    opening = f"The tool `{name}` {'failed' if reply.is_error else 'returned'}:\n"
    return opening + quote_block(reply.text, "result").text
