"""What a model is told of a conversation, kept within its context window."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from thinkwell._backends.seam import ToolReply, ToolSpec
from thinkwell._errors import START_AFRESH, UnsupportedError, per_item, shorten
from thinkwell._schema.references import object_schema
from thinkwell._util.json import Json, digest, to_text
from thinkwell._values.backend_options import Options
from thinkwell._values.items import (
    FunctionCall,
    FunctionCallOutput,
    Item,
    MessageItem,
    Reasoning,
    Text,
    has_image,
    item_from_json,
    item_to_json,
)

from .provider import ModelRequest

MOST_CHARACTERS = 10_000_000
MOST_NOTES = 100
_MOST_INDEXED = 30
_KEY_LIMIT = 100
#: How the keys begin of what has been moved out of the conversation.
_RESULTS, _TURNS = "tool_result_", "earlier_turns_"
CHARACTERS_PER_TOKEN = 3.5
_IMAGE_CHARACTERS = 3500
# Compacting well below the trigger lets the next few requests share a cached prefix.
_TRIGGER, _TARGET = 0.75, 0.6
_LARGE_RESULT = 1000
#: The share of the window that one read of the memory may take.
_PAGE = 0.3
_LIST = "(list)"


def _spec(name: str, description: str, *texts: str) -> ToolSpec:
    schema = object_schema({text: {"type": "string"} for text in texts}, list(texts))
    return ToolSpec(name, description, schema)


MEMORY_TOOLS = (
    _spec(
        "memory_set", "Keep a note that outlasts old turns of this conversation.", "key", "value"
    ),
    _spec("memory_get", "Read an entry of your working memory.", "key"),
    _spec("memory_list", "List the keys in your working memory."),
    _spec("memory_delete", "Remove an entry from your working memory.", "key"),
)


def _no_entry(key: str) -> ToolReply:
    return ToolReply(f"There is no entry {shorten(key)!r}.", is_error=True)


@dataclass
class Memory:
    """Notes that outlast compaction. The model sees an index, and has four tools."""

    entries: dict[str, str] = field(default_factory=dict)
    #: For the instructions. It changes only at compaction, so that vendors can cache them; until
    #: then, the calls that changed the entries are still in the conversation.
    index: str = ""
    shelved: int = 0

    def copy(self) -> "Memory":
        return Memory(self.entries.copy(), self.index, self.shelved)

    def refresh_index(self) -> None:
        heading = "Your working memory has these entries, which `memory_get` reads:\n"
        if any(key.startswith(_TURNS) for key in self.entries):
            heading = (
                "The earlier turns of this conversation have moved to your working memory. Read "
                f"them before you answer anything that may depend on them. {heading}"
            )
        lines = self._lines()
        more = ["- more, which `memory_list` shows"] if len(lines) > _MOST_INDEXED else []
        self.index = heading + "\n".join([*more, *lines[-_MOST_INDEXED:]]) if lines else ""

    def shelve(self, kind: str, text: str) -> str:
        """Keep a part of the conversation, and return its key."""
        key = next((key for key, value in self.entries.items() if value == text), None)
        if key is None:
            key = f"{kind}{self.shelved + 1}"
            if not self._has_room(key, text):
                raise per_item(
                    UnsupportedError(
                        "This conversation has filled the model's context window, and the "
                        f"{MOST_CHARACTERS:,} characters of its working memory. {START_AFRESH}"
                    )
                )
            self.entries[key] = text
            self.shelved += 1
        return key

    def serve(self, tool: str, arguments: Any, window: int) -> ToolReply | None:
        """Answer a call of one of the four tools."""
        size = round(window * CHARACTERS_PER_TOKEN * _PAGE)
        match tool, arguments:
            case "memory_list", _:
                return self._page(_LIST, size)
            case "memory_get", {"key": str(key)}:
                return self._page(key, size)
            case "memory_set", {"key": str(key), "value": str(value)} if len(key) <= _KEY_LIMIT:
                if not self._has_room(key, value):
                    return ToolReply("The memory is full. Delete an entry first.", is_error=True)
                self.entries[key] = value
                return ToolReply("Stored.")
            case "memory_delete", {"key": str(key)} if key not in self.entries:
                return _no_entry(key)
            case "memory_delete", {"key": str(key)}:
                del self.entries[key]
                return ToolReply("Deleted.")
            case "memory_set" | "memory_get" | "memory_delete", _:
                return ToolReply(f"Give text, with a key of up to {_KEY_LIMIT} characters.", True)
        return None

    def _page(self, key: str, size: int) -> ToolReply:
        """An entry may be too long for the window, so `KEY@N` reads on from character N."""
        entries = {_LIST: "\n".join(self._lines()) or "The memory is empty.", **self.entries}
        paged = None if key in entries else re.fullmatch(r"(.+)@(\d{1,9})", key)
        name, start = (paged[1], int(paged[2])) if paged else (key, 0)
        if name not in entries:
            return _no_entry(key)
        text, end = entries[name], start + size
        more = f"\n[For the rest, call memory_get with {f'{name}@{end}'!r}.]" * (end < len(text))
        return ToolReply(text[start:end] + more)

    def _has_room(self, key: str, value: str) -> bool:
        entries = {**self.entries, key: value}
        notes = sum(not key.startswith((_RESULTS, _TURNS)) for key in entries)
        return notes <= MOST_NOTES and sum(map(len, entries.values())) <= MOST_CHARACTERS

    def _lines(self) -> list[str]:
        return [f"- {key!r}: {len(text)} characters" for key, text in self.entries.items()]


@dataclass
class History:
    turns: list[list[Item]] = field(default_factory=list)
    memory: Memory = field(default_factory=Memory)
    #: The last request, if its reply came with a `continuation_token`.
    unfinished: ModelRequest | None = None
    is_edited: bool = False
    #: The instructions and the tools of the last request or, in a saved history, their digest.
    _prefix: object = None
    #: By how many characters the last request was larger than it seemed.
    _uncounted: float = 0
    #: The size, in tokens by our estimate, of a request that the server found too long.
    too_long: int | None = None

    def copy(self) -> "History":
        turns = [turn.copy() for turn in self.turns]
        return dataclasses.replace(self, turns=turns, memory=self.memory.copy())

    def to_json(self) -> Json:
        prefix = self._prefix
        return {
            "turns": [list(map(item_to_json, turn)) for turn in self.turns],
            "memory": dataclasses.asdict(self.memory),
            "is_edited": self.is_edited,
            "preamble": prefix if isinstance(prefix, str) else digest(prefix),
            "uncounted": round(self._uncounted),
        }

    @classmethod
    def from_json(cls, stored: Json) -> "History":
        return cls(
            [list(map(item_from_json, turn)) for turn in stored["turns"]],
            Memory(**stored["memory"]),
            is_edited=stored["is_edited"],
            _prefix=stored["preamble"],
            _uncounted=stored["uncounted"],
        )

    def items(self) -> list[Item]:
        return [item for turn in self.turns for item in turn]

    def begin_turn(self, items: Iterable[Item], *, is_retry: bool) -> None:
        if not (is_retry and self.turns):
            self.turns.append([])
        self.add(items)

    def add(self, items: Iterable[Item]) -> None:
        self.turns[-1] += items

    def request(self, request: ModelRequest) -> ModelRequest:
        """The request, with the conversation so far."""
        instructions = "\n\n".join(filter(None, [request.instructions, self.memory.index])) or None
        prefix = instructions, list(request.tools), request.options.get("native_tools")
        comparable = digest(prefix) if isinstance(self._prefix, str) else prefix
        self.is_edited |= self._prefix not in (None, comparable)
        self._prefix = prefix
        return request._replace(
            instructions=instructions, items=self.items(), is_edited=self.is_edited
        )

    def resumed(self, options: Options) -> ModelRequest:
        if self.unfinished is None:
            raise ValueError("The last reply left nothing to resume. Give the input as well.")
        return self.unfinished._replace(options=options)

    def calibrate(self, request: ModelRequest, counted: int | None) -> None:
        """Digits and most scripts take far more tokens than English prose does."""
        self._uncounted = max(0.0, (counted or 0) * CHARACTERS_PER_TOKEN - _request_size(request))

    def compact(self, request: ModelRequest, window: int) -> None:
        """Move large old tool results into the memory, and then the oldest turns."""
        size = _request_size(request._replace(items=self.items())) + len(self.memory.index)
        usable = min(window, (window - request.options.get("max_output_tokens", 0)) / _TRIGGER)
        room = max(usable, window / 2) * CHARACTERS_PER_TOKEN * size / (size + self._uncounted)
        if size <= _TRIGGER * room:
            return
        size_before = size
        for turn, index, result in self._old_results():
            if size > _TARGET * room:
                key, start = self.memory.shelve(_RESULTS, result.output), result.output[:100]
                note = f"This result was moved to working memory, as {key}. It begins: {start}"
                turn[index] = dataclasses.replace(result, output=note)
                size -= len(result.output) - len(note)
        # Where what has to stay is most of the window, a few old turns do no harm.
        fixed, oldest = size - sum(map(_size, self.turns[:-1])), list[Item]()
        while size > max(_TARGET * room, fixed + (room - fixed) / 5) and len(self.turns) > 1:
            size -= _size(self.turns[0])
            oldest += self.turns.pop(0)
        if oldest:
            self.memory.shelve(_TURNS, "\n\n".join(filter(None, map(_as_text, oldest))))
        if size < size_before:
            self.is_edited = True
            self.memory.refresh_index()

    def shrink(self, refused: ModelRequest) -> bool:
        """Compact as if the window were the size of this request, and say whether that helped."""
        before = _size(self.items())
        self.too_long = round((_request_size(refused) + self._uncounted) / CHARACTERS_PER_TOKEN)
        self.compact(refused, self.too_long)
        return _size(self.items()) < before

    def _old_results(self) -> list[tuple[list[Item], int, FunctionCallOutput]]:
        places = [(turn, index, item) for turn in self.turns for index, item in enumerate(turn)]
        while places and _is_unread(*places[-1][1:]):
            places.pop()
        return [
            (turn, index, item)
            for turn, index, item in places
            if isinstance(item, FunctionCallOutput) and len(item.output) > _LARGE_RESULT
        ]


def _is_unread(index: int, item: Item) -> bool:
    """Of the last item so far: whether it is a tool's result, or the images that follow one."""
    is_follow_up = index > 0 and isinstance(item, MessageItem) and item.role == "user"
    return is_follow_up or isinstance(item, FunctionCallOutput)


