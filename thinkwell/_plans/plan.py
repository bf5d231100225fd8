"""A plan is an immutable description of a request."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar, cast, overload

from typing_extensions import TypeForm, Unpack

from thinkwell._answers.plan_parts import Attachment, Check, EditRequest, Example, PlanParts, Vote
from thinkwell._answers.prompt_wording import Briefing, brief_plan, list_examples
from thinkwell._edits import CommandCheck, Edit, EditSpec, check_can_edit
from thinkwell._errors import SkillError, UnsupportedError, shorten
from thinkwell._options import PlanOptions, read_plan_options
from thinkwell._records.recorder import Recorder
from thinkwell._records.run import Run
from thinkwell._runtime.programs import Command
from thinkwell._schema import Invalid, Schema, SchemaProvider, checker_for, to_data
from thinkwell._skills import SkillSource, find_skills, load_skill
from thinkwell._streams import ThoughtStream
from thinkwell._tools.tool import ToolSource, make_tool, tools_from, with_tool
from thinkwell._turns.engine import ConversationScope
from thinkwell._util.arguments import check_count, check_text, is_missing
from thinkwell._util.json import Json, parse, to_text
from thinkwell._util.text import Part, bullets, code_block, paragraphs, quote_block

from .attachments import FileSource, PilImage, load_file, load_image
from .execution import PlanExecution, RunRequest, SharedFolders, Storage
from .fallback import with_fallback
from .votes import VoteExecution, check_can_vote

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

    def __init__(self, scope: ConversationScope, storage: Storage | None, parts: PlanParts) -> None:
        self._scope = scope
        self._storage = storage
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

    def example(self, input: object, answer: object) -> "Plan[T]":
        """Show a worked case: a text, or a value as `data` takes it, and its right answer.

        The answer must fit the plan's type. Wherever this is called, examples are sent ahead of
        the text, so that the items of a batch share them.
        """
        if is_missing(input):
            check_text("example()", cast(str, input))
        try:
            text = input if isinstance(input, str) else to_text(to_data(input))
            checked = self._parts.checker.check(to_data(answer, for_check=True))
        except TypeError as error:
            raise TypeError(f"example() cannot send this: {error}.") from None
        except Invalid as invalid:
            heading = (
                f"The example's answer, {shorten(repr(answer))}, does not fit the plan's type:"
            )
            raise ValueError(bullets(heading, invalid.problems)) from None
        example = Example(check_text("example()", text), parse(to_text(checked.data)))
        return self._with(examples=(*self._parts.examples, example))

    def vote(self, n: int, key: Callable[[T], object] | None = None) -> "Plan[T]":
        """Ask in up to `n` separate conversations, until more than half of `n` agree.

        Answers agree if they are equal, or if `key` gives equal values for them. Giving up is a
        vote too. With no majority, `ResultError` is raised. A `Run` has the `agreement`.
        """
        check_count("vote()'s n", n, 1)
        if not (key is None or callable(key)):
            raise TypeError(f"key must be a function of the answer. Got {shorten(repr(key))}.")
        check_can_vote(self._scope, self._parts)
        return self._with(vote=Vote(n, key))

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

        True accepts, and False rejects with `message`. None accepts only if there is no `message`.
        A `ValueError` or `AssertionError` rejects with its own text. The agent is told, and uses up
        a retry. Any other exception reaches you. A cached answer is tested too.
        """
        if not callable(test):
            raise TypeError(f"check() takes a function of the answer. Got {shorten(repr(test))}.")
        check = Check(test, None if message is None else check_text("check()'s message", message))
        if edit := self._parts.edit:
            return self._with(edit=edit._replace(checks=(*edit.checks, check)))
        return self._with(checks=(*self._parts.checks, check))

    def check_command(
        self,
        command: Command,
        *,
        env: Mapping[str, str | None] | None = None,
        timeout: float | None = None,
    ) -> "Plan[T]":
        """Add the check that a command, such as "pytest -q", exits with 0 on the edit.

        It runs as by `Edit.run`. If it fails or times out, the agent is told the end of its output.
        """
        if not (edit := self._parts.edit):
            raise ValueError("check_command() judges an edit. Call edit() before it.")
        self._check_can_edit(will_run_commands=True)
        from thinkwell._edits.command import EditCommand

        return self.check(CommandCheck(EditCommand(edit.spec.folder, command, env, timeout)))

    def edit(
        self,
        folder: str | os.PathLike[str] | Edit[Any] = ".",
        *,
        branch: str | None = None,
        message: str | Callable[[T], str] | None = None,
    ) -> "Plan[Edit[T]]":
        """Have each run work in a private copy of the folder, and return an `Edit`.

        The copy has the files as they are when the run or its batch begins, but for those that git
        ignores. The folder itself changes only by `Edit.apply`. A later check is given the `Edit`.

        Args:
            folder: Or an earlier `Edit`, to work on top of. The result has both sets of changes.
            branch: Start from this branch's tip instead, and commit there once the checks pass on
                top of all that has landed meanwhile. A new branch starts at HEAD.
            message: The commit's message, or a function from the answer to it. By default it is
                the first line of the plan's text.
        """
        if self._parts.edit or self._parts.cwd:
            raise ValueError(_ONE_FOLDER)
        if branch is not None and (not check_text("branch", branch) or branch[0] == "-"):
            raise ValueError(f"branch must be a name, such as 'pathlib'. Got {branch!r}.")
        if message is not None and branch is None:
            raise ValueError("message= is for a commit. Pass branch= too.")
        if not (message is None or callable(message)):
            check_text("message", message)
        self._check_can_edit()
        earlier = folder if isinstance(folder, Edit) else None
        path = existing_folder(folder._original if isinstance(folder, Edit) else folder)
        request = EditRequest(EditSpec(Path(path).resolve(), branch, message, earlier))
        if self._parts.vote:
            check_can_vote(self._scope, self._parts._replace(edit=request))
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
        moved: Plan[T] = Plan(agent._scope, agent._storage, self._parts)
        if self._parts.edit:
            moved._check_can_edit()
        if self._parts.vote:
            check_can_vote(agent._scope, self._parts)
        return moved.cwd(self._parts.cwd) if self._parts.cwd else moved

    def render(self) -> str:
        """Return the text that would be sent."""
        preamble, messages = self._briefing().arrange(self._parts)
        return paragraphs(preamble, *(message.text for message in messages))

    def run(self, **options: Unpack[PlanOptions]) -> T:
        """Block until the agent has given a valid answer, and return it.

        Options, each for this turn only: `timeout` in seconds (by default, 30 minutes without
        progress), `retries` (2), `model`, `thinking`, `temperature`, `budget`, `cache_mode`,
        `give_up` (False asks for a guess where there is no answer), and `tool_errors` ("auto", or
        "report" them all to the agent, or "raise" them all).
        """
        return cast(T, self._execution(options).run().value)

    def record(self, **options: Unpack[PlanOptions]) -> Run[T]:
        """Like `run`, but return the turn's record. A failure is in that, and is not raised."""
        execution = self._execution(options)
        recorder = Recorder.of(execution.task)
        with suppress(Exception):
            execution.run()
        return recorder.run(execution.task.outcome.value)

    def stream(self, **options: Unpack[PlanOptions]) -> ThoughtStream[T]:
        """Send the prompt, and return a stream of the agent's work. The options are `run`'s."""
        execution = self._execution(options, streams=True)
        return ThoughtStream(execution.task, execution.begin)

    def __repr__(self) -> str:
        return f"<Plan>\n{self.render()}"

    def _repr_html_(self) -> str:
        tools_text = self._briefing().tools_text
        prompt = paragraphs(list_examples(self._parts.examples), self._parts.text(), tools_text)
        return _as_html(prompt, self._parts.checker.schema)

    def _execution(
        self, options: PlanOptions, *, streams: bool = False, shared: SharedFolders | None = None
    ) -> PlanExecution:
        checked = read_plan_options(options)
        request = RunRequest(self._scope, self._storage, self._parts, checked, streams, shared)
        return VoteExecution(request) if self._parts.vote else with_fallback(PlanExecution, request)

    def _briefing(self) -> Briefing:
        engine = self._scope.engine
        return brief_plan(engine.capabilities, self._scope.persistent, engine.tools, self._parts)

    def _check_can_edit(self, *, will_run_commands: bool = False) -> None:
        engine, edit = self._scope.engine, self._parts.edit
        check_can_edit(
            engine.capabilities,
            engine.policy,
            in_session=self._scope.persistent,
            runs_commands=will_run_commands or bool(edit and edit.runs_commands),
        )

    def _with(self, **changes: Any) -> "Plan[T]":
        return Plan(self._scope, self._storage, self._parts._replace(**changes))

    def _attach(self, attachment: Attachment) -> "Plan[T]":
        return self._with(attachments=(*self._parts.attachments, attachment))

    def _add(self, part: Part) -> "Plan[T]":
        return self._with(chain=(*part, self._parts.chain))


