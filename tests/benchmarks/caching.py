"""What it costs to know that a stored answer is fresh, in a folder of 10,000 files."""

import os
import subprocess
import time
from functools import partial

from support.folders import git, write_files
from support.host import agent_command, script

import thinkwell

from .measure import Row, medians, ms

REPORT = "update('tool_call', toolCallId='1', status='completed', {}); answer(1)"
READ = "kind='read', locations=[{'path': 'package0/module0.py'}]"


def rows():
    files = {f"package{n // 100}/module{n}.py": os.urandom(2000).hex() for n in range(10_000)}
    write_files("reviewed", files)
    time.sleep(1)  # Git reads again each file that is as new as its index.
    git("reviewed", "init"), git("reviewed", "add", "."), git("reviewed", "commit", "-qm", "All")
    status = partial(subprocess.run, ["git", "-C", "reviewed", "status"], capture_output=True)

    command = agent_command(name="@agentclientprotocol/claude-agent-acp")
    with thinkwell.open(cmd=command, cache="answers.db") as agent:
        plan = agent.think(int).cwd("reviewed")
        reading, searching = (
            plan.text(script(REPORT.format(it))) for it in (READ, "kind='search'")
        )
        batch = partial(agent.map, lambda n: searching.text(str(n)), range(200), progress=False)
        reading.run(), searching.run(), batch()
        assert reading.record().cached and searching.record().cached

        checked, unchecked = medians(
            20, reading.run, partial(reading.run, cache_mode="resume"), burst=10
        )
        added = checked - unchecked
        yield Row("What checking one file adds to a hit", ms(added), "2 ms", added / 0.002, 1)

        one, many, resumed, plain = medians(
            7, searching.run, batch, partial(batch, cache_mode="resume"), status
        )
    beside = f"`git status` {ms(plain)}"
    yield Row("A hit that rests on 10,000 files", ms(one), beside, one / plain, at_most=2)
    each = (many - resumed - one) / 199
    yield Row("What that adds to each further hit of a batch", ms(each), "2 ms", each / 0.002, 1)
