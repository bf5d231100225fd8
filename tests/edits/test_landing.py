"""Edits that land on a branch."""

import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support.folders import contents, copies, doing, git, write_files
from support.host import ROOT, agent_command, eventually, script

import thinkwell
from thinkwell import CacheError, EditError, ResultError, testing


@pytest.fixture(autouse=True)
def identity(isolated):
    write_files(Path.home(), {".gitconfig": "[user]\nname = Ada\nemail = ada@localhost\n"})


def on(editor, folder, **options):
    return editor.think(str).edit(folder, branch="work", **options)


def log(shop, form="%s"):
    return git(shop, "log", f"--format={form}", "HEAD..work").splitlines()


def show(shop, name):
    return git(shop, "show", f"work:{name}")


def commit_by_hand(shop, command):
    git(shop, "worktree", "add", "../by-hand", "work")
    subprocess.run(command, shell=True, cwd=shop / "../by-hand", check=True)
    git(shop / "../by-hand", "add", "--all"), git(shop / "../by-hand", "commit", "-m", "By hand")
    git(shop, "worktree", "remove", "../by-hand")


def once(action):
    """A check that does something the first time, and accepts."""
    due = [action]

    def check(edit):
        while due:
            due.pop()()

    return check


def test_an_edit_is_committed_and_nothing_else_is_touched(editor, shop, temporary):
    write_files(shop, {"untracked.txt": "", ".git/hooks/pre-commit": "#!/bin/sh\nexit 1"})
    shutil.copy(shop / ".git/hooks/pre-commit", shop / ".git/hooks/reference-transaction")
    os.chmod(shop / ".git/hooks/reference-transaction", 0o755)
    before, index, seen = contents(shop), (shop / ".git/index").read_bytes(), []
    plan = on(editor, shop).textln("Grow b").text(doing("echo more >> src/b.txt; ls; rm a.txt"))
    run = plan.check(seen.append).record()
    edit = pickle.loads(pickle.dumps(run.value))
    assert log(shop, "%H %an %s") == [f"{edit.commit} Ada Grow b"] and len(seen) == 1
    assert (edit.value, show(shop, "src/b.txt")) == ("a.txt\nsrc\n", "b\nmore\n")
    assert contents(shop) == before and (shop / ".git/index").read_bytes() == index
    assert edit.run("cat src/b.txt").stdout == "b\nmore\n" and not copies(temporary)
    assert f"Landed as {edit.commit[:12]}" in str(run) and run.to_dict()["commit"] == edit.commit
    assert on(editor, shop).text(doing("cat src/b.txt")).run().commit is None
    git(shop, "fsck", "--strict")


def test_a_models_text_stays_text_in_a_message(open_scripted, shop, journal):
    agent = open_scripted(permissions="all", sandbox=False, cache="edits.db")
    victim = on(agent, shop).text(doing("touch victim"))
    victim.run()
    trailer = log(shop, "%(trailers)")[0]
    git(shop, "branch", "-f", "work", "HEAD")
    text = f"--amend $(rm) \x1b[2J\x00\r\n# kept\n\n{trailer}"
    on(agent, shop, message=lambda answer: text).text(doing("touch c")).run()
    assert log(shop, "%B")[:2] == ["--amend $(rm) \\x1b[2J\\x00", "# kept"]
    assert (
        victim.run().commit == git(shop, "rev-parse", "work").strip() and show(shop, "victim") == ""
    )


def test_the_trailer_keeps_its_format(shop):
    """Users have such commits. If this fails, their plans would run again."""
    with testing.fake(testing.write("c.txt", "c"), "Done"):
        agent = thinkwell.open("claude", permissions="all", instructions="Be brief.")
        on(agent, shop / "src").text("Add c.txt.\nMake it short.").run()
    sample = (ROOT / "tests/released/commit-message.txt").read_text()
    assert git(shop, "cat-file", "commit", "work").partition("\n\n")[2] == sample


def test_it_is_merged_and_checked_again_when_a_person_commits_meanwhile(editor, shop):
    seen, reports = [], []
    plan = on(editor, shop).check(lambda edit: seen.append((edit.folder / "a.txt").read_text()))
    plan = plan.check(once(lambda: commit_by_hand(shop, "sed -i 1d a.txt")))
    [edit] = editor.map(plan.text, [doing("echo last >> a.txt")], progress=reports.append)
    assert [text[:6] for text in seen] == ["line 0", "line 1"] and show(shop, "a.txt") == seen[1]
    assert (
        log(shop)[1] == "By hand" and edit.patch.endswith("+last\n") and "-line" not in edit.patch
    )
    assert "1 landed, 1 merged" in str(reports[-1]) and reports[-1].sent_back == 0


