"""Ten times the work should take no more than about ten times as long."""

import functools
import gc
from typing import TypedDict

from support.host import agent_command, script

import thinkwell

from .measure import Row, medians, ms


class Entry(TypedDict):
    number: int


def prompt(agent, size):
    assert agent.think(int).text(script("answer(1)")).quote("x" * size).run() == 1


def result(agent, size):
    source = f"answer([{{'number': 1}}] * {size})"
    assert len(agent.think(list[Entry]).text(script(source)).run()) == size


def events(agent, size):
    stream = agent.think(int).text(script(f"say('word ', {size}); answer(1)")).stream()
    assert sum(1 for _ in stream) == size


def chained_calls(agent, size):
    plan = agent.think(int).text(script("answer(1)"))
    for _ in range(size):
        plan = plan.text("word ")
    assert plan.run() == 1


def items(agent, size):
    plan = agent.think(int).text(script("answer(1)"))
    assert len(agent.map(lambda _: plan, range(size), progress=False)) == size


SIZES = {
    prompt: (500_000, "characters of prompt"),
    result: (1000, "objects in a result"),
    events: (10_000, "events"),
    chained_calls: (5000, "chained calls"),
    items: (50, "items in a batch"),
}


def rows():
    # Or the larger side alone would pay for one collection of all that the peers' imports made.
    gc.freeze()
    with thinkwell.open(cmd=agent_command()) as agent:
        for work, (size, unit) in SIZES.items():
            large, small = medians(
                5, *(functools.partial(work, agent, n) for n in (10 * size, size))
            )
            beside = f"10 times less: {ms(small)}"
            yield Row(f"{10 * size:,} {unit}", ms(large), beside, large / small, at_most=12)
    gc.unfreeze()
