"""Agents that crash, babble or linger, and hosts that die."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.host import (
    agent_command,
    descendants,
    eventually,
    is_running,
    library_threads,
    run_python,
    script,
)

import thinkwell

STUBBORN = {
    "on_start": """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
note(child=subprocess.Popen(["sleep", "600"]).pid)
""",
    "on_eof": "time.sleep(600)",
}


def run(agent, source, result_type=int, **options):
    return agent.think(result_type).text(script(source)).run(**options)


def test_noise_and_malformed_messages_are_skipped(open_scripted):
    agent = open_scripted({"on_start": r"write(b'Welcome\r\n\n42\n[]\n{}\n\xff\n\xef\xbb\xbf')"})
    source = "update('plan'); update('tool_call'); update('agent_message_chunk', content=3)"
    assert run(agent, f"{source}; answer(request('fs/read_text_file')['error']['code'])") == -32601


def test_a_20_mb_line_in_each_direction(agent):
    plan = agent.think(int).text(script("say('x' * 20_000_000); answer(len(self.text))"))
    stream = plan.text("y" * 20_000_000).stream()
    assert len(next(stream).text) == 20_000_000 and stream.result() > 20_000_000


def test_a_failed_start_has_the_command_the_status_and_the_last_lines():
    program = "import sys; sys.stderr.write('noise\\n' * 200_000 + 'No such flag'); sys.exit(127)"
    with pytest.raises(thinkwell.AgentError) as raised:
        thinkwell.open(cmd=[sys.executable, "-c", program])
    message = str(raised.value)
    assert sys.executable in message and "status 127" in message
    assert message.endswith("noise\nNo such flag") and len(message) < 3000


def test_a_crash_fails_the_turn_and_the_sessions_but_not_the_agent(open_scripted, journal):
    agent = open_scripted(STUBBORN, share_process=True)
    session = agent.create_session()
    with pytest.raises(thinkwell.AgentError, match=r"(?s)status 3.*Out of cheese"):
        run(agent, "print('Out of cheese', file=sys.stderr); os._exit(3)")
    assert len(journal.prompts()) == 1 and not is_running(journal.values("child")[0])
    assert run(agent, "answer(1)") == 1
    with pytest.raises(thinkwell.AgentError, match="Create a new session"):
        run(session, "answer(1)")


def test_a_process_that_died_while_idle_costs_no_plan(agent):
    for _ in range(3):
        os.kill(run(agent, "answer(os.getpid())"), signal.SIGKILL)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("os.close(1); sleep(600)", "closed its stdout"),
        (r"""write(b'{"jsonrpc": "2.0", "id": 3, "resu\n'); sleep(600)""", "cannot be read"),
    ],
)
def test_a_broken_connection_is_not_waited_on(agent, source, message):
    with pytest.raises(thinkwell.AgentError, match=message):
        run(agent, source)


def test_a_session_that_comes_too_late_is_still_closed(open_scripted, journal):
    agent = open_scripted({"on_new": "wait_for('timed_out')"})
    with pytest.raises(thinkwell.AgentTimeoutError, match="create a session"):
        run(agent, "answer(1)", timeout=0.1)
    journal.note("timed_out")
    eventually(lambda: journal.params("session/close"))


def test_close_leaves_nothing(open_scripted, journal):
    descriptors = os.listdir("/dev/fd")
    agent = open_scripted(STUBBORN)
    detach = (
        "import subprocess; answer(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    )
    detached = run(agent, detach)
    agent.close()
    agent.close()
    assert not any(map(is_running, [*journal.pids(), *journal.values("child"), detached]))
    assert not descendants() and not library_threads()
    assert len(os.listdir("/dev/fd")) == len(descriptors)
    with pytest.raises(thinkwell.AgentError, match="closed"):
        run(agent, "answer(1)")


def test_an_orphan_that_holds_the_pipes_holds_no_thread(agent, journal):
    detach = (
        "import subprocess; note(child=subprocess.Popen(['sleep', '60'], start_new_session=1).pid)"
    )
    with pytest.raises(thinkwell.AgentError, match="status 1"):
        run(agent, f"{detach}; os._exit(1)")
    agent.close()
    threads = library_threads()
    os.kill(journal.values("child")[0], signal.SIGKILL)
    assert not threads


def test_close_wakes_every_waiter_and_waits_for_no_handler(agent, journal):
    entered, release = threading.Event(), threading.Event()
    plan = agent.think(int).text(script("call('block')"))
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(run, agent, "sleep(600)") for _ in range(3)]
        blocked = pool.submit(plan.tool("block", "", lambda: entered.set() or release.wait()).run)
        eventually(lambda: entered.is_set() and len(journal.prompts()) == 4)
        agent.close()
        assert all(isinstance(each.exception(), thinkwell.CancelledError) for each in waiting)
        release.set()
        assert isinstance(blocked.exception(), thinkwell.CancelledError)


def test_a_dropped_agent_is_closed_once_its_plans_are_gone(journal):
    plan = thinkwell.open(cmd=agent_command()).think(int).text(script("answer(os.getpid())"))
    pid = plan.run()
    del plan
    assert not is_running(pid)


def test_interpreter_exit_leaves_no_process(journal):
    opening = f"import thinkwell; agent = thinkwell.open(cmd={agent_command(**STUBBORN)})"
    ran = run_python("-W", "error", "-c", f"{opening}; stream = agent.think(int).stream()")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert not any(map(is_running, [*journal.pids(), *journal.values("child")]))


def test_a_killed_host_leaves_no_process_although_it_has_forked(journal):
    source = f"""
import os, sys, thinkwell
agent = thinkwell.open(cmd={agent_command(**STUBBORN)})
if os.fork():
    print(flush=True)
sys.stdin.read()
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", source], stdin=pipe, stdout=pipe) as host:
        host.stdout.readline()
        host.kill()
        eventually(lambda: not any(map(is_running, [*journal.pids(), *journal.values("child")])))


def test_an_agent_outlives_the_thread_that_opened_it(open_scripted, journal):
    with ThreadPoolExecutor(1) as pool:
        agent = pool.submit(open_scripted).result()
    assert [run(agent, "answer(os.getpid())")] == journal.pids()
