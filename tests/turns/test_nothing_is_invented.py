"""A plan gives a value that the model meant, on all the data, or an error that says why not."""

import json
import re
import ssl
import threading
from dataclasses import dataclass
from typing import Any, TypedDict

import pytest
from support.dialects import Call, Say, Stop
from support.host import PNG, script
from support.model_server import Status

import thinkwell
from thinkwell import DeclinedError, ResultError, testing

LACKS = "needs_more_information"


class N(TypedDict):
    n: int


def reply(result, lacks=False):
    return json.dumps({"result": result, LACKS: lacks})


def look():
    return 37


def raising(error):
    def balance():
        raise error

    return balance


# Giving up without tools.


def test_a_model_without_tools_can_say_that_it_made_its_answer_up(create, api, server):
    plan = create(api, cache="answers.db").think(int).text("How old is Ann?")
    server.play(reply(41, True), reply(7))
    with pytest.raises(DeclinedError, match="give_up=False") as raised:
        plan.run()
    assert (raised.value.value, len(server.requests)) == (41, 1)
    assert plan.run() == 7
    assert not server.requests[0].tools and LACKS in server.requests[0].text


@pytest.mark.parametrize(
    ("api", "place"),
    [
        ("openai", lambda body: body["text"]["format"]["strict"] and body["text"]["format"]),
        ("anthropic", lambda body: body["output_config"]["format"]),
    ],
)
def test_vendors_enforce_that_form_with_the_result_first(create, server, api, place):
    server.play(reply({"n": 1}))
    assert create(api).think(N).run() == {"n": 1}
    assert list(place(server.requests[0].body)["schema"]["properties"]) == ["result", LACKS]


@dataclass
class Quote:
    result: int
    needs_more_information: bool


@pytest.mark.parametrize(
    ("kind", "said", "expected"),
    [
        (int, "3", 3),
        (int, '{"result": 3}', 3),
        (N, '{"n": 3}', {"n": 3}),
        (N, '{"result": {"n": 3}}', {"n": 3}),
        (Quote, json.dumps({"result": 3, LACKS: True}), Quote(3, True)),
        (Quote, reply({"result": 3, LACKS: True}), Quote(3, True)),
        (int | None, reply(None, True), None),
        (int | None, reply(41, True), None),
        (int | None, reply(41), 41),
        (dict[str, Any], reply({"a": 1}), {"a": 1}),
    ],
)
def test_what_is_accepted(create, server, kind, said, expected):
    server.play(said)
    assert create().think(kind).run(retries=0) == expected


@pytest.mark.parametrize("kind", [int, N, Any, list[int | None]])
def test_giving_up_needs_no_valid_result(create, server, kind):
    server.play(reply(None, True))
    with pytest.raises(DeclinedError):
        create().think(kind).check(lambda value: False).run(retries=0)


def test_an_open_type_does_not_take_a_faulty_wrapper_for_the_answer(create, server):
    server.play(json.dumps({"result": {"a": 1}, LACKS: "maybe"}), reply({"a": 2}))
    assert create().think(dict[str, Any]).run() == {"a": 2}


def test_a_guess_can_be_asked_for_and_is_served_to_nobody_else(create, server):
    plan = create(cache="answers.db").think(int).text("How old is Ann?")
    server.play('{"result": 41}', reply(41, True))
    assert plan.run(give_up=False) == plan.run(give_up=False) == 41
    assert LACKS not in server.requests[0].text
    with pytest.raises(DeclinedError):
        plan.run()


@pytest.mark.parametrize("in_session", [False, True])
def test_a_guess_can_be_asked_of_a_coding_agent(agent, journal, in_session):
    plan = (agent.create_session() if in_session else agent).think(int)
    source = "raw_call(GIVE + '_up', {'reason': 'No.'}); answer(1)".replace("GIVE", "'give'")
    assert plan.text(script(source)).run(give_up=False) == 1
    assert "give_up" not in journal.prompts()[0] and "best guess" in journal.prompts()[0]


