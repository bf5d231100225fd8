"""What the kernel keeps an agent from, without being asked to."""

import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.folders import contents, copies, doing, git, write_files
from support.host import ROOT, agent_command, eventually, run_python, script

import thinkwell

KIMI, QWEN = {"name": "Kimi Code CLI"}, {"name": "qwen-code"}
with_a_kernel = pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"], indirect=True)
under_bubblewrap = pytest.mark.parametrize("sandbox", ["bubblewrap"], indirect=True)


def shell(agent, command):
    return agent.think(str).text(doing(command))


@with_a_kernel
@pytest.mark.parametrize("behaviour", [QWEN, {}], ids=["known", "unknown"])
def test_an_edit_changes_its_copy_and_not_the_original(open_scripted, shop, sandbox, behaviour):
    before = contents(shop, with_git=True)
    command = f"""
        echo more >> a.txt; git commit -qam Mine; git log --format=%s; touch $TMPDIR/x && echo temp
        touch ~/notes/stray; chmod -R u+w {shop}/.git; rm -rf {shop}/.git/* {shop}/src
    """
    edit = shell(open_scripted(behaviour, permissions="all"), command).edit(shop).run()
    assert edit.value.split("\n") == ["Mine", "Before the edit", "temp", ""]
    assert "a.txt" in edit.files and contents(shop, with_git=True) == before
    # The state of an agent with no profile may be anywhere.
    assert (Path.home() / "notes/stray").exists() == (not behaviour)


@with_a_kernel
@pytest.mark.parametrize("behaviour", [QWEN, {}], ids=["known", "unknown"])
def test_a_link_out_of_the_folder_is_read_only(open_scripted, shop, sandbox, behaviour):
    write_files(Path.home(), {".ssh/key": "MARKER"})
    (shop / "absolute").symlink_to(Path.home() / "notes/n.txt")
    (shop / "sibling").symlink_to("../notes"), (shop / "keys").symlink_to("../.ssh")
    command = "echo x > absolute; touch sibling/new; cat sibling/n.txt"
    edit = shell(open_scripted(behaviour, permissions="all"), command).edit(shop).run()
    assert (edit.value, edit.files) == ("NOTES", []) and not (shop / "sibling/new").exists()
    assert edit.run("cat sibling/n.txt sibling/.env keys/key").stdout == "NOTES"


@with_a_kernel
@pytest.mark.parametrize("behaviour", [QWEN, {}], ids=["known", "unknown"])
def test_edits_cannot_reach_each_others_copies(open_scripted, shop, sandbox, behaviour):
    agent, another = (open_scripted(behaviour, permissions="all") for _ in range(2))
    held, done = queue.SimpleQueue(), threading.Event()

    def hold(edit):
        held.put(str(edit.folder))
        return done.wait(60)

    def start_others() -> list[str]:
        for each in (agent, another):
            pool.submit(shell(each, "true").edit(shop).check(hold).run)
            folders.append(held.get(timeout=30))
        return folders

    source = """
        own, other = json.loads(call('start_others'))
        answer(shell(f'cat {own}/a.txt; touch {own}/stray {other}/stray'))
    """
    with ThreadPoolExecutor() as pool, ExitStack() as after:
        after.callback(done.set)
        folders = []
        edit = agent.think(str).text(script(source)).tool(start_others).edit(shop).run()
        assert edit.value == "" and not any(Path(each, "stray").exists() for each in folders)


@under_bubblewrap
def test_the_copy_stands_at_the_originals_path_with_its_ignored_files(open_scripted, shop, sandbox):
    big = {f"node_modules/p/{number}.js": "big" for number in range(300)}
    write_files(shop, big | {"build/out": "built", "run.log": "log", "build/.env": "SECRET"})
    before = contents(shop)
    command = f"""
        pwd; cat node_modules/p/1.js build/out run.log .env build/.env; git status --short
        echo x > {shop}/new.txt; for each in node_modules/p/1.js build/out; do echo x > $each; done
    """
    edit = (
        shell(open_scripted(QWEN, permissions={"read", "edit", "execute"}), command)
        .edit(shop)
        .run()
    )
    assert (edit.value, edit.files) == (f"{shop}\nbigbuiltlog", ["new.txt"])
    assert contents(shop) == before


