"""Conversations with a model. Each prompt runs on a worker thread, so that it can be left."""

import itertools
from collections.abc import Callable, Sequence

from thinkwell._backends.seam import Backend, Capabilities, Conversation, Inbox, Prompt, Setup
from thinkwell._errors import (
    AgentError,
    DeclinedError,
    ResultError,
    ThinkwellError,
    UnsupportedError,
    agent_closed,
)
from thinkwell._runtime import forking
from thinkwell._runtime.threads import Deadline, Workers
from thinkwell._util.json import Json
from thinkwell._util.secrets import Redactor
from thinkwell._values.backend_options import Options
from thinkwell._values.items import Item

from .history import History
from .loop import Limits, Loop
from .provider import Abandoned, Control, ModelRequest, Provider

_numbers = itertools.count(1)


class ModelBackend(Backend):
    def __init__(self, provider: Provider, capabilities: Capabilities, limits: Limits) -> None:
        self.provider = provider
        self.limits = limits
        self._capabilities = capabilities
        self._workers = Workers("model")
        self._closed = False
        forking.watch(self)

    @property
    def capabilities(self) -> Capabilities:
        return self._capabilities

    def wait_until_ready(self) -> None:
        self.provider.wait_until_ready()

    @property
    def redact(self) -> Redactor:
        return self.provider.redact

    def model_revision(self, cwd: str, model: str | None, deadline: Deadline) -> object:
        model, control = model or self.provider.model or "", Control(_ignore, deadline, _ignore)
        return [model, self.provider.revision(model, control)]

    def check(self, options: Options) -> None:
        if options.keys() - {"model"}:
            self.provider.prepare(ModelRequest(options.get("model", ""), options))

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        if setup.workplace.cwd is not None:
            raise UnsupportedError(
                "A model has no tools for files, so it has no working directory. Leave out cwd, "
                "and quote the files or lend it a tool that reads them."
            )
        return ModelConversation(self, setup)

    def submit(self, work: Callable[[], None]) -> None:
        if self._closed:
            raise agent_closed()
        self._workers.submit(work)

    def close(self) -> None:
        self._closed = True
        self._workers.close(0.5)
        self.provider.close()

    def after_fork(self) -> None:
        self._workers = Workers("model")
        self.provider.after_fork()


class ModelConversation(Conversation):
    def __init__(self, backend: ModelBackend, setup: Setup) -> None:
        self.id = f"conversation-{next(_numbers)}"
        self._backend = backend
        self._setup = setup
        self._history = History.from_json(setup.state) if setup.state else History()
        #: Those of the turn: one for its prompt, and one for each second chance.
        self._loops: list[Loop] = []

    def prompt(self, prompt: Prompt, post: Inbox, deadline: Deadline) -> None:
        backend = self._backend
        self._loops = self._loops if prompt.is_retry else []
        # The loop works on a copy, so a failure leaves the history as it was.
        if self._loops and (last := self._loops[-1]).to_keep:
            history, rounds = last.to_keep.copy(), last.rounds
        else:
            history, rounds = self._history.copy(), 0
        loop = Loop(
            backend.provider, backend.limits, self._setup, history, rounds, prompt, post, deadline
        )
        self._loops.append(loop)

        def work() -> None:
            try:
                post(loop.run())
            except Abandoned:
                pass
            except ThinkwellError as error:
                post(error)
            except BaseException as error:  # Whatever it is, someone is waiting to hear.
                failure = AgentError(f"The request failed: {backend.redact(repr(error))}")
                failure.__cause__ = error
                post(failure)

        backend.submit(work)

    def cancel(self) -> None:
        """A loop stops by itself, since it watches its deadline."""

    def close(self) -> None:
        self._loops = []

    def default_model(self) -> str | None:
        return self._backend.provider.model

    def keep(self, error: BaseException | None) -> None:
        loops, self._loops = self._loops, []
        # After giving up, the model may be given what it lacked, and needs the question for that.
        is_over = error is None or isinstance(error, DeclinedError)
        rounds = [loop.last_round for loop in loops if loop.last_round]
        if is_over and loops and (whole := loops[-1].to_keep):
            self._history = whole
        elif rounds and (is_over or any(loop.has_used_tools for loop in loops)):
            # Or the model might do it all again.
            self._history = rounds[-1].as_far_as_it_got(was_refused=_is_refusal(error))

    def state(self) -> Json | None:
        return self._history.to_json() if self._history.turns else None

    def history(self) -> Sequence[Item]:
        return self._history.items()

    def describe(self) -> dict[str, str]:
        return self._backend.provider.describe()


def _ignore(report: object) -> None:
    pass


def _is_refusal(error: BaseException | None) -> bool:
    """Whether a request may have failed over what it held. A call's refusal is no error."""
    if isinstance(error, AgentError):
        return error.status in (400, 413, 422)
    if isinstance(error, ResultError):
        return error.stop_reason == "refusal"
    return error is None or isinstance(error, UnsupportedError)
