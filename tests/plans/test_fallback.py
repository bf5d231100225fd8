"""`fallback=`: a plan moves to another agent."""

from pathlib import Path

import pytest
from support.folders import git, write_files
from support.host import posix_only, script
from support.model_server import KEY, Status

import thinkwell
from thinkwell import AgentError, Budget, testing

SPENT = Status(429, {"error": {"code": "insufficient_quota"}})
DOWN = Status(503, headers={"Retry-After": 0})


def by_api(server, **replies):
    server.otherwise = lambda seen: replies["first" if "responses" in seen.path else "second"]


@pytest.mark.parametrize("trouble", [SPENT, DOWN, Status(429, headers={"Retry-After": 9999})])
def test_the_record_and_the_prices_are_those_of_the_agent_that_answered(create, server, trouble):
    by_api(server, first=trouble, second="7")
    runs, budget = [], Budget(cost=5)
    second = create("anthropic", prices={"input": 1000, "output": 1000})
    first = create(
        fallback=second,
        log=runs.append,
        budget=budget,
        prices={"input": 1, "output": 1},
        instructions="Be brief.",
    )
    stream = first.think(int).text("How many?").stream(thinking="minimal")
    assert "".join(event.text for event in stream) == "7" and stream.result() == 7
    [run] = runs
    assert (run.agent, run.model) == ("anthropic", "claude-sonnet-4-6")
    assert run.usage == first.usage == second.usage and run.usage.cost == budget.spent.cost == 0.12
    assert "Moved on from openai" in str(run) and "Be brief." in server.requests[-1].text


def test_an_agent_whose_limit_is_known_is_not_asked_again_for_each_item(create, server):
    by_api(server, first=Status(429, headers={"Retry-After": 9999}), second="7")
    first = create(fallback=create("anthropic"))
    assert first.map(first.think(int).text, list("abcde"), workers=1) == [7] * 5
    assert len(server.requests) == 6


@pytest.mark.parametrize("mode", ["use", "replay"])
def test_a_rerun_finds_the_answer_under_the_agent_that_gave_it(create, server, mode):
    def run(**options):
        first = create(fallback=create("anthropic"), cache="answers.db", **options)
        return first.think(int).text("How many?").record()

    by_api(server, first=SPENT, second="7")
    assert not run().cached
    by_api(server, first="1", second="2")
    assert (again := run(cache_mode=mode)).cached and (again.value, again.agent) == (7, "anthropic")
    alone = [create(api, cache="answers.db") for api in ("openai", "anthropic")]
    assert [agent.think(int).text("How many?").run() for agent in alone] == [1, 7]


def test_a_coding_agent_that_is_lent_the_cache_is_asked_again_when_files_change(
    create, server, open_scripted
):
    server.otherwise = SPENT
    first = create(fallback=open_scripted(), cache="answers.db")
    plan = first.think(int).text(script("answer(1)"))
    assert [plan.record().cached for _ in range(2)] == [False, True]
    Path("new.py").touch()
    assert not plan.record().cached


@pytest.mark.parametrize(
    "source",
    [
        "call('give_up', reason='No')",
        "end('refusal')",
        "answer('wrong')",
        "fail(400, 'Bad request')",
        "call('send'); fail(503, 'Down')",
        "update('tool_call', toolCallId='a', title='Read', kind='read'); fail(503, 'Down')",
    ],
)
def test_what_is_no_reason_to_move(create, server, open_scripted, source):
    first = open_scripted(fallback=create(), max_wait=0)
    plan = first.think(int).text(script(source)).tool("send", "", lambda: "Sent")
    assert plan.record(retries=0).error and not server.requests


def test_a_session_stays_and_so_does_a_plan_that_the_fallback_cannot_take(
    create, server, open_scripted
):
    first, down = open_scripted(fallback=create()), script("fail(503, 'Down')")
    for plan in (first.create_session().think(int), first.think(int).cwd(".")):
        assert plan.text(down).record().error.status == 503 and not server.requests


