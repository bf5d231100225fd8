"""A real model in this process."""

import os
import time
from typing import Annotated, Literal, TypedDict

import pytest
from support.host import PNG, ROOT, eventually, run_python

import thinkwell

pytestmark = pytest.mark.real


@pytest.fixture(autouse=True)
def engine_comes_to_rest(isolated):
    """Its threads read the environment, and crash if that is being restored at the time."""

    def is_idle():
        before = time.process_time()
        time.sleep(0.2)
        return time.process_time() - before < 0.005

    yield
    eventually(is_idle, 60)


@pytest.fixture
def agent(folder):
    with thinkwell.open(f"local:{folder}") as opened:
        yield opened


def test_the_extract_example(hub):
    ran = run_python(ROOT / "examples" / "extract.py", env=hub)
    assert (ran.returncode, ran.stdout) == (
        0,
        "Person(name='Maria Lopez', age=34, city='Lisbon')\nNo person in 'It is raining.'\n",
    )


def test_the_grammar_holds_a_schema_with_keywords_that_it_lacks(agent):
    class Odd(TypedDict):
        tags: Annotated[set[Literal["zq", "xj"]], thinkwell.Field(min_items=1, max_items=1)]

    assert agent.think(Odd).text("Write a poem.").run(retries=0)["tags"] < {"zq", "xj"}
    assert "RUST_LOG" not in os.environ


def test_text_streams_and_history(agent, check_stream_and_history):
    check_stream_and_history(agent)


def test_a_tool_is_called_with_valid_arguments(agent):
    def weather(city: Literal["Paris", "Oslo"]):
        """Get the weather."""

    response = agent.run_direct("The weather in Paris?", tools=[weather], tool_choice="required")
    assert response.output[0].name == "weather"
    assert response.output[0].arguments["city"] in ("Paris", "Oslo")


def test_a_plan_with_a_tool_in_a_session(folder):
    with thinkwell.Agent.create("local", str(folder), max_iterations=2) as agent:
        session = agent.create_session(system_prompt="Be brief.")
        plan = session.think(bool).text("Is it raining?").tool("is_raining", "Look.", lambda: True)
        stream = plan.stream()
        assert "tool_done" in [event.type for event in stream]
        assert isinstance(stream.result(), bool)


def test_a_deadline_stops_the_engine(agent):
    with pytest.raises(thinkwell.AgentTimeoutError):
        agent.run_direct("Count.", vendor_options={"ignore_eos": True}, timeout=1)
    assert agent.run_direct("Hi", max_output_tokens=1, timeout=60).usage.output_tokens == 1


def test_the_interpreter_can_exit_in_mid_reply(folder):
    source = f"""
import thinkwell
stream = thinkwell.open("local:{folder}").stream_direct("Tell a story. " * 50)
"""
    ran = run_python("-c", source)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_what_it_cannot_do(agent, tmp_path):
    with pytest.raises(thinkwell.UnsupportedError, match="no images"):
        agent.think(int).image(PNG).run()
    with pytest.raises(thinkwell.UnsupportedError, match="thinking="):
        agent.run("Hi", thinking="low")
    with pytest.raises(thinkwell.AgentError, match="safetensors"):
        thinkwell.open(f"local:{tmp_path}")


def test_a_conversation_goes_on_in_another_process(agent, folder):
    agent.run("My name is Maria.", max_output_tokens=8)
    source = """
import sys, thinkwell
agent = thinkwell.open(sys.argv[1])
agent.context.load(sys.stdin.read())
print(agent.run("Who am I?", max_output_tokens=1).usage.input_tokens)
"""
    ran = run_python("-c", source, f"local:{folder}", input=agent.context.save())
    assert int(ran.stdout) == agent.run("Who am I?", max_output_tokens=1).usage.input_tokens
