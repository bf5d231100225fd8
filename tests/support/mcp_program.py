"""An MCP server on the official package: on stdio, or with "http" on a port that it prints."""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError


async def paged(context, call_next):
    """Lists two tools at a time."""
    result = await call_next(context)
    if context.method != "tools/list":
        return result
    start = int((context.params or {}).get("cursor") or 0)
    more = {"nextCursor": str(start + 2)} if start + 2 < len(result["tools"]) else {}
    return {**result, "tools": result["tools"][start : start + 2], **more}


server = MCPServer("tests", middleware=[paged], log_level="CRITICAL")


@server.tool()
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="about.me")
def about(context: Context) -> dict:
    headers = dict(context.headers or {})
    return {"pid": os.getpid(), "env": dict(os.environ), "headers": headers}


@server.tool()
def refuse() -> str:
    raise ToolError("Out of stock")


@server.tool()
def crash() -> str:
    print("Dying, with", os.environ.get("API_KEY"), file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
async def slow(folder: str) -> str:
    Path(folder, "begun").touch()
    try:
        await anyio.sleep_forever()
    finally:
        Path(folder, "cancelled").touch()


@server.tool()
def picture() -> Image:
    return Image(data=b"image", format="png")


@server.tool()
def return_result() -> str:
    return "theirs"


if sys.argv[1:] == ["http"]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([listener])
else:
    server.run()
