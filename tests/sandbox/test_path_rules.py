"""A set of kinds holds within the working directory. None of this needs the kernel."""

import os
import shutil
from pathlib import Path

import pytest
from support.folders import git, write_files
from support.host import script

import thinkwell

GOOSE, CLAUDE = {"name": "goose"}, {"name": "@agentclientprotocol/claude-agent-acp"}


def allowed(agent, kind, *paths, cwd="."):
    source = f"answer([ask({kind!r}, locations=[{{'path': p}}]) for p in {list(map(str, paths))}])"
    answers = agent.think(list[str]).text(script(source)).cwd(cwd).run()
    return [each == "allow_once" for each in answers]


@pytest.mark.parametrize("kind", ["read", "search", "fetch", "edit", "delete", "move"])
def test_a_kind_holds_only_in_the_working_directory(open_scripted, shop, kind):
    (shop / "out").symlink_to("../notes")
    (shop / "deep").symlink_to("src/one/two")
    (shop.parent / "shop-2").mkdir()
    agent = open_scripted(permissions={kind})
    assert all(allowed(agent, kind, "a.txt", shop / "new", ".", "../shop/src", "~/shop/a.txt"))
    outside = ["../notes/n.txt", "~/notes", "out/n.txt", "../shop-2", "/proc/self/environ"]
    assert not any(allowed(agent, kind, *outside, "deep/../../notes", "/"))
    assert allowed(agent, kind, "n.txt", shop, cwd="../notes") == [True, False]


def test_a_session_is_held_to_its_own_folder(agent, shop):
    source = f"answer([ask('read', rawInput={{'path': p}}) for p in ('b.txt', {str(shop)!r})])"
    plan = agent.create_session(cwd="src").think(list[str]).text(script(source))
    assert plan.run() == ["allow_once", "reject_once"]


def test_readable_and_writable_open_more(open_scripted, shop):
    options = {"permissions": {"read", "edit"}, "sandbox": False}
    agent = open_scripted(readable=["~/notes/n.txt"], **options)
    assert allowed(agent, "read", "../notes/n.txt", "../notes") == [True, False]
    assert allowed(agent, "edit", "../notes/n.txt") == [False]
    agent = open_scripted(writable=["~/notes"], **options)
    assert allowed(agent, "edit", "../notes/n.txt", "~/x") == [True, False]
    assert allowed(agent, "read", "../notes/n.txt") == [True]


def test_dotenv_files_are_closed_unless_tracked_or_named(open_scripted, shop):
    (shop / "harmless.txt").symlink_to(".env")
    write_files(shop, {"src/.ENV": "", "lib/.env/pyvenv.cfg": "", ".envrc": ""})
    closed = [".env", "src/.env.local", "harmless.txt", "src/.ENV", "../notes/.env"]
    agent = open_scripted(permissions={"read", "edit"}, readable=["~/notes"])
    assert not any(allowed(agent, "read", *closed) + allowed(agent, "edit", *closed))
    assert all(allowed(agent, "read", ".env.example", "lib/.env", "lib/.env/pyvenv.cfg", ".envrc"))
    assert allowed(agent, "edit", ".env.new") == [True]
    assert allowed(open_scripted(readable=[".env"]), "read", *closed[:2]) == [True, False]
    assert all(allowed(open_scripted(readable=["/"]), "read", *closed, "/etc"))


def test_gits_own_files_cannot_be_changed(open_scripted, shop):
    agent = open_scripted(permissions={"read", "edit"})
    assert allowed(agent, "edit", ".git/hooks/pre-commit", ".gitignore") == [False, True]
    assert allowed(agent, "read", ".git/HEAD") == [True]


def test_a_hooks_variables_do_not_make_a_dotenv_file_look_tracked(open_scripted, shop, monkeypatch):
    write_files(other := shop.parent / "other", {".env": ""})
    git(other, "init"), git(other, "add", ".")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    assert allowed(open_scripted(), "read", ".env", ".env.example") == [False, True]


@pytest.mark.parametrize("permissions", ["all", lambda request: True])
def test_all_and_a_function_have_no_such_limit(open_scripted, shop, permissions):
    agent = open_scripted(permissions=permissions)
    assert all(allowed(agent, "read", ".env", "/etc") + allowed(agent, "edit", "~/x"))


def test_a_request_that_names_no_path(open_scripted, shop):
    source = script("answer([ask(kind) for kind in ('search', 'read', 'edit', 'think')])")
    kinds = {"search", "read", "edit", "think"}
    for options, count in [({}, 1), ({"readable": ["/"]}, 3)]:
        answers = open_scripted(permissions=kinds, **options).think(list[str]).text(source).run()
        assert answers.count("allow_once") == count


@pytest.mark.parametrize(
    ("tool", "given", "is_allowed"),
    [
        ("Grep", {"pattern": "/api/.*"}, True),
        ("Grep", {"pattern": "x", "path": ".."}, False),
        ("Glob", {"pattern": "**/*.{py,txt}"}, True),
        ("Glob", {"pattern": "*", "path": "src"}, True),
        *(
            ("Glob", {"pattern": pattern}, False)
            for pattern in ("/etc/*", "~/*", "../*", "*/../../*", "{/etc,src}/*", "out/*")
        ),
    ],
)
def test_a_search_is_judged_by_what_it_can_reach(open_scripted, shop, tool, given, is_allowed):
    (shop / "out").symlink_to("../notes")
    source = f"answer(ask('search', name={tool!r}, rawInput={given}) == 'allow_once')"
    assert open_scripted(CLAUDE).think(bool).text(script(source)).run() == is_allowed


