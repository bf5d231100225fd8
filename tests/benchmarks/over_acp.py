"""Plans, events and batches on the scripted agent."""

import asyncio
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import TypedDict

import acp
from support.host import agent_command, script

import thinkwell

from .bare_client import BareClient
from .measure import Row, medians, ms, per_second

EVENTS = 100_000
ANSWER = script("answer({'count': 1})")
CHATTER = script(f"say('word ', {EVENTS})")


class Count(TypedDict):
    count: int


def rows():
    # In a mode that asks already, since the floor sets none.
    command = agent_command(modes=["default"])
    with thinkwell.open(cmd=command) as agent, closing(BareClient(command)) as bare:
        yield one_plan(agent, bare)
        yield from events(agent, bare)
    sleepy = [sys.executable, Path(__file__).with_name("sleepy_agent.py")]
    with thinkwell.open(cmd=sleepy, share_process=True) as agent:
        yield batch(agent)


def one_plan(agent, bare):
    def ours():
        assert agent.think(Count).text(ANSWER).run() == {"count": 1}

    def floor():
        assert bare.ask(ANSWER) == {"count": 1}

    mine, least = medians(20, ours, floor, burst=50)
    return Row("One plan over ACP", ms(mine), f"floor {ms(least)}", mine / least, at_most=1.5)


def events(agent, bare):
    def ours():
        plan = agent.think(Count).text(CHATTER.replace("</", "; answer({'count': 1})</"))
        assert sum(1 for _ in plan.stream()) == EVENTS

    def floor():
        bare.ask(CHATTER)
        assert bare.updates == EVENTS

    mine, least = medians(5, ours, floor)
    theirs = asyncio.run(with_the_official_package())
    work, rate = f"Streaming {EVENTS:,} ACP events", per_second(EVENTS, mine)
    yield Row(work, ms(mine), f"floor {ms(least)}", mine / least, at_most=1.5)
    peer = f"`agent-client-protocol` {per_second(EVENTS, theirs)}"
    yield Row(work, rate, peer, theirs / mine, at_least=4)


async def with_the_official_package():
    class Counter:
        count, is_done = 0, asyncio.Event()

        async def session_update(self, session_id, update, **rest):
            self.count += 1
            if self.count == EVENTS:
                self.is_done.set()

    counter, server = (
        Counter(),
        acp.schema.HttpMcpServer(type="http", name="n", url="u", headers=[]),
    )
    async with acp.spawn_agent_process(counter, *agent_command(no_mcp=True)) as (connection, _):
        await connection.initialize(protocol_version=1)
        session = await connection.new_session(cwd="/", mcp_servers=[server])
        start = time.perf_counter()
        await connection.prompt(
            session_id=session.session_id,
            prompt=[acp.schema.TextContentBlock(type="text", text=CHATTER)],
        )
        await counter.is_done.wait()
        return time.perf_counter() - start


def batch(agent):
    plan = agent.think(int).text("Count.")

    def run(workers):
        return lambda: agent.map(
            lambda _: plan, range(30 * workers), workers=workers, progress=False
        )

    many, one = medians(2, run(16), run(1))
    work, beside = "Answers of 100 ms, on 16 workers", f"1 worker {30 / one:.1f}/s"
    return Row(work, f"{480 / many:.0f}/s", beside, 16 * one / many, at_least=13)
