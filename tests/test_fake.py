"""`thinkwell.testing`"""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

import thinkwell
from thinkwell import open as open_agent
from thinkwell import testing


@dataclass
class Report:
    result: date


def test_it_stands_in_for_any_agent_on_any_thread(monkeypatch):
    monkeypatch.setenv("THINKWELL_AGENT_CMD", "no-such-program")
    day = date(2030, 1, 2)
    with testing.fake({"result": "2030-01-02"}, Report(day), None) as fake:
        with ThreadPoolExecutor() as pool:
            agent = pool.submit(open_agent, "claude").result()
        plan = agent.think(Report).text("When?")
        assert plan.run() == agent.create_session().think(Report).run() == Report(day)
        assert open_agent().think(int | None).run() is None
    assert fake.prompts[0] == plan.render() and len(fake.prompts) == 3
    with pytest.raises(thinkwell.AgentError, match="no-such-program"):
        open_agent("claude")


def test_tool_calls_and_events():
    steps = testing.say("Hm"), testing.call("year", day=date(2030, 1, 2)), testing.call("year"), 1
    with testing.fake(*steps) as fake, open_agent() as agent:

        def year(day: date):
            return day.year

        stream = agent.think(int).tool(year).stream()
        assert [event.type for event in stream][:4] == [
            "message",
            "tool_start",
            "tool_update",
            "tool_done",
        ]
    assert fake.tool_results[0] == "2030" and "'day' is a required" in fake.tool_results[1]


def test_answers_are_really_checked():
    with testing.fake("a", 1, "b", "c") as fake, open_agent() as agent:
        assert agent.think(int).run() == 1
        with pytest.raises(thinkwell.ResultError):
            agent.think(int).run(retries=0)
        with pytest.raises(thinkwell.AgentError, match=r"(?s)run out.*'c' is not of type"):
            agent.think(int).run()
    assert len(fake.prompts) == 3


def test_failures():
    failure = thinkwell.AuthenticationError("No.")
    with testing.fake(failure, thinkwell.AgentTimeoutError), open_agent() as agent:
        with pytest.raises(thinkwell.AuthenticationError) as raised:
            agent.think(int).run()
        assert raised.value is failure
        with pytest.raises(TimeoutError):
            agent.think(int).run()


def test_otherwise_and_nesting():
    with testing.fake(otherwise=lambda prompt: prompt[0]):
        with testing.fake("inner"):
            assert open_agent().think(str).run() == "inner"
        assert [open_agent().think(str).text(each).run() for each in "ab"] == ["a", "b"]


def test_a_kept_agent_plays_the_block_in_force():
    with testing.fake(otherwise=lambda prompt: True):
        agent = thinkwell.open("claude")
    with testing.fake(False) as fake:
        assert agent.create_session(system_prompt="Be Zeno.").think(bool).run() is False
    assert fake.instructions == ["Be Zeno."]
    with pytest.raises(thinkwell.AgentError, match="block has ended"):
        agent.think(bool).run()


def test_an_answer_may_have_fields_that_it_works_out():
    @dataclasses.dataclass
    class Price:
        net: Decimal
        gross: int = dataclasses.field(init=False, default=3)

    price = Price(Decimal("0.123456789012345678901"))
    with testing.fake(price):
        assert thinkwell.open("claude").think(Price).run() == price


def test_steps_that_were_never_played_are_listed():
    with testing.fake(1, testing.call("refund", order=7), 2) as fake:
        assert thinkwell.open("claude").think(int).run() == 1
    assert repr(fake.unplayed) == "[call('refund', order=7), 2]"
