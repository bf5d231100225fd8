"""Streams, usage, and the ways to cancel a turn."""

import dataclasses
import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from support.host import agent_command, eventually, is_running, posix_only, script

import thinkwell
from thinkwell import Usage

BUSY = """
    think("Hm")
    say("Hi")
    update("plan", entries=[{"content": "Look", "status": "pending", "priority": "high"}])
    update("tool_call", toolCallId="t", title="Read", kind="read", rawInput={"path": "a"})
    text = {"type": "content", "content": {"type": "text", "text": "abc"}}
    update("tool_call_update", toolCallId="t", status="in_progress", content=[text])
    update("something_new")
    update("tool_call_update", toolCallId="t", status="completed")
    answer(1)
"""


def stream(agent, source, **options):
    return agent.think(int).text(script(source)).stream(**options)


def test_the_six_events(agent, tmp_path):
    events = list(stream(agent, BUSY))
    entry = {"content": "Look", "status": "pending", "priority": "high"}
    call = {"id": "t", "paths": (str(tmp_path / "a"),)}
    assert [dataclasses.asdict(event) for event in events] == [
        {"type": "thought", "text": "Hm"},
        {"type": "message", "text": "Hi"},
        {"type": "plan", "entries": (entry,)},
        {"type": "tool_start", "title": "Read", "kind": "read", "input": {"path": "a"}, **call},
        {"type": "tool_update", "status": "in_progress", "content": "abc", **call},
        {"type": "tool_done", "id": "t", "status": "completed"},
    ]
    with pytest.raises(dataclasses.FrozenInstanceError):
        events[0].text = ""


def test_iterating_and_the_result_in_any_order(agent):
    first = stream(agent, BUSY)
    assert (first.result(), len(list(first)), first.result()) == (1, 6, 1)
    second = stream(agent, BUSY)
    assert (next(second).type, second.result(), len(list(second))) == ("thought", 1, 5)


def test_the_prompt_is_sent_at_once_and_a_tool_waits_for_a_reader(agent, journal):
    runs = []
    plan = agent.think(int).text(script("note(reached=1); answer(int(call('it')))"))
    running = plan.tool("it", "", lambda: runs.append(1) or 7).stream()
    eventually(lambda: journal.values("reached"))
    assert not runs and "running" in repr(running)
    assert running.result() == 7


def test_an_update_just_before_the_end_is_not_lost(agent):
    assert len(list(stream(agent, "say('x', times=20_000); answer(1)"))) == 20_000


def test_a_failure_ends_the_iteration_loudly(agent):
    failing = stream(agent, "say('a'); fail(-32603, 'Internal error', {'details': 'disk full'})")
    assert next(failing).text == "a"
    with pytest.raises(thinkwell.AgentError, match="disk full"):
        next(failing)


def test_leaving_or_dropping_a_stream_cancels_it(agent, journal):
    with stream(agent, "hang()") as left:
        pass
    assert list(left) == []
    with pytest.raises(thinkwell.CancelledError):
        left.result()
    stream(agent, "hang()")
    eventually(lambda: len(journal.params("session/cancel")) == 2)
    eventually(lambda: len(journal.params("session/close")) == 2)


def test_cancel_from_another_thread_although_the_agent_ignores_it(agent):
    deaf = stream(agent, "sleep(600)")
    threading.Timer(0.1, deaf.cancel).start()
    with pytest.raises(thinkwell.CancelledError):
        deaf.result()
    assert stream(agent, "answer(1)").result() == 1


@pytest.mark.parametrize(
    "source", ["sleep(600)", "while not self.cancelled.is_set(): say('x', 99)"]
)
def test_timeout(agent, source):
    with pytest.raises(TimeoutError, match=r"0.2 s") as raised:
        agent.think(int).text(script(source)).run(timeout=0.2)
    assert isinstance(raised.value, thinkwell.AgentTimeoutError)
    assert stream(agent, "answer(1)").result() == 1


def test_an_answer_that_came_in_time_survives_a_late_reader(agent):
    early = stream(agent, "say('x'); answer(1)", timeout=1)
    time.sleep(1.1)
    assert early.result() == 1


@pytest.mark.parametrize(
    "reaches", [pytest.param("the process", marks=posix_only), "another thread"]
)
def test_ctrl_c(agent, journal, reaches):
    send = signal.raise_signal if reaches == "another thread" else partial(os.kill, os.getpid())
    threading.Thread(target=lambda: eventually(journal.prompts) and send(signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        agent.think(int).text(script("sleep(600)")).run()
    assert stream(agent, "answer(1)").result() == 1


def test_usage(agent):
    assert agent.usage == Usage(None, None, None, None, None)
    stream(agent, "answer(1); end(usage={'inputTokens': 0, 'outputTokens': 0})").result()
    assert agent.usage == Usage()
    session = agent.create_session()
    for so_far in (0.25, 0.75):
        turn = stream(
            session,
            f"""
            answer(1)
            update("usage_update", cost={{"amount": {so_far}, "currency": "USD"}})
            end(usage={{"inputTokens": 6, "cachedReadTokens": 4, "outputTokens": 2}})
            """,
        )
        turn.result()
    assert turn.usage == Usage(10, 4, 2, 12, 0.5)
    assert agent.usage == Usage(20, 8, 4, 24, 0.75)


def test_a_failed_stream_does_not_keep_its_agent(journal):
    def fail():
        stream = (
            thinkwell.open(cmd=agent_command()).think(int).text(script("fail(1, 'No')")).stream()
        )
        with pytest.raises(thinkwell.AgentError):
            stream.result()

    fail()
    eventually(lambda: gc.collect() is None or not is_running(journal.pids()[0]))


def test_a_second_reader_is_not_held_up_by_a_slow_tool(agent):
    entered, release = threading.Event(), threading.Event()

    def slow():
        entered.set()
        release.wait()

    source = """
        threading.Thread(target=call, args=['slow']).start()
        while not os.path.exists('entered'): sleep(0.01)
        say('Meanwhile')
        hang()
    """
    stream = agent.think(int).tool(slow).text(script(source)).stream()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stream.result)
        try:
            assert entered.wait(10)
            Path("entered").touch()
            assert pool.submit(next, stream).result(10).text == "Meanwhile"
            second = pool.submit(next, stream)
            agent.close()
            assert isinstance(second.exception(10), thinkwell.CancelledError)
            assert not first.done()
        finally:
            release.set()
    assert isinstance(first.exception(), thinkwell.CancelledError)


def test_closing_the_agent_ends_a_stream_that_has_many_events_waiting(agent):
    stream = agent.think(int).text(script("say('a', 5000); hang()")).stream()
    next(stream)
    agent.close()
    with pytest.raises(thinkwell.CancelledError):
        next(stream)


def test_the_debug_log_tells_the_whole_turn(agent, caplog):
    caplog.set_level("DEBUG", "thinkwell")
    source = """
        say('Hm'); ask('execute', 'make'); call('one'); answer('x'); answer(1)
        end(usage={'inputTokens': 7, 'outputTokens': 3})
    """
    agent.create_session().think(int).tool("one", "", lambda: 1).text(script(source)).run()
    told = [line[6:].partition("(")[0] for line in caplog.messages if line.startswith("turn: ")]
    assert told == ["Prompt", "Message", "Denial", "ToolRun", "Rejection", "Usage", "Outcome"]
