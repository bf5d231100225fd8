"""`requests_per_minute` and `max_wait`: keeping to limits, and waiting them out."""

import itertools
import threading
import time
from datetime import datetime, timedelta, timezone

import pytest
from support.dialects import Say
from support.host import eventually, posix_only, script
from support.model_server import Status

import thinkwell
from thinkwell import AgentError, BatchError

LIMITED = Status(429)
#: Makes the scripted agent fail as this says, for as long as the file `limit` is there.
WHILE_LIMITED = "fail(-32603, {!r}) if os.path.exists('limit') else answer(1)"


def test_a_night_with_a_rate_a_spent_quota_and_an_outage(create, server):
    arrivals, billed, troubles, lock = [], [], {}, threading.Lock()

    def reply(seen):
        with lock:
            arrivals.append(now := time.monotonic())
            for after, trouble in ((300, LIMITED), (700, Status(503))):
                if len(billed) >= after and now < troubles.setdefault(after, now + 1.5):
                    return trouble
            billed.append(cost := len(billed) % 7 / 1000)
        whole = seen.dialect.whole([Say(seen.body["messages"][-1]["content"])])
        return Status(200, whole | {"usage": whole["usage"] | {"cost": cost}})

    server.otherwise, reports = reply, []
    agent, started = create("chat", requests_per_minute=18_000), time.monotonic()
    plan = agent.think(int)
    results = agent.map(
        lambda n: plan.text(str(n)), range(1000), workers=8, progress=reports.append
    )
    assert results == list(range(1000)) and results.usage.cost == pytest.approx(sum(billed))
    # A request can be slow to arrive, but none can come early.
    assert all(count <= (at - started) * 300 for count, at in enumerate(arrivals))
    assert len(arrivals) <= 1000 + 2 * (8 + 8)
    assert any("waiting until" in str(each) for each in reports) and not reports[-1].retry_at


def test_retries_keep_to_the_rate_too(create, server):
    arrivals, replies = [], itertools.cycle([Status(500, headers={"Retry-After": 0}), "1"])
    server.otherwise = lambda seen: arrivals.append(time.monotonic()) or next(replies)
    agent, started = create(requests_per_minute=600), time.monotonic()
    assert agent.map(agent.think(int).text, list("abc"), workers=1) == [1] * 3
    assert len(arrivals) == 6 and all(n <= (at - started) * 10 for n, at in enumerate(arrivals))


def test_on_a_coding_agent_the_rate_counts_prompts_and_the_wait_can_time_out(
    open_scripted, journal
):
    plan = open_scripted(requests_per_minute=0.1).think(int).text(script("answer(1)"))
    assert plan.run() == 1
    with pytest.raises(thinkwell.AgentTimeoutError, match="still waiting to be sent"):
        plan.run(timeout=1)
    assert len(journal.prompts()) == 1


def test_one_worker_probes_while_the_others_wait(create, server):
    together, refusals = threading.Barrier(4), []

    def refuse(seen):
        if len(server.requests) <= 4 or len(refusals) < 4:
            together.wait(30)
        refusals.append(time.monotonic())
        return LIMITED

    server.play(*[refuse] * 6)
    server.otherwise = "1"
    agent = create()
    results = agent.map(agent.think(int).text, list("abcd"), record=True)
    assert results == [1] * 4 and refusals[5] - refusals[4] > 0.7
    assert all(run.to_dict()["waits"] and "Waiting for" in str(run) for run in results.runs)


@pytest.mark.parametrize(
    "reply",
    [
        Status(429, headers={"Retry-After": 4_102_444_800 - int(time.time())}),
        Status(429, {"error": {"type": "usage_limit_reached", "resets_at": 4_102_444_800}}),
        Status(
            400,
            "You have reached your specified API usage limits. You will regain access on "
            "2100-01-01 at 00:00 UTC.",
        ),
    ],
)
def test_a_longer_limit_raises_at_once_and_says_when_it_lifts(create, server, reply):
    server.otherwise, agent = reply, create()
    with pytest.raises(BatchError, match="raise max_wait=") as raised:
        agent.map(agent.think(int).text, ["x"] * 40, errors="keep", workers=1)
    error = raised.value.__cause__
    assert abs(error.retry_at - datetime(2100, 1, 1, tzinfo=timezone.utc)) < timedelta(hours=2)
    assert error.retryable and len(server.requests) == 1


@pytest.mark.parametrize(
    "reply", [Status(429, {"error": {"error_code": "enforced_spend_limit_reached"}}), Status(402)]
)
def test_a_limit_that_only_money_lifts_stops_the_batch(create, server, reply):
    server.otherwise, agent = reply, create("anthropic")
    with pytest.raises(BatchError, match="your account"):
        agent.map(agent.think(int).text, ["x"] * 40, errors="keep", workers=1)
    assert len(server.requests) == 1


@pytest.mark.parametrize("trouble", [LIMITED, Status(503), Status(429, headers={"Retry-After": 0})])
def test_what_outlasts_max_wait_stops_the_batch(create, server, trouble):
    server.otherwise, agent = trouble, create(max_wait=1)
    with pytest.raises(BatchError, match="raise max_wait="):
        agent.map(agent.think(int).text, ["x"] * 100, errors="keep")
    assert len(server.requests) < 40


def test_a_request_that_fails_by_itself_holds_up_nobody(create, server):
    server.otherwise = lambda seen: Status(500) if "poison" in seen.text else "1"
    agent = create()

    def items():
        yield from ("first", "poison")
        while len([seen for seen in server.requests if "poison" in seen.text]) < 3:
            yield "fine"

    assert list(agent.map(agent.think(int).text, items(), workers=2, errors="keep").errors) == [1]


