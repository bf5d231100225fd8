"""What must hold of records and budgets on every real agent."""

import threading
from pathlib import Path

import pytest
from support.model_scripts import Natural, calling, playing, running, steps, writing
from support.real_agents import FIRST_FOUR

import thinkwell
from thinkwell import Budget, BudgetError

pytestmark = pytest.mark.real


def double(number: int):
    return number * 2


def endless(seen):
    # Some agents stop by themselves if the same call is made again and again.
    return [seen.call("double", number=len(seen.results))]


def outputs(run):
    return "\n".join(event.content or "" for event in run.events if event.type == "tool_update")


@pytest.mark.parametrize("name", FIRST_FOUR)
def test_a_record_shows_what_happened(name, model):
    model.script = steps(
        calling("double", number=21_000),
        writing(name, Path("new.txt").absolute()),
        running(name, "echo $((6 * 7))nd"),
        running(name, "touch forbidden"),
        calling("return_result", count=-1),
        calling("return_result", count=3),
    )
    with thinkwell.open(name, permissions=lambda asked: "forbidden" not in repr(asked)) as agent:
        run = agent.think(Natural).tool(double).record()
    assert run.value == Natural(3)
    assert all(text in outputs(run) for text in ("42000", "new.txt\n@@", "\n+text", "42nd"))
    paths = [path for event in run.events for path in getattr(event, "paths", ())]
    assert str(Path("new.txt").absolute()) in paths
    assert [each.value for each in run.rejected] == [{"count": -1}]
    assert [each.kind for each in run.denied] == ["execute"]
    assert 600 <= run.usage.total_tokens <= 720


def test_a_budget_stops_an_endless_tool_loop(name, model):
    model.script = endless
    with thinkwell.open(name) as agent:
        plan = agent.think(int).tool(double)
        run = plan.record(budget=Budget(tool_calls=3), timeout=60)
        assert isinstance(run.error, BudgetError) and len(model.requests) <= 5
        model.requests.clear()
        with pytest.raises(thinkwell.UnsupportedError if name == "kimi" else BudgetError):
            plan.run(budget=Budget(tokens=500), timeout=60)
    assert len(model.requests) <= (0 if name == "kimi" else 7)


@pytest.mark.parametrize("name", FIRST_FOUR)
def test_prices_make_a_budget_of_cost_hold(name, model):
    model.script, budget = endless, Budget(cost=0.5)
    with thinkwell.open(name, prices={"input": 1000, "output": 1000}, budget=budget) as agent:
        with pytest.raises(BudgetError):
            agent.think(int).tool(double).run(timeout=60)
    assert 0.5 <= budget.spent.cost < 0.75


def test_claude_keeps_to_a_cost_by_itself(model):
    model.script, budget = endless, Budget(cost=0.003)
    with thinkwell.open("claude", budget=budget) as agent, pytest.raises(BudgetError):
        agent.think(int).tool(double).run(timeout=60)
    assert 0.003 <= budget.spent.cost < 0.004


def test_a_model_that_opencode_cannot_price_stops_a_budget_of_cost(model):
    # The second request may or may not have left before the first one's report stops the turn.
    release = threading.Event()
    model.script = playing(calling("double", number=1), lambda seen: release.wait())
    with thinkwell.open("opencode", budget=Budget(cost=1)) as agent:
        for text in ("First.", "Later."):
            with pytest.raises(thinkwell.UnsupportedError, match="prices="):
                agent.think(int).text(text).tool(double).run(timeout=60)
        release.set()
    assert len(model.requests) <= 2 and not any("Later." in seen.text for seen in model.requests)


@pytest.mark.parametrize("name", FIRST_FOUR)
def test_a_turn_that_is_cancelled_counts(name, model):
    release = threading.Event()
    moves = [calling("double", number=n) for n in range(4)]
    model.script = playing(*moves, lambda seen: stream.cancel() or release.wait())
    with thinkwell.open(name) as agent:
        stream = agent.think(int).tool(double).stream()
        assert isinstance(stream.record().error, thinkwell.CancelledError)
        release.set()
    assert 400 <= agent.usage.total_tokens <= 480
