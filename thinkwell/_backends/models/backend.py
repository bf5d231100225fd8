"""Conversations with a model. Each prompt runs on a worker thread, so that it can be left."""

import itertools
from collections.abc import Callable, Sequence

from thinkwell._backends.seam import Backend, Conversation, Inbox, Prompt, Setup
from thinkwell._config import Config
from thinkwell._errors import AgentError, ThinkwellError, UnsupportedError, agent_closed
from thinkwell._util import forking
from thinkwell._util.waiting import Deadline, Promise
from thinkwell._util.workers import Workers
from thinkwell._values.items import Item
from thinkwell._values.options import Options

from .history import History
from .loop import Limits, Loop
from .provider import Abandoned, Control, ModelRequest, Provider

_numbers = itertools.count(1)


class ModelBackend(Backend):
    is_model = True
    returns_calls = True

    def __init__(self, provider: Provider, config: Config) -> None:
        self.is_misled_by_schemas = provider.is_small
        self.provider = provider
        self.limits = Limits(config.context_window, config.max_iterations, config.stop_at_result)
        self._workers = Workers("model")
        self._running: set[Promise[None]] = set()
        self._closed = False
        forking.watch(self)

    def wait_until_ready(self) -> None:
        self.provider.wait_until_ready()

    def redact(self, text: str) -> str:
        return self.provider.redact(text)

    def check(self, options: Options) -> None:
        if options.keys() - {"model"}:
            self.provider.prepare(ModelRequest(options.get("model", ""), options))

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        if setup.cwd is not None:
            raise UnsupportedError(
                "A model has no tools for files, so it has no working directory. Leave out cwd, "
                "and quote the files or lend it a tool that reads them."
            )
        return ModelConversation(self, setup)

    def submit(self, work: Callable[[], None], cancelled: Promise[None]) -> None:
        self._running.add(cancelled)
        cancelled.then(lambda _: self._running.discard(cancelled))  # Every turn ends so.
        if self._closed:
            raise agent_closed()
        self._workers.submit(work)

    def close(self) -> None:
        self._closed = True
        for cancelled in self._running.copy():
            cancelled.resolve(None)
        self._workers.close(0.5)
        self.provider.close()

    def after_fork(self) -> None:
        self._workers, self._running = Workers("model"), set()
        self.provider.after_fork()


class ModelConversation(Conversation):
    def __init__(self, backend: ModelBackend, setup: Setup) -> None:
        self.id = f"conversation-{next(_numbers)}"
        self._backend = backend
        self._setup = setup
        self._history = History()
        self._draft: Promise[History] = Promise()
        self._cancelled: Promise[None] = Promise()

    def prompt(self, prompt: Prompt, inbox: Inbox, deadline: Deadline) -> None:
        self.cancel()
        cancelled = self._cancelled = Promise[None]()
        deadline.cancelled.then(lambda _: cancelled.resolve(None))
        backend, control = self._backend, Control(inbox.post, cancelled, deadline)
        # The loop works on a copy, so a failure leaves the history as it was.
        history = (self._draft.value if prompt.is_retry else self._history).copy()
        draft = self._draft = Promise[History]()
        loop = Loop(backend.provider, backend.limits, self._setup, history, prompt, inbox, control)

        def work() -> None:
            try:
                ended = loop.run()
                if ended.stop_reason != "refusal":
                    draft.resolve(history)
                inbox.post(ended)
            except Abandoned:
                pass
            except ThinkwellError as error:
                inbox.post(error)
            except BaseException as error:  # Whatever it is, someone is waiting to hear.
                failure = AgentError(f"The request failed: {backend.redact(repr(error))}")
                failure.__cause__ = error
                inbox.post(failure)

        backend.submit(work, cancelled)

    def cancel(self) -> None:
        self._cancelled.resolve(None)

    def close(self) -> None:
        self.cancel()

    def keep(self) -> None:
        if self._draft.done:
            self._history = self._draft.value

    def history(self) -> Sequence[Item]:
        return self._history.items()

    def describe(self) -> dict[str, str]:
        return self._backend.provider.describe()
