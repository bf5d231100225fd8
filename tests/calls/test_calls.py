"""`run`, `run_direct` and their streams, on every wire format."""

import json
import threading

import pytest
from support.dialects import Call, Say, Stop, Think
from support.host import eventually
from support.model_server import Status, server_sent

import thinkwell
from thinkwell import UnsupportedError, Usage

FRUITS = {
    "type": "json_schema",
    "name": "fruits",
    "schema": {
        "type": "object",
        "properties": {"names": {"type": "array", "items": {"type": "string"}, "minItems": 2}},
        "required": ["names"],
    },
}


def weather(city: str):
    """Get the weather."""
    return {"city": city, "degrees": 21}


def kinds(items):
    return [item.type for item in items]


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    """Calls `run` or `run_direct`, or else its stream."""

    def call(method, *arguments, **options):
        if request.param == "streamed":
            stream = getattr(method.__self__, method.__name__.replace("run", "stream"))
            return list(stream(*arguments, **options))[-1].response
        return method(*arguments, **options)

    return call


def test_a_direct_call_reads_and_writes_no_history(create, api, server, ask):
    agent = create(api, tools=[weather])
    server.play("Hello.", [Think("Sum it."), Say("4 é😀")])
    agent.run("Remember me")
    response = ask(agent.run_direct, "What is 2 + 2?")
    assert (response.output_text, response.status) == ("4 é😀", "completed")
    assert response.output[0].text == "Sum it." and response.id and response.model
    assert response.usage == Usage(100, 40, 20, 120) and agent.usage.total_tokens == 240
    assert "Remember" not in server.requests[1].text and not server.requests[1].tools
    assert [item.text for item in agent.context.get_conversation()] == ["Remember me", "Hello."]


def test_the_caller_runs_a_returned_call(create, api, server, ask):
    agent, thought = create(api, tools=[weather]), Think("Look it up.")
    server.play([thought, Call("weather", {"city": "Paris"})], "Mild.")
    question = {"role": "user", "content": "Get the weather in Paris"}
    response = ask(agent.run_direct, [question], include_tools=True)
    call = response.output[-1]
    assert (call.type, call.name, call.arguments) == ("function_call", "weather", {"city": "Paris"})
    assert len(server.requests) == 1 and list(server.requests[0].tools) == ["weather"]
    output = {"type": "function_call_output", "call_id": call.call_id, "output": weather("Paris")}
    assert agent.run_direct([question, *response.output, output]).output_text == "Mild."
    assert "21" in server.requests[1].results[0]
    assert (thought.text if api == "chat" else thought.signature) in server.requests[1].text
    with pytest.raises(ValueError, match="needs both"):
        agent.run_direct([question, *response.output])


def test_run_runs_tools_on_the_callers_thread_and_remembers(create, api, server, ask):
    threads, thought = [], Think("Two cities.")

    def spy(city: str):
        threads.append(threading.current_thread())
        return {"Oslo": 0.25}[city]

    agent = create(api, tools=[spy], instructions="Be Zeno.")
    calls = [Call("spy", {"city": "Oslo"}), Call("spy", {"city": ""}), Call("nope", {})]
    server.play([thought, Say("Checking."), *calls], "Cold.")
    response = ask(agent.run, "Compare them")
    assert response.output_text == "Cold." and response.usage.output_tokens == 40
    assert threads == [threading.current_thread()] * 2
    good, failed, unknown = server.requests[1].results
    assert "0.25" in good and "KeyError" in failed and "no tool 'nope'" in unknown
    agent.run("And tomorrow?")
    last = server.requests[2].text
    assert all(text in last for text in ("Be Zeno.", "Compare them", "Cold.", "0.25"))
    assert api == "chat" or thought.signature in last
    agent.context.clear()
    agent.run("Who am I?")
    assert "Compare" not in server.requests[3].text
    assert kinds(agent.context.get_conversation()) == ["message", "message"]


