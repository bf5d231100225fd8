"""A task is a request made ready for a turn: the prompt, the tools and the expected answer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import _prompt
from ._answers import Expected
from ._backend import Prompt, ToolSpec
from ._options import ToolErrors
from ._schema import Checker
from ._schema.references import wrap
from ._tools import Tool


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

    note: str
    listed: Sequence[ToolSpec]
    expected: Expected


def brief(tools: Sequence[Tool], checker: Checker, *, in_session: bool) -> Briefing:
    wrapped = in_session or not checker.is_plain_object
    schema = wrap(checker.schema, _prompt.RESULT_KEY) if wrapped else checker.schema
    note = _prompt.paragraphs(
        _prompt.list_tools(tools),
        _prompt.explain_call_tool(tools) if in_session else "",
        # Some agents strip constraints from a tool's schema, so the prompt has it too.
        _prompt.ask_for_result(schema),
    )
    exact = (*(tool.spec for tool in tools), _prompt.return_tool(schema))
    return Briefing(
        note, _prompt.SESSION_TOOLS if in_session else exact, Expected(checker, wrapped)
    )
