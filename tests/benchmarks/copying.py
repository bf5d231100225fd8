"""What an edit's private copy costs, beside `cp -r`."""

import itertools
import os
import subprocess
import sys
from functools import partial

from support.folders import git, write_files

import thinkwell
from thinkwell import testing

from .measure import Row, medians, ms

#: It prints the peak of its own memory or of any program that it ran, in kB.
MEASURING = """
import resource, thinkwell
from thinkwell import testing
with testing.fake(testing.write("small", "Changed"), 1):
    thinkwell.open("claude", permissions="all").think(int).edit("large").run()
whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
print(max(resource.getrusage(each).ru_maxrss for each in whose))
"""


def make_project(name, count):
    for start in range(0, count, 100):
        files = {f"module{start + n}.py": os.urandom(2000).hex() for n in range(100)}
        write_files(f"{name}/package{start}", files)
    git(name, "init"), git(name, "-c", "core.compression=0", "add", ".")


def copy_and_remove():
    subprocess.run("mkdir copy; cp -r project/* copy; rm -r copy", shell=True, check=True)


def rows():
    write_files("large", {"small": "", "untouched": ""})
    os.truncate("large/untouched", 10**9)
    # A child's peak begins at its parent's size, so a small shell stands between.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", MEASURING]
    peak = int(subprocess.check_output(command)) / 1000
    work = "An edit's memory, with an untouched file of 1 GB"
    yield Row(work, f"{peak:.0f} MB", "100 MB", peak / 100, at_most=1)

    make_project("project", 10_000)
    steps = itertools.cycle([testing.write("package0/module0.py", "Changed"), 1])
    with testing.fake(otherwise=lambda prompt: next(steps)):
        agent = thinkwell.open("claude", permissions="all")
        plan = agent.think(int).edit("project")
        batch = partial(agent.map, lambda _: plan, range(8), workers=1, progress=False)
        alone, eight, plain = medians(3, plan.run, batch, copy_and_remove)
        beside, further = f"`cp -r` and `rm -r` {ms(plain)}", (eight - alone) / 7
        yield Row("One edit of 10,000 files", ms(alone), beside, alone / plain, at_most=1.5)
        yield Row("Each further edit of a batch", ms(further), beside, further / plain, at_most=0.5)

        make_project("tenfold", 100_000)
        large, small = medians(3, agent.think(int).edit("tenfold").run, plan.run)
    yield Row(
        "One edit of 100,000 files", ms(large), f"10,000 files {ms(small)}", large / small, 12
    )