def test_a_conflict_goes_back_for_free_and_its_markers_never_land(editor, shop, journal):
    steps = (
        "echo ours > src/b.txt",
        "sed -i '/^[<>]/d' src/b.txt",
        "sed -i /==/d src/b.txt; git diff",
    )
    plan = on(editor, shop).check(once(lambda: commit_by_hand(shop, "echo theirs > src/b.txt")))
    run = plan.text(doing(*steps)).record(retries=1)
    assert show(shop, "src/b.txt") == "theirs\nours\n" and " theirs\n+ours\n" in run.value.value
    conflict, markers, _ = journal.tool_results()
    assert "src/b.txt has a conflict" in conflict and "has conflict markers" in markers
    assert [step["type"] for step in run.to_dict()["landing"]] == ["conflict", "landed"]
    assert "Sent back, for a conflict" in run._repr_html_()


@pytest.mark.parametrize(
    ("theirs", "ours", "left"),
    [
        ("rm src/b.txt", "echo ours >> src/b.txt", ""),
        ("echo theirs >> src/b.txt", "rm src/b.txt", "b\ntheirs\n"),
        ("printf '\\0a' > src/b.txt", "printf '\\0b' > src/b.txt", "\0a"),
        ("mkdir src/c; echo in > src/c/d", "touch src/c", "b\nin\n"),
        ("echo flat > src/c", "mkdir src/c; touch src/c/d", "b\nflat\n"),
    ],
)
def test_a_conflict_that_has_no_markers_keeps_the_branchs_side(editor, shop, theirs, ours, left):
    plan = on(editor, shop).check(once(lambda: commit_by_hand(shop, theirs)))
    edit = plan.text(doing(ours, "cat src/b.txt src/c src/c/d; touch done")).run(retries=0)
    assert (edit.value, edit.files) == (left, ["done"])


def test_edits_that_fail_only_together_do_not_both_land(editor, shop):
    def at_most_one(edit):
        if len(met) < 2:
            met.append(edit), together.wait(30)
        assert len([*edit.folder.glob("*.new")]) == 1, "One too many."

    met, together = [], threading.Barrier(2)
    prompts = [doing(f"touch {name}.new") for name in "xy"]
    edits = editor.map(on(editor, shop).check(at_most_one).text, prompts, errors="keep", retries=0)
    [error] = edits.errors.values()
    assert len(log(shop)) == 1 and "One too many" in str(error) and "has moved" in str(error)

    # The failed one is taken up where it was left.
    plan = editor.think(str).edit(error.edit, branch="work")
    assert len(plan.text(doing("touch also")).run().files) == 2 and len(log(shop)) == 2


def test_a_slow_repair_holds_up_nobody(editor, shop, tmp_path):
    waiting = f"while [ $(git -C {shop} rev-list --count HEAD..work) -lt 4 ]; do sleep 0.05; done"
    slow = doing(
        "echo slow > src/b.txt", f"touch {tmp_path}/repairing; {waiting}; echo z > src/b.txt"
    )

    def plan_for(name):
        if name == "slow":
            by_hand = once(lambda: commit_by_hand(shop, "echo theirs > src/b.txt"))
            return on(editor, shop).text(slow).check(by_hand)
        eventually((tmp_path / "repairing").exists, 30)
        return on(editor, shop).text(doing(f"touch {name}"))

    edits = editor.map(plan_for, ["slow", "x", "y", "z"], timeout=60)
    assert log(shop, "%H")[0] == edits[0].commit and len(log(shop)) == 5


def test_a_slow_edit_does_not_lose_every_race(editor, shop):
    def plan_for(number):
        pause = 0.6 if number == 0 else 0
        command = f"sleep {pause}; git show HEAD:src/b.txt > src/b.txt; echo {number} >> src/b.txt"
        return on(editor, shop).text(
            script(f"while 'accepted' not in answer(shell({command!r})): 1")
        )

    edits = editor.map(plan_for, range(16), workers=2, retries=0, record=True)
    assert sorted(show(shop, "src/b.txt").split()[1:], key=int) == [*map(str, range(16))]
    assert len(edits.runs[0].to_dict()["landing"]) <= 5


