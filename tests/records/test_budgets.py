"""`Budget` and `prices`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.host import eventually, script
from support.model_server import Status

import thinkwell
from thinkwell import Budget, BudgetError, UnsupportedError, testing

# Each scripted reply has 60 fresh, 40 cached and 20 output tokens, and so costs $0.10.
PRICES = {"input": 1000, "cached_input": 250, "output": 1500}


def ping():
    return "pong"


def endless(seen):
    return [seen.call("ping")]


def costing(dollars):
    return (
        f"update('usage_update', used=1, size=9, cost={{'amount': {dollars}, 'currency': 'USD'}})"
    )


@pytest.mark.parametrize(
    ("limit", "requests"), [({"tokens": 500}, 5), ({"cost": 0.3}, 3), ({"tool_calls": 3}, 4)]
)
def test_a_budget_stops_an_endless_loop(create, server, api, limit, requests):
    server.otherwise, budget = endless, Budget(**limit)
    agent = create(api, prices=PRICES)
    with pytest.raises(BudgetError, match=next(iter(limit))):
        agent.think(int).tool(ping).run(budget=budget)
    assert len(server.requests) == requests
    assert budget.spent.tokens == agent.usage.total_tokens == 120 * requests
    assert budget.spent.cost == pytest.approx(0.1 * requests)
    with pytest.raises(BudgetError):
        agent.run_direct("Hi", budget=budget)
    assert len(server.requests) == requests


def test_an_answer_that_is_paid_for_is_kept(create, server):
    server.otherwise = "7"
    plan = create(budget=Budget(tokens=1)).think(int)
    assert plan.run() == 7
    with pytest.raises(BudgetError):
        plan.run()


def test_a_wrong_answer_gets_no_second_chance_once_the_budget_is_gone(create, server):
    server.otherwise = "No idea."
    run = create().think(int).record(budget=Budget(tokens=1))
    assert isinstance(run.error, BudgetError) and len(server.requests) == 1


def test_the_last_tool_call_may_lead_to_an_answer(agent):
    plan = agent.think(str).text(script("answer(call('ping'))")).tool(ping)
    assert plan.run(budget=Budget(tool_calls=1)) == "pong"


def test_a_budget_of_no_tool_calls_allows_plain_answers(agent):
    budget = Budget(tool_calls=0)
    assert agent.think(int).text(script("answer(1)")).run(budget=budget) == 1
    with pytest.raises(BudgetError):
        agent.think(int).text(script("call('ping')")).tool(ping).run(budget=budget)


def test_the_agents_own_tools_count(agent, journal):
    source = """
        for n in range(3):
            update("tool_call", toolCallId=str(n), title="grep", kind="search")
        hang()
    """
    with pytest.raises(BudgetError):
        agent.think(int).text(script(source)).run(budget=Budget(tool_calls=2))
    eventually(lambda: journal.params("session/cancel"))


def test_threads_never_get_more_tool_calls_than_there_are(create, server):
    server.otherwise, calls = endless, []
    plan = create(budget=Budget(tool_calls=25)).think(int).tool("ping", "", lambda: calls.append(1))
    with ThreadPoolExecutor(8) as pool:
        errors = {type(run.error) for run in pool.map(lambda _: plan.record(), range(8))}
    assert errors == {BudgetError} and len(calls) <= 25


def test_turns_in_flight_on_other_agents_are_cancelled(agent, journal, create, server):
    server.otherwise, budget = "1", Budget(tokens=100)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(agent.think(int).text(script("hang()")).run, budget=budget)
        eventually(journal.prompts)
        create(budget=budget).think(int).run()
        assert isinstance(waiting.exception(), BudgetError)
    eventually(lambda: journal.params("session/cancel"))


def test_a_stream_that_nobody_reads_is_stopped_too(agent, journal):
    source = f"{costing(2)}; update('tool_call', toolCallId='t', title='grep'); hang()"
    plan = agent.think(int).text(script(source))
    stream = plan.stream(budget=Budget(cost=1))
    eventually(lambda: journal.params("session/cancel"))
    with pytest.raises(BudgetError):
        stream.result()


def test_the_agents_budget_and_the_runs_are_both_charged_once(create, server):
    server.otherwise, whole, part = "1", Budget(tokens=1000), Budget(tokens=1000)
    plan = create(budget=whole).think(int)
    plan.run(budget=part), plan.run(budget=whole)
    assert (whole.spent.tokens, part.spent.tokens) == (240, 120)


def test_a_batch_stops_with_its_partial_results(create, server):
    server.otherwise = "1"
    agent = create(prices=PRICES)
    with pytest.raises(thinkwell.BatchError) as raised:
        agent.map(agent.think(int).text, ["Go"] * 8, workers=1, errors="keep", budget=Budget(0.3))
    assert isinstance(raised.value.__cause__, BudgetError)
    assert raised.value.results[:4] == [1, 1, 1, None] and len(server.requests) == 3
    assert raised.value.results.usage.cost == pytest.approx(0.3)


def test_cache_hits_are_free(create, server):
    server.otherwise = "1"
    plan = create(cache="answers.db", budget=(budget := Budget(tokens=1))).think(int)
    assert [plan.run(), plan.run(), budget.spent.tokens] == [1, 1, 120]


def test_a_turn_that_times_out_counts_by_the_size_of_its_context(agent):
    budget = Budget(tokens=10_000)
    plan = agent.think(int).text(script("update('usage_update', used=700, size=9000); hang()"))
    with pytest.raises(thinkwell.AgentTimeoutError):
        plan.run(timeout=1, budget=budget)
    assert agent.usage.total_tokens == budget.spent.tokens == 700


def test_a_report_takes_the_place_of_estimates_and_a_cost_that_of_prices(open_scripted):
    source = f"""
        update('usage_update', used=700, size=9000)
        {costing(0.25)}
        answer(1)
        end(usage={{"inputTokens": 600, "outputTokens": 20, "totalTokens": 620}})
    """
    agent = open_scripted(prices=PRICES, budget=(budget := Budget(cost=5)))
    usage = agent.think(int).text(script(source)).record().usage
    assert (usage.total_tokens, usage.cost) == (620, pytest.approx(0.25))
    assert (budget.spent.tokens, budget.spent.cost) == (620, pytest.approx(0.25))


@pytest.mark.parametrize("ending", ["answer(1)", "fail(1, 'Broken')"])
def test_a_turn_that_could_not_be_charged_warns(agent, caplog, ending):
    plan = agent.think(int).text(script(f"update('usage_update', used=7, size=9); {ending}"))
    plan.record(budget=Budget(cost=1))
    assert caplog.text.count("reported no cost") == 1


def test_a_cost_that_cannot_be_measured_is_refused_before_anything_is_sent(create, server):
    with pytest.raises(UnsupportedError, match="prices="):
        create(budget=Budget(cost=1))
    with pytest.raises(UnsupportedError, match="prices="):
        create().think(int).run(budget=Budget(cost=1))
    with pytest.raises(UnsupportedError, match="no-such-model, whose prices are not known"):
        create(model="no-such-model", prices="auto").think(int).run(budget=Budget(cost=1))
    assert not server.requests


def test_published_prices(create):
    usage = create("anthropic", prices="auto").run_direct("Hi").usage
    assert usage.cost == pytest.approx((60 * 3 + 40 * 0.3 + 20 * 15) / 1e6)
    assert create(model="no-such-model", prices="auto").run_direct("Hi").usage.cost is None


def test_a_budget_holds_on_the_fake(caplog):
    with testing.fake(1, testing.call("ping"), testing.call("ping"), 2):
        plan = thinkwell.open("claude", budget=Budget(cost=1, tool_calls=1)).think(int).tool(ping)
        assert plan.run() == 1 and isinstance(plan.record().error, BudgetError)
    assert not caplog.text


@pytest.mark.parametrize(
    "limit", [{"cost": -1}, {"cost": float("nan")}, {"cost": "5"}, {"tokens": 1.5}, {"tokens": -1}]
)
def test_bad_limits(limit):
    with pytest.raises((TypeError, ValueError), match=next(iter(limit))):
        Budget(**limit)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 5},
        {"prices": "cheap"},
        {"prices": {"input": 1}},
        {"prices": {"input": 1, "output": -1}},
        {"prices": {"input": 1, "output": 1, "cached": 1}},
    ],
)
def test_bad_keywords(create, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        create(**options)


def test_a_budget_shows_what_is_spent_and_cannot_be_copied():
    budget = Budget(cost=5, tokens=2_000_000)
    assert repr(budget) == "<Budget: cost 0 of 5, tokens 0 of 2,000,000>"
    with pytest.raises(TypeError, match="each process"):
        pickle.dumps(budget)


def test_prices_go_on_after_a_reported_cost_and_a_reminder(open_scripted):
    source = f"{costing(0.01)}; next_prompt(); update('usage_update', used=5000, size=9); hang()"
    with pytest.raises(BudgetError):
        open_scripted(prices=PRICES).think(int).text(script(source)).run(budget=Budget(cost=1))


def test_plans_that_a_tool_runs_are_charged_to_the_runs_budget(agent, create, server):
    server.otherwise, inner, budget = "1", create(), Budget(tokens=200)
    plan = agent.think(int).text(script("call('nested'); answer(1)"))
    plan = plan.tool("nested", "", lambda: inner.map(inner.think(int).text, ["a"] * 9, workers=1))
    plan.record(budget=budget)
    assert (len(server.requests), inner.think(int).run(), budget.spent.tokens) == (2, 1, 240)


def test_a_batch_waits_for_the_answers_that_are_paid_for(create, server):
    budget = Budget(tokens=100)

    def reply(seen):
        eventually(lambda: len(server.requests) == 2)
        if "slow" in seen.text:
            eventually(lambda: failed)
        return "1"

    server.otherwise, agent, failed = reply, create(), []
    options = {
        "workers": 2,
        "budget": budget,
        "progress": lambda now: failed.extend([1] * now.failed),
    }
    with pytest.raises(thinkwell.BatchError) as raised:
        agent.map(agent.think(int).text, ["slow", "quick", "late"], **options)
    assert (raised.value.results, budget.spent.tokens) == ([1, 1, None], 240)


def test_a_request_that_is_cut_off_warns_and_one_that_is_refused_does_not(create, server, caplog):
    server.play(Status(400), lambda seen: iter([b"data: {", None]))
    plan = create(budget=Budget(tokens=100)).think(int)
    assert plan.record().error and not caplog.text
    assert plan.stream().record().error and "reported no tokens" in caplog.text


def test_an_agent_that_only_talks_is_stopped_while_nobody_reads(agent, journal):
    source = f"while not self.cancelled.wait(0.05): {costing(2)}"
    stream = agent.think(int).text(script(source)).stream(budget=Budget(cost=1))
    eventually(lambda: journal.params("session/cancel"))
    assert isinstance(stream.record().error, BudgetError)
