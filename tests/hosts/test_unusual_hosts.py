"""Hosts that have changed what Python starts with, or that are short of something."""

import os
import shutil
import textwrap

import pytest
from support.host import agent_command, run_python, script

import thinkwell


def host(source, *arguments):
    """Run a program in which `COMMAND` starts the scripted agent."""
    program = f"COMMAND = {agent_command()}\n{textwrap.dedent(source)}"
    ran = run_python("-W", "ignore", "-c", program, *arguments)
    assert ran.returncode == 0 and "Traceback" not in ran.stderr, ran.stderr
    return ran


@pytest.mark.parametrize("order", ["patched first", "imported first", "used first"])
def test_gevent_works_whenever_it_patches(server, order):
    server.otherwise = "7"
    source = """
        import sys
        if sys.argv[1] == "patched first":
            from gevent import monkey; monkey.patch_all()
        import thinkwell

        def opened():
            model = thinkwell.Agent.create("openai-compatible:m", base_url=sys.argv[2])
            return thinkwell.open(cmd=COMMAND, share_process=True), model

        def ask(number):
            plan = agent.think(int).text(f"<script>answer(int(call('one')) * {number})</script>")
            return plan.tool("one", "", lambda: 1).run(timeout=30) * model.think(int).run()

        if sys.argv[1] == "used first":
            agent, model = opened()
            ask(1), agent.close(), model.close()
        from gevent import monkey, pool; monkey.patch_all()
        agent, model = opened()
        print(pool.Pool(5).map(ask, range(5)), agent.map(model.think(int).text, [*"ab"]))
        try:
            agent.think(int).text("<script>hang()</script>").run(timeout=0.2)
        except thinkwell.AgentTimeoutError:
            print("in time")
    """
    assert host(source, order, server.url).stdout == "[0, 7, 14, 21, 28] [7, 7]\nin time\n"


@pytest.mark.parametrize("patches", ["before the open", "after the fork"])
def test_gevent_and_a_fork_leave_each_side_one_process_of_its_own(patches):
    source = """
        import os, sys, thinkwell
        from gevent import monkey, pool

        def pids():
            plan = agent.think(int).text("<script>answer(os.getpid())</script>")
            return set(pool.Pool(5).map(lambda _: plan.run(timeout=30), range(5)))

        if sys.argv[1] == "before the open":
            monkey.patch_all()
        agent = thinkwell.open(cmd=COMMAND, share_process=True)
        parents = pids()
        if not (child := os.fork()):
            monkey.patch_all()
            found = pids()
            sys.exit(print(len(found), found == parents))
        print(os.waitpid(child, 0)[1], pids() == parents)
    """
    assert host(source, patches).stdout == "1 False\n0 True\n"


@pytest.mark.parametrize("harm", ["os._exit(3)", "os.close(0)"])
def test_a_dead_agent_raises_where_sigpipe_would_kill(harm):
    behaviour = {"on_message": f"if message.get('method') == 'session/set_config_option': {harm}"}
    source = f"""
        import signal, thinkwell
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        for command in (["true"], {agent_command(**behaviour)}):
            try:
                thinkwell.open(cmd=command).think(int).text("x" * 10**6).run(model="small")
            except thinkwell.AgentError:
                print("raised", signal.pthread_sigmask(signal.SIG_BLOCK, []))
    """
    assert host(source).stdout == "raised set()\n" * 2


def test_a_server_that_hangs_up_raises_where_sigpipe_would_kill():
    source = """
        import signal, socket, threading, thinkwell
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        listener = socket.create_server(("127.0.0.1", 0))

        def hang_up():
            while True:
                listener.accept()[0].close()

        threading.Thread(target=hang_up, daemon=True).start()
        url = "http://127.0.0.1:%d" % listener.getsockname()[1]
        agent = thinkwell.open("openai-compatible:m", base_url=url, context_window=10**8)
        try:
            agent.run_direct("x" * 10**7)
        except thinkwell.AgentError:
            print("raised")
    """
    assert host(source).stdout == "raised\n"