def test_the_events_of_a_stream(create, api, server):
    server.play([Think("Hmm."), Call("weather", {"city": "Oslo"})], "It is mild.")
    stream = create(api, tools=[weather]).stream("Weather?")
    events = list(stream)
    names = [event.type.removeprefix("response.") for event in events]
    assert list(dict.fromkeys(names)) == [
        "created",
        "reasoning.delta",
        "reasoning.done",
        "tool_call.start",
        "tool_call_arguments.delta",
        "tool_call_arguments.done",
        "tool_execution.start",
        "tool_execution.done",
        "output_text.delta",
        "output_text.done",
        "complete",
    ]

    def of(name):
        return [event for event in events if event.type == f"response.{name}"]

    assert [event.delta for event in of("output_text.delta")] == ["It is", " mild."]
    assert "".join(event.delta for event in of("tool_call_arguments.delta")) == '{"city": "Oslo"}'
    assert of("output_text.done")[0].text == "It is mild."
    assert json.loads(of("tool_execution.done")[0].output) == weather("Oslo")
    assert events[-1].response == stream.result() and not list(stream)


@pytest.mark.parametrize(
    ("reason", "status"), [("truncated", "incomplete"), ("refused", "refused")]
)
def test_truncation_and_refusal_are_reported(create, api, server, ask, reason, status):
    agent = create(api, tools=[weather])
    server.play([Think("So."), Say('{"na'), Call("weather", {"city": "Os"}), Stop(reason)])
    response = ask(agent.run, "Go", response_format=FRUITS)
    assert (response.status, response.output_parsed) == (status, None)
    assert len(server.requests) == 1
    kept = kinds(agent.context.get_conversation())
    assert kept == (["message", "message"] if reason == "truncated" else [])


def test_json_is_parsed_and_checked_against_the_whole_schema(create, api, server, ask):
    agent = create(api)
    server.play('["fig"]', '{"names": ["fig"]}', '{"names": ["fig"]}', '{"names": ["a", "b"]}')
    listed = ask(agent.run_direct, "List fruits", response_format={"type": "json_object"})
    assert listed.output_parsed == ["fig"]
    with pytest.raises(thinkwell.ResultError, match="too short"):
        ask(agent.run_direct, "List fruits", response_format=FRUITS)
    corrected = ask(agent.run, "List fruits", response_format=FRUITS)
    assert [item.role for item in corrected.output] == ["assistant", "user", "assistant"]
    assert json.loads(corrected.output_text) == corrected.output_parsed
    assert corrected.output_parsed == {"names": ["a", "b"]} and corrected.usage.output_tokens == 40


def test_a_format_that_the_vendor_cannot_enforce_is_asked_for(create, server):
    free = {"type": "json_schema", "schema": {"type": "array", "prefixItems": [{"const": 7}]}}
    server.otherwise = "[7]"
    for api in ("openai", "anthropic"):
        assert create(api).run_direct("Go", response_format=free).output_parsed == [7]
        assert (
            "prefixItems" in server.requests[-1].text and "format" not in server.requests[-1].text
        )
        with pytest.raises(UnsupportedError, match="Leave out strict"):
            create(api).run_direct("Go", response_format={**free, "strict": True})


def test_a_calls_option_replaces_the_agents_and_vendor_options_merge(create, server):
    extras = {"store": False, "user": "a", "metadata": {"a": "1"}}
    agent = create(
        model="gpt-5.4", thinking="medium", vendor_options=extras, instructions="Be Zeno."
    )
    agent.run("Prove it", thinking="high", vendor_options={"metadata": {"b": "2"}})
    agent.run_direct("Quick", instructions="Be brief.", vendor_options={"reasoning": {"x": 1}})
    agent.run("Poem", thinking={"enabled": False, "effort": "max"}, temperature=0.9)
    first, second, third = (seen.body for seen in server.requests)
    assert first["reasoning"]["effort"] == "high"
    assert (first["store"], first["user"], first["metadata"]) == (False, "a", {"b": "2"})
    assert second["reasoning"] == {"effort": "medium", "summary": "auto", "x": 1}
    assert (second["instructions"], third["instructions"]) == ("Be brief.", "Be Zeno.")
    assert "reasoning" not in third and third["temperature"] == 0.9


