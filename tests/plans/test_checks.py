"""The user's own tests of an answer."""

import threading
import time
from datetime import date

import numpy
import pytest
from support.host import script

import thinkwell
from thinkwell import ResultError, testing

CACHE = "answers.db"


def raising(error):
    def check(value):
        if value == 1:
            raise error
        return True

    return check


def is_even(number):
    return number % 2 == 0


@pytest.mark.parametrize(
    ("check", "message", "told"),
    [
        (is_even, "Make it even.", "Make it even."),
        (is_even, None, "It did not pass the check is_even."),
        (lambda n: numpy.int64(n) > 1, None, "It did not pass a check."),
        (raising(ValueError("Too low.")), "Unused.", "Too low."),
        (raising(AssertionError("Too low.")), None, "Too low."),
        (raising(AssertionError()), "Go higher.", "Go higher."),
    ],
)
def test_a_rejection_goes_back_and_uses_a_retry(agent, journal, check, message, told):
    plan = agent.think(int).text(script("answer(1); answer(2)")).check(check, message)
    assert plan.run() == 2 and told in journal.tool_results()[0]
    with pytest.raises(ResultError) as raised:
        plan.run(retries=0)
    assert (raised.value.value, raised.value.problems) == (1, [told])


def test_checks_get_the_typed_value_in_order_on_the_waiting_thread(agent):
    seen = []

    def noting(name, verdict):
        return lambda day: seen.append((name, day, threading.current_thread())) or verdict(day)

    source = "answer('soon'); answer('2030-01-01'); next_prompt(); say('\"2030-01-02\"')"
    plan = agent.create_session().think(date).text(script(source))
    plan = plan.check(noting("a", lambda day: day.day > 1)).check(noting("b", lambda day: None))
    assert plan.run(retries=3) == date(2030, 1, 2)
    assert [(name, day.day) for name, day, _ in seen] == [("a", 1), ("a", 2), ("b", 2)]
    assert {thread for *_, thread in seen} == {threading.current_thread()}


@pytest.mark.parametrize("error", [KeyError("mine"), TypeError("mine"), ZeroDivisionError()])
def test_any_other_exception_reaches_the_caller(agent, error):
    with pytest.raises(type(error)) as raised:
        agent.think(int).text(script("answer(1); answer(2)")).check(raising(error)).run()
    assert raised.value is error


async def later(value):
    return False


@pytest.mark.parametrize("check", [lambda n: "Too low.", lambda n: 1, lambda n: [], later])
def test_any_other_return_is_misuse(check):
    with testing.fake(1), pytest.raises(TypeError, match="True, False or None"):
        thinkwell.open("claude").think(int).check(check).run()


def test_what_is_no_function_is_refused(agent):
    with pytest.raises(TypeError, match="takes a function"):
        agent.think(int).check(True)


def test_a_models_reply_is_checked(create, api, server):
    server.play('{"result": 1}', '{"result": 2}')
    assert create(api).think(int).check(is_even, "Make it even.").run() == 2
    assert "Make it even." in server.requests[1].text


def test_a_slow_check_keeps_the_request_alive(agent, journal):
    plan = agent.create_session().think(int).text(script("answer(1)"))
    assert plan.check(lambda n: time.sleep(2.5)).run() == 1
    assert ": working" in journal.values("event_stream")[0]


def test_a_cached_answer_is_checked_too(open_scripted, journal):
    source = script("'invalid' in answer(1) and answer(2)")
    plan = open_scripted(cache=CACHE).think(int).text(source)
    assert plan.run() == plan.check(bool).stream().result() == 1
    replay = open_scripted(cache=CACHE, cache_mode="replay").think(int).text(source)
    with pytest.raises(thinkwell.CacheError, match=r"now rejects.*is_even"):
        replay.check(is_even).run()
    with pytest.raises(KeyError):
        plan.check(raising(KeyError())).run()
    assert len(journal.prompts()) == 1
    assert plan.check(is_even).run() == replay.check(is_even).run() == 2


def test_a_batch_checks_cached_answers_in_parallel_and_each_by_its_own_check(open_scripted):
    agent, progress = open_scripted(cache=CACHE), []
    plan = agent.think(int).text(script("sleep(0.2); 'invalid' in answer(1) and answer(2)"))
    assert agent.map(plan.check, [bool, is_even], workers=2) == [1, 2]
    assert agent.map(plan.text, ["a", "b"]) == [1, 1]
    together = threading.Barrier(2, timeout=10)
    checked = plan.check(lambda n: together.wait() is not None)
    assert agent.map(checked.text, ["a", "b"], workers=2, progress=progress.append) == [1, 1]
    assert progress[-1].cached == 2
