"""An MCP server and its tools, as users hold them."""

import logging
import re
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from typing_extensions import Self

from thinkwell._backends.seam import ToolReply
from thinkwell._budgets.spending import caller
from thinkwell._errors import SchemaError, UnsupportedError, per_item
from thinkwell._runtime.programs import Command, split_command
from thinkwell._runtime.threads import Deadline
from thinkwell._schema import Checker, checker_for_server
from thinkwell._tools.tool import RESERVED, ErrorResult, ReadyTool, Tool, tool_from_type
from thinkwell._util.arguments import check_headers, check_seconds, check_text
from thinkwell._util.json import Json, dig, to_text
from thinkwell._values.items import Image

from .results import Binary, read_result

if TYPE_CHECKING:
    from .connection import Connection

log = logging.getLogger("thinkwell")


def mcp_server(
    cmd: Command | None = None,
    *,
    url: str | None = None,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float | None = 120,
) -> "McpServer":
    """Start an MCP server or connect to one, and block until it has listed its tools.

    Args:
        cmd: A program that speaks MCP on stdio, as a list or a string. No shell runs it.
        url: Or the address of one that speaks streamable HTTP.
        env: Variables for `cmd`. Of yours it gets only a few, such as PATH and HOME.
        headers: HTTP headers for `url`. Their values are treated as secrets.
        timeout: The seconds allowed for start-up.
    """
    if (cmd is None) == (url is None):
        raise TypeError("mcp_server() takes either cmd= or url=.")
    if (headers and url is None) or (env and cmd is None):
        raise TypeError("headers= goes with url=, and env= with cmd=.")
    if url is not None and not check_text("url", url).startswith(("http://", "https://")):
        raise ValueError("An MCP server's url begins with http:// or https://.")
    if isinstance(cmd, str) and re.match("https?://", cmd):
        raise ValueError("That is an address. Pass it as url=.")
    variables = {name: check_text(f"env[{name!r}]", text) for name, text in (env or {}).items()}
    check_seconds("timeout", timeout)
    try:
        from .connection import Address, Connection
    except ImportError:
        raise UnsupportedError(
            'mcp_server() needs mcp 2. In a clone of Thinkwell, run: pip install ".[mcp]"'
        ) from None
    command = [] if cmd is None else split_command(cmd)
    address = Address(command, variables, url, check_headers(headers) or {})
    return McpServer(Connection(address, timeout))


class McpServer:
    """An iterable of a server's tools. Threads can share it. Close it, or use it in `with`."""

    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        self._close = weakref.finalize(self, connection.close)  # Also at interpreter exit.
        self._listed: dict[str, Json] = {}
        try:
            listings, self._instructions = connection.open()
            for listing in listings:
                if reason := _why_unusable(listing):
                    log.warning("The MCP tool %r is left out. %s", listing["name"], reason)
                else:
                    self._listed[self._name_for(listing["name"])] = listing
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator["McpTool"]:
        return (McpTool(self, name, listing) for name, listing in self._listed.items())

    def close(self) -> None:
        """End the server's process, or the connection. It is safe to call twice."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<McpServer with {', '.join(self._listed) or 'no tools'}>"

    def _name_for(self, own_name: str) -> str:
        """MCP allows names that vendors do not."""
        name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", own_name)[:64] or "tool"
        number = 1
        while name in self._listed or name in RESERVED:
            number += 1
            name = f"{stem[:58]}_{number}"
        return name


class McpTool(ReadyTool):
    """One tool of a server. It has a `name` and a `description`, and you can call it too."""

    def __init__(self, server: McpServer, name: str, listing: Json) -> None:
        self.name = name
        self.description: str = listing.get("description") or ""
        self._server = server  # Which stays open as long as a plan has this tool.
        self._listing = listing

    def __call__(self, /, **arguments: Any) -> str:
        """Return the result as text. An image or other binary data is in it as JSON, in base64."""
        text, binaries = self._call(arguments)
        return "\n".join(filter(None, [text, *(to_text(each.block) for each in binaries)]))

    def __repr__(self) -> str:
        return f"<McpTool {self.name}>"

    def _as_tool(self) -> Tool:
        checker = _input_checker(self._listing)
        tool = tool_from_type(self.name, self.description, checker, self._reply)
        return tool._replace(instructions=self._server._instructions)

    def _call(self, arguments: Json) -> tuple[str, list[Binary]]:
        deadline = caller.get().deadline or Deadline(None)
        result = self._server._connection.call(self._listing["name"], arguments, deadline)
        text, binaries = read_result(result)
        if result.get("isError"):
            raise ErrorResult(f"The MCP tool {self.name} failed: {text}", self._images(binaries))
        return text, binaries

    def _reply(self, arguments: Json) -> ToolReply:
        text, binaries = self._call(arguments)
        return ToolReply(text, images=self._images(binaries))

    def _images(self, binaries: list[Binary]) -> tuple[Image, ...]:
        try:
            return tuple(each.as_image() for each in binaries)
        except ValueError as error:
            problem = f"The MCP tool {self.name} returned what no model can be sent. {error}"
            raise per_item(UnsupportedError(problem)) from None


def _input_checker(listing: Json) -> Checker:
    return checker_for_server({"properties": {}, **listing["inputSchema"]})


def _why_unusable(listing: Json) -> str:
    if dig(listing, "execution", "taskSupport") == "required":
        return "It runs only as a task, which the official client cannot start."
    try:
        _input_checker(listing)
    except SchemaError as error:
        return str(error)
    return ""