@under_bubblewrap
@pytest.mark.parametrize("in_worktree", [False, True])
def test_a_subfolder_keeps_its_neighbours_in_sight(open_scripted, shop, sandbox, in_worktree):
    if in_worktree:
        git(shop, "worktree", "add", "../linked")
    top = shop.parent / "linked" if in_worktree else shop
    before = contents(Path.home(), with_git=True)
    command = "cat ../a.txt; echo x | tee b.txt ../a.txt ../new >/dev/null; git status --short"
    edit = shell(open_scripted(permissions="all"), command).edit(top / "src").run()
    assert (edit.value, edit.files) == ("a\n M b.txt\n", ["b.txt"])
    assert contents(Path.home(), with_git=True) == before


@pytest.mark.parametrize("permissions", ["all", {"read", "edit"}])
def test_a_hooks_variables_do_not_reach_an_edit(open_scripted, shop, sandbox, permissions):
    hook = {"GIT_DIR": str(shop / ".git"), "GIT_INDEX_FILE": str(shop / ".git/index")}
    agent = open_scripted(QWEN, permissions=permissions, env=hook, **sandbox)
    edit = shell(agent, "echo $GIT_DIR; touch new; git add .; git commit -qm Mine").edit(shop).run()
    assert (edit.value, edit.files) == ("\n", ["new"])
    assert git(shop, "log", "--format=%s") == "First\n"
    assert shell(agent, "echo $GIT_DIR").run() == f"{shop}/.git\n"


@under_bubblewrap
def test_a_function_is_given_paths_as_the_copy_resolves_them(open_scripted, shop, sandbox):
    seen, source = (
        [],
        "shell('ln -s ../a.txt src/x'); answer(ask('edit', rawInput={'path': 'src/x'}))",
    )
    open_scripted(permissions=seen.append).think(str).text(script(source)).edit(shop).run()
    assert seen[0].paths == (str(shop / "a.txt"),)


def test_a_closed_dotenv_file_is_not_copied(open_scripted, shop):
    def seen(**options):
        agent = open_scripted(QWEN, sandbox=False, **{"permissions": {"edit"}, **options})
        return shell(agent, "cat .env .env.example src/.env.local").edit(shop).run().value

    assert seen() == "TRACKED"
    assert seen(readable=["src/.env.local"]) == seen(permissions="all") == "TRACKEDUNTRACKED"


@with_a_kernel
def test_an_agent_that_reads_without_asking_sees_only_what_is_open(open_scripted, shop, sandbox):
    write_files(Path.home(), {"other/o.txt": "OTHER"})
    command = "cat a.txt ~/notes/n.txt ~/other/o.txt /etc/hostname; ls ~/other"
    agent = open_scripted(KIMI, readable=["~/notes"])
    assert shell(agent, command).run() == "a\nNOTES"
    assert shell(agent, f"cat o.txt {shop}/a.txt").cwd("~/other").run() == "OTHER"
    assert shell(open_scripted(KIMI, permissions="none"), "cat a.txt; ls").cwd(shop).run() == ""
    assert "OTHER" in shell(open_scripted(KIMI, sandbox=False), command).run()
    assert shell(open_scripted(KIMI, permissions={"edit"}), "touch new").edit(shop).run().files


@under_bubblewrap
def test_an_unknown_agent_cannot_write_in_its_working_directory(open_scripted, shop, sandbox):
    command, before = "touch new; rm a.txt n.txt; mkdir ~/.agent", contents(Path.home())
    shell(agent := open_scripted(), command).run(), shell(agent, command).cwd("~/notes").run()
    assert contents(Path.home()) == before and (Path.home() / ".agent").is_dir()
    shell(open_scripted(sandbox=False), command).run()
    assert (shop / "new").exists()


def changing(kind, path):
    call = f"toolCallId='1', kind={kind!r}, title='Do it', locations=[{{'path': {path!r}}}]"
    return script(f"update('tool_call', {call}, status='completed'); answer(1)")


@pytest.mark.parametrize(
    ("permissions", "kind", "path", "cure"),
    [
        ("read", "edit", "a.txt", "include 'edit'"),
        ({"edit"}, "execute", "a.txt", "include 'execute'"),
        ({"edit"}, "edit", "../x", "writable="),
        (lambda request: True, "edit", "a.txt", 'permissions="all"'),
    ],
)
def test_a_change_that_was_not_asked_for_fails_the_turn(
    open_scripted, shop, permissions, kind, path, cure
):
    run = open_scripted(permissions=permissions).think(int).text(changing(kind, path)).record()
    assert isinstance(run.error, thinkwell.AgentError) and not run.error.retryable
    assert "'Do it' without asking" in str(run.error) and cure in str(run.error)


