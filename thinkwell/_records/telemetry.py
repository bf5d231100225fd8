"""`instrument()`: runs as OpenTelemetry spans, by the GenAI conventions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from thinkwell._errors import UnsupportedError
from thinkwell._schema import Checked
from thinkwell._turns.engine import global_watchers
from thinkwell._turns.task import Happening, Rejection, Task, ToolRun
from thinkwell._util.arguments import check_choice
from thinkwell._util.json import Json, as_text, to_text, without_none
from thinkwell._values.events import ToolDone, ToolStart
from thinkwell._values.permissions import Denial
from thinkwell._values.response import Response
from thinkwell._version import __version__

from .recorder import prompt_text

_PROVIDERS = {"google": "gcp.gemini"}


def instrument(*, content: bool = False, tracer_provider: Any = None) -> Callable[[], None]:
    """Emit an OpenTelemetry span for every run from now on, and one for each of its tool calls.

    Args:
        content: Whether spans also hold prompts, answers, tools' input and output, and errors.
        tracer_provider: By default, the global one.

    A later call replaces this one. The function that is returned turns the spans off.
    """
    check_choice("content", content, (True, False))
    try:
        from opentelemetry import trace
    except ImportError:
        raise UnsupportedError(
            'instrument() needs OpenTelemetry. In a clone of Thinkwell, run: pip install ".[otel]"'
        ) from None
    tracer = trace.get_tracer("thinkwell", __version__, tracer_provider)

    def watch(task: Task) -> None:
        Spans(trace, tracer, task, content)

    def undo() -> None:
        if global_watchers.get(__name__) is watch:
            del global_watchers[__name__]

    global_watchers[__name__] = watch
    return undo


class Spans:
    """The span of one turn, under the span that is current where it is made, and its tools'."""

    def __init__(self, trace: Any, tracer: Any, task: Task, content: bool) -> None:
        self._trace, self._tracer, self._content = trace, tracer, content
        self._observers, self._is_ours = task.observers, task.is_our_call
        self._tools = task.tools
        #: The spans of the agent's own tools, by the id of the call.
        self._open: dict[str, Any] = {}
        observers, prompt = task.observers, task.prompt
        is_chat = prompt.is_direct and observers.model is not None
        operation = "chat" if is_chat else "invoke_agent"
        attributes = without_none(
            **{
                "gen_ai.operation.name": operation,
                "gen_ai.provider.name": _PROVIDERS.get(observers.agent, observers.agent),
                "gen_ai.agent.name": None if is_chat else observers.agent,
                "gen_ai.request.temperature": prompt.options.get("temperature"),
                "gen_ai.output.type": "json" if prompt.answer else None,
            }
        )
        self._span = tracer.start_span(
            f"{operation} {observers.model if is_chat else observers.agent}",
            kind=trace.SpanKind.CLIENT,
            attributes=attributes,
        )
        self._add_content(
            self._span, "gen_ai.input.messages", [_message("user", prompt_text(prompt))]
        )
        if instructions := task.instructions:
            self._add_content(self._span, "gen_ai.system_instructions", _parts(instructions))
        observers.listeners.append(self._observe)
        observers.is_watched = True
        observers.around_tools.append(self._around_tool)
        task.outcome.then(self._end)

    @contextmanager
    def _around_tool(self, name: str, arguments: Any) -> Iterator[None]:
        """The tool's span is the current one, so a plan that the tool runs goes under it."""
        span = self._users_tool = self._start_tool(
            name, arguments, {"gen_ai.tool.type": "function"}
        )
        options = {"record_exception": False, "set_status_on_exception": False}
        with self._trace.use_span(span, end_on_exit=True, **options):
            try:
                yield
            except BaseException as error:
                self._fail(span, type(error).__name__, str(error))
                raise

    def _observe(self, news: Happening) -> None:
        if isinstance(news, ToolStart) and not self._is_ours(news):
            # The model may have written the title.
            name = self._observers.redact(news.title) if self._content else news.kind
            self._open[news.id] = self._start_tool(
                name, news.input, {"gen_ai.tool.call.id": news.id}
            )
        elif isinstance(news, ToolDone) and (span := self._open.pop(news.id, None)):
            if news.status == "failed":
                self._fail(span, "tool_error", "")
            span.end()
        elif isinstance(news, ToolRun) and news.name in self._tools:
            self._add_content(self._users_tool, "gen_ai.tool.call.result", news.reply.text)
            if news.reply.is_error:
                self._fail(self._users_tool, "tool_error", news.reply.text)
        elif isinstance(news, Rejection):
            self._span.add_event("thinkwell.rejected")
        elif isinstance(news, Denial):
            self._span.add_event("thinkwell.denied", {"kind": news.request.kind})

    def _start_tool(self, name: str, arguments: Any, attributes: Json) -> Any:
        span = self._tracer.start_span(
            f"execute_tool {name}",
            self._trace.set_span_in_context(self._span),
            attributes={
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": name,
                **attributes,
            },
        )
        self._add_content(span, "gen_ai.tool.call.arguments", arguments)
        return span

    def _end(self, outcome: object) -> None:
        observers, span, usage = self._observers, self._span, self._observers.meter.usage
        figures = {
            "gen_ai.provider.name": _PROVIDERS.get(observers.agent, observers.agent),
            "gen_ai.request.model": observers.model,
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_input_tokens,
            "thinkwell.cost": usage.cost,
            "thinkwell.cached": observers.is_cached,
        }
        span.set_attributes(without_none(**figures))
        if isinstance(outcome, BaseException):
            self._fail(span, type(outcome).__name__, str(outcome))
        elif isinstance(outcome, Checked | Response):
            said = to_text(outcome.data) if isinstance(outcome, Checked) else outcome.output_text
            reason = "stop" if isinstance(outcome, Checked) else _finish_reason(outcome)
            answer = {**_message("assistant", said), "finish_reason": reason}
            self._add_content(span, "gen_ai.output.messages", [answer])
        for unfinished in self._open.copy().values():
            unfinished.end()
        span.end()

    def _add_content(self, span: Any, attribute: str, content: Any) -> None:
        if self._content and content is not None:
            span.set_attribute(attribute, self._observers.redact(as_text(content)))

    def _fail(self, span: Any, kind: str, text: str) -> None:
        span.set_attribute("error.type", kind)
        description = self._observers.redact(text) if self._content else None
        span.set_status(self._trace.StatusCode.ERROR, description)


def _finish_reason(response: Response) -> str:
    if response.status != "completed":
        return "length" if response.status == "incomplete" else "content_filter"
    is_waiting = response.output and response.output[-1].type == "function_call"
    return "tool_call" if is_waiting else "stop"


def _message(role: str, text: str) -> Json:
    return {"role": role, "parts": _parts(text)}


def _parts(text: str) -> list[Json]:
    return [{"type": "text", "content": text}]
