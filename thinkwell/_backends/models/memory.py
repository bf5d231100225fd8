"""Working memory: notes that outlast compaction. The model sees an index, and has four tools."""

import logging
from dataclasses import dataclass, field
from typing import Any

from thinkwell._backends.seam import ToolReply, ToolSpec
from thinkwell._errors import shorten
from thinkwell._schema.references import object_schema

log = logging.getLogger("thinkwell")

MOST_CHARACTERS = 10_000_000
MOST_ENTRIES = 100
_KEY_LIMIT = 100
_SHELF = "tool_result_"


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


@dataclass
class Memory:
    entries: dict[str, str] = field(default_factory=dict)
    #: For the instructions. It changes only at compaction, so that vendors can cache them; until
    #: then, the calls that changed the entries are still in the conversation.
    index: str = ""
    shelved: int = 0

    def copy(self) -> "Memory":
        return Memory(self.entries.copy(), self.index, self.shelved)

    def refresh_index(self) -> None:
        heading = "Your working memory has these entries, which `memory_get` reads:\n"
        self.index = heading + self._listing() if self.entries else ""

    def shelve(self, result: str) -> str | None:
        """Keep a tool's result if there is room, and return the note that takes its place."""
        key = next((key for key, value in self.entries.items() if value == result), None)
        if key is None:
            key = f"{_SHELF}{self.shelved + 1}"
            oldest_last = [key for key in reversed(self.entries) if key.startswith(_SHELF)]
            while oldest_last and not self._has_room(key, result):
                log.warning("The working memory was full, so %s was dropped.", oldest_last[-1])
                del self.entries[oldest_last.pop()]
            if not self._has_room(key, result):
                return None
            self.entries[key] = result
            self.shelved += 1
        return f"This result was moved to working memory, as {key}. It begins: {result[:100]}"

    def serve(self, tool: str, arguments: Any) -> ToolReply | None:
        """Answer a call of one of the four tools."""
        match tool, arguments:
            case "memory_list", _:
                return ToolReply(self._listing() or "The memory is empty.")
            case "memory_set", {"key": str(key), "value": str(value)} if len(key) <= _KEY_LIMIT:
                if not self._has_room(key, value):
                    return ToolReply("The memory is full. Delete an entry first.", is_error=True)
                self.entries[key] = value
                return ToolReply("Stored.")
            case "memory_get" | "memory_delete", {"key": str(key)} if key not in self.entries:
                return ToolReply(f"There is no entry {shorten(key)!r}.", is_error=True)
            case "memory_get", {"key": str(key)}:
                return ToolReply(self.entries[key])
            case "memory_delete", {"key": str(key)}:
                del self.entries[key]
                return ToolReply("Deleted.")
            case "memory_set" | "memory_get" | "memory_delete", _:
                return ToolReply(f"Give text, with a key of up to {_KEY_LIMIT} characters.", True)
        return None

    def _has_room(self, key: str, value: str) -> bool:
        sizes = [len(text) for text in {**self.entries, key: value}.values()]
        return len(sizes) <= MOST_ENTRIES and sum(sizes) <= MOST_CHARACTERS

    def _listing(self) -> str:
        return "\n".join(f"- {key!r}: {len(text)} characters" for key, text in self.entries.items())
