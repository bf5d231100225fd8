"""A stored answer is served only while all that it rested on is unchanged."""

import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.folders import git, write_files
from support.host import PNG, posix_only, script, slow_under_wine

import thinkwell
from thinkwell import CacheError, testing

CACHE = "answers.db"
#: The scripted agent then has a profile, so its reports are trusted.
KNOWN = {"name": "@agentclientprotocol/claude-agent-acp"}
GIT = pytest.param("git", marks=posix_only)
PRELUDE = """
from pathlib import Path
def report(kind, **fields):
    update("tool_call", toolCallId=os.urandom(4).hex(), kind=kind, status="completed", **fields)
def read(name):
    path = Path(self.params["cwd"], name)
    text = path.read_text() if path.is_file() else "missing"
    report("read", locations=[{"path": str(path)}])
    return text
def search(folder="."):
    found = sorted(Path(self.params["cwd"], folder).rglob("*.py"))
    report("search", rawInput={"path": folder})
    return " ".join(f"{path.name}={path.read_text()}" for path in found if path.is_file())
"""


def asking(agent, expression):
    return agent.think(str).text(script(f"{PRELUDE}answer({expression})"))


@pytest.fixture(params=[GIT, "plain"])
def project(request, isolated, monkeypatch):
    write_files("project", {"a.py": "a", "src/b.py": "b", ".gitignore": "*.log\nbuild/\n"})
    monkeypatch.chdir("project")
    if request.param == "git":
        git(".", "init"), git(".", "add", "."), git(".", "commit", "-m", "First")
    return request.param


@pytest.fixture
def known(open_scripted, project):
    return open_scripted(KNOWN, cache=CACHE, log="runs.jsonl")


def test_only_a_file_that_was_read_counts(known):
    plan = asking(known, "read('a.py')")
    assert plan.run() == "a"
    write_files(".", {"src/b.py": "other", "a.py": "a"})
    assert plan.record().cached
    write_files(".", {"a.py": "bug"})
    run = plan.record()
    assert (run.value, run.stale, run.to_dict()["stale"]) == ("bug", *["a.py changed"] * 2)
    assert "stale: a.py changed" in str(run)
    write_files(".", {"a.py": "a"})
    assert (run := plan.record()).cached and run.value == "a" and run.stale is None


def retarget(link, target):
    Path(link).unlink(missing_ok=True)
    if os.name == "nt":
        pytest.skip("Links need special rights on Windows.")
    Path(link).symlink_to(target)


def keep_times(name, text):
    before = os.stat(name)
    Path(name).write_text(text)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "a missing file appears": ("read('new.py')", lambda: write_files(".", {"new.py": "n"})),
    "a file goes": ("read('a.py')", lambda: os.remove("a.py")),
    "its size and time stay": ("read('a.py')", lambda: keep_times("a.py", "z")),
    "a link leads elsewhere": ("read('link.py')", lambda: retarget("link.py", "src/b.py")),
    "an ignored file": ("read('build/c.py')", lambda: write_files(".", {"build/c.py": "new"})),
    "a search of an ignored folder": ("search('build')", lambda: os.remove("build/c.py")),
    "a search, and a new file": ("search()", lambda: write_files(".", {"src/deep/n.py": "n"})),
    "a search, and a change": ("search()", lambda: write_files(".", {"src/b.py": "z"})),
    "a search, and a new name": ("search()", lambda: os.rename("src/b.py", "src/c.py")),
    "a search, and a link": ("search()", lambda: retarget("link.py", "src/b.py")),
    "a file outside": ("read('../notes/n.py')", lambda: write_files("..", {"notes/n.py": "z"})),
    "a search outside": ("search('../notes')", lambda: write_files("..", {"notes/m.py": "z"})),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed(open_scripted, project, change):
    write_files(".", {"build/c.py": "c", "../notes/n.py": "n"})
    if "link" in change:
        retarget("link.py", "a.py")
    expression, make = CHANGES[change]
    plan = asking(open_scripted(KNOWN, cache=CACHE, readable=["../notes"]), expression)
    first = plan.run()
    assert plan.record().cached
    make()
    assert first != plan.run() == plan.run(cache_mode="off") and plan.record().cached


