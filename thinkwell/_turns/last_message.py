"""Follows a turn's events, to know the message that it ends with."""

from io import StringIO

from thinkwell._backends.seam import NewMessage, PermissionCall
from thinkwell._values.events import Message, Thought, ToolStart

from .task import Observed

#: The characters of a coding agent's last message that are kept.
MESSAGE_LIMIT = 1_000_000


class LastMessage:
    def __init__(self) -> None:
        #: Whether the agent went on to use a tool, so that the message was only commentary.
        self.is_superseded = False
        self._text = StringIO()
        self._room = MESSAGE_LIMIT
        self._is_over = False

    @property
    def text(self) -> str:
        return self._text.getvalue()

    @property
    def is_cut(self) -> bool:
        return self._room <= 0

    def observe(self, event: Observed) -> None:
        if isinstance(event, Message):
            if self._is_over:
                if not event.text.strip():
                    return
                self._text, self._room = StringIO(), MESSAGE_LIMIT
                self._is_over = self.is_superseded = False
            if self._room > 0:
                self._room -= self._text.write(event.text)
        elif isinstance(event, ToolStart | PermissionCall):
            self.supersede()
        elif isinstance(event, NewMessage) or (isinstance(event, Thought) and event.text):
            self._is_over = True

    def supersede(self) -> None:
        self._is_over = self.is_superseded = True
