"""Ollama's own API, as a scripted server plays it."""

import base64
import json
import threading
from typing import Annotated

import pydantic
import pytest
from support.dialects import Call, Say, Stop, Think
from support.host import PNG
from support.model_server import Status

import thinkwell

TOO_LONG = Status(400, {"error": "the input length exceeds the context length"})


def shown(length=65_536, parameters=""):
    return {"model_info": {"smol.context_length": length}, "parameters": parameters}


def windows(server):
    return [seen.body.get("options", {}).get("num_ctx") for seen in server.requests]


def filling_the_window(seen, written=96):
    counts = {"prompt_eval_count": 4000, "eval_count": written}
    return iter([json.dumps(seen.dialect.whole([Say("Cut"), Stop("truncated")]) | counts).encode()])


@pytest.fixture
def ollama(server):
    server.show = shown
    with thinkwell.open("ollama:m", base_url=server.url) as agent:
        yield agent


@pytest.mark.parametrize("path", ["", "/v1", "/v1/"])
def test_a_short_request_leaves_the_models_settings_alone(server, path):
    server.show = shown
    with thinkwell.open("ollama:m", base_url=server.url + path) as agent:
        assert agent.run_direct("Hi").output_text == "Done."
    [seen] = server.requests
    assert seen.path == "/api/chat"
    assert seen.body == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hi"}],
        **dict.fromkeys(["stream", "truncate", "shift"], False),
    }


@pytest.mark.parametrize("streams", [False, True])
def test_tools_and_thoughts_go_there_and_back(server, streams):
    def double(n: int):
        return n * 2

    server.show = shown
    calls = [Call("double", {"n": 1}), Call("double", {"n": 2})]
    server.play([Think("Hmm"), *calls], "Two and four")
    with thinkwell.open("ollama:m", base_url=server.url, tools=[double]) as agent:
        response = agent.stream("Go").result() if streams else agent.run("Go")
    assert (response.output_text, response.usage.total_tokens) == ("Two and four", 240)
    _, said, *results = server.requests[1].body["messages"]
    assert said["thinking"] == "Hmm"
    assert [call["function"]["arguments"] for call in said["tool_calls"]] == [{"n": 1}, {"n": 2}]
    assert [(each["tool_name"], each["content"]) for each in results] == [
        ("double", "2"),
        ("double", "4"),
    ]


def test_an_image_keeps_its_place(ollama, server):
    server.play('{"result": 1}')
    ollama.think(int).text("Before").image(PNG).text("After").run()
    assert [(m["content"], m.get("images")) for m in server.requests[0].body["messages"][1:]] == [
        ("Before", None),
        ("", [base64.b64encode(PNG).decode()]),
        ("After", None),
    ]


def test_vendor_options_in_the_terms_of_either_api(ollama, server):
    chat = {"seed": 7, "stop": "END", "max_tokens": 9, "reasoning_effort": "none"}
    own = {"keep_alive": "1h", "options": {"top_k": 3}}
    form = {"response_format": {"type": "json_object"}}
    ollama.run_direct("Hi", temperature=0, vendor_options=chat | own | form)
    body = server.requests[0].body
    wanted = {"temperature": 0, "seed": 7, "stop": ["END"], "num_predict": 9, "top_k": 3}
    assert body["options"] == wanted
    assert (body["think"], body["keep_alive"], body["format"]) == (False, "1h", "json")


def test_the_window_grows_for_a_long_prompt_and_stays(ollama, server):
    for text in ("Hi", "word " * 3000, "Hi"):
        ollama.run_direct(text)
    assert windows(server) == [None, 8192, 8192]


def test_a_window_that_is_set_already_is_kept(server):
    server.show = lambda: shown(parameters='stop "x"\nnum_ctx     32768')
    with thinkwell.open("ollama:m", base_url=server.url) as agent:
        agent.run_direct("word " * 3000)
        server.play(TOO_LONG)
        with pytest.raises(thinkwell.AgentError, match="exceeds the context length"):
            agent.run_direct("Hi", vendor_options={"options": {"num_ctx": 64}})
    assert windows(server) == [None, 64]


def test_the_window_grows_until_the_server_takes_the_prompt_or_the_model_cannot(ollama, server):
    server.play(TOO_LONG, TOO_LONG)
    assert ollama.run_direct("Dense").output_text == "Done."
    server.otherwise = TOO_LONG
    with pytest.raises(thinkwell.AgentError, match="Send less"):
        ollama.run_direct("Denser")
    assert windows(server) == [None, 8192, 16_384, 16_384, 32_768, 65_536]


def test_a_reply_that_fills_the_window_is_asked_for_again_and_both_are_counted(ollama, server):
    server.play([Say("Capped"), Stop("truncated")], filling_the_window)
    assert ollama.run_direct("Hi", max_output_tokens=20).status == "incomplete"
    response = ollama.run_direct("Hi")
    assert (response.output_text, response.usage.total_tokens) == ("Done.", 4096 + 120)
    assert windows(server) == [None, None, 8192]


def test_a_model_that_rambles_gets_no_more_room(ollama, server):
    server.play(lambda seen: filling_the_window(seen, written=20_000))
    assert ollama.run_direct("Hi").status == "incomplete"


def test_what_the_model_cannot_take_is_refused_before_it_is_loaded(ollama, server):
    with pytest.raises(thinkwell.UnsupportedError, match="65,536"):
        ollama.run_direct("word " * 50_000)
    assert server.requests == []


