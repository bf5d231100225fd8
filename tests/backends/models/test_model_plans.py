"""Plans, sessions and skills on every wire format, and how a model is opened."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from typing import Annotated, TypedDict

import pytest
from support.dialects import Call, Say, Stop, Think
from support.host import PNG, library_threads, run_python
from support.model_server import KEY, Status

import thinkwell
from thinkwell import Field


@dataclass
class Event:
    name: Annotated[str, Field(min_length=2)]
    day: date


class Partial(TypedDict, total=False):
    count: int


def test_a_plan_is_enforced_by_the_vendor_and_checked_by_us(create, api, server):
    server.play('{"name": "x", "day": "2030-01-02"}', '{"name": "Fair", "day": "2030-01-02"}')
    plan = create(api).think(Event).text("When?").image(PNG)
    assert plan.run() == Event("Fair", date(2030, 1, 2))
    first, second = server.requests
    assert json.dumps(plan.render().removesuffix("\n\nWhen?"))[1:-1] in first.text
    assert '"required": ["name", "day"]' in first.text and not first.tools
    assert "$.name" in second.text and "When?" in second.text


@pytest.mark.parametrize(
    ("result_type", "value", "by_openai", "by_anthropic"),
    [
        (list[int | None], [1], True, True),
        (Partial, {}, False, True),
        (dict[str, int], {"a": 1}, False, False),
        (list[tuple[int, str]], [], False, False),
    ],
)
def test_a_schema_is_strict_where_it_can_be(
    create, server, result_type, value, by_openai, by_anthropic
):
    server.otherwise = json.dumps(value if result_type is Partial else {"result": value})
    assert create("openai").think(result_type).run() == value
    assert create("anthropic").think(result_type).run() == value
    assert server.requests[0].body["text"]["format"]["strict"] == by_openai
    assert ("output_config" in server.requests[1].body) == by_anthropic


def test_tools_skills_and_events(create, api, server):
    skill = thinkwell.Skill("sums", "Does sums.", "Add up.")
    server.play(
        [
            Think("Hm."),
            Say("Looking."),
            Call("double", {"n": 21}),
            Call("activate_skill", {"skill_name": "sums"}),
        ],
        [Call("return_result", {"result": "many"})],
        [Call("return_result", {"result": 42}), Call("double", {"n": 1})],
    )
    seen = []
    plan = create(api).think(int).tool("double", "", lambda n: seen.append(n) or n * 2).skill(skill)
    stream = plan.stream()
    kinds = list(dict.fromkeys(event.type for event in stream))
    assert kinds == ["thought", "message", "tool_start", "tool_update", "tool_done"]
    assert (stream.result(), seen, stream.usage.output_tokens) == (42, [21], 60)
    doubled, activated, rejected = server.requests[2].results
    assert "42" in doubled and "Add up." in activated and "invalid" in rejected


def test_a_session_changes_type_and_tools_and_remembers(create, api, server):
    server.play([Call("return_result", {"result": 1})], '{"result": ["blue"]}')
    with create(api, instructions="Be Zeno.").create_session(system_prompt="Be brief.") as session:
        assert session.think(int).text("First").tool("one", "", lambda: 1).run() == 1
        assert session.think(list[str]).text("Second").run(model="other") == ["blue"]
    last = server.requests[1]
    assert all(text in last.text for text in ("Be Zeno.", "Be brief.", "First", "accepted"))
    assert "other" in last.body.get("model", last.path) and not last.tools


def test_a_refused_or_truncated_plan_says_so(create, api, server):
    plan = create(api).think(int)
    server.play([Say("No."), Stop("refused")], [Say("12"), Stop("truncated")])
    with pytest.raises(thinkwell.ResultError, match="refused"):
        plan.run()
    with pytest.raises(thinkwell.ResultError, match="token limit"):
        plan.run(retries=0)


def test_parallel_and_nested_plans_get_their_own_answers(create, server):
    agent = create()
    server.otherwise = lambda seen: seen.body["input"][0]["content"][0]["text"].split()[0]
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda n: agent.think(int).text(f"{n} ").run(), range(200))
        assert list(answers) == list(range(200))
    assert len({seen.port for seen in server.requests}) <= 32
    server.play([Call("inner", {})], "7", lambda seen: seen.results[0])
    assert agent.think(int).tool("inner", "", lambda: agent.think(int).run()).run() == 7


def test_a_model_has_no_working_directory(create):
    with pytest.raises(thinkwell.UnsupportedError, match="no working directory"):
        create().think(int).cwd(".").run()


@pytest.mark.parametrize(
    ("name", "env", "header", "path"),
    [
        (
            "openai:m",
            {"OPENAI_BASE_URL": "{}/v1/", "OPENAI_API_KEY": f"{KEY}\r\n"},
            "Authorization",
            "/v1/responses",
        ),
        (
            "anthropic:m",
            {"ANTHROPIC_BASE_URL": "{}", "ANTHROPIC_AUTH_TOKEN": KEY},
            "Authorization",
            "/v1/messages",
        ),
        (
            "google:m-latest",
            {"GOOGLE_GEMINI_BASE_URL": "{}", "GEMINI_API_KEY": KEY},
            "x-goog-api-key",
            "/v1beta/interactions",
        ),
        (
            "openai-compatible:m",
            {"OPENAI_BASE_URL": "{}/x?v=1", "OPENAI_API_KEY": KEY},
            "Authorization",
            "/x/chat/completions?v=1",
        ),
        (
            "ollama:m:8b",
            {"OLLAMA_HOST": "{}", "OLLAMA_API_KEY": KEY},
            "Authorization",
            "/v1/chat/completions",
        ),
    ],
)
def test_the_usual_variables(server, name, env, header, path):
    env = {variable: value.format(server.url) for variable, value in env.items()}
    with thinkwell.open(name, env=env) as agent:
        agent.run_direct("Hi")
    [seen] = server.requests
    assert seen.headers[header].endswith(KEY) and seen.path == path
    assert seen.body["model"] == name.partition(":")[2] and not library_threads()


def test_openais_key_does_not_go_to_another_server(create, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("THINKWELL_AGENT", "claude")
    create("chat", api_key=None).run_direct("Hi")
    assert "Authorization" not in server.requests[0].headers


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"api_key": None}, thinkwell.AuthenticationError, "Set OPENAI_API_KEY"),
        ({"api_key": "sk\r\nX: y"}, thinkwell.AuthenticationError, "stray character"),
        ({"model": None}, ValueError, "openai:gpt"),
        ({"base_url": "localhost:80"}, ValueError, "must begin with http"),
        ({"connector": "openai-compatible", "base_url": None}, ValueError, "base_url="),
        ({"connector": "opnai"}, ValueError, "openai, anthropic"),
        ({"connector": "claude"}, thinkwell.UnsupportedError, "api_key="),
        ({"thinking": "low", "temperature": 1}, thinkwell.UnsupportedError, "while it reasons"),
    ],
)
def test_a_bad_configuration_names_the_cure(create, options, error, message):
    with pytest.raises(error, match=message):
        create(**options)


def test_the_local_connector_names_its_extra():
    source = "import sys, thinkwell; sys.modules['mistralrs'] = None; thinkwell.open('local')"
    assert 'pip install ".[local]"' in run_python("-c", source).stderr


def test_a_forked_child_makes_its_own_connection(server):
    source = """
