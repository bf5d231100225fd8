"""`mcp_server()`, against a server that is built with the official package."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.host import ROOT, descendants, eventually, is_running, run_python, script
from support.model_scripts import calling, steps

import thinkwell

PROGRAM = [sys.executable, str(ROOT / "tests/support/mcp_program.py")]
SECRET = "secret-0123456789"


@contextmanager
def http_address():
    with subprocess.Popen([*PROGRAM, "http"], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


@pytest.fixture(params=["stdio", "http"])
def tools(request, isolated, monkeypatch):
    monkeypatch.setenv("PRIVATE", "mine")
    if request.param == "stdio":
        with thinkwell.mcp_server(PROGRAM, env={"API_KEY": SECRET}) as server:
            yield {tool.name: tool for tool in server}
    else:
        headers = {"Authorization": f"Bearer {SECRET}"}
        with http_address() as url, thinkwell.mcp_server(url=url, headers=headers) as server:
            yield {tool.name: tool for tool in server}


def asking(agent, tools, call):
    return agent.think(str).text(script(f"answer({call})")).tools(tools.values())


def test_every_page_is_listed_and_the_tools_work_everywhere(tools, agent, create, server):
    names = "add about_me refuse crash slow picture return_result_2"
    assert (list(tools), tools["add"].description) == (names.split(), "Add two numbers.")
    about = json.loads(tools["about_me"]())
    assert SECRET in about["headers"].get("authorization", about["env"].get("API_KEY"))
    assert about["headers"] or "PRIVATE" not in about["env"]

    run = asking(agent, tools, "call('add', a=2, b=3) + call('return_result_2')").record()
    assert (run.value, run.events[0].title) == ("5theirs", "add")
    assert asking(agent.create_session(), tools, "call('add', a=2)").run() == "3"
    renamed = agent.think(str).tool("plus", "Sum.", tools["add"])
    assert renamed.text(script("answer(call('plus', a=7))")).run() == "8"
    server.otherwise = steps(calling("add", a=40, b=2))
    create(tools=tools.values()).run("Add.")
    assert server.requests[-1].results == ["42"]

    assert "invalid" in asking(agent, tools, "call('add', a='two')").run()
    assert "Out of stock" in asking(agent, tools, "call('refuse')").run()
    with pytest.raises(thinkwell.ThinkwellError, match="Out of stock"):
        asking(agent, tools, "call('refuse')").run(tool_errors="raise")
    assert json.loads(tools["picture"]())["data"] == "aW1hZ2U="


def test_threads_get_their_own_results(tools):
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda n: int(tools["add"](a=n)), range(100))) == [*range(1, 101)]


def test_a_crash_is_an_error_then_and_later(tools):
    with pytest.raises(thinkwell.ThinkwellError, match="MCP server") as raised:
        tools["crash"]()
    assert SECRET not in str(raised.value)
    assert "127.0.0.1" in str(raised.value) or "Dying, with [redacted]" in str(raised.value)
    with pytest.raises(thinkwell.ThinkwellError, match="MCP server"):
        tools["add"](a=1)


def test_a_slow_call_ends_at_a_timeout_a_cancel_or_ctrl_c(tools, agent, tmp_path):
    def once_begun(action):
        eventually(Path("begun").exists)
        Path("begun").unlink()
        action()

    plan = asking(agent, tools, f"call('slow', folder={str(tmp_path)!r})")
    with ThreadPoolExecutor() as pool:
        pool.submit(once_begun, (stream := plan.stream()).cancel)
        with pytest.raises(thinkwell.CancelledError):
            stream.result()
        eventually(Path("cancelled").exists)
        pool.submit(once_begun, lambda: os.kill(os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            plan.run()
    with pytest.raises(thinkwell.AgentTimeoutError):
        plan.run(timeout=1)
    assert tools["add"](a=1) == "2"


def test_closing_ends_a_call_and_the_process(tmp_path):
    async def inside_a_loop():
        return thinkwell.mcp_server(PROGRAM)

    server = asyncio.run(inside_a_loop())
    [slow] = [tool for tool in server if tool.name == "slow"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(slow, folder=str(tmp_path))
        eventually(Path("begun").exists)
        server.close()
        assert isinstance(waiting.exception(), thinkwell.ThinkwellError) and not descendants()
    with pytest.raises(thinkwell.ThinkwellError, match="closed"):
        slow(folder="")


FORKING = """
import json, os, sys, thinkwell, warnings
warnings.simplefilter("ignore", DeprecationWarning)
[about] = [tool for tool in thinkwell.mcp_server(sys.argv[2:]) if tool.name == "about_me"]
if child := os.fork():
    os.waitpid(child, 0)
print(json.loads(about())["pid"], flush=True)
exec(sys.argv[1])
"""


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"])
def test_a_forked_child_has_its_own_server_and_none_outlives_its_host(ending):
    ran = run_python("-c", FORKING, ending, *PROGRAM)
    pids = set(map(int, ran.stdout.split()))
    assert (len(pids), ran.stderr) == (2, "")
    eventually(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize(
    ("cmd", "message"),
    [
        (["no-such-program"], "no-such-program"),
        ([sys.executable, "-c", "exit('No licence')"], "No licence"),
        ([sys.executable, "-c", "import time; time.sleep(60)"], "in time"),
    ],
)
def test_a_program_that_is_no_server(cmd, message):
    with pytest.raises(thinkwell.ThinkwellError, match=message):
        thinkwell.mcp_server(cmd, timeout=2)
    assert not descendants()


def test_an_address_that_is_no_server(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url in (f"http://127.0.0.1:{closed.getsockname()[1]}", server.url):
            with pytest.raises(thinkwell.ThinkwellError, match="could not list its tools"):
                thinkwell.mcp_server(url=url)


@pytest.mark.parametrize(
    "options",
    [{}, {"cmd": "a", "url": "b"}, {"url": "a"}, {"cmd": "http://a"}, {"cmd": "a", "headers": {1}}],
)
def test_misuse(options):
    with pytest.raises((TypeError, ValueError), match="url"):
        thinkwell.mcp_server(**options)