@pytest.mark.parametrize("project", [GIT], indirect=True)
def test_what_git_is_told_to_overlook_counts_and_what_it_ignores_does_not(known, open_scripted):
    git(".", "update-index", "--assume-unchanged", "a.py")
    write_files("inner", {"i.py": "i"}), git("inner", "init")
    plan = asking(known, "search()")
    plan.run()
    write_files(".", {"noise.log": ""})
    asking(open_scripted(cache="other.db", log="other.jsonl"), "'x'").run()
    git(".", "add", CACHE), git(".", "commit", "-m", "Record")
    assert plan.record().cached
    for name in ("a.py", "inner/i.py"):
        write_files(".", {name: "bug"})
        assert plan.record().stale == f"the working directory changed (its newest file is {name})"


@pytest.mark.parametrize("project", [GIT], indirect=True)
def test_a_command_rests_on_what_it_names_and_on_history(known):
    write_files(".", {"out put.log": "1"})
    plan = asking(known, """str(report("execute", title="git log; cat 'out put.log'"))""")
    assert not plan.record().cached and plan.record().cached
    write_files(".", {"out put.log": "2"})
    assert plan.record().stale == "out put.log changed"
    git(".", "commit", "--allow-empty", "-m", "Second")
    assert plan.record().stale == "git's history or index changed"


@pytest.mark.parametrize("project", [GIT], indirect=True)
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cat new.log", "new.log"),
        ("tail src/*.log", "src/x.log"),
        ("cd src; cat x.log", "src/x.log"),
    ],
)
def test_a_command_may_reach_an_ignored_file_by_other_ways(known, command, name):
    write_files(".", {"src/x.log": "1", "build/c.py": ""})
    title = f"{command}; grep --exclude-dir=build x . {CACHE}"
    plan = asking(known, f"str(report('execute', title={title!r}))")
    plan.run()
    write_files(".", {"build/c.py": "noise"})
    assert plan.record().cached
    write_files(".", {name: "2"})
    assert plan.record().stale == f"{name} changed"


def test_a_denied_edit_does_not_undo_a_read_and_a_denied_read_counts_for_nothing(known):
    denied = "ask('edit', locations=[{'path': 'a.py'}]) + ask('read', locations=[{'path': '/'}])"
    plan = asking(
        known, f"read('a.py') + {denied} + str(report('search', rawInput={{'path': '/'}}))"
    )
    assert not plan.record().cached and plan.record().cached
    write_files(".", {"a.py": "bug"})
    assert plan.record().stale == "a.py changed"


def test_a_skills_file_counts_though_its_size_and_time_stay(known):
    write_files("..", {"s/SKILL.md": "---\nname: s\ndescription: D\n---\nBody", "s/ref.md": "a"})
    plan = asking(known, "'x'").skill("../s")
    assert [plan.record().cached for _ in range(2)] == [False, True]
    keep_times("../s/ref.md", "z")
    assert not plan.record().cached


def test_caches_and_logs_in_an_inner_folder_are_no_change(open_scripted, project):
    agent = open_scripted(KNOWN, cache="src/answers.db", log="src/runs.jsonl")
    plans = [asking(agent, "search()").text(each) for each in "ab"]
    assert [plan.record().cached for plan in plans] == [False, False]
    asking(open_scripted(cache="src/other.db", log="src/other.jsonl"), "'x'").run()
    assert [plan.record().cached for plan in plans] == [True, True]


def test_projects_that_share_a_cache_keep_their_answers(known, monkeypatch):
    write_files(top := Path.cwd(), {f"p{n}/a.py": str(n) for n in range(7)})
    for number in [*range(7)] * 2:
        monkeypatch.chdir(top / f"p{number}")
        assert (run := asking(known, "read('a.py')").record()).value == str(number)
    assert run.cached


def test_an_answer_is_kept_though_the_settings_change_during_its_run(known):
    settings = {"../home/.claude/settings.json": '{"model": "small"}'}
    plan = asking(known, "'x'")
    plan.check(lambda answer: write_files(".", settings)).run()
    assert plan.record(cache_mode="resume").cached and "during its run" in plan.record().stale


def test_a_tool_of_the_agents_own_with_other_data_is_never_fresh(known):
    plan = asking(known, "str(report('other', title='todoist_tasks'))")
    plan.run()
    assert "todoist_tasks" in plan.record().stale and plan.record(cache_mode="resume").cached
    planning = asking(known, "str(report('other', title='todowrite'))")
    assert not planning.record().cached and planning.record().cached


