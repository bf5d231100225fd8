"""Makes a call ready for a turn."""

from collections.abc import Mapping, Sequence
from typing import Any

from thinkwell._backends.seam import AnswerForm, Prompt, ToolSpec
from thinkwell._errors import UnsupportedError
from thinkwell._schema import Checker, checker_for, schema_of
from thinkwell._tools.caller import budgets_with
from thinkwell._tools.tool import tool_spec
from thinkwell._turns.briefing import brief
from thinkwell._turns.judge import Judge
from thinkwell._turns.scopes import ConversationScope
from thinkwell._turns.task import Task
from thinkwell._turns.turn import Turn
from thinkwell._util.arguments import check_keys, check_seconds, check_text
from thinkwell._util.text import paragraphs
from thinkwell._values.budget import check_budget
from thinkwell._values.items import Item, with_text
from thinkwell._values.options import Options, chosen_tool

from .input import check_calls_are_answered
from .options import DirectOptions, RunOptions, merged, read_options
from .responder import Responder


def call_turn(
    scope: ConversationScope, items: Sequence[Item], given: Mapping[str, Any], *, streams: bool
) -> Turn:
    """Make the turn of a call. A one-off call is direct: no tools run, and nothing is retried."""
    engine, is_direct = scope.engine, not scope.persistent
    check_keys("This call", given, DirectOptions if is_direct else RunOptions)
    check_seconds("timeout", given.get("timeout"))
    check_budget(given.get("budget"))
    options = merged(engine.options, read_options(given))
    if not items and "continuation_token" not in options:
        raise ValueError("The input is empty. Give the model something to answer.")
    if items and {"continuation_token", "previous_response_id"} <= options.keys():
        raise ValueError('A stored response is resumed without an input. Pass "" for it.')
    if "previous_response_id" not in options:
        check_calls_are_answered(items)
    instructions = given.get("instructions")
    if instructions is not None:
        check_text("instructions", instructions)

    backend, checker, record = engine.capabilities, _checker(options), engine.new_record()
    tools = () if is_direct else engine.tools
    # A model API takes tools and a format as options. A coding agent has to be told of them.
    briefing = brief(backend, not is_direct, tools, (), None if backend.takes_format else checker)
    tools_text = "" if backend.changes_tools else briefing.tools_text
    items = with_text(items, paragraphs(tools_text, briefing.answer_text))
    offered = _offered(scope, given, options) if is_direct else []
    judge = None
    if checker:
        form = briefing.answer or AnswerForm(checker.schema)
        judge = Judge(checker, form, 0 if is_direct else 2, record, briefing.tool_names)
    prompt = Prompt(
        items, [*briefing.listed, *offered], options, briefing.answer, streams, is_direct
    )
    task = Task(
        prompt,
        briefing.tools,
        Responder(prompt, judge, is_from_events=not backend.keeps_history),
        record,
        given.get("timeout"),
        instructions=engine.instructions if instructions is None else instructions,
        budgets=budgets_with(given.get("budget")),
    )
    return scope.new_turn(task)


def _checker(options: Options) -> Checker | None:
    form = options.get("response_format")
    if form is None or "continuation_token" in options:  # The rest of a reply is no whole JSON.
        return None
    return checker_for(schema_of(form["schema"]) if "schema" in form else Any)


def _offered(
    scope: ConversationScope, given: Mapping[str, Any], options: Options
) -> list[ToolSpec]:
    if given.get("tools") is not None:
        specs = [tool_spec(tool) for tool in given["tools"]]
    else:
        specs = [tool.spec for tool in scope.engine.tools] if given.get("include_tools") else []
    choice, names = options.get("tool_choice", "auto"), [spec.name for spec in specs]
    if len(set(names)) < len(names):
        raise ValueError(f"Two tools have the same name, among {', '.join(names)}. Rename one.")
    if choice == "required" and not specs and not options.get("native_tools"):
        raise ValueError("tool_choice needs a tool. Pass tools= or include_tools=True.")
    if (chosen := chosen_tool(options)) and chosen not in names:
        raise ValueError(
            f"tool_choice names {chosen!r}, which is not among the tools of this call. Pass it in "
            "tools=, or pass include_tools=True."
        )
    if specs and not scope.engine.capabilities.returns_calls:
        raise UnsupportedError(
            "A coding agent cannot hand its tool calls back to you. Use run() or a plan, which run "
            "the tools themselves."
        )
    return specs
