"""What it takes to move work between agents: shared keywords, `on()`, `status` and `retryable`."""

import inspect
import pickle

import pytest
from support.host import script
from support.model_server import KEY, Status

import thinkwell
from thinkwell.types import AgentOptions

AT_ONCE = {"Retry-After": "0"}


def failure(plan):
    error = pickle.loads(pickle.dumps(plan.record().error))
    return error.status, error.retryable


def test_open_and_create_take_the_same_keywords():
    for function in (thinkwell.open, thinkwell.Agent.create):
        assert list(inspect.signature(function).parameters)[2:] == [*AgentOptions.__annotations__]
        with pytest.raises(TypeError, match="budgt"):
            function("claude", budgt=None)


def test_open_takes_a_models_keywords(server):
    options = {"base_url": f"{server.url}/v1", "api_key": KEY, "instructions": "Be Zeno."}
    headers = {"X-Team": "blue", "authorization": "Bearer mine"}
    with thinkwell.open("openai:gpt-4.1", headers=headers, temperature=0.5, **options) as agent:
        agent.run("Hi")
    [seen] = server.requests
    assert (seen.body["instructions"], seen.body["temperature"]) == ("Be Zeno.", 0.5)
    assert (seen.headers["X-Team"], seen.headers.get_all("Authorization")) == (
        "blue",
        ["Bearer mine"],
    )


def test_an_override_sends_no_key_to_another_vendor(server, monkeypatch):
    monkeypatch.setenv("THINKWELL_AGENT", "anthropic:claude-sonnet-4-6")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "theirs")
    ours = {"api_key": "private", "headers": {"X-Key": "private"}, "base_url": f"{server.url}/no"}
    with thinkwell.open("openai:gpt-5.5", **ours) as agent:
        agent.run("Hi")
    [seen] = server.requests
    assert seen.path == "/v1/messages" and "private" not in str(seen.headers)


@pytest.mark.parametrize("headers", [{"A": "secret\r\nB: c"}, {"A b": "secret"}, ["secret"]])
def test_a_bad_header_is_refused_without_showing_it(create, headers):
    with pytest.raises((TypeError, ValueError), match="header") as raised:
        create(headers=headers)
    assert "secret" not in str(raised.value)


def test_a_plan_moves_to_another_agent_or_a_session(agent, create, server):
    server.play("-1", "2")
    plan = agent.think(int).text(script("answer(1)")).check(lambda n: n > 0)
    assert [plan.on(create()).run(), plan.on(agent.create_session()).run(), plan.run()] == [2, 1, 1]
    with pytest.raises(TypeError, match="open agent"):
        plan.on("codex")
    with pytest.raises(thinkwell.UnsupportedError):
        plan.cwd(".").on(create()).run()


def test_temperature_and_cache_mode_hold_for_one_run(create, server):
    server.play("1", "2", "3")
    plan = create("chat", cache="answers.db").think(int)
    assert [plan.run(), plan.run(cache_mode="refresh"), plan.run()] == [1, 2, 2]
    assert plan.run(temperature=1) == 3
    assert [seen.body.get("temperature") for seen in server.requests] == [None, None, 1]
    with pytest.raises(thinkwell.CacheError):
        plan.text("New").run(cache_mode="replay")
    with pytest.raises(ValueError, match="needs a cache"):
        create().think(int).run(cache_mode="replay")


@pytest.mark.parametrize(
    ("status", "retryable"), [(400, False), (401, False), (404, False), (429, True), (503, True)]
)
def test_an_apis_failure_says_whether_to_try_again(create, server, status, retryable):
    server.otherwise = Status(status, headers=AT_ONCE)
    assert failure(create(max_wait=0).think(int)) == (status, retryable)


def test_nothing_is_retryable_once_a_tool_has_run(create, server):
    server.play(lambda seen: [seen.call("pay")])
    server.otherwise = Status(503, headers=AT_ONCE)
    plan = create(max_wait=0).think(int).tool("pay", "Pay.", lambda: "Paid")
    assert failure(plan) == (503, False)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("fail(-32603, 'API Error: 529 Overloaded')", (529, True)),
        ("fail(-32603, 'API Error: 400 Too long')", (400, False)),
        ("fail(-32603, 'Line 503 is wrong')", (None, False)),
        (
            "update('tool_call', toolCallId='t', title='a', kind='edit'); fail(429, '')",
            (429, False),
        ),
    ],
)
def test_a_coding_agents_failure_says_so_too(agent, source, expected):
    assert failure(agent.think(int).text(script(source))) == expected


def test_the_cache_tells_routes_apart_but_not_keys(create, server):
    server.play("1", "2")
    agents = [
        create(cache="answers.db", headers={"X-Route": route, "Authorization": f"Bearer {key}"})
        for route, key in [("small", "a"), ("large", "a"), ("small", "b")]
    ]
    assert [agent.think(int).run() for agent in agents] == [1, 2, 1]


def test_a_header_that_is_a_plain_word_spoils_no_record(create, server):
    server.play("1")
    assert "Answer" in str(create(headers={"X-Kind": "instructions"}).think(int).record())