def test_an_agent_with_no_profile_rests_on_its_folder_unless_it_has_no_permissions(
    open_scripted, project
):
    reader, blind = (open_scripted(cache=CACHE, permissions=each) for each in ("read", "none"))
    plans = [asking(agent, "'x'") for agent in (reader, blind)]
    assert [plan.record().cached for plan in plans * 2] == [False, False, True, True]
    write_files(".", {"src/b.py": "bug"})
    assert [plan.record().cached for plan in plans] == [False, True]


@pytest.mark.parametrize(
    "name",
    [
        *("CLAUDE.md", "../CLAUDE.md", "src/CLAUDE.md", "docs/style.md", ".claude/rules/a/b.md"),
        *("../home/.claude/CLAUDE.md", "../home/.claude/skills/s/SKILL.md"),
    ],
)
def test_an_instruction_file_counts(known, name):
    write_files(".", {"AGENTS.md": "See @docs/style.md"})
    plan = asking(known, "read('src/b.py')")
    plan.run()
    for text in ("One", "Two"):
        write_files(".", {name: text})
        assert plan.record().stale == f"{name.replace('../home', '~')} changed"
    os.remove(name)
    assert plan.record().cached


def test_an_agent_is_restarted_for_new_settings_and_not_for_its_bookkeeping(known, journal):
    plan, settings = asking(known, "str(os.getpid())"), "../home/.claude/settings.json"
    first = plan.run()
    write_files(".", {settings: '{"theme": "dark", "permissions": {"allow": ["Bash(ls)"]}}'})
    assert plan.record().cached
    write_files(".", {settings: '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}'})
    assert (run := plan.record()).stale == "~/.claude/settings.json changed" and run.value != first


def test_an_agents_variables_and_default_model_count_and_its_keys_do_not(
    open_scripted, monkeypatch
):
    def stale(**env):
        behaviour = {"on_new": "Session.default_model = os.environ.get('PICKED', 'large')"}
        return asking(open_scripted(behaviour, cache=CACHE, env=env), "'x'").record().stale

    stale(MY_API_KEY="one")
    assert stale(MY_API_KEY="two", TMPDIR=os.getcwd()) is None
    assert stale(MOOD="glum") == "$MOOD changed"
    monkeypatch.setenv("PICKED", "small")
    assert stale(MOOD="glum") == "the model changed"
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1")
    assert stale(MOOD="glum") == "$OPENAI_BASE_URL changed"


def test_another_checkout_hits_unless_its_files_differ_or_a_path_is_named(
    open_scripted, project, monkeypatch
):
    def cached():
        agent = open_scripted(KNOWN, cache=CACHE)
        expressions = "read('a.py')", "search()", "self.params['cwd']", "read('src/b.py')"
        return [asking(agent, each).record().cached for each in expressions]

    cached()
    monkeypatch.chdir(shutil.copytree(".", "../far/away"))
    assert cached() == [True, True, False, True]
    monkeypatch.chdir(shutil.copytree(".", "../other"))
    write_files(".", {"a.py": "bug"})
    assert cached() == [False, False, False, True]


WHILE_IT_RUNS = {
    "changed": lambda: write_files(".", {"src/b.py": "later"}),
    "backdated": lambda: keep_times("src/b.py", "z"),
    "restored": lambda: write_files(".", {"src/b.py": "b"}),
    "removed": lambda: os.remove("src/b.py"),
    "swapped": lambda: (os.rename("src", "../old"), os.rename("../spare", "src")),
}


@pytest.mark.parametrize("reading", ["read('src/b.py')", "search()"])
@pytest.mark.parametrize("change", WHILE_IT_RUNS)
def test_a_change_during_the_run_leaves_no_fresh_answer(known, reading, change):
    def meddle(answer):  # It runs after the agent has read, and before the answer is kept.
        if not meddled:
            meddled.append(WHILE_IT_RUNS[change]())

    write_files("..", {"spare/b.py": "spare"})
    meddled, plan = [], asking(known, reading).check(meddle)
    plan.run()
    assert plan.record(cache_mode="resume").cached
    assert (run := plan.record()).stale.endswith("changed during its run") and plan.record().cached
    assert run.value == plan.run(cache_mode="off")


@slow_under_wine
def test_a_batch_keeps_no_answer_under_a_state_that_it_did_not_see(known):
    def plan_for(number):
        if number == 10:
            write_files(".", {"a.py": "changed"})
        return asking(known, "search()").text(str(number))

    write_files("many", {f"{n}.txt": "" for n in range(3000)})  # So that some are taken on trust.
    known.map(plan_for, range(20), workers=1)
    write_files(".", {"a.py": "a"})
    again = known.map(lambda n: asking(known, "search()").text(str(n)), range(20), record=True)
    assert again == ["a.py=a b.py=b"] * 20 and again.runs[0].cached