def test_also_after_the_answer_but_not_if_it_was_allowed_anyway(open_scripted, shop):
    late = "answer(1); update('tool_call', toolCallId='1', kind='edit', status='completed')"
    with pytest.raises(thinkwell.AgentError, match="without asking"):
        open_scripted().create_session().think(int).text(script(late)).run()
    assert open_scripted(permissions={"edit"}).think(int).text(changing("edit", "a.txt")).run() == 1


def processes_with(mark):
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
    return [line for line in table.splitlines() if mark in line]


HOST = """
import sys, thinkwell
agent = thinkwell.open(cmd=sys.argv[2:], permissions="all", sandbox=sys.argv[1] != "none")
sleeping = ["sh", "-c", "sleep 99; : $MARK".replace("$MARK", open("../mark").read())]
working = f"import subprocess; subprocess.Popen({sleeping}); "
plan = agent.think(int).text(f"<script>{working}answer(1)</script>").edit()
plan.check_command(sleeping).run()
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_its_host(shop, sandbox, ending):
    (Path.home() / "mark").write_text(mark := os.urandom(8).hex())
    command = [sys.executable, "-c", HOST, "none" if sandbox else "", *agent_command(mark=mark)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as host:
        eventually(lambda: sum(each[:5] == "sh -c" for each in processes_with(mark)) == 2, 30)
        host.send_signal(ending)
    eventually(lambda: not processes_with(mark))


@under_bubblewrap
def test_not_even_a_daemon_outlives_an_edit(open_scripted, shop, sandbox, temporary):
    daemon = f"setsid -f sh -c 'sleep 99; : {(mark := os.urandom(8).hex())}' >/dev/null 2>&1"
    plan = shell(open_scripted(permissions="all"), daemon).edit(shop)
    plan.check(lambda edit: bool(eventually(lambda: processes_with(mark)))).run()
    eventually(lambda: not processes_with(mark) and not copies(temporary))


WITHOUT_KERNEL = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests")!r})
import thinkwell
from support import host, sandboxes
sys.platform == "linux" and sandboxes.remove_landlock()
def agent(name, **options):
    return thinkwell.open(cmd=host.agent_command(name=name), **options).think(int)
print(eval(sys.argv[1]).text(host.script("answer(1)")).record().error)
"""


@pytest.mark.parametrize("sandbox", ["none"], indirect=True)
@pytest.mark.parametrize(
    ("plan", "is_refused"),
    [
        ("agent('qwen-code', permissions='all'%s).edit()", True),
        ("agent('unknown', permissions={'edit'}%s).edit()", True),
        ("agent('qwen-code', permissions={'edit'}%s).edit().check_command('true')", True),
        ("agent('Kimi Code CLI'%s)", True),
        ("agent('qwen-code', writable=[]%s)", True),
        ("agent('qwen-code', permissions={'read', 'edit'}%s).edit()", False),
        ("agent('unknown'%s)", False),
    ],
)
def test_with_neither_sandbox(shop, sandbox, journal, plan, is_refused):
    ran = run_python("-c", WITHOUT_KERNEL, plan % "")
    if is_refused:
        said = ran.stdout + ran.stderr
        assert (
            "needs a sandbox" in said and "install bubblewrap" in said and "sandbox=False" in said
        )
        assert not journal.prompts()
        ran = run_python("-c", WITHOUT_KERNEL, plan % ", sandbox=False")
    assert (ran.stdout, ran.stderr) == ("None\n", "")


@with_a_kernel
def test_doctor_says_which_is_in_force(sandbox, request):
    [line] = [
        line
        for line in run_python("-m", "thinkwell", "doctor").stdout.splitlines()
        if line.startswith("sandbox")
    ]
    if "landlock" in request.node.name:
        assert "Landlock" in line and "No permissions" in line and "install bubblewrap" in line
    else:
        assert line.split()[1].startswith("bubblewrap") and "install" not in line


@pytest.mark.parametrize("release", ["0.70.0", "0.9.0", "", "dev"])
def test_an_agent_below_its_floor_is_refused(open_scripted, journal, release):
    name = "@agentclientprotocol/claude-agent-acp"
    with pytest.raises(thinkwell.UnsupportedError, match=f"npm install -g {name}@latest"):
        open_scripted({"name": name, "release": release})
    assert not journal.params("session/new")
    for newer in ("0.99.0", "0.200.0-beta.1", "1.0"):
        open_scripted({"name": name, "release": newer})
