"""One plain answer from each real agent, whose model is scripted and answers at once."""

import json
import os
import statistics
import subprocess
import time
from contextlib import closing
from pathlib import Path

from support.host import descendants
from support.model_server import ModelServer
from support.real_agents import FIRST_FOUR, offline_environment

import thinkwell

from .bare_client import BareClient
from .measure import Row, ms
from .over_acp import Count

COMMANDS = {
    "claude": ["claude-agent-acp"],
    "codex": ["codex-acp"],
    "gemini": ["gemini", "--acp"],
    "opencode": ["opencode", "acp"],
}
# Without this, the bare client's tool would be hidden behind a search.
CODEX = {"features": {"code_mode": {"direct_only_tool_namespaces": ["mcp__thinkwell"]}}}
# Lets what an agent does after its answer count for that answer, and not slow the next.
SETTLE = 1.5


def reply(seen):
    is_due = any(name.endswith("return_result") for name in seen.tools) and not seen.results
    return [seen.call("return_result", count=1)] if is_due else "Done."


def rows(programs):
    with ModelServer() as server:
        server.otherwise = reply
        os.environ.update(offline_environment(programs, Path.home(), server.url))
        Path("project").mkdir()
        os.chdir("project")
        for name in FIRST_FOUR:
            yield compare(name, server)
        yield from unshared("gemini")


def unshared(name):
    """What it costs to give each open plan a process, as an agent with no profile gets."""

    def batch(share_process):
        with thinkwell.open(name, share_process=share_process) as agent:
            plan, start = agent.think(Count).text("Count."), time.perf_counter()
            assert agent.map(lambda _: plan, range(40), progress=False) == [{"count": 1}] * 40
            return time.perf_counter() - start, megabytes()

    runs = [(*batch(False), *batch(True)) for _ in range(3)]
    seconds, memory, shared_seconds, shared_memory = map(statistics.median, zip(*runs, strict=True))
    work, beside = f"40 items on 4 processes of {name}", "one shared process"
    yield Row(
        f"{work}: time", ms(seconds), f"{beside} {ms(shared_seconds)}", seconds / shared_seconds
    )
    yield Row(
        f"{work}: memory",
        f"{memory:,} MB",
        f"{beside} {shared_memory:,} MB",
        memory / shared_memory,
    )


def megabytes():
    sizes = subprocess.check_output(["ps", "-o", "rss=", "-p", ",".join(map(str, descendants()))])
    return sum(map(int, sizes.split())) // 1000


def compare(name, server):
    env, requests = {**os.environ, "CODEX_CONFIG": json.dumps(CODEX)}, {}
    mode = "read-only" if name == "codex" else None  # Or a second model would judge the call.
    with thinkwell.open(name) as agent, closing(BareClient(COMMANDS[name], env, mode)) as bare:

        def measured(side, ask):
            server.requests.clear()
            start = time.perf_counter()
            assert ask() == {"count": 1}
            # The bare client's clock stops at the answer, though its agent asks the model again.
            seconds = (bare.server.answered_at if side == "bare" else time.perf_counter()) - start
            time.sleep(SETTLE)
            size = sum(seen.size for seen in server.requests)
            requests[side] = (
                f"{len(server.requests)} of {size / len(server.requests) / 1000:.0f} kB"
            )
            return seconds

        ours, floor = agent.think(Count).text("Count.").run, lambda: bare.ask("Count.")
        times = [(measured("ours", ours), measured("bare", floor)) for _ in range(10)][1:]
    mine, least = map(statistics.median, zip(*times, strict=True))
    beside = f"bare client {ms(least)}, {requests['bare']}"
    return Row(
        f"One answer from {name}",
        f"{ms(mine)}, {requests['ours']}",
        beside,
        mine / least,
        at_most=1.2,
    )
