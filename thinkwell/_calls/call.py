"""Makes a task of a call. Its goal is a `Response`."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from thinkwell._answers.judge import Judge
from thinkwell._answers.prompt_wording import brief, servers_instructions
from thinkwell._backends.seam import (
    AnswerForm,
    Ended,
    Event,
    NewMessage,
    PermissionCall,
    Prompt,
    ToolReply,
)
from thinkwell._budgets.spending import budgets_with
from thinkwell._errors import UnsupportedError
from thinkwell._options import PLAN_DEFAULTS, DirectOptions, RunOptions, for_backend, read_options
from thinkwell._runtime.threads import Deadline
from thinkwell._schema import Checker, checker_for, schema_of
from thinkwell._schema.references import has_plain_keys
from thinkwell._streams import ResponseStream
from thinkwell._tools.tool import GIVE_UP, RETURN_RESULT, Tool, shown_tool
from thinkwell._turns.engine import ConversationScope
from thinkwell._turns.task import Goal, Observed, Task, with_usage
from thinkwell._turns.turn import Turn, run_to_end
from thinkwell._util.json import to_text
from thinkwell._util.text import paragraphs
from thinkwell._values.backend_options import Options, chosen_tool
from thinkwell._values.events import Message, Thought, ToolStart
from thinkwell._values.items import (
    FunctionCall,
    Item,
    NativeToolCall,
    Reasoning,
    model_says,
    user_says,
    with_text,
)
from thinkwell._values.response import Response, status_of
from thinkwell._values.usage import Usage

from .input import check_calls_are_answered

_numbers = itertools.count(1)


class Call(NamedTuple):
    """A call that has not begun."""

    scope: ConversationScope
    task: Task

    def run(self) -> Response:
        response = run_to_end(self.task, self._begin)
        return with_usage(response, self.task.observers)

    def stream(self) -> ResponseStream:
        return ResponseStream(self.task, self._begin)

    def _begin(self) -> Turn | None:
        with self.task.failing():
            self.scope.engine.track(self.task)
            return self.scope.begin(self.task, Deadline(self.task.timeout, self.task.outcome))
        return None


def new_call(
    scope: ConversationScope, items: Sequence[Item], given: Mapping[str, Any], *, streams: bool
) -> Call:
    """A one-off call is direct: no tools run, and nothing is retried."""
    engine, is_direct = scope.engine, not scope.persistent
    shape = DirectOptions if is_direct else RunOptions
    given = cast(DirectOptions, read_options("This call", shape, given))
    options = for_backend(given, engine.options)
    if not items and "continuation_token" not in options:
        raise ValueError("The input is empty. Give the model something to answer.")
    if items and {"continuation_token", "previous_response_id"} <= options.keys():
        raise ValueError('A stored response is resumed without an input. Pass "" for it.')
    if "previous_response_id" not in options:
        check_calls_are_answered(items)

    backend, checker = engine.capabilities, _checker(options)
    observers = engine.new_observers(options)
    tools = () if is_direct else engine.tools
    # A model API takes tools and a format as options. A coding agent has to be told of them.
    briefing = brief(backend, not is_direct, tools, (), None if backend.takes_format else checker)
    tools_text = "" if backend.changes_tools else briefing.tools_text
    items = with_text(items, paragraphs(tools_text, briefing.answer_text))
    offered = _offered(scope, given, options) if is_direct else []
    lent = [*tools, *offered] if backend.changes_tools else []
    judge = None
    if checker:
        form = briefing.answer or AnswerForm(checker.schema)
        retries = 0 if is_direct else PLAN_DEFAULTS["retries"]
        judge = Judge(checker, form, retries, observers, briefing.tool_names)
    listed = [*briefing.listed, *(tool.spec for tool in offered)]
    preamble = servers_instructions(lent)
    prompt = Prompt(items, listed, options, briefing.answer, streams, is_direct, preamble=preamble)
    task = Task(
        prompt,
        briefing.tools,
        Responder(prompt, judge, is_from_events=not backend.keeps_history),
        observers,
        given.get("instructions", scope.instructions),
        given.get("timeout"),
        budgets_with(given.get("budget")),
        cast(RunOptions, given).get("tool_errors", PLAN_DEFAULTS["tool_errors"]),
    )
    engine.accept(task)
    return Call(scope, task)


def _checker(options: Options) -> Checker | None:
    form = options.get("response_format")
    if form is None or "continuation_token" in options:  # The rest of a reply is no whole JSON.
        return None
    return checker_for(schema_of(form["schema"]) if "schema" in form else Any)


def _offered(scope: ConversationScope, given: Mapping[str, Any], options: Options) -> list[Tool]:
    if given.get("tools") is not None:
        tools = [shown_tool(tool) for tool in given["tools"]]
    else:
        tools = list(scope.engine.tools) if given.get("include_tools") else []
    choice, names = options.get("tool_choice", "auto"), [tool.spec.name for tool in tools]
    if len(set(names)) < len(names):
        raise ValueError(f"Two tools have the same name, among {', '.join(names)}. Rename one.")
    if choice == "required" and not tools and not options.get("native_tools"):
        raise ValueError("tool_choice needs a tool. Pass tools= or include_tools=True.")
    if (chosen := chosen_tool(options)) and chosen not in names:
        raise ValueError(
            f"tool_choice names {chosen!r}, which is not among the tools of this call. Pass it in "
            "tools=, or pass include_tools=True."
        )
    if tools and not scope.engine.capabilities.returns_calls:
        raise UnsupportedError(
            "A coding agent cannot hand its tool calls back to you. Use run() or a plan, which run "
            "the tools themselves."
        )
    return list(map(_unwrapped, tools))


def _unwrapped(tool: Tool) -> Tool:
    """The caller reads a direct call's arguments, so they keep their keys, whatever those are."""
    is_plain = has_plain_keys(schema := tool.input.schema)
    return tool if is_plain else tool._replace(spec=tool.spec._replace(schema=schema))


