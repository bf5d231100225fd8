"""The ways in which servers that speak one API differ."""

import itertools
import json
import logging
from typing import Annotated, Any, TypedDict

import pytest
from support.dialects import Call
from support.host import run_python
from support.model_server import ModelServer, Status, server_sent

import thinkwell

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
FORMAT = {"type": "json_schema", "schema": SCHEMA}


class Count(TypedDict):
    n: int


def refusal(message, status=400, **more):
    return Status(status, {"error": {"message": message, **more}})


def refusing(mark, message, status=400, otherwise='{"n": 1}'):
    return lambda seen: refusal(message, status) if mark in seen.text else otherwise


def chat_reply(**message):
    return Status(200, {"choices": [{"message": message, "finish_reason": "stop"}]})


def chat_stream(*deltas):
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    events.append({"choices": [{"finish_reason": "stop"}]})
    return lambda seen: iter([server_sent(None, event) for event in events])


def ping():
    return "pong"


@pytest.mark.parametrize(
    ("api", "mark", "message", "status"),
    [
        ("chat", "response_format", "invalid JSON schema in format", 500),
        ("chat", "response_format", "This response_format type is unavailable now", 400),
        ("openai", '"format"', "Invalid schema: Expected at most 1000 enum values", 400),
        ("anthropic", '"format"', "The compiled grammar is too large", 400),
    ],
)
def test_a_schema_that_is_refused_is_asked_for_in_words(
    create, server, caplog, api, mark, message, status
):
    caplog.set_level(logging.INFO, "thinkwell")
    server.otherwise, agent = refusing(mark, message, status), create(api, max_wait=0)
    assert [agent.think(Count).run(), agent.think(Count).run()] == [{"n": 1}] * 2
    assert len(server.requests) == 3 and "JSON Schema" in server.requests[2].text
    assert caplog.text.count("goes without") == 1
    with pytest.raises(thinkwell.AgentError, match=message):
        agent.run_direct("Hi", response_format={**FORMAT, "strict": True})


def test_another_schema_is_still_enforced(create, server):
    server.play(refusal("invalid JSON schema in format", 500), '{"a": 1}', '{"n": 1}')
    agent = create("chat")
    agent.think(dict[str, Any]).run(), agent.think(Count).run()
    assert "response_format" in server.requests[2].body


@pytest.mark.parametrize("api", ["openai", "anthropic", "chat"])
def test_tools_that_cannot_be_strict(create, server, api):
    def reply(seen):
        is_strict = '"strict": true' in seen.text
        return refusal("Schema is too complex") if is_strict else [seen.call("return_result", n=1)]

    server.otherwise = reply
    assert create(api).think(Count).tool(ping).run() == {"n": 1}


def test_a_summary_goes_but_the_effort_stays(create, server):
    message = "Your organization must be verified to generate reasoning summaries."
    server.otherwise = refusing('"summary"', message)
    create(thinking="low").run("Hi")
    assert server.requests[-1].body["reasoning"] == {"effort": "low"}
    with pytest.raises(thinkwell.AgentError, match="verified"):
        create(thinking="low", vendor_options={"reasoning": {"summary": "auto"}}).run("Hi")


def test_a_cap_holds_under_either_name(create, server):
    create("chat").run("Hi", max_output_tokens=9)
    server.otherwise = refusing('"max_tokens"', "Use 'max_completion_tokens' instead.")
    create("chat").run("Hi", max_output_tokens=9)
    first, _, last = (seen.body for seen in server.requests)
    assert (first["max_tokens"], last["max_completion_tokens"]) == (9, 9)


def test_a_refusal_for_another_reason_is_raised_and_teaches_nothing(create, server):
    server.play(*[refusal("The schema of your life is wrong")] * 2, '{"n": 1}')
    plan = create("chat").think(Count)
    assert plan.record().error.status == 400 and plan.run() == {"n": 1}
    assert "response_format" in server.requests[2].body


