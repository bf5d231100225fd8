"""The conversation that `run` and `stream` carry on."""

from collections.abc import Mapping
from typing import Any

from .._backend import Setup
from .._engine import Engine
from .._items import Item
from .._prompt import SESSION_TOOLS
from .._response import Response
from .._turn import Turn
from .._venues import Ongoing
from .input import Input, read_input
from .turn import call_turn


class Context:
    """What an agent remembers of its calls of `run` and `stream`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._begin()

    def get_conversation(self) -> list[Item]:
        """Return the items so far, oldest first. On a model API, they are what is sent next."""
        conversation = self._venue.conversation
        kept = conversation.history() if conversation else None
        return list(self._transcript if kept is None else kept)

    def clear(self) -> None:
        """Forget the conversation and the working memory, and cancel a call in progress."""
        last = self._venue
        self._begin()
        last.close()

    def _begin(self) -> None:
        setup = Setup(SESSION_TOOLS, None, self._engine.instructions, True, has_memory=True)
        self._venue = Ongoing(self._engine, setup)
        self._transcript: list[Item] = []

    def _new_turn(
        self, input: Input, options: Mapping[str, Any], *, streams: bool
    ) -> tuple[Ongoing, Turn]:
        venue, transcript = self._venue, self._transcript
        turn = call_turn(venue, input, options, streams=streams)
        if not self._engine.backend.is_model:
            said = read_input(input)

            def record(outcome: object) -> None:
                if isinstance(outcome, Response):
                    transcript.extend([*said, *outcome.output])

            turn.outcome.then(record)
        return venue, turn
