"""Agents and sessions."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, overload

from typing_extensions import Self, TypeForm, Unpack

from ._backends.seam import Setup
from ._batch import Batch, BatchErrors, Progress, Results, Tally, iterate, size_of
from ._calls.context import Context
from ._calls.input import Input, read_input
from ._calls.options import DirectOptions, RunOptions, read_options
from ._calls.stream import ResponseStream, respond
from ._calls.turn import call_turn
from ._config import Config
from ._connect import connect, split_name
from ._plans.parts import PlanParts
from ._plans.plan import Plan, folder
from ._schema import Schema, SchemaProvider, checker_for
from ._tools.tool import ToolSource, tools_from
from ._turns.engine import Engine
from ._turns.scopes import ConversationScope, OneOff, Persistent
from ._turns.session_tools import SESSION_TOOLS
from ._util.checks import check_choice, check_count, check_text
from ._util.text import paragraphs
from ._util.waiting import Deadline
from ._values.options import (
    CacheMode,
    DataHandling,
    Effort,
    NativeTool,
    PlanOptions,
    PromptCache,
    ResponseFormat,
    Thinking,
    check_plan_options,
)
from ._values.response import Response
from ._values.usage import Usage

if TYPE_CHECKING:
    from ._cache import Cache

T = TypeVar("T")
Item = TypeVar("Item")


class _Thinker:
    def __init__(self, scope: ConversationScope, cache: "Cache | None" = None) -> None:
        self._scope = scope
        self._cache = cache

    @overload
    def think(self, result_type: Schema[T], /) -> Plan[T]: ...
    @overload
    def think(self, result_type: TypeForm[T], /) -> Plan[T]: ...
    @overload
    def think(self, result_type: SchemaProvider, /) -> Plan[Any]: ...
    def think(self, result_type: Any, /) -> Plan[Any]:
        """Begin a plan whose answer has this type. Nothing is sent until it is run."""
        return Plan(self._scope, self._cache, PlanParts(checker_for(result_type)))


class Session(_Thinker):
    """A conversation in which the agent remembers earlier turns. It runs one turn at a time."""

    _scope: Persistent

    @property
    def id(self) -> str:
        """The agent's name for this session."""
        return self._scope.open(Deadline(None)).id

    def close(self) -> None:
        """Cancel the turn in progress and end the session. It is safe to call twice."""
        self._scope.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session {self.id}>"


