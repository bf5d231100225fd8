"""A cache file that someone else is using, and items that share an answer."""

import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest
from support.host import script

CACHE = "answers.db"


def count():
    with closing(sqlite3.connect(CACHE)) as database:
        return database.execute("SELECT count(*) FROM answers").fetchone()[0]


@contextmanager
def half_read():
    with closing(sqlite3.connect(CACHE)) as database:
        cursor = database.execute("SELECT * FROM answers")
        cursor.fetchone()
        yield
        cursor.close()


def answering(agent, number):
    return agent.think(int).text(script(f"answer({number})"))


@pytest.mark.parametrize("then", ["another answer", "close"])
def test_a_half_read_file_delays_no_answer_and_loses_none(open_scripted, journal, caplog, then):
    agent = open_scripted(cache=CACHE)
    agent.map(lambda number: answering(agent, number), [1, 2, 3])
    with half_read():
        assert [answering(agent, number).run(timeout=2) for number in (4, 5, 4)] == [4, 5, 4]
    assert (count(), len(journal.prompts())) == (3, 5)
    assert caplog.text.count("not cached yet") == 1
    agent.close() if then == "close" else answering(agent, 6).run()
    assert count() == (5 if then == "close" else 6)


def test_answers_that_never_reach_the_file_are_reported(open_scripted, caplog):
    agent = open_scripted(cache=CACHE)
    agent.map(lambda number: answering(agent, number), [1, 2, 3])
    with half_read():
        answering(agent, 4).run(timeout=1)
        agent.close()
    assert "Answers were not cached: 1 in all" in caplog.text


def test_sorted_duplicates_take_no_worker_and_count_as_cached(open_scripted, journal):
    agent, reports = open_scripted(cache=CACHE, share_process=True), []
    together = threading.Barrier(4)  # Only if all four different items run at once is it passed.
    plan = agent.think(int).tool("meet", "", lambda: together.wait(30))
    items = sorted([0, 1, 2, 3] * 20)
    results = agent.map(
        lambda number: plan.text(script(f"call('meet'); answer({number})")),
        items,
        progress=reports.append,
        cache_mode="resume",
    )
    assert results == items
    assert (reports[-1].done, reports[-1].cached, len(journal.prompts())) == (80, 76, 4)


def test_when_an_item_fails_its_next_duplicate_tries_with_time_of_its_own(open_scripted, journal):
    source = "os.path.exists('tried') or (open('tried', 'w').close(), hang()); answer(1)"
    agent = open_scripted(cache=CACHE, share_process=True, sandbox=False)
    results = agent.map(agent.think(int).text, [script(source)] * 4, errors="keep", timeout=2)
    assert results == [None, 1, 1, 1] and len(journal.prompts()) == 2