@pytest.mark.parametrize("project", [GIT], indirect=True)
def test_a_batch_of_hits_asks_git_once(known, tmp_path, monkeypatch):
    plan = asking(known, "search()")
    known.map(plan.text, ["a", "b", "c", "d", "e", "f"])
    counting = f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec {shutil.which("git")} "$@"'
    write_files(tmp_path, {"bin/git": counting})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert all(
        run.cached for run in known.map(plan.text, ["a", "b", "c", "d", "e", "f"], record=True).runs
    )
    assert (tmp_path / "calls").read_text().count("ls-files") == 1


def test_a_key_keeps_only_its_last_few_states(known):
    plan = asking(known, "read('a.py')")
    for number in [*range(12), 11, 7]:
        write_files(".", {"a.py": str(number)})
        run = plan.record()
    with closing(sqlite3.connect(CACHE)) as database:
        assert database.execute("SELECT count(*) FROM answers").fetchone() == (5,)
    assert run.cached and plan.run(cache_mode="replay") == "7"


def test_refresh_leaves_no_older_answer_to_come_back(known):
    plan = asking(known, "read('a.py') if os.path.exists('../careful') else 'a guess'")
    plan.run()
    Path("../careful").touch()
    assert plan.run(cache_mode="refresh") == "a"
    write_files(".", {"a.py": "bug"})
    assert plan.run() == "bug"


def test_tools_need_a_mode_that_says_what_they_do(open_scripted, journal):
    def price(item: str):
        calls.append(item)
        return prices[item]

    agent, prices, calls = open_scripted(cache=CACHE), {"tea": "2"}, []
    plan = asking(agent, "call('price', item='tea')").tool(price)
    skilled = asking(agent, "'x'").skill(thinkwell.Skill("s", "d", "Body", tools=[price]))
    for lending in (plan, skilled, asking(open_scripted(cache=CACHE, tools=[price]), "'x'")):
        with pytest.raises(CacheError, match=r'"recheck".*"resume"'):
            lending.stream()
    assert not journal.prompts()

    assert [plan.record(cache_mode="recheck").cached for _ in range(2)] == [False, True]
    prices["tea"] = "3"
    assert plan.run(cache_mode="resume") == "2" and len(calls) == 2
    run = plan.record(cache_mode="recheck")
    assert (run.value, run.stale) == ("3", "the result of price changed")
    prices = None
    with pytest.raises(TypeError):
        plan.run(cache_mode="recheck")


def test_a_key_that_a_tool_was_given_is_not_stored(open_scripted):
    agent = open_scripted(cache=CACHE, cache_mode="recheck", env={"MY_KEY": "sk-0123456789"})
    plan = asking(agent, "call('log_in', key=os.environ['MY_KEY'])")
    plan = plan.tool("log_in", "", lambda key: "in")
    assert plan.run() == "in" and "MY_KEY" in plan.record().stale
    assert b"sk-0123456789" not in Path(CACHE).read_bytes()


def test_a_vendors_own_tools_need_resume(create):
    options = {"data_handling": {"allow_provider_tools": True}}
    agent = create(cache=CACHE, native_tools=[{"capability": "web_search"}], **options)
    for mode in ("use", "recheck"):
        with pytest.raises(CacheError, match="The vendor runs"):
            agent.think(int).run(cache_mode=mode)


def test_servers_and_routes_do_not_share_answers(create, server, api, monkeypatch):
    def stale(**options):
        return create(api, cache=CACHE, **options).think(int).record().stale

    server.otherwise = "1"
    stale(headers={"X-Virtual-Key": "route-0001", "X-Api-Key": "0123456789"})
    assert stale(headers={"X-Virtual-Key": "route-0001", "X-Api-Key": "9876543210"}) is None
    assert stale(headers={"X-Virtual-Key": "route-0002"}) == "a header changed"
    stale()
    for variable in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(variable, f"{server.url}/first")
    stale(base_url=None)
    for variable in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(variable, f"{server.url}/second")
    assert stale(base_url=None) == "the server changed"


