"""A cache of format 1 is read as it is, and comes to format 2 when it is first written to."""

import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.folders import write_files
from support.host import agent_command
from support.stored import CODING_AGENT, cached_plans, coding_plans, edit_plan

import thinkwell

CACHE = "answers.db"
WRITER = """
import sys, thinkwell
with thinkwell.open("openai-compatible:m", base_url=sys.argv[1], cache="answers.db") as agent:
    assert agent.think(int).text(sys.argv[2]).run() == 1
"""


@pytest.fixture(params=["2576afb", "cec5ebb"])
def release(request, isolated):
    shutil.copy(Path(__file__).with_name(request.param) / CACHE, CACHE)
    return request.param


def query(statement):
    with closing(sqlite3.connect(CACHE, timeout=30)) as database, database:
        return database.execute(statement).fetchall()


def rows():
    return set(query("SELECT key, answer, saved FROM answers"))


def start_writer(server, prompt):
    return subprocess.Popen([sys.executable, "-c", WRITER, f"{server.url}/v1", prompt])


def test_an_old_answer_may_be_a_guess_so_it_is_kept_but_served_only_on_request(
    release, create, server, caplog
):
    before, spent = Path(CACHE).read_bytes(), thinkwell.Budget(tokens=1)
    server.otherwise = "1"
    create(budget=spent).think(int).record()  # With a budget that is used up, a miss sends nothing.
    agent = create(cache=CACHE, instructions="Be exact.", budget=spent, base_url=None)
    plans = [plan for plan, _, _ in cached_plans(agent).values()]
    stored = [plan for plan in plans if plan.record(cache_mode="resume").cached]
    assert stored
    assert all("earlier release" in plan.record(cache_mode="recheck").stale for plan in stored)
    assert caplog.text.count('cache_mode="resume"') == 1
    assert Path(CACHE).read_bytes() == before


@pytest.mark.parametrize("release", ["cec5ebb"], indirect=True)
def test_an_old_edit_is_served_and_an_answer_that_may_have_read_is_not(
    release, temporary, monkeypatch
):
    write_files("bin", {CODING_AGENT: f"#!/bin/sh\nexec {shlex.join(agent_command())}\n"})
    Path("bin", CODING_AGENT).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    with thinkwell.open(cmd=CODING_AGENT, cache=CACHE) as agent:
        plan, _ = next(iter(coding_plans(agent)))
        assert "earlier release" in plan.record(cache_mode="recheck").stale
    with thinkwell.open(cmd=CODING_AGENT, cache=CACHE, permissions="all") as agent:
        assert edit_plan(agent).record().cached


def test_processes_migrate_it_together(release, server):
    server.otherwise, stored = "1", rows()
    writers = [start_writer(server, str(number)) for number in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert stored < rows() and len(rows()) == len(stored) + 4
    assert query("PRAGMA user_version") == [(2,)]


def test_a_migration_that_is_killed_loses_nothing(release, server):
    query(
        """WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
        INSERT INTO answers SELECT i, printf('"%.300c"', 'x'), 'long ago' FROM n"""
    )
    server.otherwise, stored, size = "1", rows(), Path(CACHE).stat().st_size
    with start_writer(server, "Killed") as writer:
        while Path(CACHE).stat().st_size == size and writer.poll() is None:
            pass
        writer.kill()
    assert Path(f"{CACHE}-journal").exists()
    thinkwell.open("claude", cache=CACHE, cache_mode="replay").close()
    assert rows() == stored and query("PRAGMA user_version") == [(1,)]
    assert start_writer(server, "Next").wait() == 0
    assert stored < rows() and query("PRAGMA user_version") == [(2,)]