def test_a_format_does_not_keep_tools_from_being_called(create, server):
    def reply(seen):
        may_call = "response_format" not in seen.body and not seen.results
        return [seen.call("ping")] if may_call else '{"n": 1}'

    server.otherwise = reply
    response = create("chat", tools=[ping]).run("Hi", response_format=FORMAT)
    assert (response.output_parsed, server.requests[-1].results) == ({"n": 1}, ["pong"])


def test_a_wait_that_is_only_in_the_body(create, server):
    server.otherwise = refusal("Quota", 429, details=[{"retryDelay": "300s"}])
    with pytest.raises(thinkwell.AgentError, match="wait of 300 s"):
        create("google").run("Hi")


@pytest.mark.parametrize("streams", [False, True])
def test_a_rate_limit_inside_a_200(create, server, streams):
    error = {"error": {"code": 429, "message": "Slow down"}}
    server.play((lambda seen: iter([server_sent(None, error)])) if streams else Status(200, error))
    agent = create("chat")
    assert (agent.stream("Hi").result() if streams else agent.run("Hi")).output_text == "Done."


@pytest.mark.parametrize(
    "pieces",
    [
        [{"index": 0, "id": "a"}, {"index": 0, "function": {"name": "f", "arguments": '{"x": 1}'}}],
        [
            {"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"x"'}},
            {"function": {"arguments": ": 1}"}},
        ],
        [
            {"index": 0, "function": {"arguments": '{"x"'}},
            {"index": 0, "id": "a", "function": {"name": "f", "arguments": ": 1}"}},
        ],
        [{"id": "a", "function": {"name": "f", "arguments": {"x": 1}}}],
    ],
)
def test_a_call_in_odd_pieces_is_one_call(create, server, pieces):
    server.play(chat_stream(*({"tool_calls": [piece]} for piece in pieces)))
    [call] = create("chat").stream_direct("Hi").result().output
    assert (call.call_id, call.name, call.arguments) == ("a", "f", {"x": 1})


@pytest.mark.parametrize("arguments", [None, "null", " ", '{"cut": "of'])
def test_arguments_that_are_missing_or_cut(create, server, arguments):
    call = {"id": "a", "function": {"name": "ping", "arguments": arguments}}
    server.play(chat_reply(tool_calls=[call]))
    create("chat", tools=[ping]).run("Hi")
    [sent] = server.requests[1].body["messages"][1]["tool_calls"]
    assert sent["function"]["arguments"] == "{}"
    assert ("invalid" if "cut" in str(arguments) else "pong") in server.requests[1].results[0]


def test_a_call_that_the_server_throws_away_is_asked_for_again(create, server):
    server.play(refusal("Failed", code="tool_use_failed"), [Call("return_result", {"n": 1})])
    assert create("chat").think(Count).tool(ping).run() == {"n": 1}


def test_a_filtered_prompt_is_a_refusal(create, server):
    server.otherwise = refusal("Filtered", code="content_filter")
    assert create().run_direct("Hi").status == "refused"


@pytest.mark.parametrize("streams", [False, True])
def test_content_in_parts_and_reasoning_details(create, server, streams):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    details = [{"type": "reasoning.encrypted", "data": "c2ln"}]
    call = {"id": "a", "function": {"name": "ping", "arguments": "{}"}}
    reply = (lambda **message: chat_stream(message)) if streams else chat_reply
    server.play(
        reply(reasoning_details=details, tool_calls=[call]),
        reply(content=[thinking, {"type": "text", "text": "Hello"}]),
    )
    agent = create("chat", tools=[ping])
    response = agent.stream("Hi").result() if streams else agent.run("Hi")
    assert (response.output_text, response.output[-2].text) == ("Hello", "Hm")
    assert server.requests[1].body["messages"][1]["reasoning_details"] == details


def test_a_history_that_the_server_finds_too_long_is_compacted(create, server):
    too_long = refusal("Too much", code="context_length_exceeded")
    server.otherwise = lambda seen: too_long if seen.size > 30_000 else "Done."
    agent = create("chat")
    assert {agent.run("word " * 1000).output_text for _ in range(12)} == {"Done."}
    assert len(server.requests) == 13
    with pytest.raises(thinkwell.AgentError, match="Too much"):
        agent.run("word " * 10_000)
    assert agent.run("Hi").output_text == "Done."


def test_errors_show_a_gateways_cause_and_a_wrong_path(create, server):
    raw = json.dumps({"error": {"message": "The real cause"}})
    server.play(refusal("Provider returned error", metadata={"raw": raw}), Status(404))
    for expected in ("The real cause", "/v1/chat/completions"):
        with pytest.raises(thinkwell.AgentError, match=expected):
            create("chat").run("Hi")


def test_the_vendors_own_variables(create, server):
    env = {
        "OPENAI_ORG_ID": "org",
        "OPENAI_PROJECT_ID": "project",
        "ANTHROPIC_CUSTOM_HEADERS": "X-One: 1\nX-Two: a:b",
        "GOOGLE_GENAI_API_VERSION": "beta",
    }
    for api in ("openai", "anthropic", "google", "chat"):
        create(api, env=env).run("Hi")
    openai, anthropic, google, chat = server.requests
    assert [openai.headers[f"OpenAI-{name}"] for name in ("Organization", "Project")] == [
        "org",
        "project",
    ]
    assert (anthropic.headers["X-One"], anthropic.headers["X-Two"]) == ("1", "a:b")
    assert google.path.startswith("/v1beta/") and "OpenAI-Project" not in chat.headers


def test_a_base_url_that_already_ends_in_the_version(create, server):
    create("anthropic", base_url=f"{server.url}/v1").run("Hi")
    assert server.requests[0].path == "/v1/messages"


def test_native_tools_beside_functions_on_generate_content(create, server):
    search = {"native_tools": [{"capability": "web_search"}]}
    create("google-budget", tools=[ping], data_handling={"allow_provider_tools": True}).run(
        "Hi", **search
    )
    assert server.requests[0].body["toolConfig"]["includeServerSideToolInvocations"] is True


def test_a_container_goes_back_with_the_results_that_it_waits_for(create, server):
    call = {"type": "tool_use", "id": "a", "name": "ping", "input": {}}
    reply = {"id": "m", "content": [call], "stop_reason": "tool_use", "container": {"id": "box"}}
    server.play(lambda seen: Status(200, reply))
    agent = create("anthropic", tools=[ping])
    agent.run("Hi"), agent.run("Again")
    assert [seen.body.get("container") for seen in server.requests] == [None, "box", None]
    assert server.requests[1].body["messages"][1]["content"] == [call]


def test_a_short_ttl_is_left_out_where_there_is_none(create, server):
    agent = create(data_handling={"allow_provider_caching": True})
    agent.run("Hi", prompt_cache={"mode": "auto", "ttl": "short"})
    assert "prompt_cache_retention" not in server.requests[0].body


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("ollama.com", "https://ollama.com"),
        (":8000", "http://127.0.0.1:8000"),
        ("box/models", "http://box:11434/models"),
        ("[::1]", "http://[::1]:11434"),
    ],
)
def test_ollamas_host(host, address):
    assert (
        f"{address}\n" in run_python("-m", "thinkwell", "doctor", env={"OLLAMA_HOST": host}).stdout
    )