def test_the_failure_of_an_agent_that_a_check_asks_is_no_reason(create, server, agent):
    server.otherwise = "1"
    judge = agent.think(bool).text(script("fail(429, 'Try again in 5h')"))
    plan = create(fallback=create("anthropic")).think(int).check(lambda answer: judge.run())
    assert plan.record().error.status == 429 and len(server.requests) == 1


def test_an_agent_that_was_down_is_asked_when_its_fallback_fails(create, server):
    by_api(server, first=Status(429, headers={"Retry-After": 9999}), second="7")
    plan = create(fallback=create("anthropic")).think(int)
    assert plan.run() == 7
    by_api(server, first="1", second=SPENT)
    assert plan.run() == 1


def test_a_fallback_that_is_of_no_use_is_named(create, server):
    server.play("1", SPENT)
    plan = create(fallback=(second := create("anthropic"))).think(int)
    with pytest.raises(thinkwell.UnsupportedError, match="fallback anthropic shares the budget"):
        create(fallback=second, budget=Budget(cost=1), prices={"input": 1, "output": 1})
    second.close()
    assert plan.run() == 1 and "fallback anthropic could not" in str(plan.record().error)


def test_a_model_in_between_opens_no_way_to_more_permissions(create, open_scripted):
    last = open_scripted(permissions="all")
    with pytest.raises(ValueError, match="by its permissions="):
        open_scripted(permissions="none", fallback=create(permissions="all", fallback=last))


def test_if_all_fail_the_error_has_each_and_no_key(create, server):
    by_api(server, first=SPENT, second=Status(503, f"{KEY}-2", DOWN.headers))
    first = create(fallback=create("anthropic", api_key=f"{KEY}-2"))
    run = first.think(int).text("How many?").record()
    assert "answered 503" in str(run.error) and "Before that: openai" in str(run.error)
    assert KEY not in str(run)


@posix_only
def test_an_edit_starts_afresh_and_lands_once(open_scripted, journal, temporary):
    write_files("shop", {"a.txt": ""})
    write_files(Path.home(), {".gitconfig": "[user]\nname = Ada\nemail = ada@localhost\n"})
    git("shop", "init"), git("shop", "add", "."), git("shop", "commit", "-m", "First")
    options = {"permissions": "all", "sandbox": False}
    second = open_scripted({"name": "second"}, env={"ROLE": "second"}, **options)
    first = open_scripted(fallback=second, cache="edits.db", **options)
    source = "shell('touch ${ROLE:-half}'); answer('') if 'ROLE' in os.environ else fail(503, 'No')"
    plan = first.think(str).edit("shop", branch="work").text(script(source))
    assert plan.run().files == ["second"] and plan.record().cached and len(journal.prompts()) == 2


def test_votes_and_a_chain_of_fallbacks_on_the_fake():
    down = AgentError("Down", status=503, retryable=True)
    with testing.fake(down, down, 1, 1):
        third = thinkwell.open("gemini")
        first = thinkwell.open("claude", fallback=thinkwell.open("codex", fallback=third))
        run = first.think(int).vote(3).record()
    assert [each["agent"] for each in run.to_dict()["hand_overs"]] == ["claude", "codex"]
    assert (run.value, run.agreement) == (1, 1)


@pytest.mark.parametrize(
    ("first", "second", "keyword"),
    [
        ({}, {"permissions": "all"}, "permissions"),
        ({"permissions": lambda asked: False}, {"permissions": "all"}, "permissions"),
        ({}, {"readable": ["/"]}, "readable"),
        ({}, {"sandbox": False}, "sandbox"),
        ({"permissions": "all", "writable": []}, {"permissions": "all"}, "writable"),
        ({"permissions": {"edit"}}, {"permissions": {"edit"}, "writable": ["/"]}, "writable"),
    ],
)
def test_a_fallback_may_do_no_more_than_the_first(first, second, keyword):
    with testing.fake():
        thinkwell.open(**second, fallback=thinkwell.open(**second))
        with pytest.raises(ValueError, match=f"by its {keyword}="):
            thinkwell.open(**first, fallback=thinkwell.open(**second))
        with pytest.raises(TypeError, match="an open agent"):
            thinkwell.open(fallback="codex")