class Agent(_Thinker):
    """An open agent, from `thinkwell.open()` or `Agent.create()`. Threads can share one."""

    def __init__(self, engine: Engine, cache: "Cache | None") -> None:
        super().__init__(OneOff(engine), cache)
        self._engine = engine
        self._context = Context(engine)

    @classmethod
    def create(
        cls,
        connector: str,
        model: str | None = None,
        *,
        tools: Iterable[ToolSource] = (),
        instructions: str | None = None,
        thinking: Effort | Thinking | None = None,
        temperature: float | None = None,
        max_output_tokens: int | None = None,
        response_format: ResponseFormat | None = None,
        vendor_options: Mapping[str, Any] | None = None,
        prompt_cache: PromptCache | None = None,
        native_tools: Sequence[NativeTool] | None = None,
        data_handling: DataHandling | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        context_window: int | None = None,
        max_iterations: int = 50,
        cache: str | os.PathLike[str] | None = None,
        cache_mode: CacheMode = "use",
    ) -> Self:
        """Open an agent on a model API. No environment variable overrides the choice.

        Args:
            connector: "openai", "anthropic", "google", "openai-compatible", "ollama" or "local".
            model: The vendor's name for the model.
            tools: Functions that `run`, `stream` and every plan may call.
            instructions: The system prompt.
            api_key: By default, the vendor's usual variable gives it.
            base_url: By default, the vendor's usual variable or address gives it.
            context_window: The model's limit in tokens, where Thinkwell's guess is wrong.
            max_iterations: The rounds of tool calls after which the model has to answer.
            cache, cache_mode: As in `thinkwell.open()`.

        The other arguments are defaults for the options of `run` and `run_direct`.
        """
        name, model = split_name(connector, model)
        options = read_options(
            {
                "model": model,
                "thinking": thinking,
                "temperature": temperature,
                "max_output_tokens": max_output_tokens,
                "response_format": response_format,
                "vendor_options": vendor_options,
                "prompt_cache": prompt_cache,
                "native_tools": native_tools,
                "data_handling": data_handling,
            }
        )
        config = Config(
            name,
            options,
            tools=tools_from(tools),
            instructions=instructions,
            api_key=api_key,
            base_url=base_url,
            context_window=context_window,
            max_iterations=max_iterations,
            cache=cache,
            cache_mode=cache_mode,
        )
        return cls(*connect(config))

    @overload
    def map(
        self,
        make_plan: Callable[[Item], Plan[T]],
        items: Iterable[Item],
        *,
        workers: int = 4,
        errors: Literal["raise"] = "raise",
        progress: Callable[[Progress], object] | bool | None = None,
        **options: Unpack[PlanOptions],
    ) -> Results[T]: ...
    @overload
    def map(
        self,
        make_plan: Callable[[Item], Plan[T]],
        items: Iterable[Item],
        *,
        workers: int = 4,
        errors: BatchErrors,
        progress: Callable[[Progress], object] | bool | None = None,
        **options: Unpack[PlanOptions],
    ) -> Results[T | None]: ...
    def map(
        self,
        make_plan: Callable[[Item], Plan[T]],
        items: Iterable[Item],
        *,
        workers: int = 4,
        errors: BatchErrors = "raise",
        progress: Callable[[Progress], object] | bool | None = None,
        **options: Unpack[PlanOptions],
    ) -> Results[Any]:
        """Run `make_plan(item)` for each item, several at a time, and list the answers in order.

        Args:
            workers: How many plans run at once. Their tools run on the workers' threads.
            errors: At a failure, "raise" a `BatchError`, or "keep" going and note it in the
                list's `errors`.
            progress: A function that gets a `Progress` after each item, or whether to show it.
                By default it shows in a terminal or a notebook.
            options: Those of `Plan.run`, for each item.
        """
        if not callable(make_plan):
            raise TypeError("map() takes a function from an item to a plan, and then the items.")
        check_count("workers", workers, 1)
        check_choice("errors", errors, get_args(BatchErrors))
        check_plan_options(options)
        tally = Tally(size_of(items), progress)
        return Batch(make_plan, workers, errors, tally, options).run(iterate(items))

    def run(self, input: Input, **options: Unpack[RunOptions]) -> Response:
        """Go on with the agent's conversation, running its tools until the model has answered."""
        return respond(*self._context._new_turn(input, options, streams=False))

    def stream(self, input: Input, **options: Unpack[RunOptions]) -> ResponseStream:
        """Like `run`, but return a stream of the reply."""
        return ResponseStream(*self._context._new_turn(input, options, streams=True))

    def run_direct(self, input: Input, **options: Unpack[DirectOptions]) -> Response:
        """Make one request, which reads and writes no history. Tool calls come back in `output`."""
        return respond(
            self._scope, call_turn(self._scope, read_input(input), options, streams=False)
        )

    def stream_direct(self, input: Input, **options: Unpack[DirectOptions]) -> ResponseStream:
        """Like `run_direct`, but return a stream of the reply."""
        return ResponseStream(
            self._scope, call_turn(self._scope, read_input(input), options, streams=True)
        )

    @property
    def context(self) -> Context:
        """The history of `run` and `stream`."""
        return self._context

    def create_session(
        self, cwd: str | os.PathLike[str] | None = None, system_prompt: str | None = None
    ) -> Session:
        """Open a conversation. Each turn may bring a new result type and new tools."""
        own = "" if system_prompt is None else check_text("system_prompt", system_prompt)
        instructions = paragraphs(self._engine.instructions or "", own) or None
        setup = Setup(SESSION_TOOLS, None if cwd is None else folder(cwd), instructions, True)
        scope = Persistent(self._engine, setup)
        scope.open(Deadline(None))
        return Session(scope)

    @property
    def usage(self) -> Usage:
        """The total of what the agent has reported since it was opened."""
        return self._engine.meter.usage

    def close(self) -> None:
        """Cancel all turns and stop the agent. It is safe to call twice, from any thread."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent {self._engine.name}{' (closed)' if self._engine.closed else ''}>"
