"""Agents and sessions."""

import os
from typing import Any, TypeVar, overload

from typing_extensions import Self, TypeForm

from ._backend import Setup
from ._engine import Engine, OneOff, Ongoing, Venue
from ._options import check_text
from ._plan import Plan, Request, folder
from ._prompt import SESSION_TOOLS
from ._schema import Schema, SchemaProvider, checker_for
from ._usage import Usage
from ._waiting import Deadline

T = TypeVar("T")


class _Thinker:
    def __init__(self, venue: Venue) -> None:
        self._venue = venue

    @overload
    def think(self, result_type: Schema[T], /) -> Plan[T]: ...
    @overload
    def think(self, result_type: TypeForm[T], /) -> Plan[T]: ...
    @overload
    def think(self, result_type: SchemaProvider, /) -> Plan[Any]: ...
    def think(self, result_type: Any, /) -> Plan[Any]:
        """Begin a plan whose answer has this type. Nothing is sent until it is run."""
        return Plan(self._venue, Request(checker_for(result_type)))


class Session(_Thinker):
    """A conversation in which the agent remembers earlier turns. It runs one turn at a time."""

    _venue: Ongoing

    @property
    def id(self) -> str:
        """The agent's name for this session."""
        return self._venue.conversation.id

    def close(self) -> None:
        """Cancel the turn in progress and end the session. It is safe to call twice."""
        self._venue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session {self.id}>"


class Agent(_Thinker):
    """An open agent, from `thinkwell.open()`. Threads can share one."""

    def __init__(self, name: str, engine: Engine) -> None:
        super().__init__(OneOff(engine))
        self._name = name
        self._engine = engine

    def create_session(
        self, cwd: str | os.PathLike[str] | None = None, system_prompt: str | None = None
    ) -> Session:
        """Open a conversation. Each turn may bring a new result type and new tools."""
        setup = Setup(
            SESSION_TOOLS,
            None if cwd is None else folder(cwd),
            None if system_prompt is None else check_text("system_prompt", system_prompt),
            persistent=True,
        )
        return Session(Ongoing(self._engine, setup, Deadline(None)))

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
        return f"<Agent {self._name}{' (closed)' if self._engine.closed else ''}>"
