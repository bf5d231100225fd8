"""Makes a tool of a function, in any of the forms that users give, and serves a call of it."""

import dataclasses
import functools
import inspect
import itertools
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from thinkwell._backends.seam import ToolReply, ToolSpec
from thinkwell._errors import ResultError, ThinkwellError, shorten
from thinkwell._schema import Checker, Invalid, Parameters, checker_for, schema_of, to_data
from thinkwell._schema.references import has_plain_keys, object_schema, wrap
from thinkwell._util.json import as_text, dig
from thinkwell._util.text import well_formed
from thinkwell._values.backend_options import ToolErrors
from thinkwell._values.events import ToolStart
from thinkwell._values.images import image_in
from thinkwell._values.items import Image, parse_arguments

log = logging.getLogger("thinkwell")

RETURN_RESULT = "return_result"
GIVE_UP = "give_up"
CALL_TOOL = "call_tool"
SKILL_TOOLS = ("activate_skill", "read_skill_file", "call_skill_tool")
RESERVED = (RETURN_RESULT, CALL_TOOL, *SKILL_TOOLS)
_INPUT_KEY = "input"

ToolSource: TypeAlias = Callable[..., object] | Mapping[str, Any]


class BadCall(Exception):
    """The agent called a tool wrongly. It is told so, whatever `tool_errors` says."""


class ErrorResult(ThinkwellError):
    """An MCP tool has answered, with an error that is meant for the agent."""

    def __init__(self, message: str, images: tuple[Image, ...] = ()) -> None:
        super().__init__(message)
        self.images = images


class Tool(NamedTuple):
    spec: ToolSpec
    #: Checks the agent's arguments, and builds what `handler` takes.
    input: Checker
    handler: Callable[[Any], Any]
    #: The key that the input is wrapped in, if any.
    input_key: str | None = None
    output: Checker | None = None
    #: Whether the prompt's list of tools names it.
    advertised: bool = True
    #: What its MCP server says of how to use its tools.
    instructions: str = ""

    def __call__(self, arguments: Any) -> ToolReply:
        """Run the tool, and give its value as the agent is to get it."""
        name = self.spec.name
        try:
            # Models that must give every key write null for one that they mean to leave out.
            checked = self.input.check_under(self.input_key, arguments, null_is_absent=True).value
        except Invalid as invalid:
            raise BadCall(f"The input for {name} is invalid:\n{invalid}") from invalid
        value = self.handler(checked)
        if inspect.isawaitable(value):
            from .async_tools import wait_for  # asyncio is slow to import.

            value = wait_for(value)
        if isinstance(value, ToolReply):
            return value
        try:
            if not self.output and (reply := _with_images(value)):
                return reply
            data = to_data(value)
            if self.output:
                as_checked = to_data(value, for_check=True)
                if (mended := self.output.check(as_checked).data) is not as_checked:
                    data = mended  # Such as an enum's number, where the output is an int.
        except (TypeError, ValueError) as error:  # It is no mistake that the agent could mend.
            problem = f"The tool {name} returned what cannot be sent: {str(error).rstrip('.')}."
            raise TypeError(problem) from None
        except Invalid as invalid:
            raise ResultError(
                f"The tool {name} returned a value that does not fit its output type:\n{invalid}",
                value=value,
                problems=invalid.problems,
            ) from None
        return ToolReply(as_text(data))


def _with_images(value: Any) -> ToolReply | None:
    """The reply for an image, or for a list that holds some."""
    parts = value if type(value) in (list, tuple) else [value]
    images = list(map(image_in, parts))
    if not any(images):
        return None
    numbers = itertools.count(1)
    lines = [
        f"[Image {next(numbers)}]" if image else as_text(to_data(part))
        for part, image in zip(parts, images, strict=True)
    ]
    return ToolReply("\n".join(lines), images=tuple(filter(None, images)))


class ReadyTool(ABC):
    """A callable that brings its own name and schema, so that its signature is not read."""

    @abstractmethod
    def _as_tool(self) -> Tool: ...


def run_tool(tools: Mapping[str, Tool], name: str, arguments: Any, errors: ToolErrors) -> ToolReply:
    """Serve a call. `errors` says what the agent is told of, and what is raised."""
    try:
        if name not in tools:
            offered = ", ".join(tools) or "none"
            raise BadCall(f"There is no tool {shorten(name)!r} here. There are: {offered}.")
        reply = tools[name](arguments)
    except Exception as error:
        if not _is_reported(error, errors):
            raise
        log.warning("The tool %r failed, and the agent was told.", shorten(name), exc_info=True)
        is_worded = isinstance(error, BadCall | ErrorResult)
        text = str(error) if is_worded else f"{type(error).__name__}: {error}"
        reply = ToolReply(text, True, images=error.images if isinstance(error, ErrorResult) else ())
    text = reply.text or ("[Image 1]" if reply.images else "")
    return reply._replace(text=well_formed(text))


