"""Input past a limit is refused quickly, in a host whose memory is capped at 1 GiB and watched."""

import os
import signal
import sys
import time

import pytest
from support.host import agent_command, is_running, run_python, script

import thinkwell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


def in_a_host(source, **behaviour):
    """Return what a plan on the scripted agent gives, and by how many MB it raised the peak."""
    host = f"""
import resource, time, thinkwell
def peak():
    with open("/proc/self/status") as status:  # `ru_maxrss` would start at our parent's.
        return int(status.read().partition("VmHWM:")[2].split()[0]) >> 10
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
with thinkwell.open(cmd={agent_command(**behaviour)}) as agent:
    plan, before = agent.think(int).text({script(source)!r}), peak()
    try:
        print(plan.tool("nap", "", lambda: time.sleep(2)).run(retries=0, timeout=60))
    except thinkwell.ThinkwellError as error:
        print(repr(error))
print(peak() - before)
"""
    ran = run_python("-c", host)
    assert ran.returncode == 0, ran.stderr
    outcome, growth = ran.stdout.splitlines()
    return outcome, int(growth)


def test_an_endless_line():
    outcome, growth = in_a_host("while True: write(b'x' * 2**20)")
    assert "more than 128 MiB" in outcome and growth < 300


def test_endless_stderr():
    outcome, growth = in_a_host("for _ in range(300): os.write(2, b'x' * 2**20)\nanswer(1)")
    assert outcome == "1" and growth < 20


@pytest.mark.parametrize("framing", ["Content-Length: 9999999999", "Transfer-Encoding: chunked"])
def test_a_huge_request_body(framing):
    source = f"""
import socket
port, path = re.search(r':(\\d+)(/.*)', self.entry['url']).groups()
peer = socket.create_connection(('127.0.0.1', int(port)))
lines = ['POST ' + path + ' HTTP/1.1', '{framing}', '', 'fffffffff', '']
peer.sendall('\\r\\n'.join(lines).encode())
answer(int(peer.recv(99).split()[1]))
"""
    outcome, growth = in_a_host(source)
    assert outcome == "413" and growth < 20


@pytest.mark.parametrize("depth", [300, 5000, 1_000_000])
def test_deep_nesting_on_the_wire(depth):
    source = f"""
deep = b'[' * {depth} + b']' * {depth}
line = update_line('tool_call', toolCallId='a', title='DEEP', rawInput='DEEP')
write(line.replace(b'"DEEP"', deep))
write(b'{{"jsonrpc": "2.0", "id": %d, "error": %b}}\\n' % (self.request_id, deep))
"""
    outcome, growth = in_a_host(source)
    assert outcome.startswith("AgentError") and "nested" in outcome and growth < 50


def test_run_hoards_no_events_even_while_a_tool_runs():
    source = """
threading.Thread(target=call, args=['nap']).start()
for _ in range(300): say('word ' * 60, 1000)
answer(1)
"""
    outcome, growth = in_a_host(source)
    assert outcome == "1" and growth < 20


def test_a_frozen_agent_cannot_hold_a_caller_with_a_50_mb_prompt(open_scripted, scale):
    # A plan may get a new process, which then freezes too.
    agent = open_scripted(env={"AGENT_SCRIPT": f"os.kill(os.getpid(), {signal.SIGSTOP:d})"})
    session = agent.create_session()
    frozen = session.think(int).text(script("answer(os.getpid())")).run()
    os.kill(frozen, signal.SIGSTOP)
    for thinker in (session, agent):
        plan, start = thinker.think(int).text("x" * 50_000_000), time.monotonic()
        with pytest.raises(thinkwell.AgentTimeoutError):
            plan.run(timeout=1)
        assert time.monotonic() - start < scale(10, 2)
    agent.close()
    assert not is_running(frozen)


def test_endless_messages():
    outcome, growth = in_a_host("while True: say('x' * 2**20)")
    assert "more than 128 MiB in one turn" in outcome and growth < 300