DENIED = "ask('read', locations=[{'path': '../notes/n.txt'}])"


@pytest.mark.parametrize("then", ["", "say('I was not allowed.');"])
def test_a_denial_is_explained_and_uses_no_retry(agent, shop, then):
    source = f"for _ in range(4): {DENIED}; {then} told = next_prompt()\nanswer(told)"
    told = agent.think(str).text(script(source)).run(retries=0)
    assert f"{Path.home()}/notes/n.txt is outside the working directory" in told
    assert "readable" not in told  # That is for the user.


def test_a_call_goes_on_after_a_denial_too(agent, shop):
    response = agent.run(script(f"{DENIED}; say(next_prompt())"))
    assert response.status == "completed" and "is outside" in response.output_text


@pytest.mark.parametrize(
    "ending", ["call('give_up', reason='No')", "fail(1, 'No')", f"while 1: {DENIED}; next_prompt()"]
)
def test_an_error_after_a_denial_names_the_path_and_the_keyword(agent, shop, ending):
    with pytest.raises(thinkwell.ThinkwellError) as caught:
        agent.think(int).text(script(f"{DENIED}\n{ending}")).run()
    assert f"readable=['{Path.home()}/notes/n.txt']" in str(caught.value)


def test_the_file_service_obeys_the_rules_and_says_why(open_scripted, shop):
    paths = [str(shop / each) for each in ("a.txt", "../notes/n.txt", ".env")] + ["a.txt"]
    source = f"answer([str(request('fs/read_text_file', path=path)) for path in {paths}])"
    run = open_scripted(GOOSE).think(list[str]).text(script(source)).record()
    inside, outside, dotenv, relative = run.value
    assert "'content': 'a" in inside and "not an absolute path" in relative
    assert "is outside the working directory" in outside and "git does not track" in dotenv
    assert [request.kind for request in run.denied] == ["read", "read"]


def test_with_no_permissions_it_works_in_an_empty_folder(open_scripted, shop, temporary):
    look = script("answer([self.params['cwd'], *os.listdir(self.params['cwd'])])")
    behaviour = {"capabilities": {"loadSession": True}, "keeps_sessions_in": str(Path.home())}
    with open_scripted(behaviour, permissions="none") as agent:
        [cwd] = agent.think(list[str]).text(look).run()
        assert "a.txt" in agent.think(list[str]).text(look).cwd(shop).run()
        (session := agent.create_session()).think(list[str]).text(look).run()
        saved = session.save()
    assert not os.path.exists(cwd)
    with open_scripted(behaviour, permissions="none") as agent:
        assert agent.resume_session(saved).think(list[str]).text(look).run() == [cwd]
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("in_repository", [True, False])
@pytest.mark.parametrize("name", ["CLAUDE.md", "src/AGENTS.md", "docs/imported.md"])
def test_instructions_cannot_lead_to_a_closed_file(open_scripted, shop, name, in_repository):
    write_files(shop, {"GEMINI.md": "See @docs/imported.md, @~/notes/n.txt and @someone."})
    if not in_repository:
        shutil.rmtree(shop / ".git")
    plan = open_scripted(CLAUDE).think(int).text(script("answer(1)"))
    assert plan.run() == 1
    (shop / "docs").mkdir()
    (shop / name).symlink_to(Path.home() / "notes/n.txt")
    with pytest.raises(thinkwell.UnsupportedError, match=r"n.txt as instructions.*readable="):
        plan.run()
    assert plan.on(open_scripted(CLAUDE, readable=["~/notes"])).run() == 1
    (shop / name).unlink(), (shop / name).write_text("@../.env @.env")
    with pytest.raises(thinkwell.UnsupportedError, match="does not track"):
        plan.run()


def test_nor_to_a_neighbour_in_the_same_repository(open_scripted, shop):
    write_files(shop, {"AGENTS.md": "See @a.txt."})
    (shop / "src/CLAUDE.md").symlink_to("../AGENTS.md")
    plan = open_scripted(CLAUDE).think(int).text(script("answer(1)")).cwd("src")
    assert plan.run() == 1
    (shop / "src/GEMINI.md").symlink_to("../.gitignore")
    with pytest.raises(thinkwell.UnsupportedError, match="gitignore as instructions"):
        plan.run()


def test_opening_a_folder_does_not_serve_the_answer_from_before(open_scripted, shop, tmp_path):
    def answers(**options):
        agent = open_scripted(cache=tmp_path / "answers.db", **options)
        return agent.think(str).text(script(f"answer({DENIED})")).run()

    assert (answers(), answers(readable=["~/notes"])) == ("reject_once", "allow_once")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"readable": "notes"}, TypeError, "a list of folders"),
        ({"readable": ["missing"]}, ValueError, "'missing', which does not exist"),
        ({"sandbox": "no"}, ValueError, "True, False"),
        ({"sandbox": None}, ValueError, "True, False"),
    ],
)
def test_a_bad_setting(open_scripted, options, error, message):
    with pytest.raises(error, match=message):
        open_scripted(**options)
