"""A real model in a real Ollama, and in llama.cpp's server. It is too small to be often right."""

import logging
from typing import Annotated, Any, Literal, TypedDict

import pytest
from support import real_servers
from support.host import PNG

import thinkwell
from thinkwell.types import FunctionCall, FunctionCallOutput

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


class Odd(TypedDict):
    tag: Literal["zq", "xj"]


@pytest.fixture(scope="session")
def servers(folder, downloads, download_environment, tmp_path_factory):
    """The address of each, by its connector."""
    home = tmp_path_factory.mktemp("servers")
    ollama, llama = (
        real_servers.install(program, downloads / "servers", download_environment)
        for program in real_servers.PACKAGES
    )
    with real_servers.ollama(ollama, folder, home) as (ollama_url, gguf):
        with real_servers.llama_server(llama, gguf, home) as llama_url:
            yield {"ollama": ollama_url, "openai-compatible": llama_url}


@pytest.fixture(params=["ollama", "openai-compatible"])
def connector(request):
    return request.param


@pytest.fixture
def open_on(servers):
    def open_one(connector, model=real_servers.MODEL, **options):
        options = {"base_url": servers[connector], "max_output_tokens": 60, **options}
        return thinkwell.open(f"{connector}:{model}", **options)

    return open_one


@pytest.fixture
def agent(open_on, connector):
    with open_on(connector, temperature=0) as opened:
        yield opened


def test_a_plan_is_held_to_its_schema(agent):
    plan = agent.think(Odd).text("Write a poem.")
    assert plan.run(retries=0, give_up=False)["tag"] in ("zq", "xj")


def test_a_stream_and_its_history(agent, check_stream_and_history):
    check_stream_and_history(agent)


def test_a_tool_is_called_and_its_result_goes_back(agent):
    def ring():
        """Ring a bell."""

    # This model can only copy, so it is shown the call being made.
    asked = {"role": "user", "content": "Ring."}
    shown = [asked, FunctionCall("call_1", "ring", {})]
    shown += [FunctionCallOutput("call_1", "Done.")]
    first = agent.run_direct([*shown * 3, asked], tools=[ring])
    call = next(item for item in first.output if item.type == "function_call")
    assert (call.name, call.arguments) == ("ring", {})
    result = FunctionCallOutput(call.call_id, "Ding dong. " * 100)
    second = agent.run_direct([asked, call, result], tools=[ring], max_output_tokens=1)
    assert second.usage.input_tokens > 300


def test_ollama_holds_a_plan_with_a_tool_to_an_answer_or_to_giving_up(open_on):
    with open_on("ollama", max_iterations=2, max_output_tokens=200) as agent:
        run = agent.think(Odd).text("Say hello.").tool("look", "Look.", lambda: "zq").record()
    assert isinstance(run.error, thinkwell.ResultError) or run.value["tag"] in ("zq", "xj")


def test_a_long_prompt_is_not_cut(agent):
    digits = " ".join(str(number * 7919 % 1000) for number in range(1100))
    # The estimate is far too low for digits, so only the server can tell that they need more room.
    assert agent.run_direct(digits, max_output_tokens=1).usage.input_tokens > 4200


def test_a_prompt_that_the_model_cannot_take_is_refused(agent):
    with pytest.raises(thinkwell.AgentError, match="Send less"):
        agent.run_direct("1 " * 6000)


def test_cancelling_frees_the_server(agent):
    stream = agent.stream_direct("Count from 1 to 5000: 1, 2, 3,", max_output_tokens=4000)
    next(event for event in stream if event.type == "response.output_text.delta")
    stream.cancel()
    with pytest.raises(thinkwell.CancelledError):
        stream.result()
    assert agent.run_direct("Hi", max_output_tokens=1, timeout=100).usage.output_tokens == 1


def test_ollama_keeps_the_modelfiles_temperature(open_on, servers):
    with open_on("ollama", base_url=f"{servers['ollama']}/v1") as agent:
        options = {"vendor_options": {"max_tokens": 20}}
        assert len({agent.run_direct("Tell a story.", **options).output_text for _ in "123"}) == 1


def test_ollama_is_asked_in_words_for_a_schema_that_it_refuses(open_on, caplog):
    class Loose(TypedDict):
        anything: Annotated[Any, thinkwell.Field(description="Any value.")]

    caplog.set_level(logging.INFO, "thinkwell")
    with open_on("ollama") as agent:
        run = agent.think(Loose).text("Say hello.").record(retries=0)
    assert not isinstance(run.error, thinkwell.AgentError) and run.usage.output_tokens
    assert "refused holding the reply to its schema" in caplog.text


def test_ollamas_errors_name_the_cure(open_on):
    with open_on("ollama", "absent") as agent:
        with pytest.raises(thinkwell.AgentError, match="ollama pull absent"):
            agent.run("Hi")
    with open_on("ollama") as agent:
        with pytest.raises(thinkwell.AgentError, match="does not support thinking"):
            agent.run("Hi", thinking="low")
        with pytest.raises(thinkwell.UnsupportedError, match="8,192"):
            agent.run("word " * 10_000)


def test_a_prompt_that_ollama_cuts_is_an_error(open_on, servers):
    with open_on("openai-compatible", base_url=f"{servers['ollama']}/v1") as agent:
        assert agent.run_direct("Hi", max_output_tokens=1).usage.input_tokens < 100
        with pytest.raises(thinkwell.UnsupportedError, match="has cut this prompt"):
            agent.run_direct("1 " * 3000, max_output_tokens=1)


def test_ollama_is_sent_no_image_for_a_model_that_cannot_see(open_on):
    with open_on("ollama") as agent, pytest.raises(thinkwell.UnsupportedError, match="vision"):
        agent.think(str).image(PNG).run()


def test_llama_cpp_takes_a_tool_whose_pattern_is_not_anchored(open_on):
    def find(word: Annotated[str, thinkwell.Field(pattern="[a-z]+")]):
        pass

    with open_on("openai-compatible") as agent:
        assert agent.run_direct("Hi", tools=[find], max_output_tokens=1).usage.input_tokens