def test_a_local_ollama_is_not_reached_through_a_proxy(server):
    with ModelServer() as proxy:
        with thinkwell.open(
            "ollama:m", base_url=server.url, env={"HTTP_PROXY": proxy.url}
        ) as agent:
            agent.run("Hi")
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


@pytest.mark.parametrize("index", [{"index": 0}, {}])
def test_a_calls_id_may_come_after_its_name(create, server, index):
    pieces = [{"function": {"name": "ping"}}, {"id": "late", "function": {"arguments": "{}"}}]
    server.play(chat_stream(*({"tool_calls": [piece | index]} for piece in pieces)))
    stream = create("chat").stream_direct("Hi", tools=[ping])
    assert {event.call_id for event in stream if hasattr(event, "call_id")} == {"late"}
    assert [(call.call_id, call.name) for call in stream.result().output] == [("late", "ping")]


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([(0, None, "f", '{"a"'), (0, "1", "f", ":1}")], [("f", {"a": 1})]),
        ([(None, None, "f", ""), (None, "1", "f", "{}")], [("f", {})]),
        ([(0, None, "f", "{}"), (0, None, "f", "{}")], [("f", {})] * 2),
        (
            [(0, None, "f", ""), (0, "1", "", "{}"), (0, None, "g", ""), (0, "2", "", "{}")],
            [("f", {}), ("g", {})],
        ),
    ],
)
def test_pieces_that_repeat_a_name_or_an_index(create, server, pieces, calls):
    deltas = [
        {"tool_calls": [{"index": at, "id": id, "function": {"name": name, "arguments": text}}]}
        for at, id, name, text in pieces
    ]
    server.play(chat_stream(*deltas))
    output = create("chat").stream_direct("Hi", tools=[ping]).result().output
    assert [(call.name, call.arguments) for call in output] == calls


