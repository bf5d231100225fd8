"""`log=`"""

import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.host import eventually, posix_only, run_python, script, slow_under_wine

import thinkwell
from thinkwell import testing


def lines(path="runs.jsonl"):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def test_plans_sessions_calls_and_cache_hits_are_logged(create, server):
    server.play("1", "2", "Three", "Four", "Five", "nonsense")
    agent = create(log="runs.jsonl", cache="answers.db")
    plan = agent.think(int).text("One")
    recorded = plan.record()
    assert plan.run() == plan.stream().result() == 1
    agent.create_session(system_prompt="Be brief.").think(int).run()
    agent.run("3"), agent.run_direct("4"), agent.stream("5").result()
    with pytest.raises(thinkwell.ResultError):
        agent.think(int).run(retries=0)
    logged = lines()
    assert [line["value"] for line in logged] == [1, 1, 1, 2, "Three", "Four", "Five", None]
    assert [line["cached"] for line in logged] == [False, True, True, *[False] * 5]
    assert {line["format"] for line in logged} == {1}
    assert logged[0].keys() == recorded.to_dict().keys()
    assert (logged[0]["usage"]["total_tokens"], logged[1]["usage"]["total_tokens"]) == (120, None)
    assert (logged[3]["instructions"], logged[7]["error"]["type"]) == ("Be brief.", "ResultError")
    assert os.name == "nt" or stat.S_IMODE(os.stat("runs.jsonl").st_mode) == 0o600


def test_runs_that_are_cancelled_dropped_or_refused_are_logged(open_scripted):
    runs = []
    agent = open_scripted(log=runs.append)
    hanging = agent.think(int).text(script("hang()"))
    hanging.stream().cancel()
    hanging.stream()
    with pytest.raises(thinkwell.BudgetError):
        hanging.run(budget=thinkwell.Budget(tokens=0))
    kept = hanging.stream()
    agent.close()
    eventually(lambda: len(runs) == 4)
    names = sorted(type(run.error).__name__ for run in runs)
    assert names == ["BudgetError", *["CancelledError"] * 3] and kept.record().error


WRITER = """
import sys, thinkwell
from thinkwell import testing
with testing.fake(otherwise=lambda prompt: prompt.split()[0]):
    agent = thinkwell.open("claude", log="runs.jsonl")
    items = [f"{sys.argv[1]}-{n} " + "é" * 70_000 for n in range(40)]
    agent.map(agent.think(str).text, items, workers=8)
"""


def test_threads_and_processes_share_a_file():
    with ThreadPoolExecutor() as pool:
        ran = list(pool.map(lambda name: run_python("-c", WRITER, name), "abc"))
    assert [each.stderr for each in ran] == [""] * 3
    expected = [f"{name}-{n}" for name in "abc" for n in range(40)]
    assert sorted(line["value"] for line in lines()) == sorted(expected)


def test_a_half_written_line_does_not_spoil_the_next():
    Path("runs.jsonl").write_text('{"format": 1, "prom')
    with testing.fake("a\u2028b\x85"):
        thinkwell.open("claude", log="runs.jsonl").think(str).run()
    _, line = Path("runs.jsonl").read_text("utf-8").splitlines()
    assert json.loads(line)["value"] == "a\u2028b\x85"


def test_the_file_stays_put_when_the_folder_changes_and_can_be_rotated(tmp_path, monkeypatch):
    with testing.fake(1, 2):
        plan = thinkwell.open("claude", log="runs.jsonl").think(int)
        plan.run()
        os.rename("runs.jsonl", "old.jsonl")
        monkeypatch.chdir("home")
        plan.run()
    assert [line["value"] for line in lines(tmp_path / "runs.jsonl")] == [2]


def test_a_lock_that_is_never_released_holds_up_no_answer():
    fcntl = pytest.importorskip("fcntl")
    with open("runs.jsonl", "w") as held, testing.fake(7):
        fcntl.flock(held, fcntl.LOCK_EX)
        assert thinkwell.open("claude", log="runs.jsonl").think(int).run() == lines()[0]["value"]


@pytest.mark.parametrize("log", [pytest.param("/dev/full", marks=posix_only), lambda run: 1 / 0])
def test_a_failed_write_warns_and_loses_no_answer(log, caplog):
    with testing.fake(7):
        assert thinkwell.open("claude", log=log).think(int).run() == 7
    assert "A run was not logged" in caplog.text


@pytest.mark.parametrize(
    ("log", "error"), [("missing/runs.jsonl", ValueError), ("home", ValueError), (True, TypeError)]
)
def test_a_log_that_cannot_work_is_refused_at_once(log, error, open_scripted, journal):
    with pytest.raises(error, match="log"):
        open_scripted(log=log)
    assert not journal.pids()


MEASURE = """
import gc, tracemalloc, thinkwell
from thinkwell import testing

def memory_after(count):
    for _ in range(count):
        plan.run()
        fake.prompts.clear(), fake.instructions.clear()
    gc.collect()
    return tracemalloc.get_traced_memory()[0]

with testing.fake(otherwise=lambda prompt: 1) as fake:
    plan = thinkwell.open("claude", log="runs.jsonl").think(int)
    memory_after(100)
    tracemalloc.start()
    print(memory_after(9_900))
"""


@slow_under_wine
def test_memory_stays_flat_over_ten_thousand_plans():
    assert int(run_python("-c", MEASURE).stdout) < 10_000 * 20  # Less than one small object each.
    assert len(lines()) == 10_000
