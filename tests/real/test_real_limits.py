"""Real agents meet a subscription's usage limit, and a budget that they share."""

import time

import pytest
from support.model_scripts import playing
from support.model_server import Status

import thinkwell

pytestmark = pytest.mark.real


@pytest.fixture(params=["claude", "codex"])
def name(request, model, monkeypatch):
    if request.param == "claude":  # Only with a subscription does it read these headers.
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token")
    return request.param


def usage_limit(name, until):
    if name == "codex":
        return Status(429, {"error": {"type": "usage_limit_reached", "resets_at": until}})
    facts = {"status": "rejected", "reset": until, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in facts.items()}
    return Status(429, {"type": "error", "error": {"type": "rate_limit_error"}}, headers)


def test_a_batch_waits_out_a_usage_limit(name, model):
    answer, limit, reports = playing(), [], []

    def reply(seen):
        if len(model.requests) > 1 and not limit:
            limit.append(int(time.time()) + 6)
        return usage_limit(name, limit[0]) if limit and time.time() < limit[0] else answer(seen)

    model.script = reply
    with thinkwell.open(name, permissions="none") as agent:
        results = agent.map(agent.think(int).text, list("abcd"), workers=2, progress=reports.append)
    assert results == [1] * 4 and time.time() >= limit[0]
    assert any(each.retry_at for each in reports) and len(model.requests) <= 4 + 8


@pytest.mark.parametrize("hours", [2, 50])
def test_a_long_limit_says_when_it_lifts(name, model, hours):
    model.script = lambda seen: usage_limit(name, until)
    until = int(time.time()) + hours * 3600
    with thinkwell.open(name, permissions="none") as agent:
        error = agent.think(int).text("How many?").record(timeout=60).error
    assert until - 60 <= error.retry_at.timestamp() <= until and len(model.requests) == 1


def test_plans_on_claude_keep_to_one_budget_together(model):
    def double(number: int):
        return number * 2

    with thinkwell.open("claude", permissions="none") as agent:
        model.script = playing()
        price = agent.think(int).text("One").record(budget=thinkwell.Budget(cost=1)).usage.cost
        model.requests.clear()
        model.script = lambda seen: [seen.call("double", number=len(seen.results))]
        budget, plan = thinkwell.Budget(cost=30 * price), agent.think(int).tool(double)
        with pytest.raises(thinkwell.BatchError, match="budget is used up"):
            agent.map(plan.text, list("abc"), budget=budget, timeout=90)
    assert 30 <= len(model.requests) <= 30 + 3 * 2
    assert budget.spent.cost == pytest.approx(len(model.requests) * price, rel=0.2)