@pytest.mark.parametrize("streams", [False, True])
def test_json_that_comes_as_reasoning_is_asked_for_without_the_format(create, server, streams):
    misplaced = (chat_stream if streams else lambda it: chat_reply(**it))(
        {"content": "", "reasoning_content": '{"n": 9}'}
    )
    server.play(misplaced, '{"n": 1}', '{"n": 2}')
    plan = create("chat").think(Count)
    assert (plan.stream(retries=0).result() if streams else plan.run(retries=0)) == {"n": 1}
    assert plan.run(retries=0) == {"n": 2}
    assert ["response_format" in seen.body for seen in server.requests] == [True, False, False]


def test_a_pattern_that_is_refused_moves_into_the_description(create, server):
    def find(pattern: Annotated[str, thinkwell.Field(pattern="[a-z]+")]):
        pass

    message = "JSON schema conversion failed: Pattern must start with '^' and end with '$'"
    server.otherwise = refusing('"pattern": "[', message, otherwise='{"result": "a"}')
    plan = create("chat").think(Annotated[str, thinkwell.Field(pattern="[a-z]+")])
    assert plan.run() == plan.tool(find).run() == "a"
    assert "response_format" in server.requests[1].body
    shown = server.requests[3].body["tools"][0]["function"]["parameters"]["properties"]
    assert "[a-z]+" in shown["pattern"]["description"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("anthropic:claude-sonnet-5-6", {"thinking": "none"}),
        ("google:gemini-3.6-flash", {"temperature": 0}),
        ("google:gemini-3.10-flash", {"temperature": 0}),
        ("google:gemini-4-neon", {"temperature": 0}),
        ("ollama:m", {"thinking": "minimal"}),
        ("ollama:m", {"thinking": "xhigh"}),
    ],
)
def test_an_option_that_a_model_would_refuse_or_ignore_is_not_sent(server, name, options):
    with thinkwell.open(name, base_url=server.url, api_key="dummy") as agent:
        with pytest.raises(thinkwell.UnsupportedError, match="cannot honour"):
            agent.run("Hi", **options)
    assert not server.requests


def test_a_stream_that_never_ends_is_refused(create, server):
    piece = server_sent(None, {"choices": [{"delta": {"content": "x" * 2**20}}]})
    server.play(lambda seen: itertools.repeat(piece))
    with pytest.raises(thinkwell.AgentError, match="128 MiB"):
        create("chat").stream_direct("Hi").result()
