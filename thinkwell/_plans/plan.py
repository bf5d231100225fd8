"""A plan is an immutable description of a request."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, cast, overload

from typing_extensions import TypeForm, Unpack

from thinkwell._edits import Edit, Snapshots
from thinkwell._errors import SkillError, UnsupportedError, shorten
from thinkwell._runs.run import Run
from thinkwell._schema import Schema, SchemaProvider, checker_for, to_data
from thinkwell._skills import SkillSource, find_skills, load_skill
from thinkwell._tools.tool import ToolSource, make_tool, tools_from, with_tool
from thinkwell._turns.checks import Check
from thinkwell._turns.scopes import ConversationScope
from thinkwell._util.arguments import check_text
from thinkwell._util.json import to_text
from thinkwell._util.text import Part, code_block, paragraphs, quote_block
from thinkwell._values.attachments import FileSource, PilImage, load_file, load_image
from thinkwell._values.options import PlanOptions

from .display import plan_html
from .parts import Attachment, EditRequest, PlanParts
from .run import PlanRun, briefing_for, render
from .stream import ThoughtStream

if TYPE_CHECKING:
    from thinkwell._cache import Cache

T = TypeVar("T", covariant=True)
Answer = TypeVar("Answer")
Input = TypeVar("Input")
Handler: TypeAlias = Callable[..., object]
AnySchema: TypeAlias = TypeForm[Any] | SchemaProvider

_ONE_FOLDER = "A plan works in one folder. Give it cwd() or edit(), and edit() only once."


class Plan(Generic[T]):
    """A request for a `T`, from `agent.think(T)` or `session.think(T)`.

    Each method returns a new plan, so a plan can be branched, shared and run again.
    """

    def __init__(self, scope: ConversationScope, cache: "Cache | None", parts: PlanParts) -> None:
        self._scope = scope
        self._cache = cache
        self._parts = parts

    def text(self, content: str) -> "Plan[T]":
        """Add literal text. Nothing is put between calls."""
        return self._add(Part(check_text("text()", content)))

    def textln(self, content: str = "") -> "Plan[T]":
        """Add literal text and a newline."""
        return self._add(Part(check_text("textln()", content) + "\n"))

    def quote(self, content: str, label: str = "quote") -> "Plan[T]":
        """Add content, unchanged, between tags that it cannot close."""
        return self._add(quote_block(check_text("quote()", content), label))

    def code(self, content: str, language: str = "") -> "Plan[T]":
        """Add content, unchanged, in a code fence that it cannot close."""
        return self._add(code_block(check_text("code()", content), language))

    def data(self, value: object, label: str = "data") -> "Plan[T]":
        """Add a value as quoted JSON. It can be whatever a tool may return."""
        try:
            text = to_text(to_data(value))
        except TypeError as error:
            raise TypeError(f"data() cannot send this: {error}.") from None
        return self._add(quote_block(check_text("data()", text), label))

    def image(self, source: FileSource | PilImage) -> "Plan[T]":
        """Add a PNG, JPEG, GIF or WebP image: a path, bytes, an open file or a PIL image."""
        return self._attach(Attachment(load_image(source), self._parts.chain))

    def file(self, source: FileSource) -> "Plan[T]":
        """Add a PDF, an image or a file of UTF-8 text: a path, bytes or an open file."""
        if isinstance(content := load_file(source), Part):
            return self._add(content)
        return self._attach(Attachment(content, self._parts.chain, is_file=True))

    @overload
    def tool(self, function: Handler, /) -> "Plan[T]": ...
    @overload
    def tool(self, name: str, description: str, function: Handler, /) -> "Plan[T]": ...
    @overload
    def tool(
        self,
        name: str,
        description: str,
        input: Schema[Input] | TypeForm[Input],
        function: Callable[[Input], object],
        /,
    ) -> "Plan[T]": ...
    @overload
    def tool(
        self, name: str, description: str, input: SchemaProvider, function: Handler, /
    ) -> "Plan[T]": ...
    @overload
    def tool(
        self,
        name: str,
        description: str,
        input: Schema[Input] | TypeForm[Input],
        output: AnySchema,
        function: Callable[[Input], object],
        /,
    ) -> "Plan[T]": ...
    @overload
    def tool(
        self,
        name: str,
        description: str,
        input: SchemaProvider,
        output: AnySchema,
        function: Handler,
        /,
    ) -> "Plan[T]": ...
    def tool(self, *form: Any) -> "Plan[T]":
        """Lend the agent a function, which runs on the thread that waits for the result.

        - `tool(function)` takes its name, its docstring and its signature.
        - `tool(name, description, function)` takes only its signature.
        - `tool(name, description, Input, function)` passes it one checked `Input`.
        - `tool(name, description, Input, Output, function)` also checks what it returns.
        """
        return self._with(tools=with_tool(self._parts.tools, make_tool(form)))

    def tools(self, tools: Iterable[ToolSource], /) -> "Plan[T]":
        """Lend several: functions, or those of an `mcp_server()`."""
        return self._with(tools=reduce(with_tool, tools_from(tools), self._parts.tools))

    def define_tool(self, *form: Any) -> "Plan[T]":
        """Like `tool`, in the same forms, but left out of the prompt's list of tools."""
        tool = make_tool(form)._replace(advertised=False)
        return self._with(tools=with_tool(self._parts.tools, tool))

    def skill(self, skill: SkillSource, /) -> "Plan[T]":
        """Offer a skill: a folder or its `SKILL.md`, read at once, or a `Skill` or its dict."""
        loaded = load_skill(skill)
        if any(loaded.name == other.name for other in self._parts.skills):
            raise SkillError(f"This plan already has a skill named {loaded.name!r}. Rename one.")
        return self._with(skills=(*self._parts.skills, loaded))

    def skills(self, folder: str | os.PathLike[str], /) -> "Plan[T]":
        """Offer every skill under a folder, at any depth."""
        return reduce(Plan.skill, find_skills(folder), self)

    def check(self, test: Callable[[T], object], message: str | None = None) -> "Plan[T]":
        """Add a test of the typed answer, which runs on the thread that waits for the result.

        True or None accepts. False rejects with `message`, and a `ValueError` or `AssertionError`
        rejects with its own text. The agent is told, and uses up a retry. Any other exception
        reaches you. A cached answer is tested too.
        """
        if not callable(test):
            raise TypeError(f"check() takes a function of the answer. Got {shorten(repr(test))}.")
        check = Check(test, None if message is None else check_text("check()'s message", message))
        if edit := self._parts.edit:
            return self._with(edit=edit._replace(checks=(*edit.checks, check)))
        return self._with(checks=(*self._parts.checks, check))

    def edit(self, folder: str | os.PathLike[str] = ".") -> "Plan[Edit[T]]":
        """Have each run work in a private copy of the folder, and return an `Edit`.

        The copy has the files as they are when the run or its batch begins, but for those that git
        ignores. The folder itself changes only by `Edit.apply`. A later check is given the `Edit`.
        """
        if self._parts.edit or self._parts.cwd:
            raise ValueError(_ONE_FOLDER)
        _check_can_edit(self._scope)
        request = EditRequest(Path(existing_folder(folder)).resolve())
        return cast("Plan[Edit[T]]", self._with(edit=request))

    def cwd(self, path: str | os.PathLike[str]) -> "Plan[T]":
        """Set the agent's working directory for this one-off plan."""
        if self._scope.persistent:
            raise UnsupportedError(
                "A session keeps one working directory. Pass it to create_session(cwd=...)."
            )
        if self._parts.edit:
            raise ValueError(_ONE_FOLDER)
        return self._with(cwd=existing_folder(path))

    def on(self, agent: "Thinker") -> "Plan[T]":
        """The same plan, for another agent or a session."""
        if not isinstance(agent, Thinker):
            raise TypeError(f"on() takes an open agent or a session. Got {shorten(repr(agent))}.")
        if self._parts.edit:
            _check_can_edit(agent._scope)
        moved: Plan[T] = Plan(agent._scope, agent._cache, self._parts)
        return moved.cwd(self._parts.cwd) if self._parts.cwd else moved

    def render(self) -> str:
        """Return the text that would be sent."""
        return render(self._parts, briefing_for(self._scope, self._parts))

    def run(self, **options: Unpack[PlanOptions]) -> T:
        """Block until the agent has given a valid answer, and return it.

        Options, each for this turn only: `timeout` in seconds (no limit by default), `retries`
        (2), `model`, `thinking`, `temperature`, `budget`, `cache_mode`, and `tool_errors` ("report"
        to the agent, or "raise").
        """
        return cast(T, prepare(self, options).answer().value)

    def record(self, **options: Unpack[PlanOptions]) -> Run[T]:
        """Like `run`, but return the turn's record. A failure is in that, and is not raised."""
        run = prepare(self, options, records=True)
        with suppress(Exception):
            run.answer()
        return run.record()

    def stream(self, **options: Unpack[PlanOptions]) -> ThoughtStream[T]:
        """Send the prompt, and return a stream of the agent's work. The options are `run`'s."""
        run = prepare(self, options, streams=True)
        return ThoughtStream(self._scope, run.turn, run.make_ready)

    def __repr__(self) -> str:
        return f"<Plan>\n{self.render()}"

    def _repr_html_(self) -> str:
        tools_text = briefing_for(self._scope, self._parts).tools_text
        return plan_html(paragraphs(self._parts.text(), tools_text), self._parts.checker.schema)

    def _with(self, **changes: Any) -> "Plan[T]":
        return Plan(self._scope, self._cache, self._parts._replace(**changes))

    def _attach(self, attachment: Attachment) -> "Plan[T]":
        return self._with(attachments=(*self._parts.attachments, attachment))

    def _add(self, part: Part) -> "Plan[T]":
        return self._with(chain=(*part, self._parts.chain))