class Thinker:
    """What plans are made on: an agent or a session."""

    def __init__(self, scope: ConversationScope, storage: Storage | None = None) -> None:
        self._scope = scope
        self._storage = storage

    @overload
    def think(self, result_type: Schema[Answer], /) -> Plan[Answer]: ...
    @overload
    def think(self, result_type: TypeForm[Answer], /) -> Plan[Answer]: ...
    @overload
    def think(self, result_type: SchemaProvider, /) -> Plan[Any]: ...
    def think(self, result_type: Any, /) -> Plan[Any]:
        """Begin a plan whose answer has this type. Nothing is sent until it is run."""
        return Plan(self._scope, self._storage, PlanParts(checker_for(result_type)))


def existing_folder(path: str | os.PathLike[str]) -> str:
    absolute = os.path.abspath(Path(path).expanduser())
    if not os.path.isdir(absolute):
        raise ValueError(f"The working directory {absolute} is not a folder. Create it first.")
    return absolute


def _as_html(prompt: str, schema: Json) -> str:
    import html
    import json

    style = "white-space: pre-wrap; margin: 0.3em 0 0.6em 1.1em"
    sections = {"Prompt": prompt, "Result schema": json.dumps(schema, indent=2, ensure_ascii=False)}
    return "".join(
        f'<details open class="tex2jax_ignore mathjax_ignore"><summary><b>{title}</b></summary>'
        f'<pre style="{style}">{html.escape(text)}</pre></details>'
        for title, text in sections.items()
    )
