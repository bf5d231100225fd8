"""Lends our tools to an agent, as an MCP server on loopback."""
