"""The conversation that `run` and `stream` carry on."""

from collections.abc import Mapping
from typing import Any

from thinkwell._backends.seam import Setup
from thinkwell._turns.engine import Engine
from thinkwell._turns.scopes import Persistent
from thinkwell._turns.session_tools import SESSION_TOOLS
from thinkwell._turns.turn import Turn
from thinkwell._values.items import Item
from thinkwell._values.response import Response

from .input import Input, read_input
from .turn import call_turn


class Context:
    """What an agent remembers of its calls of `run` and `stream`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._begin()

    def get_conversation(self) -> list[Item]:
        """Return the items so far, oldest first. On a model API, they are what is sent next."""
        conversation = self._scope.conversation
        kept = conversation.history() if conversation else None
        return list(self._transcript if kept is None else kept)

    def clear(self) -> None:
        """Forget the conversation and the working memory, and cancel a call in progress."""
        last = self._scope
        self._begin()
        last.close()

    def _begin(self) -> None:
        setup = Setup(SESSION_TOOLS, None, self._engine.instructions, True, has_memory=True)
        self._scope = Persistent(self._engine, setup)
        self._transcript: list[Item] = []

    def _new_turn(
        self, input: Input, options: Mapping[str, Any], *, streams: bool
    ) -> tuple[Persistent, Turn]:
        scope, transcript = self._scope, self._transcript
        said = read_input(input)
        turn = call_turn(scope, said, options, streams=streams)
        if not self._engine.capabilities.keeps_history:

            def record(outcome: object) -> None:
                if isinstance(outcome, Response):
                    transcript.extend([*said, *outcome.output])

            turn.outcome.then(record)
        return scope, turn
