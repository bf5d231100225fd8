"""An edit's checks, its cache, its limits, and what it leaves behind."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.folders import copies, doing, write_files
from support.host import agent_command, eventually, script

import thinkwell
from thinkwell import testing


def test_a_check_sees_the_copy_and_leaves_nothing_in_the_patch(editor, shop, journal):
    def tests_pass(edit):
        write_files(edit.folder, {"report/junk.xml": "", "junk.log": "", "a.txt": "formatted"})
        assert (edit.folder / "src/b.txt").read_text() == "right\n", "The tests fail."

    seen = []
    plan = editor.think(str).text(doing("echo wrong > src/b.txt", "echo right > src/b.txt; ls"))
    edit = plan.check(seen.append).edit(shop).check(tests_pass).run()
    assert (edit.files, seen) == (["src/b.txt"], ["", "a.txt\nsrc\n"])
    assert "The tests fail." in journal.tool_results()[0] and not edit.folder.exists()


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("fail(1, 'Broken')", thinkwell.AgentError),
        ("os._exit(1)", thinkwell.AgentError),
        ("hang()", thinkwell.AgentTimeoutError),
        ("call('interrupt')", KeyboardInterrupt),
        ("answer('')", ZeroDivisionError),
    ],
)
def test_the_copy_is_removed_however_the_turn_ends(editor, shop, temporary, ending, error):
    source = f"shell('mkdir -p locked/in; chmod 0 locked/in locked'); {ending}"
    plan = editor.think(str).text(script(source)).edit(shop).check(lambda edit: 1 / 0)
    with pytest.raises(error):
        plan.tool("interrupt", "", lambda: signal.raise_signal(signal.SIGINT)).run(timeout=2)
    assert not copies(temporary)
    editor.close()
    assert not list(temporary.iterdir())


def test_streams_and_batches_that_are_stopped_leave_no_copy(editor, shop, temporary):
    plan = editor.think(int).edit(shop)
    with plan.text(script("hang()")).stream():
        assert copies(temporary)
    with pytest.raises(thinkwell.BatchError):
        editor.map(plan.text, [script("hang()"), script("fail(1, '')"), script("hang()")])
    eventually(lambda: not copies(temporary))


HANGING = """
import sys, thinkwell
agent = thinkwell.open(cmd=sys.argv[1:], permissions="all")
agent.think(int).text("<script>hang()</script>").edit("shop").run()
"""


def test_copies_of_a_killed_process_are_swept_and_a_live_ones_are_not(
    editor, open_scripted, shop, temporary, journal
):
    with subprocess.Popen([sys.executable, "-c", HANGING, *agent_command()]) as other:
        eventually(journal.prompts)
        theirs = copies(temporary)
        editor.think(str).text(doing("true")).edit(shop).run()
        assert theirs and copies(temporary) == theirs
        other.kill()
    open_scripted(permissions="all").think(str).text(doing("true")).edit(shop).run()
    assert not copies(temporary)


def test_an_edit_is_cached_by_the_folders_content(open_scripted, shop, journal, monkeypatch):
    def plan(folder=".", **options):
        agent = open_scripted(permissions="all", cache="edits.db", log="runs.jsonl", **options)
        return agent.think(str).text(doing("printf 'caf\\351\\r\\n' >> src/b.txt")).edit(folder)

    monkeypatch.chdir(shop)  # So the cache and the log are among its files.
    first = plan().run()
    write_files(shop, {"ignored.log": ""})
    hit = plan(cache_mode="replay").record()
    assert (hit.value, hit.cached, len(journal.prompts())) == (first, True, 1)
    hit.value.apply()
    assert (shop / "src/b.txt").read_bytes() == b"b\ncaf\xe9\r\n"
    assert not plan().record().cached
    logged = json.loads(Path("runs.jsonl").read_text().splitlines()[0])
    assert (logged["value"], logged["patch"]) == ("", first.patch)
    assert "diff --git a/src/b.txt" in str(hit)


def test_a_cached_edit_is_checked_in_a_copy_and_kept_if_it_fails(open_scripted, shop):
    def check(edit):
        seen.append((edit.folder / "b.txt").read_text())
        return len(seen) > 1

    agent, seen = open_scripted(permissions="all", cache="edits.db"), []
    plan = agent.think(str).text(doing("echo more >> b.txt")).edit(shop / "src")
    plan.run()
    with pytest.raises(thinkwell.CacheError, match=r'It was kept.*cache_mode="refresh"'):
        plan.check(check).run()
    assert plan.check(check).record().cached and seen == ["b\nmore\n"] * 2


def test_a_patch_in_the_cache_cannot_write_outside_the_folder(open_scripted, shop):
    plan = open_scripted(permissions="all", cache="edits.db").think(str).text(doing("touch c"))
    plan.edit(shop).run()
    for name in ("../escaped", ".git/hooks/pre-commit"):
        patch = f"diff --git a/{name} b/{name}\nnew file mode 100755\nindex 0000000..e69de29\n"
        with closing(sqlite3.connect("edits.db")) as database, database:
            stored = json.dumps({"value": "", "patch": patch})
            database.execute("UPDATE answers SET answer = ?", [stored])
        with pytest.raises(thinkwell.CacheError, match="does not apply"):
            plan.edit(shop).run()


def test_with_wider_permissions_any_other_plan_just_runs(open_scripted, journal):
    plan = open_scripted(permissions="all", cache="edits.db").think(int).text(script("answer(1)"))
    assert (plan.run(), plan.run(), len(journal.prompts())) == (1, 1, 2)
    with pytest.raises(ValueError, match='needs "resume"'):
        plan.run(cache_mode="recheck")
    modes = ["resume", "resume", "replay", "use"]
    assert [plan.record(cache_mode=mode).cached for mode in modes] == [False, True, True, False]


def test_a_request_to_edit_the_original_is_denied(editor, shop, caplog):
    source = f"""
        paths = [{str(shop)!r}, self.params["cwd"]]
        answer([ask("edit", locations=[{{"path": path + "/a.txt"}}]) for path in paths])
    """
    edit = editor.think(list[str]).text(script(source)).edit(shop).run()
    assert edit.value == ["reject_once", "allow_once"] and "original folder" in caplog.text


def test_where_an_edit_cannot_work(editor, agent, create, shop):
    plan = editor.think(int).edit(shop)
    for thinker, cure in [(create(), "coding agent"), (agent, "allows no edit")]:
        with pytest.raises(thinkwell.UnsupportedError, match=cure):
            thinker.think(int).edit(shop)
    with pytest.raises(thinkwell.UnsupportedError, match="session"):
        plan.on(editor.create_session())
    for misuse in (plan.edit, lambda: plan.cwd("."), lambda: editor.think(int).edit("missing")):
        with pytest.raises(ValueError, match="folder"):
            misuse()


def test_without_git(editor, shop, monkeypatch, journal):
    with monkeypatch.context() as changed, pytest.raises(thinkwell.UnsupportedError, match="git"):
        changed.setenv("PATH", "/nowhere")
        editor.think(int).edit(shop).run()
    assert not journal.prompts()


def test_the_fake_plays_a_change(shop):
    steps = testing.write("docs/new.md", "Hello\n"), testing.write("a.txt", None), "Done"
    with testing.fake(*steps):
        edit = thinkwell.open("claude", permissions="all").think(str).edit(shop).run()
    assert (edit.value, edit.files) == ("Done", ["a.txt", "docs/new.md"])
    with testing.fake(testing.write("new", ""), 1):
        assert thinkwell.open("claude").think(int).record().denied and not Path("new").exists()
