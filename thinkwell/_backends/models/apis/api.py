"""What every wire format provides, and the small parts that they share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from thinkwell._backends.unsupported import cannot_honour
from thinkwell._errors import UnsupportedError
from thinkwell._util.json import Json
from thinkwell._util.lines import LINE_LIMIT, LineTooLong, split_lines
from thinkwell._util.text import ask_for_json
from thinkwell._values.backend_options import NativeTool, Options, ResponseFormat
from thinkwell._values.items import FunctionCall, Item, Original

from ..provider import Emit, ModelReply, ModelRequest


class ApiRequest(NamedTuple):
    path: str
    body: Json
    headers: dict[str, str] = {}  # noqa: RUF012


class Failed(Exception):
    """The vendor reported an error, which is the argument, after it had begun to answer."""


class Unfinished(Exception):
    """A stream ended before its last event."""


class Api(ABC):
    """A malformed reply may raise any of the errors of a failed lookup."""

    name: str
    always_takes_tools = True
    #: Patterns for the start of a model's name, with its context window. The first match holds.
    windows: Sequence[tuple[str, int]]
    #: What an error's body holds when its status does not tell.
    bad_key_mark: str | None = None
    #: What the content type of a stream holds.
    stream_type = "event-stream"

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env

    def authorize(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def for_request(self, request: ModelRequest) -> "Api":
        return self

    def context_window(self, model: str) -> int:
        return next(window for pattern, window in self.windows if re.match(pattern, model))

    def json_hint(self, request: ModelRequest) -> str:
        """The words that stand in for a `response_format` that the vendor cannot enforce."""
        return ""

    @abstractmethod
    def build(self, request: ModelRequest) -> ApiRequest: ...

    @abstractmethod
    def read(self, body: Json) -> ModelReply: ...

    def split(self, chunks: Iterable[bytes]) -> Iterator[str]:
        """The text of each event of a stream."""
        return _server_sent_data(chunks)

    @abstractmethod
    def assemble(self, events: Iterator[Json], emit: Emit) -> Json:
        """Emit the deltas of a stream, to its end, and return the body that it adds up to."""

    def checked(self, message: Json) -> Json:
        """A body or an event, unless it reports an error."""
        if message.get("error"):
            raise Failed(message["error"])
        return message

    def keep(self, payload: Json) -> Original:
        return Original(self.name, payload)

    def kept(self, item: Item) -> Json | None:
        """The item as this API sent it, if it did."""
        original: Original | None = getattr(item, "original", None)
        return original.payload if original and original.api == self.name else None

    def unsupported(self, what: str, cure: str = "Leave it out.") -> UnsupportedError:
        return cannot_honour(self.name, what, cure)

    def native_tool(self, tool: NativeTool, known: Mapping[str, Json]) -> Json:
        if tool["capability"] not in known:
            raise self.unsupported(f"the native tool {tool['capability']}")
        return {**known[tool["capability"]], **tool.get("options", {})}


def finished(body: Json, vendor_options: Mapping[str, Any]) -> Json:
    """The body without what is unset, and with the user's own fields laid over it."""
    whole = present(**body)
    for key, value in vendor_options.items():
        ours = whole.get(key)
        if isinstance(ours, dict) and isinstance(value, dict):
            value = ours | value
        whole[key] = [*(ours or ()), *value] if key == "tools" else value
    return whole


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, {}, [])}


def ask_for_format(options: Options) -> str:
    form = options["response_format"]
    return ask_for_json(described(form) if "schema" in form else None)


def described(form: ResponseFormat) -> Json:
    """The schema, for a vendor that has no other place for the format's description."""
    return form.get("schema", {}) | present(description=form.get("description"))


def by_role(pairs: Iterable[tuple[str, Json]]) -> Iterator[tuple[str, list[Json]]]:
    """Gather each run of parts that have the same role."""
    for role, run in groupby(pairs, lambda pair: pair[0]):
        yield role, [part for _, part in run]


def calls_by_id(items: Sequence[Item]) -> dict[str, FunctionCall]:
    return {item.call_id: item for item in items if isinstance(item, FunctionCall)}


def arguments_object(call: FunctionCall) -> Json:
    return call.arguments if isinstance(call.arguments, dict) else {}


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value


def _server_sent_data(chunks: Iterable[bytes]) -> Iterator[str]:
    """Yield each event's data. Every API repeats the event's name there."""
    data: list[str] = []
    size = 0
    for line in split_lines(_with_plain_newlines(chunks)):
        if not line:
            if data:
                yield "\n".join(data)
            data, size = [], 0
        elif line.startswith(("data:", "\ufeffdata:")):
            data.append(line.partition(":")[2].removeprefix(" "))
            size += len(line) + 64  # Many short lines take more room than their text.
            if size > LINE_LIMIT:
                raise LineTooLong
    if data:  # Some servers leave out the last blank line. A cut event fails to parse.
        yield "\n".join(data)


def _with_plain_newlines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    follows_cr = False
    for chunk in filter(None, chunks):
        rest = chunk.removeprefix(b"\n") if follows_cr else chunk
        follows_cr = chunk.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
