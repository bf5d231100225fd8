"""What an edit's private copy costs, beside `cp -r`."""

import os
import subprocess
from functools import partial

from support.folders import git, write_files

import thinkwell
from thinkwell import testing

from .measure import Row, medians, ms


def rows():
    files = {f"package{n // 100}/module{n}.py": os.urandom(2000).hex() for n in range(10_000)}
    write_files("project", files)
    git(".", "init"), git(".", "add", "project")

    def copy_and_remove():
        subprocess.run("cp -r project copy && rm -r copy", shell=True, check=True)

    with testing.fake(otherwise=lambda prompt: 1):
        agent = thinkwell.open("claude", permissions="all")
        plan = agent.think(int).edit("project")
        batch = partial(agent.map, lambda _: plan, range(8), workers=1, progress=False)
        alone, eight, plain = medians(3, plan.run, batch, copy_and_remove)
    beside = f"`cp -r` and `rm -r` {ms(plain)}"
    for work, ours in [("One edit", alone), ("Each further edit in a batch,", (eight - alone) / 7)]:
        yield Row(f"{work} of 10,000 files", ms(ours), beside, ours / plain, at_most=1.5)