import os, thinkwell
agent = thinkwell.open("ollama:m")
agent.run_direct("Parent")
if not (child := os.fork()):
    raise SystemExit(agent.run("Child").output_text != "Done.")
assert os.waitpid(child, 0)[1] == 0
agent.run_direct("Parent")
"""
    ran = run_python("-c", source, env={"OLLAMA_HOST": server.url.removeprefix("http://")})
    assert ran.returncode == 0, ran.stderr
    before, child, after = (seen.port for seen in server.requests)
    assert before == after != child


def test_a_session_remembers_a_turn_that_was_left_at_its_answer(create, api, server):
    server.play([Call("return_result", {"result": 41}), Call("one", {})], '{"result": 2}')
    session = create(api).create_session()
    with session.think(int).text("First question").tool("one", "", lambda: 1).stream() as stream:
        next(event for event in stream if event.type == "tool_done")
    assert (stream.result(), session.think(int).run()) == (41, 2)
    last = server.requests[-1]
    assert "First question" in last.text and len(last.results) == 2


def test_a_session_remembers_a_turn_whose_trailing_request_failed(server):
    server.play([Call("return_result", {"result": 41})], Status(400), '{"result": 2}')
    env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
    with thinkwell.open("openai:gpt-5.5", env=env, stop_at_result=False) as agent:
        session = agent.create_session()
        assert session.think(int).text("First question").tool("one", "", lambda: 1).run() == 41
        assert session.think(int).run() == 2
    last = server.requests[2]
    assert "First question" in last.text and len(last.results) == 1


def test_max_iterations_holds_for_the_whole_turn(create, server):
    rounds = []
    server.play([Call("again", {})], '"Not a number"')
    server.otherwise = lambda seen: [seen.call("again")]
    plan = create(max_iterations=2).think(int).tool("again", "", lambda: rounds.append(1))
    with pytest.raises(thinkwell.ResultError, match="Raise max_iterations="):
        plan.run(retries=2)
    assert len(rounds) == 2
