"""The conversation that `run` and `stream` carry on."""

from collections.abc import Mapping
from typing import Any

from thinkwell._answers.prompt_wording import SESSION_TOOLS
from thinkwell._backends.seam import Setup, Workplace
from thinkwell._runtime.threads import Deadline
from thinkwell._turns import saved_sessions
from thinkwell._turns.engine import Engine, Persistent
from thinkwell._util.json import Json
from thinkwell._values.items import Item, item_from_json, item_to_json
from thinkwell._values.response import Response

from .call import Call, new_call
from .input import Input, read_input


class Context:
    """What an agent remembers of its calls of `run` and `stream`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._scope = self._new_scope(None)
        #: For a coding agent, whose history is out of our sight.
        self._transcript: list[Item] = []

    def get_conversation(self) -> list[Item]:
        """Return the items so far, oldest first. On a model API, they are what is sent next."""
        conversation = self._scope.conversation
        kept = conversation.history() if conversation else None
        return list(self._transcript if kept is None else kept)

    def clear(self) -> None:
        """Forget the conversation and the working memory, and cancel a call in progress."""
        self._change_to(self._new_scope(None), [])

    def save(self) -> str:
        """Return a JSON string, from which `load` goes on in any process."""
        state, transcript = self._scope.state(), list(map(item_to_json, self._transcript))
        return saved_sessions.save(self._engine, "context", state, transcript=transcript)

    def load(self, saved: str) -> None:
        """Replace the conversation with a saved one, or raise `SessionError` and keep it."""
        facts = saved_sessions.load(self._engine, "context", saved)
        scope = self._new_scope(facts["state"])
        scope.open(Deadline(None))
        self._change_to(scope, list(map(item_from_json, facts["transcript"])))

    def _new_scope(self, state: Json | None) -> Persistent:
        setup = Setup(
            SESSION_TOOLS,
            Workplace(),
            self._engine.instructions,
            True,
            has_memory=True,
            state=state,
        )
        return Persistent(self._engine, setup)

    def _change_to(self, scope: Persistent, transcript: list[Item]) -> None:
        last, self._scope, self._transcript = self._scope, scope, transcript
        last.close()

    def _new_call(self, input: Input, options: Mapping[str, Any], *, streams: bool) -> Call:
        scope, transcript = self._scope, self._transcript
        said = read_input(input)
        call = new_call(scope, said, options, streams=streams)
        if not self._engine.capabilities.keeps_history:

            def record(outcome: object) -> None:
                if isinstance(outcome, Response):
                    transcript.extend([*said, *outcome.output])

            call.task.outcome.then(record)
        return call
