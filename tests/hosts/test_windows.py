"""What only Windows has. `tests/real/test_under_wine.py` runs these on Linux."""

import mmap
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.host import ROOT, agent_command, command_line, eventually, is_running, script

import thinkwell
from thinkwell import testing

pytestmark = pytest.mark.skipif(os.name != "nt", reason="It needs Windows.")
START_A_CHILD = """
import subprocess
answer(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stdin=-3).pid)
"""


def test_an_agent_is_found_as_npm_installs_it(journal, monkeypatch):
    Path("auggie.cmd").write_text(f"@{command_line(agent_command()[:3])}\n")
    monkeypatch.setenv("PATH", os.getcwd())
    with thinkwell.open("auggie") as agent:
        assert agent.think(str).text(script("answer('é😀')")).run() == "é😀"
    eventually(lambda: not any(map(is_running, journal.pids())))


def test_closing_ends_what_the_agent_started(agent):
    child = agent.think(int).text(script(START_A_CHILD)).run()
    assert is_running(child)
    agent.close()
    eventually(lambda: not is_running(child))


def test_so_does_the_death_of_the_host(journal):
    source = f"""
import time, thinkwell
agent = thinkwell.open(cmd={agent_command()!r})
print(agent.think(int).text({script(START_A_CHILD)!r}).run(), flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE) as host:
        started = [int(host.stdout.readline()), *journal.pids()]
        assert all(map(is_running, started))
        host.kill()
    eventually(lambda: not any(map(is_running, started)))


def test_a_crash_shows_the_end_of_stderr(agent):
    with pytest.raises(thinkwell.AgentError, match=r"(?s)status 3.*Farewell"):
        agent.think(int).text(script("os.write(2, b'Farewell'); os._exit(3)")).run()


def test_the_cache_can_be_on_another_drive(open_scripted):
    if ROOT.drive == Path.cwd().drive:
        pytest.skip("It needs the project on another drive than the temporary folder.")
    plan = open_scripted(cache="answers.db").think(int).cwd(ROOT / "examples/skills")
    assert [plan.text(script("answer(1)")).record().cached for _ in range(2)] == [False, True]


def test_a_write_that_leaves_a_files_times_is_noticed(open_scripted):
    Path("a.txt").write_text("0")
    plan = open_scripted(cache="answers.db").think(int)
    plan = plan.text(script("answer(int(open('a.txt').read()))"))
    with open("a.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for digit in "12":
            mapped[:] = digit.encode()
            assert plan.run() == int(digit)


def test_a_log_that_stays_locked_is_left_alone_and_the_answer_still_comes(caplog):
    import msvcrt

    with open("runs.jsonl", "wb", 0) as held, testing.fake(7):
        held.seek(2**40)
        msvcrt.locking(held.fileno(), msvcrt.LK_NBLCK, 1)
        assert thinkwell.open("claude", log="runs.jsonl").think(int).run() == 7
    assert "stays locked" in caplog.text and not Path("runs.jsonl").read_bytes()


def test_an_edit_is_refused(open_scripted):
    with pytest.raises(thinkwell.UnsupportedError, match="WSL"):
        open_scripted(permissions="all").think(int).edit()
