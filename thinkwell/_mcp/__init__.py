"""`mcp_server()`: the tools of an MCP server, as tools like any other."""

from .server import McpServer, McpTool, mcp_server

__all__ = ["McpServer", "McpTool", "mcp_server"]