SHORT_OF_THREADS = """
        import threading, thinkwell
        from contextlib import contextmanager

        @contextmanager
        def no_threads():
            threading.stack_size(2**50)  # No system can give a thread that much.
            yield
            threading.stack_size(0)

        def plan_for(agent, number=1):
            return agent.think(int).text(f"<script>answer({number})</script>")
"""


def test_plans_go_on_after_a_spell_without_threads():
    source = """
        agent = thinkwell.open(cmd=COMMAND)
        with no_threads():
            batch = lambda: agent.map(plan_for, [agent])
            for start in (lambda: thinkwell.open(cmd=COMMAND), batch):
                try:
                    start()
                except thinkwell.AgentError as error:
                    print(error)
        plan_for(agent).run()
        threading.Timer(3, threading.stack_size, [0]).start()
        threading.Event().wait(2.2)  # By now the tool server's idle threads have ended.
        threading.stack_size(2**50)
        print(plan_for(agent, 2).run(timeout=30), plan_for(agent, 3).run(timeout=30))
    """
    *errors, answers = host(SHORT_OF_THREADS + source).stdout.splitlines()
    assert answers == "2 3"
    assert ["can't start new thread. Run fewer plans" in each for each in errors] == [True, True]


EDITING = """
        import pathlib, thinkwell
        from thinkwell import testing
        (file := pathlib.Path("shop/a")).parent.mkdir()
        file.write_text("a\\nb\\nc\\n")

        def edit(text):
            with testing.fake(testing.write("a", text), 1):
                return thinkwell.open("claude", permissions="all").think(int).edit("shop").run()
"""


@pytest.mark.parametrize(
    "change", ["from gevent import monkey; monkey.patch_all()", "threading.stack_size(2**50)"]
)
def test_edits_are_merged_after_gevent_patches_and_without_threads(change):
    source = f"""
        edits = edit("A\\nb\\nc\\n"), edit("a\\nb\\nC\\n")
        import threading; {change}
        edits[0].apply(), edits[1].apply()
        print(*file.read_text().split())
    """
    assert host(EDITING + source).stdout == "A b C\n"


def test_a_hosts_own_time_limit_ends_git():
    source = """
        import os, signal

        def time_is_up(*_):
            raise TimeoutError("the host's")

        (git := pathlib.Path("git")).write_text("#!/bin/sh\\nkill -ALRM $PPID; exec sleep 600")
        git.chmod(0o700)
        os.environ["PATH"] = f"{os.getcwd()}:{os.environ['PATH']}"
        signal.signal(signal.SIGALRM, time_is_up)
        try:
            edit("A")
        except TimeoutError as error:
            print(error)
        try:
            os.wait()
        except ChildProcessError:
            print("no child")
    """
    assert host(EDITING + source).stdout == "the host's\nno child\n"


def test_a_batch_goes_on_with_the_workers_that_it_has():
    source = """
        from thinkwell import testing

        def items():
            yield "first"
            with no_threads():
                yield "second"
            yield "third"

        with testing.fake(otherwise=lambda prompt: threading.Event().wait(0.3) or 1):
            agent = thinkwell.open()
            print(agent.map(agent.think(int).text, items()))
    """
    ran = host(SHORT_OF_THREADS + source)
    assert ran.stdout == "[1, 1, 1]\n" and "goes on with workers=1" in ran.stderr


@pytest.mark.parametrize("moves_on", [True, False])
def test_an_agent_restarts_after_its_folder_is_deleted(open_scripted, tmp_path, moves_on):
    os.mkdir("release"), os.chdir("release")
    agent = open_scripted()
    shutil.rmtree(tmp_path / "release")
    if moves_on:
        os.chdir(tmp_path)
    with pytest.raises(thinkwell.AgentError):
        agent.think(int).text(script("os._exit(1)")).run()
    for each in (agent, open_scripted()):
        assert each.think(bool).text(script("answer(os.path.isdir(os.getcwd()))")).run()