def _is_reported(error: Exception, errors: ToolErrors) -> bool:
    if errors != "auto":
        return errors == "report" or isinstance(error, BadCall)
    if isinstance(error, OSError):  # Some of these, such as a bad certificate, are ValueErrors too.
        return isinstance(error, FileNotFoundError)
    return isinstance(error, BadCall | ErrorResult | ValueError | LookupError)


def make_tool(form: Sequence[Any]) -> Tool:
    """Read any of the argument lists that `Plan.tool` takes."""
    match form:
        case [ReadyTool() as ready]:
            return ready._as_tool()
        case [str(name), str(description), ReadyTool() as ready]:
            tool = ready._as_tool()
            return tool._replace(spec=ToolSpec(_checked_name(name), description, tool.spec.schema))
        case [function] if callable(function):
            inner = function.func if isinstance(function, functools.partial) else function
            name = getattr(inner, "__name__", "")
            return tool_from_signature(name, inspect.getdoc(inner) or "", function)
        case [str(name), str(description), function] if callable(function):
            return tool_from_signature(name, description, function)
        case [str(name), str(description), source, *output, function] if (
            callable(function) and len(output) < 2
        ):
            tool = tool_from_type(name, description, checker_for(source), function)
            return tool._replace(output=checker_for(output[0])) if output else tool
    raise TypeError(
        "A tool is given as (function), (name, description, function), (name, description, Input, "
        "function) or (name, description, Input, Output, function)."
    )


def tools_from(sources: Iterable[ToolSource]) -> tuple[Tool, ...]:
    """Read a list of functions, and of dicts of `name`, `description` and `handler`."""
    if isinstance(sources, str | Mapping) or not isinstance(sources, Iterable):
        raise TypeError(f"Give a list of tools. Got {shorten(repr(sources))}.")
    tools: tuple[Tool, ...] = ()
    for source in sources:
        match source:
            case {"name": str(name), "description": str(about), "handler": handler, **rest} if (
                callable(handler) and not rest
            ):
                tools = with_tool(tools, make_tool([name, about, handler]))
            case _ if callable(source) and getattr(source, "__name__", "") != "<lambda>":
                tools = with_tool(tools, make_tool([source]))
            case _:
                raise TypeError(
                    f"A tool is a named function, or a dict of name, description and handler. "
                    f"Got {source!r}."
                )
    return tools


def shown_tool(source: ToolSource) -> Tool:
    """Read a tool that is only shown to the model, which may therefore be a bare definition."""
    if not isinstance(source, Mapping) or "handler" in source:
        return tools_from([source])[0]
    definition = {"description": "", "parameters": object_schema({}, [])}
    definition |= source.get("function", source)
    match definition:
        case {"name": str(name), "description": str(about), "parameters": dict(schema), **rest} if (
            rest.keys() <= {"type"}
        ):
            checker = checker_for(schema_of(schema))
            spec = ToolSpec(_checked_name(name), about, checker.schema)
            return Tool(spec, checker, handler=lambda _: None)
    raise TypeError(f"A tool's definition has a name, a description and parameters: {source!r}.")


def tool_from_signature(name: str, description: str, function: Callable[..., Any]) -> Tool:
    parameters = Parameters(_checked_name(name), function)
    checker = parameters.checker
    if not has_plain_keys(checker.schema):
        return tool_from_type(name, description, checker, parameters.call)
    return Tool(ToolSpec(name, description, checker.schema), checker, parameters.call)


def tool_from_type(
    name: str, description: str, checker: Checker, function: Callable[[Any], Any]
) -> Tool:
    key = None if checker.is_plain_object else _INPUT_KEY
    schema = wrap(checker.schema, key) if key else checker.schema
    return Tool(ToolSpec(_checked_name(name), description, schema), checker, function, key)


def with_tool(tools: Sequence[Tool], new: Tool) -> tuple[Tool, ...]:
    name = new.spec.name
    if name in RESERVED or any(tool.spec.name == name for tool in tools):
        raise ValueError(f"The tool name {name!r} is taken. Pass another: tool(name, ...).")
    return (*tools, new)


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(
            f"{name!r} cannot be a tool's name, which is 1 to 64 ASCII letters, digits, _ and -. "
            "Name it yourself: tool(name, description, function)."
        )
    return name


def unpacked_call(name: str, arguments: Any) -> tuple[str, Any]:
    """The name and the arguments of the tool that a call of `call_tool` is meant for."""
    if name != CALL_TOOL:
        return name, arguments
    inner = dig(arguments, "arguments") or {}
    return str(dig(arguments, "name")), parse_arguments(inner) if isinstance(inner, str) else inner


def unpacked_event(event: ToolStart) -> ToolStart:
    """The event as it would be if the tool had been called directly."""
    if event.title != CALL_TOOL or not isinstance(dig(event.input, "name"), str):
        return event
    title, given = unpacked_call(event.title, event.input)
    return dataclasses.replace(event, title=title, input=given)
