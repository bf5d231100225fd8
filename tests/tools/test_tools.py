"""Lending functions to the agent."""

import asyncio
import contextvars
import functools
import json
import sqlite3
import time
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

import numpy
import pytest
from support.host import eventually, script

import thinkwell

if TYPE_CHECKING:
    from fractions import Fraction


class Colour(Enum):
    RED = "red"


@dataclass
class Point:
    x: int
    y: int = 0


class Query(TypedDict):
    day: date


def relay(agent, call):
    """A plan whose answer is what the agent reads from this call."""
    return agent.think(str).text(script(f"answer({call})"))


def test_a_function_gives_its_name_description_and_input(agent, journal):
    def move(start: Point, /, colour: Annotated[Colour, "Ink"], *, times=1) -> "Fraction":
        """Draw a line."""
        return repr((start, colour, times))

    plan = relay(agent, "note(tools=self.tools) or call('move', start={'x': 1}, colour='red')")
    assert plan.tool(move).run() == "(Point(x=1, y=0), <Colour.RED: 'red'>, 1)"
    [[tool, *_]] = journal.values("tools")
    assert (tool["name"], tool["description"]) == ("move", "Draw a line.")
    assert tool["inputSchema"]["required"] == ["start", "colour"]
    assert tool["inputSchema"]["properties"]["colour"]["description"] == "Ink"
    assert "- move: Draw a line." in plan.tool(move).render()


@pytest.mark.parametrize("method", ["tool", "define_tool"])
@pytest.mark.parametrize(
    ("form", "arguments", "expected"),
    [
        ([lambda: "none"], "", "none"),
        ([lambda a, **rest: [a, rest]], "a=1, b=2", '[1, {"b": 2}]'),
        ([functools.partial(lambda a, b: a - b, b=1)], "a=3", "2"),
        ([Query, lambda query: query["day"].year], "day='2030-01-02'", "2030"),
        ([list[int], sum], "input=[1, 2]", "3"),
        ([Point, Point, lambda point: Point(point.y, point.x)], "x=1", '{"x": 0, "y": 1}'),
    ],
)
def test_every_form(agent, method, form, arguments, expected):
    plan = getattr(relay(agent, f"raw_call('it', dict({arguments}))"), method)("it", "Mine.", *form)
    assert plan.run() == expected
    assert ("Mine." in plan.render()) == (method == "tool")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (float("nan"), None),
        (numpy.int64(3), 3),
        (numpy.array([[1.5, numpy.inf]]), [[1.5, None]]),
        ([numpy.datetime64("2030-01-02", "ns")], ["2030-01-02T00:00:00.000000000"]),
        ([date(2030, 1, 2), datetime(2030, 1, 2, 3)], ["2030-01-02", "2030-01-02T03:00:00"]),
        ({Colour.RED: Decimal("1.10"), 2: Path("a")}, {"red": "1.10", "2": "a"}),
        ({10, 9, "a"}, [9, 10, "a"]),
        ((Point(1),), [{"x": 1, "y": 0}]),
    ],
)
def test_what_a_tool_may_return(agent, value, expected):
    assert json.loads(relay(agent, "call('it')").tool("it", "", lambda: value).run()) == expected


def test_what_it_may_not(agent):
    loop = []
    loop.append(loop)
    for value, message in [(object(), "object is not data"), (loop, "contains itself")]:
        with pytest.raises(TypeError, match=message):
            relay(agent, "call('it')").tool("it", "", lambda v=value: v).run()
    checked = relay(agent, "call('it', x=1)").tool("it", "", Point, Point, lambda _: {"x": "1"})
    assert "does not fit its output type" in checked.run(tool_errors="report")


def test_a_failure_goes_back_to_the_agent_and_into_the_log(agent, journal, caplog):
    def divide(by: int):
        return 1 / by

    calls = "call('divide', by=0) + call('divide', by='x') + call('missing')"
    told = relay(agent, calls).tool(divide).run(tool_errors="report")
    assert "ZeroDivisionError: division by zero" in told
    assert "$.by: 'x' is not of type" in told and "no tool 'missing'" in told
    assert journal.values("is_error")[:3] == [True] * 3
    assert "return 1 / by" in caplog.text