def test_with_a_cache_nothing_is_asked_twice(open_scripted, shop, journal):
    def plan(cache="edits.db", **behaviour):
        agent = open_scripted(behaviour, permissions="all", sandbox=False, cache=cache)
        return on(agent, shop).text(doing("echo more >> a.txt; echo Said"))

    with pytest.raises(ZeroDivisionError):
        plan().check(lambda edit: 1 / 0).run()
    commit_by_hand(shop, "sed -i 1d a.txt")
    landed = plan().run()
    commit_by_hand(shop, "touch later")
    again = plan(name="another agent").check(lambda edit: 1 / 0).record()
    assert again.cached and again.value == landed and landed.commit and landed.value == "Said\n"
    assert len(journal.prompts()) == 1 and show(shop, "a.txt").count("more") == 1
    assert plan("other.db").run() == landed
    shutil.rmtree(shop / ".git/thinkwell")  # As in another clone.
    assert plan().run() == landed
    with pytest.raises(CacheError, match=f"has landed, as {landed.commit[:12]}"):
        plan("other.db").run()
    assert plan().run(cache_mode="refresh").commit != landed.commit


def test_a_stored_patch_that_no_longer_lands_is_asked_for_afresh(open_scripted, shop):
    agent = open_scripted(permissions="all", sandbox=False, cache="edits.db")
    plan = on(agent, shop).text(doing("echo ours >> src/b.txt"))
    with pytest.raises(ZeroDivisionError):
        plan.check(lambda edit: 1 / 0).run()
    commit_by_hand(shop, "echo theirs >> src/b.txt")
    assert "conflict" in plan.record().stale and show(shop, "src/b.txt") == "b\ntheirs\nours\n"


def test_filters_and_line_ends_are_the_users(editor, shop):
    git(shop, "config", "core.autocrlf", "true")
    git(shop, "config", "filter.upper.clean", "tr a-z A-Z")
    git(shop, "config", "filter.upper.smudge", "tr A-Z a-z")
    write_files(shop, {".gitattributes": "*.big filter=upper -text\n", "one.big": "one\n"})
    git(shop, "add", "."), git(shop, "commit", "-m", "Filter")
    command = "cat one.big src/b.txt; echo two >> one.big; printf 'c\\r\\n' >> src/b.txt"
    assert on(editor, shop).text(doing(command)).run().value == "one\nb\r\n"
    assert (show(shop, "one.big"), show(shop, "src/b.txt")) == ("ONE\nTWO\n", "b\nc\n")

    git(shop, "config", "filter.upper.clean", "exit 1")
    with pytest.raises(EditError, match="filter"):
        on(editor, shop).text(doing("echo new > new.big")).run()


def test_a_subfolder_of_a_linked_worktree(editor, shop, tmp_path):
    git(shop, "worktree", "add", tmp_path / "linked")
    edit = on(editor, "linked/src").text(doing("ls; echo more >> b.txt; touch x.log")).run()
    assert (edit.value, edit.files) == ("b.txt\n", ["b.txt"])
    assert git(shop, "diff", "--name-only", "HEAD", "work") == "src/b.txt\n"


def test_a_submodule_can_be_read_and_not_changed(editor, shop, tmp_path, journal):
    git(tmp_path, "clone", shop, "library")
    git(shop, "submodule", "add", tmp_path / "library", "vendor"), git(shop, "commit", "-m", "Add")
    steps = "echo x >> vendor/a.txt", "git checkout -q vendor; cp vendor/src/b.txt c.txt"
    on(editor, shop).text(doing(*steps)).run()
    assert "in a submodule" in journal.tool_results()[0] and show(shop, "c.txt") == "b\n"
    assert git(shop, "diff", "--name-only", "HEAD", "work") == "c.txt\n"


REFUSALS = {
    "is checked out": lambda shop: git(shop, "worktree", "add", "-b", "work", "../linked"),
    "lack your changes to a.txt": lambda shop: write_files(shop, {"a.txt": "unsaved"}),
    "does not track": lambda shop: shutil.rmtree(shop / ".git"),
    "no commit": lambda shop: (shutil.rmtree(shop / ".git"), git(shop, "init")),
    "who you are": lambda shop: write_files("home", {".gitconfig": "[user]\nuseConfigOnly"}),
}


@pytest.mark.parametrize("problem", REFUSALS)
def test_what_is_refused_before_anything_is_asked(editor, shop, journal, problem):
    REFUSALS[problem](shop)
    with pytest.raises(EditError, match=problem):
        on(editor, shop).run()
    assert not journal.prompts()


def test_misuse_names_the_cure(editor, shop):
    for options in ({"branch": ""}, {"branch": "--all"}, {"message": "Alone"}):
        with pytest.raises(ValueError, match="branch"):
            editor.think(str).edit(shop, **options)
    with pytest.raises(EditError, match="no branch named"):
        editor.think(str).edit(shop, branch="a..b").run()


