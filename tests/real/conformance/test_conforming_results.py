"""On every real agent, a long result and an image reach the model whole, or the turn fails."""

import json
import os
import re

import pytest
from support.host import PNG
from support.model_scripts import calling, playing, steps
from support.model_server import Status

import thinkwell

pytestmark = pytest.mark.real


def rows(count, word="row"):
    return "\n".join(f"{word} R{number:06}X some text" for number in range(count))


def arrival(agent, model, result):
    """The request that follows a tool's result, or None if the plan refuses to send that."""
    # The turn before may still make a request, so each has a prompt of its own.
    prompt = f"Do job {len(model.requests)}."
    model.script = steps(calling("fetch"), calling("return_result", result=1))
    try:
        assert agent.think(int).text(prompt).tool("fetch", "Get it.", lambda: result).run() == 1
    except thinkwell.UnsupportedError:
        return None
    return next(it.text for it in model.requests if it.results and it.tools and prompt in it.text)


def test_a_long_result_and_an_image_arrive_whole_or_raise(name, model):
    results = {
        "45 kB": rows(2000),
        "300 kB": rows(13_100),
        "one line": rows(13_100).replace("\n", " "),
        "Chinese": rows(8000, "订单记录测试"),
        "3 MB": rows(130_000),
        "an image": [rows(1), PNG],
        "both": [rows(9000), PNG],
    }
    refused = set()
    with thinkwell.open(name) as agent:
        for label, result in results.items():
            if (sent := arrival(agent, model, result)) is None:
                refused.add(label)
            else:
                assert set(re.findall(r"R\d+X", sent)) == set(re.findall(r"R\d+X", str(result)))
                assert isinstance(result, str) or "iVBOR" in sent, label
    expected = {
        "kimi": {"300 kB", "one line", "Chinese", "both"},
        "goose": {"an image", "both"},
        "copilot": {"an image", "both"},
    }
    assert refused - {"3 MB"} == expected.get(name, set())


def test_an_image_in_the_prompt_arrives_or_raises(name, model):
    model.script = playing()
    with thinkwell.open(name) as agent:
        run = agent.think(int).text("Look.").image(PNG).record()
    if name == "goose":
        assert isinstance(run.error, thinkwell.UnsupportedError) and not model.requests
    else:
        assert run.value == 1 and "iVBOR" in model.requests[0].text


@pytest.mark.parametrize("name", ["opencode", "kilo"])
def test_a_model_that_is_not_known_to_see_gets_no_note_in_place_of_an_image(name, model):
    config = json.loads(os.environ[variable := f"{name.upper()}_CONFIG_CONTENT"])
    del config["provider"]["mock"]["models"]["m"]["modalities"]
    with thinkwell.open(name, env={variable: json.dumps(config)}) as agent:
        with pytest.raises(thinkwell.UnsupportedError, match="modalities"):
            agent.think(int).image(PNG).run()
        assert arrival(agent, model, PNG) is None and len(model.requests) == 1


def test_a_model_that_fails_after_a_tool_call_is_an_error(name, model):
    def reply(seen):
        failure = Status(500 if name == "codex" else 400)
        return failure if seen.results else [seen.call("call_tool", name="look")]

    model.script = reply
    with thinkwell.open(
        name, tools=[{"name": "look", "description": "", "handler": lambda: 1}]
    ) as agent:
        with pytest.raises(thinkwell.AgentError):
            agent.run("Look.")


def test_a_failure_of_a_tool_reaches_the_caller_and_the_session_remembers(name, model):
    def balance():
        raise ConnectionError("MARK_OF_THE_PASSWORD")

    def reply(seen):
        if "Go on." in seen.text:
            return "1"
        return [seen.call("call_tool", name="balance" if seen.results else "refund")]

    model.script = reply
    with thinkwell.open(name) as agent, agent.create_session() as session:
        plan = session.think(int).tool("refund", "", lambda: "Paid 20.").tool(balance)
        with pytest.raises(ConnectionError):
            plan.text("Refund Ann.").run()
        assert plan.text("Go on.").run() == 1
    assert "Paid 20." in next(seen.text for seen in model.requests if "Go on." in seen.text)
    assert not any("MARK_OF_THE" in seen.text for seen in model.requests)


def test_a_field_may_have_any_name(name, model):
    model.script = lambda seen: [seen.call("return_result", result={"größe": 3})]
    sized = {"type": "object", "properties": {"größe": {"type": "integer"}}, "required": ["größe"]}
    with thinkwell.open(name) as agent:
        assert agent.think(thinkwell.schema_of(sized)).text("Go.").run(retries=0) == {"größe": 3}