def test_the_tool_loop_ends_with_a_request_that_has_no_tools(create, api, server):
    server.otherwise = lambda seen: [seen.call("weather", city="x")] if seen.tools else "Enough."
    response = create(api, tools=[weather], max_iterations=3).run("Loop")
    assert (response.output_text, len(server.requests)) == ("Enough.", 4)
    assert response.status == "incomplete" and "still undone" in server.requests[-1].text


def test_a_failed_call_that_ran_no_tool_leaves_the_history_as_it_was(create, api, server):
    agent, release = create(api, tools=[weather]), threading.Event()
    agent.run("First")
    before = agent.context.get_conversation()
    server.play(Status(400))
    server.play(*[lambda seen: release.wait() and "Late."] * 2)
    with pytest.raises(thinkwell.AgentError):
        agent.run("Lost")
    with pytest.raises(thinkwell.AgentTimeoutError):
        agent.run("Lost", timeout=0.1)
    with agent.stream("Lost") as stream:
        with pytest.raises(thinkwell.ThinkwellError, match=r"result\(\) or cancel\(\)"):
            agent.run("Too soon")
        eventually(lambda: not server.replies)
    with pytest.raises(thinkwell.CancelledError):
        stream.result()
    release.set()
    with pytest.raises(thinkwell.ResultError):
        agent.run("Lost", response_format=FRUITS)
    with agent.stream("Lost") as unread:
        eventually(lambda: unread.usage.total_tokens)
    assert agent.context.get_conversation() == before
    assert agent.run("Second").status == "completed" and "Lost" not in server.requests[-1].text


@pytest.mark.parametrize("store", [True, False])
def test_a_decode_is_resumed_with_its_token(create, server, ask, store):
    agent = create("google", vendor_options={"store": store})
    server.play([Say("Once upon"), Stop("truncated")], " a time.")
    cut = ask(agent.run, "Tell a story")
    assert agent.run("", continuation_token=cut.continuation_token).output_text == " a time."
    first, second = (seen.body for seen in server.requests)
    assert second["continuation_token"] == "resume-here"
    resumed = (second.get("previous_interaction_id"), second.get("input"))
    assert resumed == ((cut.id, None) if store else (None, first["input"]))
    assert len(agent.context.get_conversation()) == 3
    with pytest.raises(ValueError, match="nothing to resume"):
        agent.run("", continuation_token="resume-here")


def test_a_blank_block_is_not_sent_back_to_anthropic(create, server):
    server.play([Say("\n\n"), Call("weather", {"city": "Oslo"})])
    create("anthropic", tools=[weather]).run("Go")
    assert [block["type"] for block in server.requests[1].body["messages"][1]["content"]] == [
        "tool_use"
    ]


def test_googles_sources_are_kept(create, server):
    sources = [{"type": "url_citation", "url": "https://source.invalid"}]

    def cited(seen):
        delta = {"type": "text_annotation_delta", "annotations": sources}
        *body, completed, done = seen.wire([Say("So.")])
        return iter(
            [
                *body,
                server_sent(None, {"event_type": "step.delta", "index": 0, "delta": delta}),
                completed,
                done,
            ]
        )

    grounded = {"finishReason": "STOP", "groundingMetadata": {"groundingChunks": sources}}
    server.play(cited, Status(200, {"candidates": [grounded]}))
    assert "source.invalid" in str(create("google").stream_direct("Go").result().output[0].original)
    assert "source.invalid" in str(create("google-budget").run_direct("Go").output[0].original)


def test_a_paused_reply_is_sent_back_to_go_on(create, server):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    server.play(Status(200, {"id": "a", "content": [search], "stop_reason": "pause_turn"}))
    response = create("anthropic").run("Search")
    assert kinds(response.output) == ["native_tool_call", "message"]
    assert server.requests[1].body["messages"][-1] == {"role": "assistant", "content": [search]}


def test_history_carries_over_between_googles_two_apis(create, server):
    agent = create("google", tools=[weather])
    server.play([Think("Hm."), Call("weather", {"city": "Oslo"})])
    agent.run("First")
    agent.run("Second", thinking={"enabled": True, "budget_tokens": 512})
    [call] = server.requests[-1].body["contents"][1]["parts"]
    assert call["functionCall"]["args"] == {"city": "Oslo"} and call["thoughtSignature"]


