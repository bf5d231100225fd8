"""`run`, `run_direct` and their streams, on a coding agent and on the fake."""

import base64
import shlex

import pytest
from support.host import PNG, agent_command, posix_only, script

import thinkwell
from thinkwell import UnsupportedError, testing

COUNT = {
    "type": "json_schema",
    "schema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
}
IMAGE = {
    "type": "input_image",
    "image_url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}",
}


def double(number: int):
    return number * 2


def test_a_direct_call_with_instructions_an_image_and_an_effort(agent, journal):
    source = "think('Hm'); say(self.settings['thought_level']); end(usage={'outputTokens': 5})"
    content = [IMAGE, {"type": "input_text", "text": script(source)}]
    response = agent.run_direct(
        [{"role": "user", "content": content}], instructions="Be Zeno.", thinking="low"
    )
    assert (response.output_text, response.usage.output_tokens) == ("low", 5)
    assert [item.type for item in response.output] == ["reasoning", "message"]
    preface, image, _ = journal.params("session/prompt")[0]["prompt"]
    assert "Be Zeno." in preface["text"] and image["mimeType"] == "image/png"
    assert agent.context.get_conversation() == []


def test_run_keeps_one_session_until_it_is_cleared(agent):
    first, second = (agent.run(script("say(self.id)")).output_text for _ in range(2))
    assert first == second and len(agent.context.get_conversation()) == 4
    agent.context.clear()
    assert agent.run(script("say(self.id)")).output_text != first
    assert [item.role for item in agent.context.get_conversation()] == ["user", "assistant"]


def test_a_response_format(agent):
    for call in (agent.run, agent.run_direct):
        response = call(script("say('Here.'); answer({'n': 1})"), response_format=COUNT)
        assert (response.output_parsed, response.output_text) == ({"n": 1}, '{"n": 1}')
    with pytest.raises(thinkwell.ResultError):
        agent.run_direct(script("answer({'n': 'x'})"), response_format=COUNT)


def test_a_stream_and_its_status(agent):
    look = "update('tool_call', toolCallId='1', title='Look', status='completed')"
    source = f"say('a', 2); {look}; end('max_tokens')"
    stream = agent.stream(script(source))
    assert [event.type.removeprefix("response.") for event in stream] == [
        "created",
        "output_text.delta",
        "output_text.delta",
        "output_text.done",
        "tool_execution.start",
        "tool_execution.done",
        "complete",
    ]
    assert (stream.result().status, stream.result().output_text) == ("incomplete", "aa")


@posix_only
def test_an_agent_from_create_runs_its_tools(journal, tmp_path, monkeypatch):
    (tmp_path / "auggie").write_text(f"#!/bin/sh\nexec {shlex.join(agent_command())}")
    (tmp_path / "auggie").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with thinkwell.Agent.create("auggie", tools=[double]) as agent:
        assert agent.run(script("answer(1); say(call('double', number=2))")).output_text == "4"
        assert agent.think(int).text(script("answer(int(call('double', number=3)))")).run() == 6
    assert "Answer in a message" in journal.tool_results()[0]


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0},
        {"max_output_tokens": 9},
        {"vendor_options": {"a": 1}},
        {"previous_response_id": "r"},
        {"tools": [double]},
        {"input": [{"role": "assistant", "content": "Hi"}]},
        {
            "input": [
                {"role": "user", "content": [{**IMAGE, "image_url": "https://a.invalid/a.png"}]}
            ]
        },
    ],
)
def test_what_a_coding_agent_cannot_honour(agent, journal, options):
    with pytest.raises(UnsupportedError, match="coding agent"):
        agent.run_direct(**{"input": "Hi", **options})
    assert not journal.prompts()


def test_the_fake_stands_in_for_a_model():
    call = testing.call("double", number=2)
    with testing.fake("Hi.", call, "Four.", call, {"n": 1}) as fake:
        agent = thinkwell.Agent.create(connector="openai", model="m", tools=[double])
        assert agent.run_direct("Hello", temperature=1).output_text == "Hi."
        assert agent.run("Double 2").output_text == "Four."
        assert agent.run_direct("Again", include_tools=True).output[0].arguments == {"number": 2}
        assert agent.run("Count", response_format=COUNT).output_parsed == {"n": 1}
    assert fake.tool_results == ["4"] and fake.prompts[0] == "Hello"