def test_requests_that_always_fail_do_not_stop_the_batch(create, server):
    server.otherwise = lambda seen: Status(500) if "poison" in seen.text else "1"
    agent, items = create(max_wait=1), ["a", "poison", "poison", "poison", "b"]
    assert agent.map(agent.think(int).text, items, workers=2, errors="keep") == [1, *[None] * 3, 1]


def test_a_slow_probe_that_gets_through_ends_the_pause(create, server):
    """The first is answered only after a second has taken over, which never is."""
    second_came, done = threading.Event(), threading.Event()
    server.play(
        Status(429, headers={"Retry-After": 0.2}),
        lambda seen: second_came.wait(30) and "1",
        lambda seen: second_came.set() or (done.wait(30) and "1"),
    )
    server.otherwise, agent = "1", create()
    plan = agent.think(int).text("How many?")
    first = plan.stream()
    eventually(lambda: len(server.requests) == 2)
    second = plan.stream()
    assert first.result() == 1 and plan.run(timeout=3) == 1
    done.set(), second.result()


def test_a_budget_that_is_used_up_ends_a_coding_agents_wait(open_scripted, create, caplog):
    budget = thinkwell.Budget(tokens=100)
    plan = open_scripted(max_wait=3600).think(int).text(script("fail(429, 'Try again in 50m')"))

    def spend():
        eventually(lambda: caplog.text)
        create().run_direct("Hi", budget=budget)

    (spending := threading.Thread(target=spend)).start()
    assert isinstance(plan.record(budget=budget).error, thinkwell.BudgetError)
    spending.join()


def test_a_server_that_goes_away_is_waited_for(create, server):
    server.play("1", *[Status(503)] * 4, "2")
    plan = create(max_wait=30).think(int).text("How many?")
    assert (plan.run(), plan.run()) == (1, 2)


@pytest.mark.parametrize(
    "words", ["You've hit your weekly limit", "Rate limit exceeded", "API Error: 529 Overloaded"]
)
def test_a_coding_agents_limit_is_waited_out(open_scripted, journal, tmp_path, words):
    (tmp_path / "limit").touch()
    agent = open_scripted(max_wait=60)

    def lift(progress):
        if progress.retry_at:
            (tmp_path / "limit").unlink(missing_ok=True)

    plan = agent.think(int).text(script(WHILE_LIMITED.format(words)))
    assert agent.map(lambda _: plan, range(3), workers=2, progress=lift) == [1] * 3


def test_what_an_agent_said_of_its_limit_is_no_part_of_the_reply(agent):
    source = "say('Limit!'); fail(429, 'Later'); self.request_id, _ = self.prompts.get(); say('Hi')"
    assert agent.run(script(source)).output_text == "Hi"


@pytest.mark.parametrize(
    ("source", "seconds"),
    [
        ("fail(-32603, 'Your quota will reset after 2h0m5s.')", 7205),
        ("fail(-32003, 'No', {'resetsAt': '%(iso)s'})", 7200),
        ("fail(-32603, 'You have hit your usage limit. Try again at %(local)s.')", 7200),
        (
            "write(json.dumps({'method': 'quota/status_update', 'params': {'pools': [{'meters': "
            "[{'status': 'exceeded', 'resetsAt': '%(iso)s'}]}]}}).encode()"
            " + bytes([10])); fail(429, 'No')",
            7200,
        ),
    ],
)
def test_each_way_to_say_when_it_lifts(agent, source, seconds):
    then = datetime.now(timezone.utc) + timedelta(seconds=seconds)
    times = {"iso": then.isoformat(), "local": f"{then.astimezone():%b %dth, %Y %I:%M %p}"}
    with pytest.raises(AgentError, match="It lifts at") as raised:
        agent.think(int).text(script(source % times if "%" in source else source)).run()
    assert abs(raised.value.retry_at - then) < timedelta(seconds=90)


def test_a_turn_that_has_had_an_effect_is_not_sent_again(open_scripted, journal):
    agent = open_scripted(permissions="all", sandbox=False)
    for effect in ("call('send')", "ask('execute')"):
        plan = agent.think(int).text(script(f"{effect}; fail(429, 'Later')"))
        assert not plan.tool("send", "", lambda: "Sent").record().error.retryable
    assert len(journal.prompts()) == 2


@posix_only
def test_an_edit_in_its_copy_has_had_none(open_scripted, tmp_path, temporary):
    (tmp_path / "shop").mkdir()
    source = "again = shell('ls'); shell('touch made'); answer(1) if again else fail(429, 'Later')"
    plan = open_scripted(permissions="all", sandbox=False).think(int).edit("shop")
    assert plan.text(script(source)).run().files == ["made"]


def test_a_turn_that_always_fails_half_way_is_not_sent_for_ever(agent, journal):
    run = agent.think(int).text(script("think('Hm'); fail(429, 'Try again in 1ms')")).record()
    assert run.error.status == 429 and len(journal.prompts()) == 4


@pytest.mark.parametrize("is_model", [True, False])
def test_a_wait_can_be_cancelled(create, server, open_scripted, caplog, is_model):
    server.otherwise = Status(429, headers={"Retry-After": 3000})
    agent = (create if is_model else open_scripted)(max_wait=3600)
    stream = agent.think(int).text(script("fail(429, 'Try again in 50m')")).stream()
    threading.Thread(target=lambda: (eventually(lambda: caplog.text), stream.cancel())).start()
    run = stream.record()
    assert isinstance(run.error, thinkwell.CancelledError) and "Trying again in" in caplog.text


@pytest.mark.parametrize("bad", [{"max_wait": -1}, {"requests_per_minute": 0}, {"max_wait": "1h"}])
def test_misuse_names_the_keyword(create, bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be a number"):
        create(**bad)
