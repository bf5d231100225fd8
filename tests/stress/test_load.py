"""Many plans from many threads on one agent."""

import gc
import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.host import agent_command, eventually, library_threads

import thinkwell

pytestmark = pytest.mark.timeout(1800)

# Both agents answer with the prompt's number, or with what the plan's tool gives for it.
SCRIPT = """
number = int(self.text.split()[0])
say(str(number))
answer(int(call('relay', number=number)) if 'relay' in self.text else number)
"""


def as_a_model(seen):
    number = int(seen.body["input"][0]["content"][0]["text"].split()[0])
    if not seen.tools:
        return str(number)
    if not seen.results:
        return [seen.call("relay", number=number)]
    return [seen.call("return_result", result=int(seen.results[0]))]


def ask(agent, number, chance, depth=0):
    caller, plan = threading.current_thread(), agent.think(int).text(f"{number} ")

    def relay(number: int, expected: int = number):
        assert (number, threading.current_thread()) == (expected, caller)
        is_nested = depth < 2 and chance.random() < 0.5
        return -ask(agent, -number, chance, depth + 1) if is_nested else number

    plan = plan.tool(relay) if chance.random() < 0.6 else plan
    options = {"timeout": 120, "tool_errors": "raise"}
    if chance.random() < 0.5:
        return plan.run(**options)
    stream = plan.stream(**options)
    said = "".join(event.text for event in stream if event.type == "message")
    assert said in ("", str(number))
    return stream.result()


def footprint():
    """Threads, descriptors, objects and megabytes, once the idle threads have gone."""
    eventually(lambda: not any(t.name.endswith(("model", "call")) for t in library_threads()), 30)
    gc.collect()
    kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])
    return (
        len(library_threads()),
        len(os.listdir("/dev/fd")),
        len(gc.get_objects()),
        int(kilobytes) >> 10,
    )


@pytest.mark.parametrize("kind", ["acp", "model"])
def test_no_answer_strays_and_nothing_grows(kind, create, server, scale, seed):
    def reply(seen):
        server.requests.clear()
        return as_a_model(seen)

    def load(numbers):
        def work(share):
            for number in numbers[share::32]:
                assert ask(agent, number, random.Random(f"{seed} {number}")) == number

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(work, range(32)))
        server.hang_up()  # The server's threads and sockets are in this process too.
        eventually(lambda: not server.connections)
        return footprint()

    server.otherwise, count = reply, scale(500, 10_000)
    env = {"AGENT_SCRIPT": SCRIPT}
    options = {"cmd": agent_command(), "env": env, "share_process": True}
    with thinkwell.open(**options) if kind == "acp" else create() as agent:
        before, after = load(range(1, count // 5)), load(range(count, 2 * count))
    print(f"\n{kind}: threads, descriptors, objects and MB went from {before} to {after}")
    # Up to 64 idle connections are kept.
    slack = (0, 0 if kind == "acp" else 64, 2000, 30)
    assert all(b - a <= most for a, b, most in zip(before, after, slack, strict=True))