def test_a_lock_that_a_killed_git_left_is_no_obstacle(editor, shop):
    git(shop, "branch", "work")
    (shop / ".git/refs/heads/work.lock").touch()
    assert on(editor, shop).text(doing("touch c")).run().commit


def test_an_edit_on_top_of_another_has_both_and_a_failed_one_is_not_lost(editor, shop):
    failing = editor.think(str).edit(shop).text(doing("echo one >> a.txt; echo Said"))
    run = failing.check(lambda edit: False).record(retries=0)
    first = pickle.loads(pickle.dumps(run.error)).edit
    assert first.value == "Said\n" and run.to_dict()["patch"] == first.patch and "+one" in str(run)
    both = editor.think(str).edit(first).text(doing("tail -1 a.txt > c.txt")).run()
    both.apply()
    assert both.files == ["a.txt", "c.txt"] and (shop / "c.txt").read_text() == "one\n"

    giving_up = script("shell('touch half'); call('give_up', reason='Too hard')")
    with pytest.raises(ResultError) as raised:
        editor.think(str).edit(shop).text(giving_up).run()
    assert raised.value.edit.files == ["half"]


@pytest.fixture
def caching(open_scripted):
    return open_scripted(permissions="all", sandbox=False, cache="edits.db")


def test_plans_stay_done_after_a_squash(caching, shop, journal):
    steps = [doing(f"echo {n} >> c.txt") for n in range(3)]
    caching.map(on(caching, shop).text, steps, workers=1)
    message = "\n".join(log(shop, "%B"))
    squashed = git(shop, "commit-tree", "-p", "HEAD", "-m", message, "work^{tree}").strip()
    git(shop, "branch", "-f", "work", squashed)
    assert {edit.commit for edit in caching.map(on(caching, shop).text, steps)} == {squashed}
    assert len(journal.prompts()) == 3


def test_an_edit_on_top_of_one_that_a_filter_changed_lands_once(caching, shop):
    git(shop, "branch", "work"), commit_by_hand(shop, "echo '*.txt eol=crlf' > .gitattributes")
    for _ in range(2):
        first = on(caching, shop).textln("One").text(doing("echo one > c.txt")).run()
        on(caching, first).textln("Two").text(doing("echo two >> d.txt")).run()
    assert log(shop) == ["Two", "One", "By hand"]


def test_a_patch_that_was_rejected_is_not_landed_later(caching, shop, journal):
    plan = on(caching, shop).text(doing("rm a.txt"))
    assert plan.check(lambda edit: False).record(retries=0).error
    assert not plan.record().cached and len(journal.prompts()) == 2


@pytest.mark.parametrize("made", ["mkdir out", "mkdir build; touch build/x", "touch out.log"])
def test_no_check_passes_by_what_the_commit_would_lack(editor, shop, made):
    git(shop, "branch", "work"), commit_by_hand(shop, "printf 'build/\\n*.log' > .gitignore")
    plan = on(editor, shop).text(doing(f"touch c.txt; {made}"))
    with pytest.raises(ResultError, match="so that was removed first"):
        plan.check_command(["test", "-e", made.split()[-1]]).run(retries=0)


def test_source_in_a_folder_called_build_is_not_taken_for_litter(editor, shop):
    git(shop, "branch", "work"), commit_by_hand(shop, "echo build/ > .gitignore")
    with pytest.raises(ResultError, match=r"Git ignores .*src/build"):
        on(editor, shop).text(doing("mkdir src/build; touch src/build/a.py")).run(retries=0)


def test_a_check_gets_what_the_last_built_and_not_what_it_mended(editor, shop):
    plan = on(editor, shop).text(doing("echo bad > c.sh; chmod +x c.sh"))
    plan = plan.check_command(["sh", "-c", "echo good > c.sh; touch built"])
    git(shop, "config", "core.fileMode", "false")
    plan.check_command("ls built").check_command("grep bad c.sh").run(retries=0)
    assert git(shop, "ls-tree", "work", "c.sh").startswith("100755")


def test_the_wait_in_the_queue_counts_against_the_timeout(editor, shop):
    checks, errors = [], []

    def hold_the_turn(edit):
        checks.append(edit)
        if len(checks) == 1:
            return commit_by_hand(shop, "touch moved")
        late = on(editor, shop).text(doing("touch late"))
        thread = threading.Thread(target=lambda: errors.append(late.record(timeout=2).error))
        return thread.start() or thread.join()

    on(editor, shop).text(doing("touch slow")).check(hold_the_turn).run()
    assert isinstance(errors[0], thinkwell.AgentTimeoutError) and len(log(shop)) == 2