def test_tool_errors_can_be_raised(agent, journal):
    failure = LookupError("mine")

    def fail(number: int):
        raise failure

    plan = relay(agent, "call('fail', number='x') + call('fail', number=1) + str(hang())")
    with pytest.raises(LookupError) as raised:
        plan.tool(fail).run(tool_errors="raise")
    assert raised.value is failure
    eventually(lambda: journal.params("session/cancel"))


def test_tools_run_on_the_callers_thread_and_can_think(agent):
    user = contextvars.ContextVar("user")
    user.set("ada")
    database = sqlite3.connect(":memory:")

    def look():
        inner = agent.think(int).text(script("answer(5)")).run()
        return f"{user.get()} {database.execute('select ?', [inner]).fetchone()}"

    assert relay(agent, "call('look')").tool(look).run() == "ada (5,)"
    database.close()


def test_an_async_tool_with_and_without_a_running_loop(agent):
    user = contextvars.ContextVar("user")
    user.set("ada")

    async def fetch(fail: bool):
        await asyncio.sleep(0)
        return {}["x"] if fail else user.get()

    plan = relay(agent, "call('fetch', fail=False) + call('fetch', fail=True)").tool(fetch)

    async def main():
        return plan.run()

    assert plan.run() == asyncio.run(main()) == "adaKeyError: 'x'"


def test_a_slow_tool_is_kept_alive(agent, journal):
    calls = "raw_call('slow', {}, _meta={'progressToken': 7}) + call('slow')"
    assert relay(agent, calls).tool("slow", "", lambda: time.sleep(2.2) or "z").run() == "zz"
    with_token, without = journal.values("event_stream")
    assert '"progressToken":7' in with_token and without.startswith(": working")


def test_a_dropped_connection_harms_nothing(agent, journal):
    def slow():
        journal.note("began")
        eventually(lambda: journal.values("dropped"))

    source = """
        with post('tools/call', {'name': 'slow'}):
            wait_for('began')
        note(dropped=True); answer(1)
    """
    assert agent.think(int).text(script(source)).tool("slow", "", slow).run() == 1
    assert len(journal.values("began")) == 1


def test_a_call_behind_the_result_or_outside_its_turn_never_runs(open_scripted, journal):
    runs = []
    session = open_scripted().create_session()
    plan = session.think(int).text(
        script("answer(1); call('it'); end(); wait_for('ended'); call('it')")
    )
    assert plan.tool("it", "", lambda: runs.append(1)).run() == 1
    journal.note("ended")
    eventually(lambda: len(journal.tool_results()) == 3)
    assert journal.values("is_error") == [False, True, True] and not runs


def test_a_tool_cannot_read_its_own_stream(agent):
    stream = relay(agent, "call('peek')").tool("peek", "", lambda: stream.result()).stream()
    assert "cannot read the stream" in stream.result()


@pytest.mark.parametrize(
    ("form", "error", "message"),
    [
        ([lambda: 1], ValueError, "Name it yourself"),
        (["a b", "", print], ValueError, "cannot be a tool's name"),
        (["return_result", "", lambda: 1], ValueError, "taken"),
        (["first", "", lambda: 1], ValueError, "taken"),
        (["name", print], TypeError, "description"),
        (["name", "", complex, print], thinkwell.SchemaError, "complex"),
    ],
)
def test_a_bad_tool_is_refused_at_once(agent, form, error, message):
    with pytest.raises(error, match=message):
        agent.think(int).tool("first", "", lambda: 1).tool(*form)


def test_an_output_with_a_bounded_decimal_and_a_derived_field(agent):
    @dataclass
    class Price:
        net: Annotated[Decimal, thinkwell.Field(minimum=0)]
        gross: int = field(init=False, default=12)

    plan = agent.think(str).text(script("answer(call('price', input=1))"))
    plan = plan.tool("price", "", int, Price, lambda _: Price(Decimal("9.90")))
    assert plan.run(tool_errors="raise") == '{"net": "9.90", "gross": 12}'
