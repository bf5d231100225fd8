"""Life inside an old codebase: threads, signals, logging and multiprocessing."""

import logging
import pickle
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.host import agent_command, eventually, is_running, library_threads, run_python, script

HOST = """
import multiprocessing, os, sys, thinkwell

def agent_pid(thinker=None):
    return (thinker or agent).think(int).text("<script>answer(os.getpid())</script>").run()

def in_a_forked_child():
    for use in (lambda: agent_pid(session), waiting.result):
        try:
            use()
            sys.exit("The parent's conversation was usable.")
        except thinkwell.ThinkwellError as error:
            assert "parent process" in str(error)
    assert agent_pid() != mine
    session.close()

agent = thinkwell.open(share_process=True)
if __name__ == "__main__":
    mine, session = agent_pid(), agent.create_session()
    waiting = agent.think(int).text("<script>answer(7)</script>").stream()
    if sys.argv[1] == "bare":
        if not os.fork():
            sys.exit(in_a_forked_child())  # With `atexit`, unlike `multiprocessing`.
        assert os.wait()[1] == 0
    else:
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            assert mine not in pool.map(agent_pid, [None] * 6)
    assert (agent_pid(), agent_pid(session), waiting.result()) == (mine, mine, 7)
"""


@pytest.mark.parametrize("method", ["bare", "fork", "spawn"])
def test_a_child_never_harms_the_parents_agent(any_agent, journal, method):
    Path("host.py").write_text(HOST)
    ran = run_python("-W", "ignore::DeprecationWarning", "host.py", method)
    assert (ran.returncode, ran.stderr) == (0, "")
    eventually(lambda: not any(map(is_running, journal.pids())))


def test_pickling_a_plan_says_what_to_do(agent):
    with pytest.raises(TypeError, match="Open an agent in each process"):
        pickle.dumps(agent.think(int))


def test_any_thread_will_do_and_the_hosts_handlers_are_untouched(open_scripted):
    def state():
        loggers = [logging.getLogger(), logging.getLogger("thinkwell")]
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        return handlers, [(each.level, list(each.handlers)) for each in loggers]

    before = state()
    plan = open_scripted().think(int).text(script("answer(1)"))
    with ThreadPoolExecutor() as pool:
        assert pool.submit(plan.run).result() == 1
    assert state() == before


def test_the_hosts_default_socket_timeout_does_not_apply(agent):
    socket.setdefaulttimeout(0.01)
    try:
        assert agent.think(int).text(script("sleep(0.2); answer(1)")).run() == 1
    finally:
        socket.setdefaulttimeout(None)


def test_a_fork_on_another_thread_does_not_hold_up_a_start():
    source = f"""
import os, threading, thinkwell
def start():
    for _ in range(10):
        thinkwell.open(cmd={agent_command()}).close()
start()
starter, (held, holder) = threading.Thread(target=start), os.pipe()
starter.start()
for _ in range(150):
    if not os.fork():
        os.close(holder), os.read(held, 1), os._exit(0)
starter.join()
"""
    assert run_python("-W", "ignore", "-c", source).returncode == 0


def test_connections_that_an_agent_never_closes_do_not_pile_up(agent):
    keep_open = "self.server.close = lambda: setattr(sys, self.id, self)"
    plan = agent.think(int).text(script(f"{keep_open}; answer(1)"))
    plan.run()
    before = len(library_threads())
    assert [plan.run() for _ in range(30)] == [1] * 30
    eventually(lambda: len(library_threads()) <= before + 3)