class Thinker:
    """What plans are made on: an agent or a session."""

    def __init__(self, scope: ConversationScope, cache: "Cache | None" = None) -> None:
        self._scope = scope
        self._cache = cache

    @overload
    def think(self, result_type: Schema[Answer], /) -> Plan[Answer]: ...
    @overload
    def think(self, result_type: TypeForm[Answer], /) -> Plan[Answer]: ...
    @overload
    def think(self, result_type: SchemaProvider, /) -> Plan[Any]: ...
    def think(self, result_type: Any, /) -> Plan[Any]:
        """Begin a plan whose answer has this type. Nothing is sent until it is run."""
        return Plan(self._scope, self._cache, PlanParts(checker_for(result_type)))


def prepare(
    plan: Plan[Any],
    options: PlanOptions,
    *,
    streams: bool = False,
    records: bool = False,
    snapshots: Snapshots | None = None,
) -> PlanRun:
    return PlanRun(
        plan._scope,
        plan._cache,
        plan._parts,
        options,
        streams=streams,
        records=records,
        snapshots=snapshots,
    )


def answer_fields(plan: Plan[Any]) -> tuple[str, ...]:
    return tuple(plan._parts.checker.schema.get("properties", ()))


def scope_of(plan: Plan[Any]) -> ConversationScope:
    return plan._scope


def _check_can_edit(scope: ConversationScope) -> None:
    if scope.persistent:
        problem = "A session keeps one working directory. Make the plan with agent.think()."
    elif not scope.engine.capabilities.has_files:
        problem = "A model has no tools for files. Open a coding agent."
    elif "edit" not in scope.engine.policy.kinds:
        problem = (
            f'{scope.engine.policy!r} allows no edit. Pass open() "all", or a set with "edit".'
        )
    elif os.name != "posix":
        problem = "It needs Linux or macOS. Use WSL."
    else:
        return
    raise UnsupportedError(f"edit() cannot work here. {problem}")


def existing_folder(path: str | os.PathLike[str]) -> str:
    absolute = os.path.abspath(Path(path).expanduser())
    if not os.path.isdir(absolute):
        raise ValueError(f"The working directory {absolute} is not a folder. Create it first.")
    return absolute
