"""The file of answers."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pytest
from support.host import PNG, agent_command, eventually, library_threads, script

import thinkwell
from thinkwell import CacheError, testing

CACHE = "answers.db"


def sql(statements, path=CACHE):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statements)


def rows():
    with closing(sqlite3.connect(CACHE, timeout=30)) as database:
        return database.execute("SELECT key, answer FROM answers").fetchall()


def test_a_hit_has_its_types_and_runs_nothing(open_scripted, journal):
    calls = []
    agent = open_scripted(cache=CACHE, cache_mode="resume")
    plan = agent.think(tuple[date, None]).tool("spy", "", lambda: calls.append(1))
    plan = plan.text(script("say('Hm'); call('spy'); answer(['2030-01-02', None])"))
    assert plan.run() == plan.run(timeout=5, retries=0) == (date(2030, 1, 2), None)
    stream = plan.stream()
    assert (list(stream), stream.result()[0].year, calls) == ([], 2030, [1])
    assert [json.loads(answer) for _, answer in rows()] == [["2030-01-02", None]]


def test_none_is_an_answer_and_failures_and_sessions_are_not(open_scripted, journal):
    agent = open_scripted(cache=CACHE)
    for _ in range(2):
        assert agent.think(None).text(script("answer(None)")).run() is None
        agent.create_session().think(int).text(script("answer(1)")).run()
        with pytest.raises(thinkwell.ResultError):
            agent.think(int).run(retries=0)
    assert len(journal.prompts()) == 5 and len(rows()) == 1


def test_a_type_that_changes_its_data_gets_the_same_again(open_scripted, journal):
    @dataclass
    class Order:
        authorization: str
        details: Any

        def __post_init__(self):
            self.details["price"] *= 100

    source = "answer({'authorization': 'approved', 'details': {'price': 5}})"
    plan = open_scripted(cache=CACHE).think(Order).text(script(source))
    assert (
        plan.run().details == plan.run().details == {"price": 500} and len(journal.prompts()) == 1
    )


def test_equal_items_in_flight_share_one_answer(open_scripted, journal):
    agent = open_scripted(cache=CACHE)
    results = agent.map(agent.think(list[str]).text, [script("sleep(0.2); answer([self.id])")] * 4)
    assert (
        results == [results[0]] * 4 and results[1] is not results[0] and len(journal.prompts()) == 1
    )


def test_equal_items_share_nothing_under_refresh(open_scripted, journal):
    plan = (agent := open_scripted(cache=CACHE)).think(int).text(script("answer(1)"))
    assert agent.map(lambda _: plan, range(5), cache_mode="refresh") == [1] * 5
    assert len(journal.prompts()) == 5


def test_refresh_asks_again_and_replaces(open_scripted):
    def ask(mode):
        agent = open_scripted(cache=CACHE, cache_mode=mode)
        return agent.think(int).text(script("answer(os.getpid())")).run()

    first, refreshed = ask("use"), ask("refresh")
    assert first != refreshed == ask("use") == ask("replay")


def write_skill(folder, notes):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "SKILL.md").write_text("---\nname: s\ndescription: d\n---\nBody")
    Path(folder, "notes.txt").write_bytes(notes)
    return folder


def test_everything_that_shapes_an_answer_is_in_the_key(open_scripted, journal, request):
    def base(agent, result_type=int):
        return agent.think(result_type).text(script("answer(1)"))

    agent = open_scripted(cache=CACHE, cache_mode="resume")
    plan = base(agent)
    variants = [
        plan.run,
        plan.text("!").run,
        plan.image(PNG).run,
        plan.image(PNG + b"!").run,
        plan.cwd(".").run,
        plan.cwd("home").run,
        plan.tool("a", "", lambda: 1).run,
        plan.tool("a", "Other.", lambda: 1).run,
        plan.tool("a", "", lambda x: 1).run,
        plan.define_tool("a", "", lambda: 1).run,
        plan.skill(thinkwell.Skill("s", "d", "One")).run,
        plan.skill(thinkwell.Skill("s", "d", "Two")).run,
        lambda: plan.skill(write_skill("skill", b"One")).run(),
        lambda: plan.skill(write_skill("skill", b"Two")).run(),
        lambda: plan.run(model="small"),
        lambda: plan.run(thinking="low"),
        base(agent, float).run,
        base(open_scripted(cache=CACHE, permissions="none")).run,
        base(open_scripted({"name": "another"}, cache=CACHE)).run,
    ]
    for task in ("sentiment", "toxicity"):
        other = thinkwell.open(cmd=[*agent_command(), "--prompt-key", task], cache=CACHE)
        request.addfinalizer(other.close)
        variants.append(base(other).run)
    for run in variants * 2:
        run()
    assert len(journal.prompts()) == len(variants)


def test_so_is_all_that_the_model_is_told_of_a_field(open_scripted, journal):
    agent = open_scripted(cache=CACHE)
    notes = [{}, {"metadata": {"description": "Cents"}}, {"default": 1}, {"default": 2}]
    for note in notes * 2:
        price = make_dataclass("Price", [("amount", int, field(**note))])
        agent.think(price).text(script("answer({'amount': 5})")).run()
    assert len(journal.prompts()) == len(notes)


def test_a_models_options_are_in_the_key_but_not_its_key_or_address(create, server):
    server.otherwise = "1"
    for options in ({}, {"max_output_tokens": 9}, {"instructions": "Hm."}, {"model": "other"}):
        create(cache=CACHE, **options).think(int).run()
        replay = create(cache=CACHE, cache_mode="replay", api_key=None, base_url=None, **options)
        assert replay.think(int).run() == 1
    assert len(server.requests) == 4


def test_replay_in_another_checkout_starts_no_agent(journal, tmp_path, monkeypatch):
    def ask(checkout, mode, python, key):
        monkeypatch.chdir(checkout)
        command = [
            python,
            str(checkout / "scripted_agent.py"),
            "{}",
            "--api-key",
            key,
            f"--in={checkout}",
        ]
        with thinkwell.open(cmd=command, cache=CACHE, cache_mode=mode, sandbox=False) as agent:
            return agent.think(int).text(script("answer(7)")).cwd("skill").skill("skill").run()

    elsewhere = "there#" if os.name == "nt" else "there?#"
    write_skill(tmp_path / "here" / "skill", b"One\nTwo\n")
    shutil.copy(agent_command()[2], tmp_path / "here")
    assert ask(tmp_path / "here", "use", sys.executable, "sk-0123456789") == 7
    monkeypatch.chdir(tmp_path)
    shutil.move(tmp_path / "here", tmp_path / elsewhere)
    write_skill(tmp_path / elsewhere / "skill", b"One\r\nTwo\r\n")
    missing = f"/no/such/{Path(sys.executable).name}"
    assert ask(tmp_path / elsewhere, "replay", missing, "sk-placeholder") == 7
    assert len(journal.pids()) == 1


@pytest.mark.parametrize(
    ("first", "second", "is_the_same"),
    [
        ("--token-limit 1000", "--token-limit 9000", False),
        ("--stop-token END", "--stop-token=DONE", False),
        ("--auth-token 0123456789", "--auth-token abcdef0123", True),
        ("--no-auth --fast", "--no-auth --slow", False),
        ("--api-key one", "--api-key two", True),
        ("OPENAI_API_KEY=sk-one", "OPENAI_API_KEY=sk-two", True),
    ],
)
def test_only_a_login_in_a_command_does_not_count(first, second, is_the_same):
    for words in (first, second):
        with thinkwell.open(cmd=[*agent_command(), *words.split()], cache=CACHE) as agent:
            run = agent.think(int).text(script("answer(1)")).record()
    assert run.cached is is_the_same


def test_a_replayed_batch_stops_at_its_first_miss(open_scripted):
    items = [script(f"answer({number})") for number in range(30)]
    recording = open_scripted(cache=CACHE, share_process=True)
    recording.map(recording.think(int).text, items[:20])
    agent = open_scripted(cache=CACHE, cache_mode="replay", share_process=True)
    for _ in range(20):
        with pytest.raises(thinkwell.BatchError) as raised:
            agent.map(agent.think(int).text, items)
        assert (raised.value.index, raised.value.results) == (20, [*range(20), None])


def test_a_stopped_batch_checks_no_more_of_its_equal_items(open_scripted):
    agent, checked = open_scripted(cache=CACHE), []

    def stop(progress):  # At the second report, the equal items have gone to the workers.
        if progress.done == 2:
            raise KeyboardInterrupt

    plan = agent.think(int).check(lambda answer: checked.append(answer) or time.sleep(0.05))
    with pytest.raises(KeyboardInterrupt):
        agent.map(plan.text, [script("answer(1)")] * 200, workers=2, progress=stop)
    eventually(lambda: not any("batch" in thread.name for thread in library_threads()))
    assert len(checked) < 100


def test_replay_renders_a_plan_as_the_live_model_does(create, api):
    live, replay = create(api, cache=CACHE), create(api, cache=CACHE, cache_mode="replay")
    assert live.think(int).render() == replay.think(int).render()
    assert "return_result" not in replay.think(int).render()


def test_replay_renders_for_the_local_model_without_loading_it(open_scripted):
    open_scripted(cache=CACHE)
    with thinkwell.open("local", cache=CACHE, cache_mode="replay") as agent:
        assert agent.think(int).text("Count.").render() == "Answer as JSON.\n\nCount."


def test_what_replay_refuses(open_scripted):
    with pytest.raises(CacheError, match="does not exist"):
        open_scripted(cache=CACHE, cache_mode="replay")
    open_scripted(cache=CACHE)
    agent = open_scripted(cache=CACHE, cache_mode="replay")
    with pytest.raises(CacheError, match=r'(?s)cache_mode="use".*New question'):
        agent.think(int).text("New question").stream()
    for start in (agent.create_session, lambda: agent.run_direct("Hi")):
        with pytest.raises(CacheError, match="starts no agent"):
            start()


def test_an_answer_that_the_type_now_rejects_is_a_miss(open_scripted, journal):
    @dataclass
    class Size:
        size: int

        def __post_init__(self):
            assert self.size >= least

    plan = (
        open_scripted(cache=CACHE)
        .think(Size)
        .text(script("answer({'size': 1}); answer({'size': 2})"))
    )
    least = 1
    assert plan.run().size == 1
    least = 2
    assert plan.run().size == plan.run().size == 2 and len(journal.prompts()) == 2


def test_no_secret_and_no_fake_answer_is_stored(open_scripted, caplog):
    agent = open_scripted(cache=CACHE, env={"MY_KEY": "sk-0123456789"})
    assert agent.think(str).text(script("answer(os.environ['MY_KEY'])")).run() == "sk-0123456789"
    with testing.fake(1):
        open_scripted(cache=CACHE).think(int).run()
    assert not rows() and "holds the value of MY_KEY" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cache_mode": "replay"}, "needs a file"),
        ({"cache": True}, "must be a path"),
        ({"cache": "no/such/folder.db"}, "folder that exists"),
        ({"cache": "home"}, "not a file"),
    ],
)
def test_misuse_names_the_cure(open_scripted, journal, options, message):
    with pytest.raises((TypeError, ValueError, CacheError), match=message):
        open_scripted(**options)
    assert not journal.pids()


@pytest.mark.parametrize("mode", ["use", "refresh", "replay"])
@pytest.mark.parametrize("fault", ["text", "one byte", "foreign", "newer", "cut", "scrambled"])
def test_a_bad_file_is_left_untouched(open_scripted, mode, fault):
    open_scripted(cache=CACHE)
    Path(f"{CACHE}-journal").unlink(missing_ok=True)  # Windows keeps it.
    file = Path(CACHE)
    whole = file.read_bytes()
    if fault == "newer":
        sql("PRAGMA user_version = 3")
    elif fault == "foreign":
        file.unlink()
        sql("PRAGMA journal_mode = WAL; CREATE TABLE answers (key, answer, saved)")
    else:
        damage = {
            "text": b"id,text\n" * 99,
            "one byte": b"\n",
            "cut": whole[:5000],
            "scrambled": whole[:4096] + b"\xff" * 8192,
        }
        file.write_bytes(damage[fault])
    before = file.read_bytes()
    with pytest.raises(CacheError, match="left as it is"):
        open_scripted(cache=CACHE, cache_mode=mode)
    assert file.read_bytes() == before and [*Path().glob("answers*")] == [file]


def test_an_answer_that_cannot_be_written_is_still_returned(open_scripted, caplog):
    plan = open_scripted(cache=CACHE).think(int).text(script("call('remove'); answer(1)"))
    assert plan.tool("remove", "", lambda: Path(CACHE).unlink()).run(cache_mode="resume") == 1
    assert "is not cached yet" in caplog.text


def test_a_file_of_format_1_opens():
    """Users have such files. If this fails, migrate them rather than change this test."""
    sql(
        """
        PRAGMA application_id = 0x5457656C;
        PRAGMA user_version = 1;
        CREATE TABLE answers (key TEXT PRIMARY KEY, answer TEXT NOT NULL, saved TEXT NOT NULL);
        INSERT INTO answers VALUES (
            '784462871d4fa4a2d55079a4d5fa3985af5b668106433ed2911ec8508702d7b7',
            '[{"day":"2030-01-02"}]',
            '2026-12-26 08:00:00'
        );
        """
    )

    @dataclass
    class Event:
        """Something
        that happens."""

        day: date

    def look_up(name: str, limit: int):
        """Find it."""

    agent = thinkwell.open("claude:haiku", thinking="low", cache=CACHE, cache_mode="replay")
    plan = agent.think(list[Event]).text("When?").quote("é").code("x").image(PNG).cwd("home")
    plan = plan.tool(look_up).skill(write_skill("skill", b"Notes"))
    assert plan.run() == [Event(date(2030, 1, 2))]


BATCH = """
import sys, thinkwell
with thinkwell.open(cmd={command}, cache="answers.db") as agent:
    numbers = range(*map(int, sys.argv[1:]))
    plan = agent.think(int)
    results = agent.map(lambda n: plan.text(f"{{n}} "), numbers, workers=8)