# A model with tools that ends in words.


def test_after_words_it_is_asked_for_the_value_and_offered_no_tool(create, api, server):
    server.play([Call("look", {})], "There are 37.", "Thirty-seven.", reply(37))
    assert create(api).think(int).tool(look).run() == 37
    for seen in server.requests[2:]:
        assert not seen.tools and "There are 37." in seen.text and LACKS in seen.text


@pytest.mark.parametrize("words", ["It is 37.\n{}", "I called:\n{}\nIt gave 37."])
def test_words_that_quote_a_call_are_words_unless_the_call_is_new(create, server, words):
    def quoting(part):
        return words.format(json.dumps({"name": "stock", "arguments": {"part": part}}))

    server.play([Call("stock", {"part": "a"})], quoting("b"), quoting("a"), reply(37))
    assert create().think(int).tool("stock", "", lambda part: 37).run() == 37
    assert [bool(seen.tools) for seen in server.requests] == [True, True, True, False]


def test_its_words_are_the_reason_if_it_has_no_value(create, server):
    server.play([Call("look", {})], "That part is unknown.", reply(0, True))
    with pytest.raises(DeclinedError) as raised:
        create().think(int).tool(look).run()
    assert raised.value.reason == "That part is unknown."


def test_one_that_has_tried_no_tool_is_first_told_to(create, server):
    server.play("Let me see.", [Call("look", {})], [Call("return_result", {"result": 37})])
    assert create().think(int).tool(look).run() == 37


def test_a_reply_that_was_cut_keeps_its_tools(create, server):
    server.play([Call("look", {})], [Say("I will"), Stop("truncated")])
    server.play([Call("return_result", {"result": 37})])
    assert create().think(int).tool(look).run() == 37 and "look" in server.requests[-1].tools


# The end of max_iterations.


def test_a_plan_is_not_made_to_answer_half_way(create, api, server):
    server.otherwise = lambda seen: [seen.call("look")] if seen.tools else '{"result": 50}'
    plan = create(api, max_iterations=2).think(int).tool(look)
    with pytest.raises(ResultError, match="max_iterations") as raised:
        plan.run()
    assert raised.value.stop_reason == "max_turn_requests" and len(server.requests) == 3


def test_nor_is_it_asked_for_a_value_if_it_stops_there_in_words(create, server):
    server.play([Call("look", {})], "50 so far. Next I will read page 2.", reply(50))
    with pytest.raises(ResultError, match="max_iterations"):
        create(max_iterations=1).think(int).tool(look).run()


def test_it_may_answer_after_its_last_round(create, server):
    answers = [[Call("return_result", {"result": each})] for each in ("x", 37)]
    server.play([Call("look", {})], *answers)
    assert create(max_iterations=1).think(int).tool(look).run() == 37


def test_nor_is_a_call_that_wants_json(create, server):
    server.otherwise = lambda seen: [seen.call("look")] if seen.tools else "{}"
    with pytest.raises(ResultError, match="max_iterations"):
        create(tools=[look], max_iterations=2).run("Go", response_format={"type": "json_object"})


# A tool that raises.


@pytest.mark.parametrize(
    "error",
    [
        ConnectionError("postgres://me:MARK@db"),
        TimeoutError("MARK"),
        PermissionError("MARK"),
        ZeroDivisionError("MARK"),
        ssl.SSLCertVerificationError("MARK"),
        thinkwell.AgentError("MARK"),
    ],
)
def test_a_failure_reaches_the_caller_and_not_the_model(create, server, agent, journal, error):
    model = create(tools=[raising(error)], cache="answers.db", cache_mode="recheck")
    server.otherwise = lambda seen: [seen.call("balance")]
    session = model.create_session()
    scripted = agent.think(int).text(script("call('balance'); answer(0)")).tool(raising(error))
    for work in (
        model.think(int).run,
        session.think(int).run,
        scripted.run,
        lambda: model.run("?"),
    ):
        with pytest.raises(type(error)) as raised:
            work()
        assert raised.value is error
    server.otherwise = reply(1)
    assert model.think(int).run() == session.think(int).run() == 1
    assert "MARK" not in str([seen.text for seen in server.requests]) + str(journal.entries)


