"""Tokens are counted, and priced, as the vendors bill them."""

import random

import genai_prices
import pytest
from google.genai import types as google
from support.dialects import Say
from support.host import script
from support.model_server import Status

import thinkwell
from thinkwell import Budget, UnsupportedError

PRICES = {"input": 1e6, "output": 1e6}


def reporting(server, report):
    def reply(seen):
        whole = seen.dialect.whole([Say("1")])
        return Status(200, whole | {"usage" if "usage" in whole else "usageMetadata": report})

    server.play(reply)


def of_openai(plain, cached, writes, said, thought):
    import openai

    read, written = plain + cached + writes, said + thought
    return openai.types.responses.ResponseUsage(
        input_tokens=read,
        input_tokens_details={"cached_tokens": cached, "cache_write_tokens": writes},
        output_tokens=written,
        output_tokens_details={"reasoning_tokens": thought},
        total_tokens=read + written,
    )


def of_anthropic(plain, cached, writes, said, thought):
    import anthropic

    by_life = {
        "ephemeral_1h_input_tokens": writes // 3,
        "ephemeral_5m_input_tokens": writes - writes // 3,
    }
    return anthropic.types.Usage(
        input_tokens=plain,
        cache_read_input_tokens=cached,
        cache_creation_input_tokens=writes,
        cache_creation=by_life,
        output_tokens=said + thought,
    )


def of_google(plain, cached, for_tools, said, thought):
    return google.GenerateContentResponseUsageMetadata(
        prompt_token_count=plain + cached,
        cached_content_token_count=cached,
        tool_use_prompt_token_count=for_tools,
        candidates_token_count=said,
        thoughts_token_count=thought,
        total_token_count=plain + cached + for_tools + said + thought,
    )


def of_xai(plain, cached, more, said, thought):
    import openai

    return openai.types.CompletionUsage(
        prompt_tokens=plain + cached + more,
        prompt_tokens_details={"cached_tokens": cached},
        completion_tokens=said,
        completion_tokens_details={"reasoning_tokens": thought},
        total_tokens=plain + cached + more + said + thought,
    )


@pytest.mark.parametrize(
    ("api", "model", "make", "vendor", "flavour"),
    [
        ("openai", "gpt-5.6", of_openai, "openai", "responses"),
        ("anthropic", "claude-sonnet-4-6", of_anthropic, "anthropic", "default"),
        ("google-budget", "gemini-2.5-flash", of_google, "google", "default"),
        ("chat", "grok-4", of_xai, "x-ai", "chat"),
    ],
)
def test_any_report_is_counted_and_priced_as_genai_prices_does(
    create, server, api, model, make, vendor, flavour
):
    chance, agent = random.Random(1), create(api, model=model, prices="auto")
    for _ in range(40):
        counts = [chance.choice([0, 1, chance.randrange(400_000)]) for _ in range(5)]
        report = make(*counts).model_dump(by_alias=True, exclude_none=True)
        reporting(server, report)
        body = {"model": model, "modelVersion": model, "usage": report, "usageMetadata": report}
        theirs = genai_prices.extract_usage(body, provider_id=vendor, api_flavor=flavour)
        ours = agent.run_direct("Hi").usage
        assert (ours.input_tokens, ours.total_tokens) == (theirs.usage.input_tokens, sum(counts))
        assert ours.cost == pytest.approx(float(theirs.calc_price().total_price)), counts


def test_googles_newer_api_counts_the_prompts_of_its_tools(create, server):
    counts = {"total_input_tokens": 100, "total_output_tokens": 10, "total_tool_use_tokens": 900}
    reporting(server, counts | {"total_tokens": 5110})
    usage = create("google").run_direct("Hi").usage
    assert (usage.input_tokens, usage.total_tokens) == (1000, 5110)


@pytest.mark.parametrize(("prices", "cost"), [(None, 0.25), (PRICES, 0.25), (PRICES, 0)])
def test_a_gateways_own_cost_counts(create, server, prices, cost):
    reporting(server, {"prompt_tokens": 100, "completion_tokens": 10, "cost": cost})
    agent = create("chat", prices=prices, budget=(budget := Budget(cost=1)))
    assert agent.run_direct("Hi").usage.cost == budget.spent.cost == cost


@pytest.mark.parametrize(("given", "cost"), [({}, 2 * 1.25 + 2), ({"cache_write": 3e6}, 9)])
def test_writes_to_a_cache_have_their_price(create, server, given, cost):
    reporting(server, of_anthropic(0, 0, 3, 0, 0).model_dump())
    usage = create("anthropic", prices=PRICES | given).run_direct("Hi").usage
    assert (usage.cache_write_tokens, usage.cost) == (3, cost)


def test_one_models_prices_are_never_used_for_another(create, server):
    server.otherwise = "1"

    def costs(prices):
        plan = create(prices=prices).think(int).text("How many?")
        return [plan.record(model=name).usage.cost for name in (None, "gpt-5.5", "b", "c")]

    assert costs(PRICES) == [120, 120, None, None]
    assert costs({"gpt-5.5": PRICES, "b": {"input": 0, "output": 1e6}}) == [120, 120, 20, None]
    with pytest.raises(UnsupportedError, match="prices="):
        create(prices=PRICES, budget=Budget(cost=1)).think(int).run(model="b")


def test_a_model_on_your_own_machine_has_no_vendors_price(server):
    with thinkwell.open("ollama:gpt-4o", base_url=server.url, prices="auto") as agent:
        assert agent.run_direct("Hi").usage.cost is None


def test_a_budget_that_an_agent_never_reports_to_is_refused(agent, journal):
    plan, budget = agent.think(int).text(script("answer(1)")), Budget(tokens=100)
    assert plan.run(budget=budget) == 1
    with pytest.raises(UnsupportedError, match="reported no tokens"):
        plan.run(budget=budget)
    assert len(journal.prompts()) == 1


@pytest.mark.parametrize("examples", [0, 2])
def test_gpt_5_6_gets_a_breakpoint_after_what_is_shared(create, server, examples):
    server.otherwise = "1"
    plan = create(model="gpt-5.6").think(int).text("Count.")
    for number in range(examples):
        plan = plan.example("a " * number, number)
    plan.run(), plan.on(create(model="gpt-5.6", prompt_cache={"mode": "off"})).run()
    usual, off = server.requests
    marked = [n for n, item in enumerate(usual.body["input"]) if "breakpoint" in str(item)]
    assert marked == [max(0, 2 * examples - 1)] and "instructions" not in usual.body
    assert off.body["prompt_cache_options"] == {"mode": "explicit"} and "breakpoint" not in off.text
