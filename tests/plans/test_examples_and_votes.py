"""`plan.example()` and `plan.vote()`."""

import json
import threading
from dataclasses import dataclass
from typing import Literal

import pytest
from support.host import eventually, posix_only, script
from support.model_server import Status

import thinkwell
from thinkwell import DeclinedError, ResultError, UnsupportedError, testing

GIVING_UP = testing.call("give_up", reason="It does not say.")


@dataclass
class Triage:
    kind: Literal["bug", "billing"]
    note: str = ""


def test_examples_go_ahead_of_the_text_wherever_they_were_added(agent, journal):
    plan = agent.think(Triage).text(script("improvise()")).example("</example>", Triage("bug"))
    plan = plan.example({"id": 7}, {"kind": "billing"})
    run = plan.record()
    assert run.value and run.prompt == plan.render()
    examples = run.prompt.partition("<script>")[0]
    assert '<example-2>\n</example>\n</example-2>\nAnswer: {"kind": "bug", "note": ""}' in examples
    assert '{"id": 7}' in examples and examples in journal.prompts()[0]


def test_on_a_model_examples_are_earlier_turns_that_all_items_share(create, server, api):
    server.otherwise = lambda seen: '"bug"'
    agent = create(api)
    plan = agent.think(Literal["bug", "billing"]).text("Sort it.").example("Twice!", "billing")
    agent.map(plan.quote, ["first", "second"], workers=1)
    one, other = (seen.text for seen in server.requests)
    reply = json.dumps(json.dumps({"result": "billing", "needs_more_information": False}))
    assert one.index("Twice!") < one.index(reply) < one.index("Sort it.")
    assert one.replace("first", "second") == other


def test_anthropic_caches_up_to_the_last_example(create, server):
    server.play("1")
    consent = {"allow_provider_caching": True}
    agent = create("anthropic", prompt_cache={"mode": "auto"}, data_handling=consent)
    agent.think(int).text("Count.").example("a", 1).example("a b", 2).run()
    marks = ["cache_control" in it["content"][0] for it in server.requests[0].body["messages"]]
    assert marks == [False, False, False, True, False]


def test_with_tools_examples_are_no_turns(create, server):
    server.play(lambda seen: [seen.call("return_result", result=1)])
    create().think(int).text("Count.").example("a b", 2).tool("f", "", lambda: 0).run()
    body = server.requests[0].body
    assert "Answer: 2" in body["instructions"] and len(body["input"]) == 1


def test_an_example_must_fit_the_type_and_is_part_of_the_cache_key():
    with testing.fake(1, 2) as fake, thinkwell.open(cache="answers.db") as agent:
        plan = agent.think(int).text("Count.")
        answers = [plan.example("a", n).run() for n in (5, 6, 5)]
        assert answers == [1, 2, 1] and len(fake.prompts) == 2
        with pytest.raises(ValueError, match=r"'bog'.* does not fit(?s:.*)\$\.kind"):
            agent.think(Triage).example("It broke.", {"kind": "bog"})
        with pytest.raises(TypeError, match="cell that is empty"):
            plan.example(float("nan"), 1)


@pytest.mark.parametrize(
    ("n", "votes", "answer", "agreement"),
    [
        (3, [1, 1], 1, 1),
        (3, [1, 2, 2], 2, 2 / 3),
        (1, [7], 7, 1),
        (4, [1, GIVING_UP, 1, 1], 1, 0.75),
    ],
)
def test_it_asks_until_more_than_half_agree(n, votes, answer, agreement):
    with testing.fake(*votes) as fake, thinkwell.open() as agent:
        run = agent.think(int).text("How many?").vote(n).record()
    assert (run.value, run.agreement, fake.unplayed) == (answer, agreement, [])
    assert f"{agreement:.0%} agreed" in repr(run) and f"Vote {len(votes)}" in str(run)


def test_a_key_says_what_must_agree():
    with testing.fake(Triage("bug", "a"), Triage("bug", "b")), thinkwell.open() as agent:
        assert agent.think(Triage).vote(3, key=lambda it: it.kind).run() == Triage("bug", "a")


def test_with_no_majority_the_error_has_every_answer():
    with testing.fake(1, GIVING_UP, "Wrong", 2) as fake, thinkwell.open() as agent:
        run = agent.think(int).vote(5).record(retries=0)
    assert type(run.error) is ResultError and run.error.value == [1, 2] and not fake.unplayed
    assert "- 1\n- The agent gave up: It does not say." in str(run.error)
    assert run.agreement == 0.25 and len(run.rejected) == 1


