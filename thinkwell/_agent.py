"""Agents and sessions."""

import logging
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar, get_args, overload

from typing_extensions import Self, Unpack

from ._backends.seam import Setup
from ._batch import Batch, BatchErrors, Progress, Results, Tally, iterate, size_of
from ._calls.context import Context
from ._calls.input import Input, read_input
from ._calls.options import DirectOptions, RunOptions
from ._calls.stream import ResponseStream, respond
from ._calls.turn import call_turn
from ._config import Config, split_name
from ._connect import connect
from ._keywords import AgentOptions, takes_agent_options
from ._plans.plan import Plan, Thinker, existing_folder
from ._runtime.waiting import Deadline
from ._turns import saving
from ._turns.engine import Engine
from ._turns.scopes import OneOff, Persistent
from ._turns.session_tools import SESSION_TOOLS
from ._util.arguments import check_choice, check_count, check_text
from ._util.json import Json
from ._util.text import paragraphs
from ._values.options import (
    PlanOptions,
    check_plan_options,
)
from ._values.response import Response
from ._values.usage import Usage

if TYPE_CHECKING:
    from ._cache import Cache

log = logging.getLogger("thinkwell")

T = TypeVar("T")
Item = TypeVar("Item")


class Session(Thinker):
    """A conversation in which the agent remembers earlier turns. It runs one turn at a time."""

    _scope: Persistent

    def __init__(
        self, engine: Engine, cwd: str | None, system_prompt: str, state: Json | None
    ) -> None:
        instructions = paragraphs(engine.instructions or "", system_prompt) or None
        super().__init__(
            Persistent(engine, Setup(SESSION_TOOLS, cwd, instructions, True, state=state))
        )
        self._facts = {"cwd": cwd, "system_prompt": system_prompt}
        self._scope.open(Deadline(None))

    @property
    def id(self) -> str:
        """The agent's name for this session."""
        return self._scope.open(Deadline(None)).id

    def save(self) -> str:
        """Return a JSON string, from which `agent.resume_session` goes on in any process.

        On a model API it holds the history. A coding agent keeps that itself, in its own files.
        """
        return saving.save(self._scope.engine, "session", self._scope.state(), **self._facts)

    def close(self) -> None:
        """Cancel the turn in progress and end the session. It is safe to call twice."""
        self._scope.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session {self.id}>"


class Agent(Thinker):
    """An open agent, from `thinkwell.open()` or `Agent.create()`. Threads can share one."""

    #: The command line's `--agent`, which only `open()` obeys.
    _asked_for_by_flag: ClassVar[str | None] = None

    def __init__(self, engine: Engine, cache: "Cache | None") -> None:
        super().__init__(OneOff(engine), cache)
        self._engine = engine
        self._context = Context(engine)

    @classmethod
    @takes_agent_options
    def create(
        cls, connector: str | None = None, model: str | None = None, **options: Unpack[AgentOptions]
    ) -> Self:
        """Like `thinkwell.open()`, but no environment variable overrides the choice of agent.

        Args:
            connector: The name of a model connector, such as "openai", or of a coding agent.
            model: The vendor's name for the model.
        """
        if connector is not None:
            connector, model = split_name(connector, model)
        if cls._asked_for_by_flag not in (None, connector, f"{connector}:{model}"):
            log.warning(
                "--agent %s does not apply to Agent.create(). Use thinkwell.open() in its place.",
                cls._asked_for_by_flag,
            )
        return cls(*connect(Config.of(connector, model, options)))

    @overload
    def map(
        self,
        make_plan: Callable[[Item], Plan[T]],
        items: Iterable[Item],
        *,
        workers: int = 4,
        errors: Literal["raise"] = "raise",
        progress: Callable[[Progress], object] | bool | None = None,
        record: bool = False,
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
        record: bool = False,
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
        record: bool = False,
        **options: Unpack[PlanOptions],
    ) -> Results[Any]:
        """Run `make_plan(item)` for each item, several at a time, and list the answers in order.

        Args:
            workers: How many plans run at once. Their tools run on the workers' threads.
            errors: At a failure, "raise" a `BatchError`, or "keep" going and note it in the
                list's `errors`.
            progress: A function that gets a `Progress` after each item, or whether to show it.
                By default it shows in a terminal or a notebook.
            record: Whether to keep each item's `Run`, in the list's `runs`.
            options: Those of `Plan.run`, for each item.
        """
        if not callable(make_plan):
            raise TypeError("map() takes a function from an item to a plan, and then the items.")
        check_count("workers", workers, 1)
        check_choice("errors", errors, get_args(BatchErrors))
        check_plan_options(options)
        tally = Tally(size_of(items), progress)
        return Batch(self._engine, make_plan, workers, errors, tally, options, record).run(
            iterate(items)
        )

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
        return Session(self._engine, None if cwd is None else existing_folder(cwd), own, None)

    def resume_session(self, saved: str) -> Session:
        """Go on with a conversation from `session.save()`, or raise `SessionError`."""
        facts = saving.load(self._engine, "session", saved)
        return Session(self._engine, facts["cwd"], facts["system_prompt"], facts["state"])

    @property
    def usage(self) -> Usage:
        """The total of what the agent has reported since it was opened."""
        return self._engine.meter.usage

    def close(self) -> None:
        """Cancel all turns and stop the agent. It is safe to call twice, from any thread."""
        self._engine.close()
        if self._cache:
            self._cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent {self._engine.name}{' (closed)' if self._engine.closed else ''}>"