ALLOW = dict.fromkeys(
    ("allow_provider_caching", "allow_provider_tools", "allow_third_party_tools"), True
)
MCP = {"capability": "remote_mcp", "options": {"name": "n", "url": "https://mcp.invalid"}}
BUDGET = {"enabled": True, "budget_tokens": 2048}


@pytest.mark.parametrize(
    ("api", "model", "options", "message"),
    [
        ("openai", None, {"thinking": BUDGET}, "a thinking budget"),
        ("openai", None, {"temperature": 1}, 'thinking="none"'),
        ("openai", None, {"thinking": "low", "temperature": 1}, "while it reasons"),
        ("openai", None, {"continuation_token": "t"}, "continuation_token="),
        (
            "openai",
            None,
            {"native_tools": [{"capability": "web_fetch"}], "data_handling": ALLOW},
            "web_fetch",
        ),
        ("openai", None, {"prompt_cache": {"mode": "auto"}}, "allow_provider_caching"),
        ("openai", None, {"native_tools": [{"capability": "web_search"}]}, "allow_provider_tools"),
        (
            "openai",
            None,
            {"native_tools": [MCP], "data_handling": {"allow_provider_tools": True}},
            "third_party",
        ),
        ("anthropic", None, {"previous_response_id": "r"}, "previous_response_id="),
        ("anthropic", None, {"thinking": BUDGET, "max_output_tokens": 2000}, "below max_output"),
        ("anthropic", None, {"prompt_cache": {"mode": "auto", "key": "k", "strict": True}}, "key"),
        ("anthropic", "claude-opus-5-6", {"temperature": 0.5}, "temperature"),
        ("anthropic", "claude-opus-5-6", {"thinking": BUDGET}, "a thinking budget"),
        ("anthropic", "claude-opus-5-6", {"thinking": "none"}, "always thinks"),
        ("anthropic", "claude-opus-5-6", {"tools": [weather], "tool_choice": "required"}, "forced"),
        ("anthropic", "claude-haiku-4-5-20251001", {"thinking": "low"}, "budget_tokens"),
        ("google", None, {"thinking": "max"}, "xhigh"),
        ("google-budget", None, {"previous_response_id": "r"}, "previous_response_id="),
        ("chat", None, {"native_tools": [MCP], "data_handling": ALLOW}, "native_tools="),
    ],
)
def test_what_cannot_be_honoured_raises_before_anything_is_sent(
    create, server, api, model, options, message
):
    agent = create(api, **({"model": model} if model else {}))
    with pytest.raises(UnsupportedError, match=message):
        agent.stream_direct("Go", **options)
    assert not server.requests


@pytest.mark.parametrize(
    ("input", "options", "message"),
    [
        (" ", {}, "empty"),
        ([{"role": "user", "content": ""}], {}, "empty"),
        ("x", {"continuation_token": "t", "previous_response_id": "r"}, "without an input"),
        ("x", {"vendor_options": {"betas": "one"}}, "must be a list"),
        (b"x", {}, "not a bytes"),
        ([{"role": "system", "content": "x"}], {}, "instructions="),
        (
            [{"role": "user", "content": [{"type": "input_image", "image_url": "a.png"}]}],
            {},
            "data: URL",
        ),
        ("x", {"max_tokens": 1}, "does not take 'max_tokens'"),
        ("x", {"temperature": float("nan")}, "from 0 to 2"),
        ("x", {"tool_choice": "required"}, "needs a tool"),
        ("x", {"tool_choice": {"type": "function", "function": {"name": "a"}}}, "not among"),
        ("x", {"tools": [{"name": "a", "params": {}}]}, "definition has"),
        ("x", {"response_format": {"type": "json_schema"}}, 'needs a "schema"'),
        ("x", {"vendor_options": {"a": object()}}, "JSON data"),
        ("x", {"native_tools": [{"capability": "file_search"}]}, "vector_store_ids"),
        ("x", {"data_handling": {"allow_provider_tools": "no"}}, "True, False"),
    ],
)
def test_misuse_names_the_cure(create, input, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create().run_direct(input, **options)
