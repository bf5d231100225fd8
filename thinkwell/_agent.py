"""Agents and sessions, and `open`."""

import logging
import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, TypeVar, get_args, overload

from typing_extensions import Self, Unpack

from ._answers.prompt_wording import SESSION_TOOLS
from ._backends.seam import Setup, Workplace
from ._batch import Batch, BatchErrors, Progress, ProgressCounter, Results, size_of
from ._calls.call import new_call
from ._calls.context import Context
from ._calls.input import Input, read_input
from ._connect import connect, split_name
from ._options import (
    AgentOptions,
    DirectOptions,
    PlanOptions,
    RunOptions,
    read_plan_options,
    takes_agent_options,
)
from ._plans.execution import Storage
from ._plans.plan import Plan, Thinker, existing_folder
from ._runtime.threads import Deadline
from ._streams import ResponseStream
from ._turns import saved_sessions
from ._turns.engine import Engine, OneOff, Persistent
from ._util.arguments import check_choice, check_count, check_text
from ._util.json import Json
from ._util.text import paragraphs
from ._values.response import Response
from ._values.usage import Usage

log = logging.getLogger("thinkwell")


T = TypeVar("T")
Item = TypeVar("Item")
#: What was meant for another agent. Above all, no key may reach another vendor.
_SET_ASIDE = ("thinking", "api_key", "base_url", "headers", "context_window", "vendor_options")
_ONLY_FOR_MODELS = ("max_iterations", "max_output_tokens", "temperature")


class Session(Thinker):
    """A conversation in which the agent remembers earlier turns. It runs one turn at a time."""

    _scope: Persistent

    def __init__(
        self, engine: Engine, cwd: str | None, system_prompt: str, state: Json | None
    ) -> None:
        instructions = paragraphs(engine.instructions or "", system_prompt) or None
        super().__init__(
            Persistent(
                engine, Setup(SESSION_TOOLS, Workplace(cwd), instructions, True, state=state)
            )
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
        return saved_sessions.save(
            self._scope.engine, "session", self._scope.state(), **self._facts
        )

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

    def __init__(self, engine: Engine, storage: Storage) -> None:
        super().__init__(OneOff(engine), storage)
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
        return cls(*connect(connector, model, options))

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
        read_plan_options(options)
        counter = ProgressCounter(size_of(items), progress, self._engine.limiter.retry_at)
        return Batch(self._engine, make_plan, workers, errors, counter, options, record).run(items)

    def run(self, input: Input, **options: Unpack[RunOptions]) -> Response:
        """Go on with the agent's conversation, running its tools until the model has answered."""
        return self._context._new_call(input, options, streams=False).run()

    def stream(self, input: Input, **options: Unpack[RunOptions]) -> ResponseStream:
        """Like `run`, but return a stream of the reply."""
        return self._context._new_call(input, options, streams=True).stream()

    def run_direct(self, input: Input, **options: Unpack[DirectOptions]) -> Response:
        """Make one request, which reads and writes no history. Tool calls come back in `output`."""
        return new_call(self._scope, read_input(input), options, streams=False).run()

    def stream_direct(self, input: Input, **options: Unpack[DirectOptions]) -> ResponseStream:
        """Like `run_direct`, but return a stream of the reply."""
        return new_call(self._scope, read_input(input), options, streams=True).stream()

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
        facts = saved_sessions.load(self._engine, "session", saved)
        return Session(self._engine, facts["cwd"], facts["system_prompt"], facts["state"])

    @property
    def usage(self) -> Usage:
        """The total of what the agent has reported since it was opened."""
        return self._engine.meter.usage

    def close(self) -> None:
        """Cancel all turns and stop the agent. It is safe to call twice, from any thread."""
        self._engine.close()
        if self._storage and self._storage.cache:
            self._storage.cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent {self._engine.name}{' (closed)' if self._engine.closed else ''}>"


@takes_agent_options
def open(
    name: str | None = None, *, model: str | None = None, **options: Unpack[AgentOptions]
) -> Agent:
    """Start an agent, and block until it is ready.

    `THINKWELL_AGENT_CMD`, and then `THINKWELL_AGENT`, win over `name` and `cmd`.

    Args:
        name: A coding agent: "claude", "codex", "gemini", "opencode", "copilot", "kimi", "goose",
            "qwen", "kilo", "auggie" or "kiro". Or a model connector: "openai", "anthropic",
            "google", "openai-compatible", "ollama" or "local". Add ":MODEL" to choose the model.
        model: The model that the agent uses.
    """
    given: dict[str, Any] = dict(options)
    if name is not None:
        name, model = split_name(name, model)
    if override := os.environ.get("THINKWELL_AGENT_CMD", "").strip():
        if given.get("cmd") != override:
            name, model, given = None, None, {**_for_another_agent(given, None), "cmd": override}
    elif override := os.environ.get("THINKWELL_AGENT", "").strip():
        other_name, other_model = split_name(override)
        if other_name != name:
            model, given = None, _for_another_agent(given, other_name)
        name, model, given = other_name, other_model or model, {**given, "cmd": None}
    return Agent(*connect(name, model, given))


def _for_another_agent(given: dict[str, Any], name: str | None) -> dict[str, Any]:
    from ._backends.models.connectors import CONNECTORS

    its_own = {*_SET_ASIDE, *(() if name in CONNECTORS else _ONLY_FOR_MODELS)}
    its_own |= set() if given.get("prices") == "auto" else {"prices"}
    return {keyword: value for keyword, value in given.items() if keyword not in its_own}
