"""Edits and MCP servers, under kills and Ctrl-C. Nothing is half done, or left behind."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
import timeit
from contextlib import suppress

import pytest
from support.faults import FREEZE, KILL, OVERDUE, TIMEOUT, interrupted
from support.folders import contents, copies, write_files
from support.host import ROOT, agent_command, descendants, eventually, processes, script

import thinkwell
from thinkwell import testing

pytestmark = [
    pytest.mark.timeout(1800, method="thread"),
    # Python drops an interrupt that lands in a finalizer, and one may cost a file its `close`.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]

BEFORE = {f"src/{number}.txt": "old\n" for number in range(30)}
CHANGE = "shell('for each in src/*; do echo new > $each; done')"
MCP_PROGRAM = [sys.executable, str(ROOT / "tests/support/mcp_program.py")]


def editing(agent, *steps):
    return agent.think(int).edit("shop").text(script("; ".join([*steps, "answer(42)"])))


def texts():
    """The different contents of the shop's files, which must be all that it has."""
    found = contents("shop")
    assert found.keys() == BEFORE.keys() and os.listdir("shop") == ["src"]
    return {content for content, _ in found.values()}


def test_an_edit_whose_agent_is_harmed_or_that_is_interrupted(trials, scale, temporary):
    def fault(chance):
        write_files("shop", BEFORE)
        with thinkwell.open(cmd=agent_command(), permissions="all") as agent:
            plan, start = editing(agent, CHANGE), time.monotonic()
            edit, usual = plan.run(), time.monotonic() - start
            for _ in range(4):
                seconds = chance.uniform(1e-4, usual)
                action = lambda s=seconds: interrupted(plan.run, s).value  # noqa: E731
                trials.attempt(action, KeyboardInterrupt)
            harmed = editing(agent, *chance.sample([CHANGE, chance.choice([KILL, FREEZE])], 2))
            trials.attempt(lambda: harmed.run(timeout=TIMEOUT).value)
        assert texts() == {b"old\n"}
        with suppress(KeyboardInterrupt):
            interrupted(edit.apply, chance.uniform(1e-4, usual))
        assert texts() in ({b"old\n"}, {b"new\n"})
        edit.apply()
        assert texts() == {b"new\n"}
        eventually(lambda: gc.collect() is None or not copies(temporary))

    # Ctrl-C inside `shutil` now and then loses a descriptor that Python has opened.
    trials.run(scale(3, 60), fault, spare_descriptors=10)


def test_ctrl_c_leaves_no_git_behind(trials, scale):
    def fault(chance):
        for _ in range(50):
            with suppress(KeyboardInterrupt):
                interrupted(plan.run, chance.uniform(1e-4, usual / 3))  # While the copy is made.

    write_files("shop", BEFORE)
    with (
        testing.fake(otherwise=lambda prompt: 42),
        thinkwell.open("claude", permissions="all") as agent,
    ):
        plan = agent.think(int).edit("shop")
        usual = min(timeit.repeat(plan.run, number=1, repeat=3))
        trials.run(scale(4, 60), fault, spare_descriptors=3)


HOST = f"""
import thinkwell
agent = thinkwell.open(cmd={agent_command()}, permissions="all")
with thinkwell.mcp_server({MCP_PROGRAM}) as server:
    plan = agent.think(int).edit("shop").tools(server)
    print(flush=True)
    while True:
        plan.text({script(f"{CHANGE}; answer(int(call('add', a=41)))")!r}).run()
"""


def test_a_killed_host_leaves_no_process_and_its_copies_go_later(trials, scale, temporary):
    def fault(chance):
        with subprocess.Popen([sys.executable, "-c", HOST], stdout=subprocess.PIPE) as host:
            host.stdout.readline()
            time.sleep(chance.uniform(0, 0.5))
            family = descendants(host.pid)
            host.kill()
        eventually(lambda: not family & processes().keys())
        with thinkwell.open(cmd=agent_command(), permissions="all") as agent:
            trials.attempt(lambda: editing(agent).run().value)
        assert texts() == {b"old\n"} and not copies(temporary)

    write_files("shop", BEFORE)
    trials.run(scale(1, 20), fault)


def test_an_mcp_server_that_is_harmed_or_interrupted(trials, scale):
    def fault(chance):
        with suppress(KeyboardInterrupt):
            interrupted(
                lambda: thinkwell.mcp_server(MCP_PROGRAM), chance.uniform(1e-4, 0.1)
            ).close()
        with thinkwell.mcp_server(MCP_PROGRAM) as server:
            [about] = [tool for tool in server if tool.name == "about_me"]
            pid = json.loads(about())["pid"]
            with thinkwell.open(cmd=agent_command()) as agent:
                plan = agent.think(int).tools(server).text(script("answer(int(call('add', a=41)))"))
                for _ in range(10):
                    seconds = 10 ** chance.uniform(-3.5, -1.7)
                    trials.attempt(lambda s=seconds: interrupted(plan.run, s), KeyboardInterrupt)
                    assert plan.run(timeout=OVERDUE) == 42
                harm = chance.choice([signal.SIGKILL, signal.SIGSTOP])
                timer = threading.Timer(chance.uniform(0, 0.01), os.kill, [pid, harm])
                timer.start()
                for _ in range(2):
                    trials.attempt(lambda: plan.run(timeout=TIMEOUT, tool_errors="raise"))
                    timer.join()

    with thinkwell.mcp_server(MCP_PROGRAM):  # The first use imports the client, which takes long.
        pass
    trials.run(scale(1, 30), fault)
