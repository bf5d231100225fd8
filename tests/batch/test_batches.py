"""`agent.map`"""

import contextvars
import functools
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import dataclass

import pandas
import pytest
from support.host import agent_command, eventually, posix_only, run_python, script
from support.model_server import Status

import thinkwell
from thinkwell import BatchError, testing


def scripts(agent, result_type=int):
    return lambda source: agent.think(result_type).text(script(source))


def test_answers_come_in_order_and_pandas_takes_them(agent):
    @dataclass
    class Row:
        number: int

    sources = [f"sleep({(5 - n) / 20}); answer({{'number': {n}}})" for n in range(6)]
    results = agent.map(scripts(agent, Row), sources, workers=6)
    assert pandas.DataFrame(results)["number"].tolist() == list(range(6)) and not results.errors
    assert agent.map(scripts(agent), []) == []


def test_what_runs_where_and_when(agent):
    variable, callers, finished = contextvars.ContextVar("variable"), set(), []
    together = threading.Barrier(3)

    def items():
        for number in range(9):
            assert number - len(finished) < 3
            callers.add(threading.current_thread())
            yield number

    def tool():
        together.wait(30)
        return variable.get()

    def make_plan(number):
        callers.add(threading.current_thread())
        variable.set(number)
        return scripts(agent)("answer(int(call('tool')))").tool(tool)

    def progress(report):
        callers.add(threading.current_thread())
        finished.append(report)

    assert agent.map(make_plan, items(), workers=3, progress=progress) == list(range(9))
    assert callers == {threading.current_thread()}
    assert [(each.done, each.total) for each in finished] == [(n + 1, None) for n in range(9)]


def test_keep_goes_on_past_failures(agent):
    paid = "update('usage_update', cost={'amount': 0.25, 'currency': 'USD'}); answer(1)"
    sources, reports = [paid, "answer('x')", None, "hang()", paid], []
    options = {"errors": "keep", "retries": 0, "timeout": 2, "progress": reports.append}
    results = agent.map(scripts(agent), sources, **options)
    assert results == [1, None, None, None, 1]
    assert [(index, type(error)) for index, error in results.errors.items()] == [
        (1, thinkwell.ResultError),
        (2, TypeError),
        (3, thinkwell.AgentTimeoutError),
    ]
    last = reports[-1]
    assert (last.done, last.failed, last.total, last.seconds_left, last.cost) == (5, 3, 5, 0, 0.5)
    assert str(last).startswith("5/5 done, 3 failed, ") and str(last).endswith("$0.50")


def test_raise_cancels_the_work_in_flight(agent, journal):
    sources = ["answer(0)", "meet(2); hang()", "meet(2); fail(1, 'Oops')", "answer(3)"]
    with pytest.raises(BatchError, match=r'(?s)item 2.*Oops.*errors="keep"') as raised:
        agent.map(scripts(agent), sources, workers=2)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.index, error.results) == (2, [0, None, None])
    assert isinstance(error.results.errors[1], thinkwell.CancelledError)
    assert isinstance(raised.value.__cause__, thinkwell.AgentError)
    eventually(lambda: len(journal.params("session/close")) == 3)


@posix_only
def test_ctrl_c_keeps_the_results(agent, journal):
    def interrupt():
        eventually(lambda: len(journal.prompts()) == 3)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as raised:
        agent.map(scripts(agent), ["answer(0)", "sleep(600)", "hang()", ""], workers=2)
    assert raised.value.results == [0, None, None]
    assert agent.map(scripts(agent), ["answer(1)"]) == [1]


def test_an_exit_in_a_tool_reaches_the_caller(agent):
    plan = scripts(agent)("call('leave')").tool("leave", "", lambda: sys.exit(3))
    with pytest.raises(SystemExit):
        agent.map(lambda _: plan, [1], errors="keep")


def test_a_failing_source_loses_no_work(agent):
    with pytest.raises(BatchError, match="ZeroDivisionError") as raised:
        agent.map(scripts(agent), (f"answer({6 // n})" for n in (3, 2, 0)), errors="keep")
    assert (raised.value.index, raised.value.results) == (2, [2, 3])


def test_a_missing_login_stops_the_batch_either_way(open_scripted, journal):
    agent = open_scripted({"new_error": {"code": -32000, "message": "Auth required"}})
    with pytest.raises(BatchError, match="not signed in"):
        agent.map(scripts(agent), [""] * 100, errors="keep")
    assert len(journal.params("session/new")) <= 4


def test_a_bad_type_stops_the_batch_only_if_no_plan_has_worked(agent):
    def make_plan(result_type):
        return scripts(agent, result_type)("answer(1)")

    assert agent.map(make_plan, [int, bytes, int], errors="keep") == [1, None, 1]
    with pytest.raises(BatchError, match="SchemaError"):
        agent.map(make_plan, [bytes, bytes], errors="keep")


