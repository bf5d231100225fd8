"""Small helpers for tests that start processes and wait on them."""

import json
import os
import shlex
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

from .scripted_agent import append

ROOT = Path(__file__).parents[2]
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)
PDF = b"%PDF-1.4\n1 0 obj << /Type /Catalog >> endobj\ntrailer << /Root 1 0 R >>\n%%EOF\n"

posix_only = pytest.mark.skipif(os.name != "posix", reason="It uses what Windows lacks.")
slow_under_wine = pytest.mark.skipif(os.name == "nt", reason="It takes minutes under wine.")
command_line = subprocess.list2cmdline if os.name == "nt" else shlex.join


def agent_command(**options):
    """The command of the scripted agent."""
    program = Path(__file__).with_name("scripted_agent.py")
    return [sys.executable, "-S", str(program), json.dumps(options)]


def script(source):
    """Prompt text that the scripted agent runs."""
    return f"<script>{textwrap.dedent(source)}</script>"


def run_python(*arguments, env=None, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=110,
        **options,
    )


def eventually(condition, seconds=10):
    """Wait until the condition holds, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.01)
    return value


def processes():
    """Each live process's parent, by pid."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat=,comm="], text=True)
    rows = [line.split(None, 3) for line in table.splitlines()]
    return {int(pid): int(up) for pid, up, state, name in rows if state[0] != "Z" and name != "ps"}


def is_running(pid):
    if os.name != "nt":
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        return state.strip()[:1] not in (b"", b"Z")
    import _winapi

    try:
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
    except OSError:
        return False
    state = _winapi.WaitForSingleObject(process, 0)
    _winapi.CloseHandle(process)
    return state == _winapi.WAIT_TIMEOUT


def descendants(root=None):
    parents, found = processes(), {root or os.getpid()}
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found - {root or os.getpid()}


def library_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("thinkwell")]


class Journal:
    """What the scripted agent received and noted."""

    def __init__(self, path):
        self.path = path

    def entries(self):
        text = self.path.read_text() if self.path.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def note(self, key):
        """Release the scripts that `wait_for` this key."""
        append(self.path, {key: True})

    def values(self, key):
        return [entry[key] for entry in self.entries() if key in entry]

    def params(self, method):
        return [entry["params"] for entry in self.entries() if entry.get("method") == method]

    def prompts(self):
        sent = self.params("session/prompt")
        return ["".join(block.get("text", "") for block in each["prompt"]) for each in sent]

    def tool_results(self):
        return [entry["result"] for entry in self.entries() if "tool" in entry]

    def pids(self):
        return [entry["pid"] for entry in self.entries() if "started" in entry]
