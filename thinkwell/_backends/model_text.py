"""Reads what a model wrote as plain text: its reasoning, its JSON values and its tool calls."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from thinkwell._util.json import parse_at
from thinkwell._values.events import Message, Thought
from thinkwell._values.items import parse_arguments

_MOST_LANDMARKS = 5000
#: The tags in which models write their reasoning: each opening one, with its closing one.
_REASONING_TAGS = {
    **{
        f"<{tag}>": f"</{tag}>"
        for tag in ("think", "thinking", "thought", "reasoning", "seed:think")
    },
    "[THINK]": "[/THINK]",
}
_TAG_ENDS = r"\s{0,9}>"
_REASONING_BEGINS = "|".join(map(re.escape, _REASONING_TAGS))
#: It may come alone, since some servers put the opening tag in the prompt.
_LONE_CLOSING = "</think>"
_REASONING_ENDS = "|".join(map(re.escape, _REASONING_TAGS.values())).replace(">", _TAG_ENDS)
#: What may be the beginning of a closing tag.
_UNFINISHED_TAG = re.compile(r"[<\[][^<>[\]]{0,24}\Z")
_FENCE = "(?:```|~~~)"
_ANY_VALUE = r'(?=[-\d"\[{]|true|false|null)'
_BRACKET = r"""(?=\{|\[\s{0,200}(?:[-\d"'\[\]{]|true|false|null))"""
_FLAGS = re.IGNORECASE | re.MULTILINE

_FIRST_VALUE = re.compile(rf"[\s\ufeff]*(?:{_FENCE}(?:json)?\s*|`)?{_ANY_VALUE}", _FLAGS)
# Brackets within a sentence, as in "string[]" or "see [1]", do not begin a value.
_LANDMARK = re.compile(
    rf"(?P<reasoning_ends>{_REASONING_ENDS})"
    rf"|(?<!`)(?P<reasoning_begins>{_REASONING_BEGINS})"
    rf"|{_FENCE}(?:json\s{{0,200}}{_ANY_VALUE}|\w{{0,20}}\s{{0,200}}{_BRACKET})"
    rf"|(?P<code>{_FENCE}[a-z]+)"
    rf"|(?:^|(?<!Action Input): )[ \t]{{0,200}}`?{_BRACKET}",
    _FLAGS,
)
_END_OF_REASONING = re.compile(_REASONING_ENDS, _FLAGS)
_END_OF_BLOCK = re.compile(f"{_FENCE}|{_REASONING_ENDS}", _FLAGS)
_END_OF_MESSAGE = re.compile(r"[\s.`~]*\Z")
_MEANT_AS_JSON = re.compile(
    r"""\[(?:[-+.,\d\s]|true|false|null){0,9999}["'\[{]|\{\s*(?:["']|\w+\s*:)"""
)
_WRAPPING = re.compile(
    r"[\s.]+|[`~]+(json|tool_call)?|</?tool(s|_call)?>|\[TOOL_CALLS]|<\|python_tag\|>",
    re.IGNORECASE,
)
_NAMESPACE = re.compile(r"^(functions\.|default_api[.:]|(mcp_+)?thinkwell[-_./]+)")
_ENVELOPES = ("function", "function_call", "tool_call", "tool_calls")
_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


@dataclass
class ParsedMessage:
    #: Where the reasoning ends, and the message proper begins.
    start: int = 0
    #: The values in the message proper.
    values: list[Any] = field(default_factory=list)
    #: Whether the last of them ends the message, and whether it is also all that it holds.
    ends_with_value: bool = False
    is_only_a_value: bool = False
    #: What is wrong with JSON that no value follows.
    syntax_error: str | None = None


def parse_message(message: str) -> ParsedMessage:
    reader = _Reader(message)
    for _ in range(_MOST_LANDMARKS):
        if not reader.step():
            return reader.parsed
    return ParsedMessage(
        reader.parsed.start, syntax_error="it has too many brackets to find one value"
    )


class _Reader:
    """Goes from one landmark to the next, and steps over each JSON value whole.

    So a tag or a fence inside a string is data. At each end of reasoning, it forgets what it has
    read.
    """

    def __init__(self, message: str) -> None:
        self._text = message
        self.parsed = ParsedMessage()
        self._position = 0
        self._is_at_start = True

    def step(self) -> bool:
        """Read on past the next landmark, and say whether there was one."""
        if self._is_at_start:
            self._is_at_start = False
            if first := _FIRST_VALUE.match(self._text, self._position):
                self._read_value(first.end())
                self.parsed.is_only_a_value = self.parsed.ends_with_value
                return True
        if not (landmark := _LANDMARK.search(self._text, self._position)):
            return False
        if landmark["reasoning_ends"]:
            self._begin_at(landmark.end())
        elif landmark["reasoning_begins"]:
            end = _END_OF_REASONING.search(self._text, landmark.end())
            self._begin_at(end.end() if end else len(self._text))
        elif landmark["code"]:
            self._leave_block(landmark.end())
        else:
            self._read_value(landmark.end())
        return True

    def _begin_at(self, position: int) -> None:
        self.parsed, self._position, self._is_at_start = ParsedMessage(position), position, True

    def _read_value(self, start: int) -> None:
        parsed, self._position = self.parsed, start + 1
        try:
            value, end = parse_at(self._text, start)
        except ValueError as error:
            if _MEANT_AS_JSON.match(self._text, start):
                # What follows is a piece of the broken value, and must not pass for a value.
                parsed.syntax_error = str(error)
                self._leave_block(start)
            return
        is_last = bool(_END_OF_MESSAGE.match(self._text, end))
        if is_last or isinstance(value, dict | list):  # A number or a quote may begin a sentence.
            parsed.values.append(value)
            parsed.ends_with_value, parsed.syntax_error, self._position = is_last, None, end

    def _leave_block(self, position: int) -> None:
        end = _END_OF_BLOCK.search(self._text, position)
        self._position = end.start() if end else len(self._text)


def split_reasoning(text: str, *, is_json: bool, is_cut: bool) -> tuple[str, str]:
    """A whole message's reasoning, and the rest of it."""
    closing, inside = _opened(text)
    if closing and (is_cut or closing.search(inside)):
        thought, *rest = closing.split(inside, 1)
        return thought.strip(), "".join(rest).lstrip()
    if _LONE_CLOSING not in text:
        return "", text
    # Words that only mention the tag are kept.
    end = parse_message(text).start if is_json else text.index(_LONE_CLOSING) + len(_LONE_CLOSING)
    thought = text[:end].removesuffix(_LONE_CLOSING)
    is_set_apart = thought.endswith("\n") and text.startswith("\n\n", end)
    is_reasoning = is_json or (is_set_apart and not re.search("<think|```", thought, re.IGNORECASE))
    return (
        (thought.strip(), text[end:].lstrip())
        if is_reasoning and len(thought) < end
        else ("", text)
    )


def _opened(text: str) -> tuple[re.Pattern[str] | None, str]:
    """If the text begins with reasoning: what will close that, and the text from there."""
    text = text.lstrip()
    for opening, closing in _REASONING_TAGS.items():
        if text.startswith(opening):
            either = f"{re.escape(closing)}|{_LONE_CLOSING}".replace(">", _TAG_ENDS)
            return re.compile(either, _FLAGS), text.removeprefix(opening)
    return None, ""


class ReasoningSplitter:
    """Turns the reasoning that begins a streamed message into thoughts."""

    def __init__(self) -> None:
        #: Whether the message proper has begun, so that the rest of it need not be fed in.
        self.is_done = False
        self._place: Literal["start", "inside", "just after"] = "start"
        self._closing: re.Pattern[str] | None = None
        self._held = ""  # It may be the beginning of a tag.

    def feed(self, message: Message) -> Sequence[Message | Thought]:
        text, self._held = self._held + message.text, ""
        events: list[Message | Thought] = []
        if self._place == "start":
            self._closing, inside = _opened(text)
            if self._closing:
                self._place, text = "inside", inside
            elif len(text) < 100 and any(tag.startswith(text.lstrip()) for tag in _REASONING_TAGS):
                self._held = text
                return ()
        if self._place == "inside" and self._closing:
            thought, *rest = self._closing.split(text, 1)
            text = "".join(rest)
            if rest:
                self._place = "just after"
            elif tail := _UNFINISHED_TAG.search(thought):
                thought, self._held = thought[: tail.start()], tail[0]
            events += [Thought(thought)] if thought else []
        if text := text.lstrip() if self._place == "just after" else text:
            self.is_done = True
            events.append(Message(text))
        return events

    def finish(self) -> Sequence[Message | Thought]:
        """Give what was held back, and be ready for the next message."""
        held, kind = self._held, Thought if self._place == "inside" else Message
        self.is_done, self._place, self._held = False, "start", ""
        return [kind(held)] if held else []


def parse_inline_calls(message: str, offered: Collection[str]) -> list[tuple[str, Any]]:
    """The calls that a model wrote out instead of making, if the message is nothing else."""
    if not any(name in message for name in offered):
        return []
    text, values = message[parse_message(message).start :], []
    position = _after_wrapping(text, 0)
    while position < len(text):
        try:
            value, end = parse_at(text, position)
        except ValueError:
            return []
        values.append(value)
        position = _after_wrapping(text, end)
    return calls_in(values, offered)


def calls_in(value: Any, offered: Collection[str]) -> list[tuple[str, Any]]:
    """The calls that a JSON value stands for, or nothing if it holds anything else."""
    if isinstance(value, list):
        found = [calls_in(each, offered) for each in value]
        return [call for calls in found for call in calls] if all(found) else []
    if not isinstance(value, dict):
        return []
    rest = {key: inner for key, inner in value.items() if key not in ("id", "type")}
    if len(rest) == 1 and rest.keys() <= {*_ENVELOPES}:
        return calls_in(list(rest.values()), offered)
    name = next((str(rest.pop(key)) for key in _NAME_KEYS if key in rest), "")
    name = name if name in offered else _NAMESPACE.sub("", name)
    if name not in offered:
        return []
    if rest.keys() in ({"reason"}, {"result"}):  # The only argument, beside the name.
        return [(name, rest)] if name in ("give_up", "return_result") else []
    # With no arguments at all, `{"name": "search"}` may well be an answer.
    if len(rest) != 1 or not rest.keys() <= {*_ARGUMENT_KEYS}:
        return []
    [arguments] = rest.values()
    return [(name, parse_arguments(arguments) if isinstance(arguments, str) else arguments)]


def _after_wrapping(text: str, position: int) -> int:
    while found := _WRAPPING.match(text, position):
        position = found.end()
    return position