def _as_text(item: Item) -> str:
    if isinstance(item, MessageItem):
        lost = "[An image or a PDF, which must be sent again if it is needed.]"
        parts = (part.text if isinstance(part, Text) else lost for part in item.content)
        return f"{item.role}: {''.join(parts)}"
    if isinstance(item, FunctionCall):
        return f"assistant called {item.name}: {to_text(item.arguments)}"
    return f"tool: {item.output}" if isinstance(item, FunctionCallOutput) else ""


def estimated_tokens(request: ModelRequest) -> int:
    return round(_request_size(request) / CHARACTERS_PER_TOKEN)


def check_fits(request: ModelRequest, window: int) -> None:
    if (tokens := estimated_tokens(request)) > window:
        raise per_item(
            UnsupportedError(
                f"The request has about {tokens:,} tokens, and the context window of "
                f"{request.model} is taken to be {window:,}. Send less, or return less from tools. "
                "If the model takes more, pass context_window= to Agent.create()."
            )
        )


def check_arrived_whole(request: ModelRequest, counted: int | None) -> None:
    """Ollama's `/v1` keeps what fills its window, which is a power of two, or drops whole turns."""
    if not counted:
        return
    text = [item for item in request.items if not has_image(item)]  # An image's size varies.
    estimate = estimated_tokens(request._replace(items=text))
    fills_window = any(0 <= 2**power - counted <= 1 for power in range(11, 21))
    if fills_window or estimate > max(4096, 2 * counted):
        raise per_item(
            UnsupportedError(
                f"Ollama has cut this prompt to {counted:,} tokens. Open it as "
                f'"ollama:{request.model}" on its own API, so that its window grows as needed, or '
                "raise OLLAMA_CONTEXT_LENGTH on the server."
            )
        )


def _request_size(request: ModelRequest) -> int:
    tools = len(to_text(request.tools)) if request.tools else 0
    return _size(request.items) + len(request.instructions or "") + tools


def _size(items: Iterable[Item]) -> int:
    return sum(map(_characters, items))


def _characters(item: Item) -> int:
    if isinstance(item, MessageItem):
        return sum(len(p.text) if isinstance(p, Text) else _IMAGE_CHARACTERS for p in item.content)
    if isinstance(item, FunctionCallOutput):
        return len(item.output)
    if isinstance(item, FunctionCall):
        return len(item.name) + len(to_text(item.arguments))
    return len(item.text if isinstance(item, Reasoning) else to_text(item.original))