@pytest.mark.parametrize("error", [ValueError("x"), KeyError("x"), FileNotFoundError("x")])
def test_a_mistake_goes_back_to_the_agent(agent, error):
    plan = agent.think(str).text(script("answer(call('balance'))")).tool(raising(error))
    assert plan.run().startswith(type(error).__name__)


def test_a_call_can_report_every_failure(create, server):
    server.play([Call("balance", {})])
    create(tools=[raising(OSError("Down"))]).run("?", tool_errors="report")
    assert "Down" in server.requests[-1].results[0]


# A session's turn that fails after a tool has run.


@pytest.mark.parametrize("mishap", [Status(400), [Call("give_up", {"reason": "No."})], "Hm."])
def test_a_session_remembers_what_its_tools_did(create, api, server, mishap):
    plan = create(api).create_session().think(int).tool("refund", "", lambda: "Paid 20.")
    server.play([Call("refund", {})], mishap, Status(400))
    with pytest.raises(thinkwell.ThinkwellError):
        plan.text("Refund Ann.").run(retries=1)
    server.replies.clear()
    server.play(reply(1))
    assert plan.text("Go on.").run() == 1
    assert (
        "Refund Ann." in server.requests[-1].text and "Paid 20." in server.requests[-1].results[0]
    )


def test_also_after_ctrl_c_in_the_middle_of_a_round(create, api, server):
    agent = create(api, tools=[look, raising(KeyboardInterrupt())])
    server.play([Call("look", {}), Call("balance", {}), Call("look", {})])
    with pytest.raises(KeyboardInterrupt):
        agent.run("Pay.")
    agent.run("Go on.")
    done, interrupted, skipped = server.requests[-1].results
    assert "37" in done and "not known" in interrupted and "did not run" in skipped


def test_an_image_that_was_refused_does_not_spoil_later_turns(create, api, server):
    server.otherwise = lambda seen: Status(400) if "iVBOR" in seen.text else reply(1)
    plan = create(api).create_session().think(int).tool("shoot", "", lambda: PNG)
    with pytest.raises(thinkwell.AgentError):
        plan.image(PNG).run()
    server.play([Call("shoot", {})])
    with pytest.raises(thinkwell.AgentError):
        plan.run()
    assert plan.run() == 1 and "could not be shown" in server.requests[-1].results[0]


@pytest.mark.parametrize(("word", "times"), [("rude ", 100), ("x", 10_100_000)])
def test_nor_does_a_result_that_was_refused(create, server, word, times):
    server.otherwise = lambda seen: Status(400) if "rude" in seen.text else "Fine."
    agent = create(tools=[{"name": "read", "description": "", "handler": lambda: word * times}])
    server.play([Call("read", {})])
    with pytest.raises(thinkwell.ThinkwellError):
        agent.run("Read.")
    assert agent.run("Hello.").output_text == "Fine."
    assert "The call ran" in server.requests[-1].results[0]


def test_a_session_that_gave_up_can_be_given_what_it_lacked(create, api, server):
    plan = create(api).create_session().think(int)
    server.play(reply(0, True), [Call("give_up", {"reason": "No year."})], reply(36))
    for asked in (plan.text("Born in 1990. Age?"), plan.text("Really?").tool(look)):
        with pytest.raises(DeclinedError):
            asked.run()
    assert plan.text("It is 2026.").run() == 36
    assert all(text in server.requests[-1].text for text in ("1990", "Really?", "no answer"))


# What counts as the answer.


