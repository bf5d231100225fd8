"""One log for many processes, and one budget for many threads."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.host import eventually

import thinkwell

pytestmark = pytest.mark.timeout(1800)

WRITER = """
import sys, thinkwell
from thinkwell import testing

numbers = range(*map(int, sys.argv[1:]))
with testing.fake(otherwise=lambda prompt: int(prompt.split()[0])):
    agent = thinkwell.open(log="runs.jsonl")
    agent.map(lambda n: agent.think(int).text(f"{n} " + "é" * (n * 7919 % 20_000)), numbers)
"""


def test_processes_share_a_log_while_some_are_killed(scale, seed):
    def writer(*bounds):
        return subprocess.Popen([sys.executable, "-c", WRITER, *map(str, bounds)])

    count, kills, chance = scale(200, 8000), scale(1, 20), random.Random(seed)
    log = Path("runs.jsonl")
    survivors = [writer(start, count, 4) for start in range(4)]
    for number in range(1, kills + 1):
        with writer(number * 10**6, 10**9) as victim:
            size = eventually(lambda: log.exists() and log.stat().st_size, 60)
            goal = size + chance.randint(1, 10**7)
            eventually(lambda goal=goal: log.stat().st_size > goal, 60)
            victim.kill()
    assert [each.wait() for each in survivors] == [0] * 4
    values, broken = [], 0
    with log.open("rb") as lines:
        for line in lines:
            try:
                run = json.loads(line)
            except ValueError:  # A kill can cut the killed one's own line.
                broken += 1
            else:
                assert run["prompt"].startswith(f"{run['value']} ")
                values.append(run["value"])
    print(f"\n{len(values)} runs, {log.stat().st_size >> 20} MB, {broken} cut by {kills} kills")
    assert sorted(value for value in values if value < count) == list(range(count))
    assert len(set(values)) == len(values) and broken <= kills


@pytest.mark.parametrize("limit", ["tool_calls", "tokens"])
def test_a_budget_holds_under_32_threads(create, server, scale, limit):
    def work(number):
        plan = agent.think(int).text(f"{number} ").tool("ping", "", lambda: pings.append(number))
        with pytest.raises(thinkwell.BudgetError):
            while True:
                assert plan.run(timeout=120) == number

    def reply(seen):
        number = int(seen.body["input"][0]["content"][0]["text"])
        return [seen.call("return_result", result=number) if seen.results else seen.call("ping")]

    server.otherwise, most = reply, scale(200, 5000)
    pings, budget = [], thinkwell.Budget(**{limit: most * (120 if limit == "tokens" else 1)})
    agent = create(budget=budget)
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(work, range(32)))
    print(f"\n{budget.spent} after {len(server.requests)} requests and {len(pings)} tool calls")
    assert budget.spent.tokens == agent.usage.total_tokens
    assert 0 <= len(server.requests) - budget.spent.tokens // 120 <= 32  # Those that were cut off.
    if limit == "tokens":
        assert most <= len(server.requests) <= most + 32
    else:
        assert most - 32 <= len(pings) <= most == budget.spent.tool_calls
