"""Decides how an agent learns of its tools, and of the answer to give."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import _prompt
from ._backend import AnswerForm, Backend, ToolSpec
from ._schema import Checker
from ._schema.references import wrap
from ._skill_tools import SkillShelf
from ._skills import LoadedSkill
from ._tools import RETURN_RESULT, Tool


class Briefing(NamedTuple):
    #: What the prompt says of skills and tools, and then of the answer.
    offer: str
    demand: str
    tools: Mapping[str, Tool]
    listed: Sequence[ToolSpec]
    answer: AnswerForm | None


def brief(
    backend: Backend,
    in_session: bool,
    tools: Sequence[Tool],
    skills: Sequence[LoadedSkill],
    checker: Checker | None,
) -> Briefing:
    is_fixed, offer = in_session and not backend.is_model, ""
    if skills:
        shelf = SkillShelf(skills)
        tools, offer = [*tools, *shelf.tools()], shelf.catalogue()
    if tools:
        how = _prompt.explain_call_tool(tools) if is_fixed else ""
        offer = _prompt.paragraphs(offer, _prompt.list_tools(tools), how)
    listed, demand, answer = [tool.spec for tool in tools], "", None
    if checker:
        key = _prompt.RESULT_KEY if is_fixed or not checker.is_plain_object else None
        schema = wrap(checker.schema, key) if key else checker.schema
        by_tool = bool(tools) or not backend.is_model
        answer = AnswerForm(schema, key, RETURN_RESULT if by_tool else None)
        # Some agents strip constraints from a tool's schema, so the prompt has it too.
        demand = _prompt.ask_for_answer(answer, in_brief=backend.is_misled_by_schemas)
        listed += [_prompt.return_tool(schema)] if by_tool else []
    by_name = {tool.spec.name: tool for tool in tools}
    return Briefing(offer, demand, by_name, _prompt.SESSION_TOOLS if is_fixed else listed, answer)