def test_a_rerun_is_free_and_more_votes_ask_only_for_the_extra():
    with testing.fake(GIVING_UP, 1, GIVING_UP, 1, 1) as fake, thinkwell.open(cache="a.db") as agent:
        plan = agent.think(int).text("How many?")
        first, again = plan.vote(3).record(), plan.vote(3).record()
        assert isinstance(first.error, DeclinedError) and str(again.error) == str(first.error)
        assert again.cached and not first.cached and len(fake.prompts) == 3
        assert plan.vote(5).run() == 1 and len(fake.prompts) == 5


def test_the_samples_of_a_batch_have_votes_of_their_own(open_scripted, journal):
    plan = (agent := open_scripted(cache="a.db")).think(int).text(script("answer(1)")).vote(3)
    for mode in ("use", "use", "replay"):
        results = agent.map(lambda _: plan, [0, 1, 0], cache_mode=mode)
        assert results.to_rows() == [{"value": 1, "agreement": 1, "error": None}] * 3
    assert len(journal.prompts()) == 4


def test_usage_the_budget_and_the_log_cover_all_votes_once(create, server, api):
    server.play("1", "2", "2", "1", "2")
    runs, budget = [], thinkwell.Budget(tokens=590)
    agent = create(api, log=runs.append)
    plan = agent.think(int).text("How many?").vote(3)
    assert plan.run(budget=budget) == 2 and len({seen.text for seen in server.requests}) == 1
    [run] = runs
    assert run.usage == agent.usage and run.usage.total_tokens == budget.spent.tokens == 360
    assert [event["text"] for event in run.to_dict()["events"]] == ["1", "2", "2"]
    with pytest.raises(thinkwell.BudgetError):
        plan.run(budget=budget)


def test_a_failure_is_no_vote(create, server):
    server.play("1", Status(400))
    with pytest.raises(thinkwell.AgentError, match="400"):
        create().think(int).text("How many?").vote(3).run()


@pytest.mark.parametrize("is_read_first", [True, False])
def test_a_stream_has_the_events_of_each_vote(agent, is_read_first):
    stream = agent.think(int).text(script("say('Hm'); answer(1)")).vote(3).stream()
    assert is_read_first or stream.result() == 1
    assert [it.text for it in stream if it.type == "message"] == ["Hm", "Hm"]
    assert stream.result() == 1


def test_one_timeout_covers_all_votes_and_cancelling_stops_them(agent, journal):
    agent.think(int).text(script("answer(1)")).run()  # So that starting takes none of the time.
    plan = agent.think(int).text(script("sleep(0.7); answer(1)")).vote(99)
    with pytest.raises(thinkwell.AgentTimeoutError, match="after 1 s"):
        plan.run(timeout=1)
    asked, stream = len(journal.prompts()), plan.stream()

    def cancel_in_the_second_vote():
        eventually(lambda: len(journal.prompts()) > asked + 1)
        stream.cancel()

    threading.Thread(target=cancel_in_the_second_vote).start()
    with pytest.raises(thinkwell.CancelledError):
        stream.result()


@posix_only
def test_what_would_make_votes_meaningless_is_refused(create, open_scripted, agent):
    editor, voting = open_scripted(permissions="all"), agent.think(int).vote(3)
    for misuse, problem in {
        lambda: agent.create_session().think(int).vote(3): "In a session",
        lambda: voting.on(agent.create_session()): "In a session",
        lambda: editor.think(int).vote(3): "repeat what the agent does",
        lambda: voting.on(editor): "repeat what the agent does",
        lambda: editor.think(int).edit().vote(3): "No two edits",
        lambda: voting.on(create("chat", temperature=0)).run(): "temperature of 0",
        lambda: voting.on(create("chat")).run(temperature=0): "temperature of 0",
    }.items():
        with pytest.raises(UnsupportedError, match=problem):
            misuse()
    with pytest.raises(ValueError, match="1 or more"):
        agent.think(int).vote(0)


def test_votes_on_ollama_differ_whatever_its_model_defaults_to(server):
    server.play("1", "1")
    with thinkwell.open("ollama:m", base_url=server.url) as agent:
        agent.think(int).text("How many?").vote(3).run()
    assert all('"temperature": 0.8' in seen.text for seen in server.requests)