def test_a_rate_limit_beyond_the_timeout_stops_the_batch(create, server):
    agent, server.otherwise = create(), Status(429, headers={"Retry-After": 30})
    with pytest.raises(BatchError, match="a wait of 30 s"):
        agent.map(agent.think(int).text, ["x"] * 100, errors="keep", timeout=20)
    assert len(server.requests) <= 4


def test_a_crash_fails_only_the_items_in_flight(open_scripted):
    agent = open_scripted(share_process=True)
    sources = ["answer(0)", "meet(2); hang()", "meet(2); os._exit(1)", "answer(3)", "answer(4)"]
    results = agent.map(scripts(agent), sources, workers=2, errors="keep")
    assert results == [0, None, None, 3, 4]


def test_a_rate_limit_is_a_queue_and_an_oversized_item_fails_alone(create, server):
    agent = create(context_window=1000)
    limited = Status(429, headers={"retry-after-ms": 5})
    slots = threading.Semaphore(2)

    def reply(seen):
        if not slots.acquire(blocking=False):
            return limited
        threading.Timer(0.004, slots.release).start()
        return "1"

    server.otherwise = reply
    results = agent.map(agent.think(int).text, ["x" * 9000, *"x" * 60], workers=8, errors="keep")
    assert list(results.errors) == [0] and len(server.requests) > 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"items": "abc"}, "its letters"),
        ({"items": pandas.DataFrame({"a": [1]})}, "its columns"),
        ({"make_plan": str}, "must return a plan"),
        ({"make_plan": []}, "takes a function"),
        ({"workers": 0}, "workers must be"),
        ({"errors": "ignore"}, "'raise', 'keep'"),
        ({"progress": "yes"}, "progress must be"),
        ({"thinking": "lots"}, "effort must be"),
        ({"timout": 1}, "does not take 'timout'"),
    ],
)
def test_misuse_names_the_cure(arguments, message):
    with testing.fake(), pytest.raises((TypeError, ValueError), match=message):
        agent = thinkwell.open("claude")
        agent.map(**{"make_plan": agent.think(int).text, "items": ["a"], **arguments})


def test_a_sessions_plans_are_refused(agent):
    with pytest.raises(ValueError, match="one turn at a time"):
        agent.map(agent.create_session().think(int).text, ["a"])


@posix_only
def test_progress_shows_in_a_terminal_and_not_in_a_pipe():
    source = f"""
import thinkwell
agent = thinkwell.open(cmd={agent_command()})
agent.map(agent.think(int).text, ["<script>answer(1)</script>"] * 3)
"""
    assert run_python("-c", source).stderr == ""
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-c", source], stderr=terminal, check=True)
    shown = os.read(screen, 65_536).decode()
    os.close(screen), os.close(terminal)
    assert f"\r[{'#' * 20}] 3/3 done, " in shown and shown.count("\n") == 1


@pytest.mark.parametrize("failure", ["answer", "make_plan"])
def test_kept_failures_do_not_keep_their_prompts(failure):
    def make_plan(number):
        text = f"{number:>200000}"
        if failure == "make_plan":
            raise LookupError(number)
        return agent.think(int).text(text)

    with testing.fake(otherwise=lambda prompt: "No number") as fake, thinkwell.open() as agent:
        agent.map(make_plan, range(5), errors="keep", retries=0)
        tracemalloc.start()
        results = agent.map(make_plan, range(100), errors="keep", retries=0)
        fake.prompts.clear(), gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert len(results.errors) == 100 and held < 3_000_000


@pytest.mark.parametrize("place", ["items", "make_plan"])
@posix_only
def test_a_task_queues_time_limit_is_no_items_failure(place):
    class SoftTimeLimitError(Exception):
        pass

    def raise_it(*_):
        raise SoftTimeLimitError

    def reaching(here, item):
        if here == place and item == "b":
            signal.raise_signal(signal.SIGUSR1)
        return item

    previous = signal.signal(signal.SIGUSR1, functools.partial(raise_it, place))
    with testing.fake(otherwise=lambda prompt: 1), thinkwell.open() as agent:
        items = (reaching("items", item) for item in "abc")
        with pytest.raises(SoftTimeLimitError):
            agent.map(
                lambda item: agent.think(int).text(reaching("make_plan", item)),
                items,
                errors="keep",
            )
    signal.signal(signal.SIGUSR1, previous)


def test_freeing_a_failure_does_not_end_the_generator_that_it_came_from():
    def items():
        try:
            int("bad")
        except ValueError as error:
            yield error
        yield from "ab"

    def make_plan(item):
        if isinstance(item, Exception):
            raise item
        return agent.think(int).text(item)

    with testing.fake(1, 1), thinkwell.open() as agent:
        assert agent.map(make_plan, items(), errors="keep") == [None, 1, 1]


def test_another_agents_plans_run_there_with_one_warning(agent, create, server, caplog):
    server.otherwise = "7"
    assert agent.map(create().think(int).quote, [*"abc"]) == [7, 7, 7]
    assert caplog.text.count("plan.on(agent)") == 1
