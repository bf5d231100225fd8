"""Decides how an agent learns of its tools, and of the answer to give."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from thinkwell._backends.seam import AnswerForm, Capabilities, ToolSpec
from thinkwell._schema import Checker
from thinkwell._schema.references import wrap
from thinkwell._skills import LoadedSkill, SkillShelf
from thinkwell._tools.tool import GIVE_UP, RETURN_RESULT, Tool
from thinkwell._util.text import paragraphs

from . import wording
from .plan_parts import PlanParts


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
    #: Whether the two texts go ahead of the user's.
    is_preamble: bool
    #: What then follows the user's.
    recap: str

    @property
    def tool_names(self) -> set[str]:
        return {*self.tools, *(tool.name for tool in self.listed)}

    def arrange(self, plan: PlanParts) -> tuple[str, str]:
        """A plan's preamble, if it has one, and the text of its message."""
        users, ours = plan.text(), paragraphs(self.tools_text, self.answer_text)
        if self.is_preamble and (users.strip() or plan.attachments):
            return ours, paragraphs(users, self.recap)
        where = wording.IN_A_COPY if plan.edit else ""
        return "", paragraphs(users, where, ours) or wording.WITHOUT_TEXT


def brief(
    backend: Capabilities,
    in_session: bool,
    tools: Sequence[Tool],
    skills: Sequence[LoadedSkill],
    checker: Checker | None,
) -> Briefing:
    has_fixed_tools, tools_text = in_session and not backend.changes_tools, ""
    if skills:
        shelf = SkillShelf(skills)
        tools, tools_text = [*tools, *shelf.tools()], shelf.catalogue()
    # Told of its tools a second time, a small model calls those that it does not need, and gives
    # up on answers that it has.
    if tools and not backend.is_shown_whole_tools:
        how = wording.explain_call_tool(tools) if has_fixed_tools else ""
        tools_text = paragraphs(tools_text, wording.list_tools(tools), how)
    by_name = {tool.spec.name: tool for tool in tools}
    listed, answer_text, answer = [tool.spec for tool in tools], "", None
    if checker:
        key = wording.RESULT_KEY if has_fixed_tools or not checker.is_plain_object else None
        answer = AnswerForm(wrap(checker.schema, key) if key else checker.schema, key)
        if tools or not backend.takes_format:
            # A user's tool may have that name. Behind `call_tool` it does not clash with ours.
            give_up = GIVE_UP if has_fixed_tools else _free_name(GIVE_UP, by_name)
            answer = answer._replace(tool=RETURN_RESULT, give_up_tool=give_up)
            listed += [wording.return_tool(answer.schema), wording.give_up_tool(give_up)]
        if not (answer.tool and backend.is_shown_whole_tools):
            # Some agents strip constraints from a tool's schema, so the prompt has it too.
            answer_text = wording.ask_for_answer(answer, in_brief=backend.is_misled_by_schemas)
    shown = wording.SESSION_TOOLS if has_fixed_tools else listed
    # In a session it is the history that requests have in common, so nothing may go ahead of that.
    is_preamble = backend.takes_preamble and not in_session
    is_recapped = is_preamble and not backend.is_misled_by_schemas
    last_line = wording.recap(answer.schema) if is_recapped and answer and not answer.tool else ""
    return Briefing(tools_text, answer_text, by_name, shown, answer, is_preamble, last_line)


def brief_plan(
    backend: Capabilities, in_session: bool, agents_tools: Sequence[Tool], plan: PlanParts
) -> Briefing:
    tools = list({tool.spec.name: tool for tool in (*agents_tools, *plan.tools)}.values())
    return brief(backend, in_session, tools, plan.skills, plan.checker)


def _free_name(name: str, taken: Mapping[str, Tool]) -> str:
    return _free_name(f"{name}_task", taken) if name in taken else name