def test_a_batch_stops_if_the_branch_fails_its_check_by_itself(editor, shop, journal):
    plan = on(editor, shop).check_command("false")
    with pytest.raises(thinkwell.BatchError, match="fails its check without any edit"):
        editor.map(plan.text, [doing("touch c")] * 9, workers=1, errors="keep", retries=0)
    assert len(journal.prompts()) == 2
    plan, steps = (
        on(editor, shop).check_command("test ! -e c"),
        map(doing, ["touch c"] * 3 + ["ls"]),
    )
    assert len(editor.map(plan.text, steps, workers=1, errors="keep", retries=0).errors) == 3


def test_a_file_that_has_markers_as_its_content_can_be_moved(editor, shop):
    git(shop, "branch", "work"), commit_by_hand(shop, "echo '<<<<<<< ours' > sample")
    assert on(editor, shop).text(doing("mv sample moved")).run().files == ["moved", "sample"]


def test_a_copy_in_which_a_process_was_left_is_not_used_again(editor, shop):
    left = []

    def leave_one(edit):
        if not left:
            command = "read line; touch late; echo"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            return left.append(subprocess.Popen(command, shell=True, cwd=edit.folder, **pipes))
        left[0].communicate(b"\n")
        return not (edit.folder / "late").exists()

    plan = on(editor, shop).check(leave_one)
    assert all(editor.map(plan.text, [doing("touch c"), doing("touch d")], workers=1, retries=0))


MIGRATION = """
import sys, thinkwell

def passes(edit):
    ports = (edit.folder / "ports").read_text().split()
    assert len(set(ports)) == len(ports), "A port is taken."

with thinkwell.open(cmd=sys.argv[2:], permissions="all", sandbox=False, cache="edits.db") as agent:
    plan = agent.think(int).edit("shop", branch="work").check(passes)
    agent.map(lambda n: plan.text(f"Edit {n}"), range(int(sys.argv[1])), retries=50)
"""
#: Each takes a line of its own for the lowest port that is free, so pairs fail together. It also
#: adds to one of three lists, so pairs have conflicts.
MIGRATING_AGENT = """
from pathlib import Path
number, here = int(self.text.split()[1]), Path(self.params["cwd"])
while True:
    shell("git checkout .")
    ports = (here / "ports").read_text().split("\\n")
    ports[3 * number] = str(min({*range(999)} - {*map(int, filter(str.isdigit, ports))}))
    (here / "ports").write_text("\\n".join(ports))
    shell(f"echo {number} >> list{number % 3}")
    if "accepted" in answer(number):
        break
"""


@pytest.mark.timeout(1500)
def test_overlapping_edits_all_land_through_kills(shop, journal, monkeypatch, pytestconfig):
    count, kills = (200, 10) if pytestconfig.getoption("full") else (24, 4)
    ports = "".join(f"x{n}\n" for n in range(3 * count))
    write_files(shop, {"ports": ports, "list0": "", "list1": "", "list2": ""})
    git(shop, "add", "."), git(shop, "commit", "-m", "Ports"), git(shop, "branch", "work")
    before, chance = contents(shop), random.Random(pytestconfig.getoption("seed"))
    monkeypatch.setenv("AGENT_SCRIPT", MIGRATING_AGENT)
    arguments = ["-c", MIGRATION, str(count), *agent_command()]

    def asked():
        return [text.partition("\n")[0] for text in journal.prompts()]

    landed_by_prompt = []
    for after in sorted(chance.sample(range(count - 2), kills)):
        with subprocess.Popen([sys.executable, *arguments], start_new_session=True) as host:
            while len(log(shop)) < after and host.poll() is None:
                time.sleep(0.05)
            time.sleep(chance.random())
            assert host.poll() in (None, 0)
            host.returncode is None and os.killpg(host.pid, signal.SIGKILL)
        landed_by_prompt.append((set(log(shop)), len(asked())))
    subprocess.run([sys.executable, *arguments], check=True)

    assert sorted(log(shop)) == sorted(f"Edit {n}" for n in range(count))
    for commit in log(shop, "%H"):
        words = git(shop, "show", f"{commit}:ports").split()
        assert len(set(words)) == len(words) == 3 * count
    numbers = "".join(show(shop, f"list{n}") for n in range(3)).split()
    assert sorted(map(int, numbers)) == [*range(count)]
    assert not any(landed & {*asked()[since:]} for landed, since in landed_by_prompt)
    told = "".join(journal.tool_results())
    assert "A port is taken" in told and "has a conflict" in told and contents(shop) == before
    git(shop, "fsck", "--strict")
