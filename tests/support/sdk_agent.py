"""An agent made of the official ACP and MCP packages, which check every message of ours."""

import asyncio

import acp
import httpx2
from acp import schema
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


class Agent:
    def on_connect(self, connection):
        self.client = connection

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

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

        headers = {header.name: header.value for header in self.server.headers}
        async with (
            httpx2.AsyncClient(headers=headers) as http,
            streamable_http_client(self.server.url, http_client=http) as (read, write, *_),
            ClientSession(read, write) as tools,
        ):
            await tools.initialize()
            await say(" ".join(tool.name for tool in (await tools.list_tools()).tools))
            slow = await tools.call_tool(
                "slow_double", {"number": 21}, progress_callback=on_progress
            )
            await tools.call_tool("return_result", {"result": int(slow.content[0].text)})
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