@pytest.mark.parametrize("status", [403, 404, 405, 501])
def test_a_gateway_that_has_only_v1(ollama, server, status):
    server.show = lambda: Status(status)
    ollama.run_direct("Hi", vendor_options={"seed": 7})
    assert (server.requests[0].path, server.requests[0].body["seed"]) == ("/v1/chat/completions", 7)
    with pytest.raises(thinkwell.UnsupportedError, match="4,096"):
        ollama.run_direct("word " * 3000)


def test_a_missing_model_can_be_pulled_meanwhile(ollama, server):
    server.show = lambda: Status(404, {"error": "model 'm' not found"})
    with pytest.raises(thinkwell.AgentError, match="ollama pull m"):
        ollama.run_direct("Hi")
    server.show = shown
    ollama.run_direct("Hi")
    assert server.requests[0].path == "/api/chat"


def test_the_timeout_covers_looking_the_model_up(ollama, server):
    released = threading.Event()
    server.show = lambda: released.wait(5)
    with pytest.raises(thinkwell.AgentTimeoutError):
        ollama.run_direct("Hi", timeout=0.2)
    server.show = shown
    server.hang_up()


def test_a_stream_that_is_cut_or_fails_is_an_error(ollama, server):
    server.play(
        lambda seen: iter(seen.wire([Say("Half")])[:-1]),
        lambda seen: iter([*seen.wire([Say("Half")])[:-1], b'{"error": "Out of memory"}\n']),
    )
    for problem in ("broke off", "Out of memory"):
        with pytest.raises(thinkwell.AgentError, match=problem):
            ollama.stream_direct("Hi").result()


def test_a_tools_schema_loses_nothing_on_the_way_to_the_model(ollama, server):
    class Place(pydantic.BaseModel):
        floor: Annotated[int, pydantic.Field(ge=3)] = 5

    def visit(first: Place, second: Place):
        pass

    ollama.run_direct("Go", tools=[visit])
    [tool] = server.requests[0].body["tools"]
    floor = tool["function"]["parameters"]["properties"]["second"]["properties"]["floor"]
    assert json.loads(floor["description"]) == {"minimum": 3, "default": 5}


def test_a_call_that_ollama_cannot_parse_is_asked_for_again(ollama, server):
    server.play(Status(500, {"error": "error parsing tool call: raw='{'"}))
    server.play([Call("return_result", {"result": 1})])
    assert ollama.think(int).tool("one", "", lambda: 1).run() == 1


def test_after_prose_the_reply_is_held_to_a_call_and_then_is_free_again(ollama, server):
    written = json.dumps({"name": "one", "arguments": {}})
    server.play("I will look.", written, [Call("return_result", {"result": 1})])
    assert ollama.think(int).text("How many?").tool("one", "", lambda: 1).run() == 1
    first, held, last = (seen.body for seen in server.requests)
    assert "format" not in first and "format" not in last
    names = [choice["properties"]["name"]["const"] for choice in held["format"]["anyOf"]]
    assert names == ["one", "return_result", "give_up"]
    assert (held["tools"], held["messages"][:1]) == (first["tools"], first["messages"])


def test_a_model_that_repeats_itself_is_held_to_a_call_but_may_go_on_polling(ollama, server):
    states = iter(["Busy", "Busy", "Ready"])
    server.play(*[[Call("poll", {})]] * 3, [Call("return_result", {"result": 1})])
    assert ollama.think(int).text("Wait.").tool("poll", "", lambda: next(states)).run() == 1
    assert ["format" in seen.body for seen in server.requests] == [False, False, True, False]


def test_a_window_that_the_server_has_no_memory_for_is_not_kept(ollama, server):
    server.play(Status(500, {"error": "requires more memory"}, {"x-should-retry": "false"}))
    with pytest.raises(thinkwell.AgentError, match="more memory"):
        ollama.run_direct("word " * 20_000)
    ollama.run_direct("Hi", vendor_options={"options": None, "max_completion_tokens": 5})
    assert server.requests[1].body["options"] == {"num_predict": 5}


def test_a_reply_that_reaches_its_own_limit_is_not_asked_for_again(ollama, server):
    server.play(lambda seen: filling_the_window(seen, written=5000))
    assert ollama.run_direct("Hi", max_output_tokens=5000).status == "incomplete"


def test_a_refused_key_is_not_taken_for_a_gateway(ollama, server):
    server.show = lambda: Status(401)
    server.play(Status(401))
    with pytest.raises(thinkwell.AuthenticationError):
        ollama.run_direct("Hi")
    server.show = shown
    ollama.run_direct("Hi")
    assert server.requests[1].path == "/api/chat"


def test_errors_within_a_stream_are_met_as_those_before_it(ollama, server):
    def failing(message):
        return lambda seen: iter([json.dumps({"error": message}).encode() + b"\n"])

    server.play(failing("the input length exceeds the context length"))
    server.play(failing("error parsing tool call: raw='{'"), [Call("return_result", {"result": 1})])
    assert ollama.think(int).tool("one", "", lambda: 1).stream().result() == 1
    assert windows(server) == [None, 8192, 8192]


def test_a_strict_format_is_held_only_once_the_tools_have_had_their_turn(server):
    def one():
        return 1

    server.show = shown
    server.play([Call("one", {})], "It is one.", '{"n": 1}')
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    form = {"type": "json_schema", "schema": schema, "strict": True}
    with thinkwell.open("ollama:m", base_url=server.url, tools=[one]) as agent:
        assert agent.run("Go", response_format=form).output_parsed == {"n": 1}
    assert ["format" in seen.body for seen in server.requests] == [False, False, True]


def test_a_model_that_cannot_see_is_sent_no_image(ollama, server):
    server.show = lambda: shown() | {"capabilities": ["completion"]}
    with pytest.raises(thinkwell.UnsupportedError, match="vision"):
        ollama.think(int).image(PNG).run()
    assert not server.requests
