"""`edit.run()` and `check_command()`."""

import dataclasses
import json
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.folders import contents, copies, doing, git, write_files
from support.host import descendants, eventually

import thinkwell
from thinkwell import testing

with_a_kernel = pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"], indirect=True)
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, *where):
        if name == "core":
            return importlib.util.spec_from_file_location(name, {path!r})
sys.meta_path.append(Finder)
"""


@pytest.fixture
def plan(open_scripted, shop, sandbox):
    """Makes the plan of an edit in which the agent runs each command, and answers after each."""

    def plan_for(*commands, folder=shop, **options):
        agent = open_scripted(permissions="all", **sandbox | options)
        return agent.think(str).text(doing(*commands)).edit(folder)

    return plan_for


def install_editable(shop, place, how):
    write_files(shop, {"src/core.py": "VALUE = 1\n", "check.py": "import core; print(core.VALUE)"})
    venv.create(place, symlinks=True)
    site = next(place.glob("lib/*/site-packages"))
    finder = {"core.pth": "import finder", "finder.py": FINDER.format(path=f"{shop}/src/core.py")}
    write_files(site, finder if how == "finder" else {"core.pth": f"{shop}/src"})
    write_files(place, {"bin/checker": f"#!{place}/bin/python\nimport core; print(core.VALUE)"})
    (place / "bin/checker").chmod(0o755)


@pytest.mark.parametrize("how", ["path", "finder"])
@pytest.mark.parametrize("place", ["shop/.venv", "environments/shop"])
def test_an_editable_install_gives_the_copys_code(plan, shop, journal, how, place, monkeypatch):
    install_editable(shop, place := Path.home() / place, how)
    monkeypatch.setenv("PATH", f"{place}/bin{os.pathsep}{os.environ['PATH']}")
    attempts = (
        "echo nonsense > src/core.py",
        "rm src/core.py",
        "echo VALUE = 2 > src/core.py; checker",
    )
    before = contents(Path.home())
    edit = plan(*attempts).check_command("python check.py").run()
    assert (edit.value, edit.files) == ("2\n", ["src/core.py"])
    first, second, _ = journal.tool_results()
    assert "`python check.py` exited with status 1" in first and "NameError" in first
    assert "ModuleNotFoundError" in second or "FileNotFoundError" in second
    for command in ["checker", [place / "bin/python", shop / "check.py"]]:
        assert edit.run(command).stdout == "2\n"
    assert {k: v for k, v in contents(Path.home()).items() if "pycache" not in k} == before


def test_no_other_way_to_the_original_passes(plan, shop):
    install_editable(shop, shop / ".venv", "path")
    (alias := shop.with_name("an alias")).symlink_to(shop)
    write_files(shop, {"test.sh": f".venv/bin/python {shop}/src/core.py"})
    edit = plan("echo nonsense > src/core.py").run()
    for command in [
        "sh test.sh",
        ".venv/bin/python -I check.py",
        ".venv/bin/python -Im core",
        "env PYTHONPATH=. .venv/bin/checker",
        [alias / ".venv/bin/python", alias / "src/core.py"],
    ]:
        ran = edit.run(command)
        assert ran.returncode and re.search("NameError|the original", ran.stderr), command


def test_an_install_that_is_not_editable_is_refused(plan, shop):
    venv.create(shop / ".venv", symlinks=True)
    record = next(shop.glob(".venv/lib/*/site-packages")) / "shop-1.dist-info/direct_url.json"
    edit = plan("true").run()
    write_files(shop, {record: json.dumps({"url": shop.as_uri(), "dir_info": {"editable": True}})})
    assert edit.run(".venv/bin/python -c pass").returncode == 0
    write_files(shop, {record: json.dumps({"url": shop.as_uri(), "dir_info": {}})})
    with pytest.raises(thinkwell.EditError, match=r"shop-1 was copied.*pip install -e"):
        edit.run(".venv/bin/python -c pass")


def test_a_folder_that_has_only_ignored_files_is_not_itself_ignored(plan, shop, caplog):
    write_files(shop, dict.fromkeys(["tests/__pycache__/a.pyc", ".github/a.log", "src/a.log"], ""))
    command = "mkdir -p tests .github; touch tests/new.py .github/ci.yml; rm -r src; touch src"
    edit = plan(command).check_command("test -f tests/new.py").run(retries=0)
    assert {".github/ci.yml", "src", "tests/new.py"} < {*edit.files} and not caplog.text


@with_a_kernel
@pytest.mark.parametrize("swapped", ["../.git", "$PWD"])
def test_a_link_that_is_left_in_the_copy_opens_nothing(plan, shop, temporary, swapped):
    def check(edit):
        swap = (
            f"for it in {swapped} {edit.folder}/{swapped}; do rm -rf $it; ln -s {notes} $it; done"
        )
        edit.run(["sh", "-c", swap.replace("/$PWD", "")])
        seen.append(edit.run(["sh", "-c", "cat n.txt ../.git/n.txt; touch x ../.git/x"]).stdout)

    notes, seen = Path.home() / "notes", []
    plan("true", folder=shop / "src").check(check).run()
    assert seen == [""] and not (notes / "x").exists()


def test_node_modules_are_there_and_a_workspace_leads_to_the_copy(plan, shop):
    write_files(shop, {"node_modules/left/index.js": "left\n", "run.log": "built\n"})
    (shop / "node_modules/@shop").mkdir()
    (shop / "node_modules/@shop/core").symlink_to("../../src")
    command = "cat node_modules/left/index.js node_modules/@shop/core/b.txt run.log"
    edit = plan(f"echo new > src/b.txt; {command}").run()
    assert (edit.value, edit.files) == ("left\nnew\nbuilt\n", ["src/b.txt"])
    assert edit.run(command).stdout == edit.value
    assert edit.run("mkdir node_modules/.cache").returncode == 0
    assert not (shop / "node_modules/.cache").exists()


def test_a_check_sees_ignored_files_as_the_original_has_them(plan, shop, caplog):
    write_files(shop, {"run.log": "built\n"})
    plan("echo faked > run.log").check_command("grep built run.log").run(retries=0)
    assert "not in the edit: ['run.log']" in caplog.text


@with_a_kernel
def test_what_a_command_can_touch(plan, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "SECRET")
    write_files(Path.home(), {".ssh/key": "SECRET", ".local/share/keys": "SECRET", "bin/x": ""})
    write_files(Path.home(), {".local/bin/x": "", "tool/bin/x": "", "tool/lib/data": "TOOL"})
    write_files(Path.home(), {"tool/keys": "SECRET", "shop/build/.env": "SECRET"})
    write_files(shop, {"build/large": "x" * 2**21})
    folders = [str(Path.home() / each) for each in (".local/bin", "tool/bin", "bin")]
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.environ["PATH"]]))
    edit, home = plan("true", readable=["~/notes"]).run(), Path.home()
    before = contents(tmp_path)
    other = subprocess.Popen(["sleep", "99"], env={"TOKEN": "SECRET"})
    source = f"""
        cat ~/tool/lib/data ~/notes/n.txt {home}/.ssh/key {home}/.local/share/keys .env {shop}/.env
        cat {home}/tool/keys {home}/notes/.env build/.env
        cat /proc/{other.pid}/environ; echo $SHOP_TOKEN $GIVEN; mktemp >/dev/null && echo temp
        touch {tmp_path}/stray {home}/stray {home}/tool/lib/stray {shop}/stray
        touch new && echo new
    """
    with other:
        ran = edit.run(["sh", "-c", source], env={"GIVEN": "given"})
        other.kill()
    assert ran.stdout == "TOOLNOTESgiven\ntemp\nnew\n" and contents(tmp_path) == before


@with_a_kernel
def test_a_command_has_no_network(plan, request):
    edit = plan("true").run()

    def succeeds(source):
        return not edit.run([sys.executable, "-c", f"from socket import *; {source}"]).returncode

    with socket.create_server(("127.0.0.1", 0)) as server:
        assert not succeeds(f"create_connection({server.getsockname()})")
    own = "s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
    is_bubblewrap = "bubblewrap" in request.node.name
    assert succeeds(own) == succeeds("import multiprocessing as m; m.Lock()") == is_bubblewrap


def test_it_works_afterwards_also_from_a_pickle(plan, shop, temporary):
    edit = plan("echo more >> a.txt").run()
    assert dataclasses.asdict(edit)["files"] == ["a.txt"]
    edit = pickle.loads(pickle.dumps(edit))
    write_files(shop, {"src/b.txt": "later\n"})
    for _ in range(2):
        ran = edit.run(["sh", "-c", "cat a.txt src/b.txt; printf '\\377' >&2; touch junk; exit 3"])
        assert (ran.returncode, ran.stdout, ran.stderr) == (3, "a\nmore\nlater\n", "\ufffd")
        edit.apply()
    assert not (shop / "junk").exists() and not copies(temporary)
    shutil.rmtree(shop)
    with pytest.raises(thinkwell.EditError, match="is gone"):
        edit.run("true")


def test_a_subfolder_has_the_environment_above_it(plan, shop):
    install_editable(shop, shop / ".venv", "path")
    edit = plan("echo VALUE = 2 > core.py", folder=shop / "src").run()
    assert edit.run("../.venv/bin/checker").stdout == "2\n"


def test_a_cached_edit_is_checked_by_its_command(plan, tmp_path):
    checked = plan("touch new", cache=tmp_path / "edits.db").check_command("test -f new")
    assert [checked.record().cached for _ in range(2)] == [False, True]


def test_a_command_that_does_not_end(plan, journal):
    command = ["sh", "-c", "test -f done || { echo Started; sleep 99; }"]
    edit = plan("true", "touch done").check_command(command, timeout=2).run()
    assert "did not end within 2 s.\nIts output ends:\nStarted" in journal.tool_results()[0]
    with pytest.raises(subprocess.TimeoutExpired):
        edit.run("yes", timeout=0.3)


def test_closing_the_agent_ends_its_command(open_scripted, shop, sandbox, temporary):
    agent = open_scripted(permissions="all", **sandbox)
    plan = agent.think(str).text(doing("true")).edit(shop)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(plan.check_command(["sh", "-c", "touch began; sleep 999"]).run)
        eventually(lambda: list(temporary.glob("*/copies/*/shop/began")), 30)
        agent.close()
        assert isinstance(running.exception(30), thinkwell.CancelledError)
    eventually(lambda: not descendants())


@pytest.mark.parametrize("sandbox", ["none"], indirect=True)
def test_long_output_keeps_its_end_and_says_so(plan):
    ran = plan("true").run().run(["sh", "-c", "head -c 20000000 /dev/zero; echo End"])
    assert ran.stdout.startswith("[Only the last 16 MiB") and ran.stdout.endswith("End\n")


@pytest.mark.parametrize("sandbox", ["none"], indirect=True)
@pytest.mark.parametrize(
    ("command", "options", "error", "message"),
    [
        ("true && false", {}, ValueError, r"needs a shell.*\['sh', '-c'"),
        ("true; false", {}, ValueError, "needs a shell"),
        ("no-such-program -q", {}, FileNotFoundError, "Install it on PATH"),
        ("CI=1 true", {}, ValueError, "in env="),
        ("", {}, ValueError, "empty"),
        ("true", {"timeout": 0}, ValueError, "above 0"),
        ("true", {"env": {"A": 1}}, TypeError, "must be a string"),
    ],
)
def test_a_bad_command_is_refused_before_anything_is_sent(plan, command, options, error, message):
    with pytest.raises(error, match=message):
        plan("true").check_command(command, **options)


def test_it_needs_an_edit(agent):
    with pytest.raises(ValueError, match=r"Call edit\(\) before"):
        agent.think(int).check_command("true")


def test_the_fakes_edit_is_checked_too(shop, sandbox):
    with testing.fake("Nothing", testing.write("new", "a | b"), "Done"):
        plan = thinkwell.open("claude", permissions="all", **sandbox).think(str).edit(shop)
        assert plan.check_command("grep -F 'a | b' new").run().value == "Done"
    assert git(shop, "status", "--short") == "?? src/.env.local\n"