@dataclass
class ChatReply:
    message: str


@pytest.mark.parametrize("key", ["result", "Answer", "final_answer", "ChatReply", "chat_reply"])
def test_a_wrapper_that_means_the_answer_is_taken_off(key):
    with testing.fake({key: {"message": "Hi"}}), thinkwell.open("claude") as agent:
        assert agent.think(ChatReply).run() == ChatReply("Hi")


@pytest.mark.parametrize("key", ["error", "example", "warning", "refusal", "input"])
def test_any_other_wrapper_is_asked_again(key):
    with testing.fake({key: {"message": "No"}}, {"message": "Hi"}), thinkwell.open("x") as agent:
        assert agent.think(ChatReply).run() == ChatReply("Hi")


def test_a_search_that_finds_nothing_fails_a_check_with_a_message():
    with testing.fake("abc", "123"), thinkwell.open("claude") as agent:
        assert agent.think(str).check(lambda s: re.match(r"\d+", s), "Give digits.").run() == "123"


@pytest.mark.parametrize("key", ["größe", "尺寸", "unit price", "$filter", "x" * 65])
def test_any_key_works_in_an_answer_and_in_a_tool(create, server, key):
    kind = TypedDict("Sized", {key: int})
    server.play([Call("echo", {"input": {key: 3}})], [Call("return_result", {"result": {key: 3}})])
    plan = create("anthropic").think(kind).tool("echo", "", kind, lambda given: given[key])
    assert plan.run() == {key: 3} and server.requests[-1].results == ["3"]
    shown = [list(tool["input_schema"]["properties"]) for tool in server.requests[0].body["tools"]]
    assert shown == [["input"], ["result"], ["reason"]]


def test_so_does_any_parameter(create, server):
    def box(größe: int):
        return größe * 2

    server.play([Call("box", {"input": {"größe": 2}}), Call("box", {"größe": 3})])
    create("anthropic", tools=[box]).run("Go")
    assert server.requests[-1].results == ["4", "6"]
    with pytest.raises(thinkwell.UnsupportedError, match="parameters of the tool box"):
        create("anthropic").run_direct("Go", tools=[box])


# No wait is endless.


@pytest.fixture
def impatient(monkeypatch):
    """Half an hour becomes a second."""
    monkeypatch.setattr("thinkwell._turns.turn.IDLE_SECONDS", 1)


KEEP_ALIVES = [
    "hang()",
    "while not self.cancelled.wait(0.05): say('')",
    "while not self.cancelled.wait(0.05): update('tool_call_update', toolCallId='1')",
    "while not self.cancelled.wait(0.05): update('usage_update', used=9, size=99)",
]


def test_an_agent_that_only_keeps_the_turn_alive_times_out(impatient, agent):
    results = agent.map(agent.think(int).text, map(script, KEEP_ALIVES), errors="keep")
    assert [type(error) for error in results.errors.values()] == [thinkwell.AgentTimeoutError] * 4
    with pytest.raises(thinkwell.AgentTimeoutError, match="no progress"):
        list(agent.think(int).text(script(KEEP_ALIVES[1])).stream())


@pytest.mark.parametrize("beat", [b": ping\n\n", b'data: {"choices": [{"delta": {}}]}\n\n'])
def test_so_does_a_stream_of_keep_alives(impatient, create, server, beat):
    over = threading.Event()
    server.play(lambda seen: iter(lambda: None if over.wait(0.05) else beat, None))
    with pytest.raises(thinkwell.AgentTimeoutError, match="no progress"):
        create("chat").stream("Hi").result()
    over.set()


def test_time_in_a_tool_or_a_check_is_not_counted(impatient, create, server):
    def nap(*_):
        threading.Event().wait(1.2)

    server.play([Call("nap", {})], [Call("return_result", {"result": 1})])
    assert create().think(int).tool("nap", "", lambda: nap()).check(nap).run() == 1
