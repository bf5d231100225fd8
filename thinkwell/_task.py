"""A task is a request made ready for a turn: the prompt, the tools and the expected answer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import _prompt
from ._answers import Expected
from ._backend import AnswerForm, Prompt, ToolSpec
from ._options import ToolErrors
from ._schema import Checker
from ._schema.references import wrap
from ._skill_tools import SkillShelf
from ._skills import LoadedSkill
from ._tools import RETURN_RESULT, Tool


class Task(NamedTuple):
    prompt: Prompt
    tools: Mapping[str, Tool]
    expected: Expected
    cwd: str | None = None
    timeout: float | None = None
    retries: int = 2
    tool_errors: ToolErrors = "report"


class Briefing(NamedTuple):
    """How the agent learns of its tools and of the answer to give."""

    #: What the prompt says of skills and tools, and then of the answer.
    offer: str
    demand: str
    tools: Mapping[str, Tool]
    listed: Sequence[ToolSpec]
    answer: AnswerForm
    expected: Expected


def brief(
    tools: Sequence[Tool], skills: Sequence[LoadedSkill], checker: Checker, in_session: bool
) -> Briefing:
    shelf = SkillShelf(skills)
    tools = [*tools, *shelf.tools()] if skills else tools
    key = _prompt.RESULT_KEY if in_session or not checker.is_plain_object else None
    schema = wrap(checker.schema, key) if key else checker.schema
    exact = (*(tool.spec for tool in tools), _prompt.return_tool(schema))
    return Briefing(
        _prompt.paragraphs(
            shelf.catalogue() if skills else "",
            _prompt.list_tools(tools),
            _prompt.explain_call_tool(tools) if in_session else "",
        ),
        # Some agents strip constraints from a tool's schema, so the prompt has it too.
        _prompt.ask_for_result(schema),
        {tool.spec.name: tool for tool in tools},
        _prompt.SESSION_TOOLS if in_session else exact,
        AnswerForm(RETURN_RESULT, key),
        Expected(checker, wrapped=key is not None),
    )
