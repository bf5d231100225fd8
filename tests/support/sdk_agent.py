"""An agent made of the official ACP and MCP packages, which check every message of ours."""

import asyncio
import sys

import acp
from acp import schema
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

ROUTE = sys.argv[1]


def connect(server):
    if ROUTE == "http":
        return streamable_http_client(server.url)
    env = {variable.name: variable.value for variable in server.env}
    return stdio_client(StdioServerParameters(command=server.command, args=server.args, env=env))


class Agent:
    def on_connect(self, connection):
        self.client = connection

    async def initialize(self, protocol_version, **_):
        can = schema.AgentCapabilities(
            mcp_capabilities=schema.McpCapabilities(http=ROUTE == "http")
        )
        return acp.InitializeResponse(protocol_version=protocol_version, agent_capabilities=can)

    async def new_session(self, cwd, mcp_servers, **_):
        [self.server] = mcp_servers
        return acp.NewSessionResponse(session_id="only")

    async def cancel(self, session_id, **_):
        pass

    async def prompt(self, prompt, session_id, **_):
        async def say(text):
            content = schema.TextContentBlock(type="text", text=text)
            chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
            await self.client.session_update(session_id, chunk)

        async def on_progress(*_):
            await say("progress")

        option = schema.PermissionOption(option_id="no", name="No", kind="reject_once")
        permission = await self.client.request_permission(
            session_id=session_id,
            tool_call=schema.ToolCallUpdate(tool_call_id="t", kind="execute"),
            options=[option],
        )
        await say(permission.outcome.option_id)

        async with Client(connect(self.server), mode=sys.argv[2]) as tools:
            await say(" ".join(tool.name for tool in (await tools.list_tools()).tools))
            slow = await tools.call_tool(
                "slow_double", {"number": 21}, progress_callback=on_progress
            )
            await tools.call_tool("return_result", {"result": int(slow.content[0].text)})
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