class Responder(Goal):
    """A model API gives its own response. For any other agent, one is made from its events."""

    def __init__(self, prompt: Prompt, judge: Judge | None, is_from_events: bool) -> None:
        self._prompt = prompt
        self._is_from_events = is_from_events
        self._judge = judge
        self._ended = Ended("end_turn")
        self._earlier: list[Item] = []
        self._seen: list[Event] = []

    def observe(self, event: Observed) -> None:
        if self._is_from_events and not isinstance(event, NewMessage | PermissionCall):
            self._seen.append(event)
        if self._judge:
            self._judge.observe(event)

    def intercept(self, tool: str | None, arguments: Any) -> ToolReply | None:
        if self._judge:
            reply = self._judge.intercept(tool, arguments)
            self.is_reached = self._judge.is_reached
            return reply
        if tool in (RETURN_RESULT, GIVE_UP):
            return ToolReply("This request takes no result. Answer in a message.", is_error=True)
        return None

    def run_inline_calls(self, ended: Ended, run: Callable[[str, Any], ToolReply]) -> str | None:
        return self._judge.run_inline_calls(ended, run) if self._judge else None

    def conclude(self, ended: Ended) -> str | None:
        if self.is_reached:
            return None
        # A reply that was cut short, or that is waiting for a tool's result, has nothing to check.
        output = ended.response.output if ended.response else ()
        is_waiting = self._prompt.is_direct and any(
            isinstance(item, FunctionCall) for item in output
        )
        is_final = (ended.stop_reason == "end_turn" and not is_waiting) or ended.is_out_of_rounds
        if self._judge and is_final and (request := self._judge.conclude(ended)):
            self._earlier += [*output, user_says(request)]
            return request
        self._ended = ended
        self.is_reached = True
        return None

    def start_over(self) -> None:
        self._seen.clear()
        if self._judge:
            self._judge.start_over()

    def result(self) -> Response:
        answer = self._judge.result() if self._judge and self._judge.is_reached else None
        if response := self._ended.response:
            if not self._judge:
                return response
            whole = (*self._earlier, *response.output)
            return dataclasses.replace(response, output=whole, output_parsed=answer and answer.data)
        output = list(_items(self._seen))
        if answer:
            output = [item for item in output if item.type != "message"]
            output.append(model_says(to_text(answer.data)))
        status, parsed = status_of(self._ended.stop_reason), answer and answer.data
        model = self._prompt.options.get("model")
        return Response(f"turn-{next(_numbers)}", model, status, (*output,), Usage(), parsed)


def _items(events: list[Event]) -> Iterator[Item]:
    for kind, run in itertools.groupby(events, type):
        if kind is ToolStart:
            yield from (NativeToolCall(e.title) for e in run if isinstance(e, ToolStart))
        elif text := "".join(e.text for e in run if isinstance(e, Message | Thought)):
            yield model_says(text) if kind is Message else Reasoning(text)
