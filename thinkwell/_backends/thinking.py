"""Takes reasoning that a model wrote in `<think>` tags out of what it says."""

import re
from collections.abc import Sequence
from typing import Literal

from thinkwell._util.prose import read
from thinkwell._values.events import Message, Thought

_OPEN, _CLOSE = "<think>", "</think>"


def split_thinking(text: str, *, is_json: bool, is_cut: bool) -> tuple[str, str]:
    """A whole message's reasoning, and the rest of it."""
    if text.lstrip().startswith(_OPEN) and (is_cut or _CLOSE in text):
        thought, _, rest = text.lstrip().removeprefix(_OPEN).partition(_CLOSE)
        return thought.strip(), rest.lstrip()
    if _CLOSE not in text:
        return "", text
    # Some servers put the opening tag in the prompt. Words that only mention the tag are kept.
    before = text[: read(text).start] if is_json else "".join(text.partition(_CLOSE)[:2])
    is_set_apart = before.endswith(f"\n{_CLOSE}") and text.startswith("\n\n", len(before))
    if (is_set_apart and not re.search(f"{_OPEN}|```", before)) or (
        is_json and before.endswith(_CLOSE)
    ):
        return before.removesuffix(_CLOSE).strip(), text[len(before) :].lstrip()
    return "", text


class ThinkingSplitter:
    """Turns the `<think>` block that begins a streamed message into thoughts."""

    def __init__(self) -> None:
        self._place: Literal["start", "inside", "just after", "rest"] = "start"
        self._held = ""  # It may be the beginning of a tag.

    def feed(self, message: Message) -> Sequence[Message | Thought]:
        if self._place == "rest":
            return (message,)
        text, self._held = self._held + message.text, ""
        events: list[Message | Thought] = []
        if self._place == "start":
            if text.lstrip().startswith(_OPEN):
                self._place, text = "inside", text.lstrip().removeprefix(_OPEN)
            elif _OPEN.startswith(text.lstrip()) and len(text) < 100:
                self._held = text
                return ()
        if self._place == "inside":
            thought, tag, text = text.partition(_CLOSE)
            if tag:
                self._place = "just after"
            elif _CLOSE.startswith(tail := "".join(thought.rpartition("<")[1:])):
                thought, self._held = thought.removesuffix(tail), tail
            events += [Thought(thought)] if thought else []
        if text := text.lstrip() if self._place == "just after" else text:
            self._place = "rest"
            events.append(Message(text))
        return events

    def finish(self) -> Sequence[Message | Thought]:
        """Give what was held back, and be ready for the next message."""
        held, kind = self._held, Thought if self._place == "inside" else Message
        self._place, self._held = "start", ""
        return [kind(held)] if held else []
