"""`writable=`, against the real kernel."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.host import agent_command, eventually, script

import thinkwell

pytestmark = pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"], indirect=True)

CHANGES = [
    "echo x > {}/new",
    "echo x >> {}/old",
    "mkdir {}/folder",
    "ln -s old {}/link",
    "mkfifo {}/pipe",
    f"{sys.executable} -c 'import os; os.truncate(\"{{}}/old\", 0)'",
    "mv {0}/old {0}/folder/old",
    "rm {}/spare",
]


@pytest.fixture(autouse=True)
def folders(sandbox):
    for name in ("open", "closed"):
        Path(name).mkdir()
        for file in ("old", "spare"):
            Path(name, file).write_text("kept")


def succeed(agent, commands):
    source = f"answer([os.system(each + ' 2> /dev/null') == 0 for each in {commands}])"
    return agent.think(list[bool]).text(script(source)).run()


@pytest.fixture
def confine(open_scripted):
    return lambda writable, *behaviour, **options: open_scripted(
        *behaviour, writable=writable, **options
    )


def test_children_can_change_only_the_given_folders(confine):
    agent = confine(["open"], permissions="all")
    assert not any(succeed(agent, [change.format("closed") for change in CHANGES]))
    assert all(succeed(agent, [change.format("open") for change in CHANGES]))
    escapes = ["ln closed/old open/hard", "ln -s ../closed open/up && touch open/up/x", "touch ~/x"]
    assert not any(succeed(agent, [*escapes, "mv closed/old open"]))
    shared = f"/dev/shm/thinkwell-{os.getpid()}"
    succeed(agent, [f"touch {shared}"])
    assert not os.path.exists(shared)
    assert [path.read_text() for path in Path("closed").iterdir()] == ["kept", "kept"]
    Path("closed/ours").touch()  # The host is not confined.


def test_an_empty_list_leaves_reading_and_a_private_temporary_folder(confine):
    agent = confine([])
    assert succeed(agent, ["touch open/x", "cat open/old > $TMPDIR/x"]) == [False, True]
    temporary = Path(agent.think(str).text(script("answer(os.environ['TMPDIR'])")).run())
    assert (temporary / "x").read_text() == "kept"
    agent.close()
    assert not temporary.parent.exists()


def test_it_holds_for_every_later_process_and_for_the_relay(confine, monkeypatch):
    agent = confine([Path("open")], {"http": "refused"})
    monkeypatch.chdir("closed")
    with agent.create_session():
        assert succeed(agent, ["touch open/x", "touch closed/x"]) == [True, False]


def test_a_known_agent_can_write_its_own_state(confine, tmp_path):
    agent = confine([], {"name": "qwen-code"}, env={"QWEN_HOME": str(tmp_path / "state")})
    assert succeed(agent, ["touch state/x", "mkdir ~/.other"]) == [True, False]


def test_an_unknown_agent_that_needs_its_state_is_explained(confine):
    with pytest.raises(thinkwell.AgentError, match="add that to writable="):
        confine([], {"on_start": "os.mkdir(os.path.expanduser('~/.agent'))"})


def test_a_write_that_the_client_does_is_confined_too(confine):
    agent = confine(["open"], {"name": "Kimi Code CLI"}, permissions={"edit"})
    write = "'result' in request('fs/write_text_file', path=os.path.abspath(each), content='é')"
    source = f"answer([{write} for each in ('open/old', 'closed/old')])"
    assert agent.think(list[bool]).text(script(source)).run() == [True, False]
    assert [Path(each, "old").read_text("utf-8") for each in ("open", "closed")] == ["é", "kept"]


def test_a_killed_host_leaves_no_temporary_folder():
    source = f"""
import sys, thinkwell
agent = thinkwell.open(cmd={agent_command()}, writable=[])
print(agent.think(str).text({script("answer(os.environ['TMPDIR'])")!r}).run(), flush=True)
sys.stdin.read()
"""
    with subprocess.Popen([sys.executable, "-c", source], stdin=-1, stdout=-1, text=True) as host:
        temporary = Path(host.stdout.readline().strip())
        assert temporary.is_dir()
        host.kill()
    eventually(lambda: not temporary.parent.exists())


@pytest.mark.parametrize(
    ("writable", "error", "message"),
    [
        ("open", TypeError, "a list of folders"),
        (True, TypeError, "a list of folders"),
        (["missing"], ValueError, "'missing', which is not a folder"),
        (["open/old"], ValueError, "not a folder"),
    ],
)
def test_a_bad_setting(confine, writable, error, message):
    with pytest.raises(error, match=message):
        confine(writable)