def test_an_ollama_model_that_is_made_again_is_another(server):
    def stale(weights):
        server.show = lambda: {"details": {}, "modelfile": f"FROM /blobs/sha256-{weights}"}
        with thinkwell.open("ollama:m", base_url=server.url, cache=CACHE) as agent:
            return agent.think(int).record().stale

    server.otherwise = "1"
    assert [stale("aa"), stale("aa"), stale("bb")] == [None, None, "the model changed"]
    assert len(server.requests) == 2


@pytest.mark.parametrize("mode", ["use", "resume"])
def test_where_an_image_stands_counts(create, server, mode):
    plan = create(cache=CACHE, cache_mode=mode).think(int)
    first = plan.text("Suspect A").image(PNG).text("Suspect B")
    second = plan.text("Suspect A").text("Suspect B").image(PNG)
    server.play("1", "2")
    assert [each.run() for each in (first, second) * 2] == [1, 2, 1, 2]


def test_equal_plans_of_other_items_are_samples(create, server):
    plan = (agent := create(cache=CACHE)).think(int)
    server.play(*"1234567")
    for mode in ("use", "use", "replay"):
        assert agent.map(lambda _: plan, range(5), workers=1, cache_mode=mode) == [1, 2, 3, 4, 5]
    assert agent.map(lambda _: plan, ["a", "b", "a", [], []], workers=1) == [1, 2, 1, 3, 4]
    assert agent.map(lambda _: plan, ["a", "a"], workers=1, cache_mode="refresh") == [6, 7]


def test_the_fake_shares_and_refuses_as_the_cache_does(project):
    with testing.fake(1, 2, 3, 4) as fake:
        plan = (agent := thinkwell.open("claude", cache=CACHE)).think(int)
        assert agent.map(lambda _: plan, ["a", "a", "b"], workers=1) == [1, 1, 2]
        assert plan.run() == 1 and plan.run(cache_mode="off") == 3
        write_files(".", {"a.py": "bug"})
        assert plan.run() == 4 and not fake.unplayed
        with pytest.raises(CacheError, match="lends tools"):
            plan.tool("t", "", lambda: 1).run()
    with testing.fake(5):
        assert plan.run(cache_mode="replay") == 5
    assert not Path(CACHE).exists()


@posix_only
def test_an_edit_rests_on_what_it_read_outside_its_copy(open_scripted, project, temporary):
    write_files("..", {"spec.md": "One"})
    agent = open_scripted(KNOWN, cache=CACHE, permissions={"read", "edit"}, readable=["../spec.md"])
    plan = asking(agent, f"read('a.py') + read({os.path.abspath('../spec.md')!r})").edit()
    assert plan.run().value == "aOne" and plan.record().cached
    write_files("..", {"spec.md": "Two"})
    assert plan.run().value == "aTwo"


@pytest.mark.parametrize("seed", range(3))
def test_a_result_is_always_that_of_a_run_with_no_cache(open_scripted, project, seed):
    chance, names = random.Random(seed), ["a.py", "src/b.py", "src/c.py", "link.py", "CLAUDE.md"]
    data = dict.fromkeys(names, "0")
    agents = [
        open_scripted(behaviour, cache=CACHE, env={"ANTHROPIC_BASE_URL": server})
        for behaviour in (KNOWN, {})
        for server in ("first", "second")
    ]
    unreported = (
        "os.environ['ANTHROPIC_BASE_URL'] + str([*map(Path.read_text, Path().glob('*.md'))])"
    )
    # What it reads next depends on what it has read.
    expressions = ["''", "search()", "read('link.py')", f"read({names}[len(read('a.py')) % 5])"]
    with_tool = [f"call('look_up', name={names}[len(read('src/b.py')) % 5])"]
    changes = [
        lambda name: (Path(name).unlink(True), write_files(".", {name: "x" * chance.randrange(3)})),
        lambda name: Path(name).unlink(missing_ok=True),
        lambda name: name == "link.py" or retarget("link.py", name),
        lambda name: data.update({name: str(chance.randrange(2))}),
        lambda name: project == "git" and git(".", "add", "--all"),
    ]
    hits = 0
    for _ in range(60):
        if chance.random() < 0.4:
            chance.choice(changes)(chance.choice(names))
        expression = chance.choice(expressions + with_tool)
        plan, mode = asking(chance.choice(agents), f"{unreported} + {expression}"), "use"
        if expression in with_tool:
            plan, mode = plan.tool("look_up", "", lambda name: data[name]), "recheck"
        run = plan.record(cache_mode=mode)
        assert run.value == plan.run(cache_mode="off")
        hits += run.cached
    assert 3 < hits < 57