assert results == [3 * n for n in numbers]
"""
TRIPLE = "answer(3 * int(self.text.split()[0]))"


def test_processes_share_one_file(journal, monkeypatch):
    monkeypatch.setenv("AGENT_SCRIPT", TRIPLE)
    command = [sys.executable, "-c", BATCH.format(command=agent_command())]
    hosts = [subprocess.Popen([*command, str(start), "300", "3"]) for start in range(3)]
    assert [host.wait() for host in hosts] == [0, 0, 0] and len(rows()) == 300


@pytest.mark.timeout(400)
@pytest.mark.parametrize("size", [400, pytest.param(10_000, marks=pytest.mark.real)])
def test_a_killed_batch_asks_again_only_for_what_was_in_flight(journal, monkeypatch, size):
    half = journal.path.with_name("half")
    marking = f"self.text.startswith('{size // 2} ') and open({str(half)!r}, 'w').close()"
    monkeypatch.setenv("AGENT_SCRIPT", f"{TRIPLE}; {marking}")
    command = [sys.executable, "-c", BATCH.format(command=agent_command()), str(size)]
    with subprocess.Popen(command) as host:
        eventually(half.exists, 200)
        host.kill()
    assert size // 2 - 8 <= len(rows()) < size
    subprocess.run(command, check=True)
    assert size <= len(journal.prompts()) <= size + 8
