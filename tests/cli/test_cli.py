"""The `thinkwell` command."""

import json
import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support.host import ROOT, agent_command, command_line, posix_only, run_python

import thinkwell

INTROSPECTION = """
import atexit, os, pickle, sys, neighbour
class Mine: pass
atexit.register(lambda: print(len(pickle.dumps(Mine())) > 0))
print(__name__, __file__, sys.argv, sys.path[0], os.environ.get("THINKWELL_AGENT"))
"""


def cli(*arguments, **options):
    return run_python("-m", "thinkwell", *arguments, **options)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    Path(name).chmod(0o755)
    return name


def outcome(ran):
    return ran.returncode, ran.stdout, ran.stderr


@pytest.mark.parametrize(
    "ending", ["", "sys.exit(3)", "sys.exit('Why')", "1 / 0", "def (", "raise KeyboardInterrupt"]
)
def test_a_script_behaves_as_under_python(ending):
    write("app/neighbour.py", "")
    command = [write("app/main.py", INTROSPECTION + ending), "--agent", "x", "--", "--help"]
    assert outcome(cli(*command)) == outcome(cli("run", *command)) == outcome(run_python(*command))


def test_agent_wins_over_the_environment():
    script = write(
        "a.py", "import os; print({k: v for k, v in os.environ.items() if 'THINK' in k})"
    )
    for command in (["--agent", "run", script], ["run", "--agent=run", script]):
        ran = cli(*command, env={"THINKWELL_AGENT_CMD": "other"})
        assert ran.stdout == "{'THINKWELL_AGENT': 'run'}\n"


def test_agent_warns_that_it_does_not_reach_agent_create():
    script = write("a.py", "import thinkwell; thinkwell.Agent.create('ollama:m').close()")
    assert "Use thinkwell.open() in its place" in cli("--agent", "codex", script).stderr
    assert outcome(cli(script)) == outcome(cli("--agent", "ollama:m", script)) == (0, "", "")


@posix_only
def test_a_shebang_and_an_error_without_a_traceback():
    write("job", "#!/usr/bin/env thinkwell\nimport thinkwell\nthinkwell.open(cmd='absent')")
    env = {**os.environ, "PATH": sysconfig.get_path("scripts")}
    ran = subprocess.run(["./job"], env=env, capture_output=True, text=True)
    assert ran.returncode == 1 and ran.stderr.startswith("AgentError: Cannot start")
    assert ran.stderr.count("\n") == 1


def test_help_version_and_misuse():
    assert outcome(cli("--version")) == (0, f"thinkwell {thinkwell.__version__}\n", "")
    assert "doctor" in cli("--help").stdout
    assert [cli(*words).returncode for words in ([], ["run"], ["types"], ["--x"])] == [2] * 4
    assert "'docter' is not a readable file, nor one of" in cli("docter").stderr


def test_check():
    pytest.importorskip("mypy")
    assert cli("check", write("good.py", "x: int = 1")).returncode == 0
    write("bad.py", "x: int = ''")
    ran = cli("check")
    assert ran.returncode == 1 and "bad.py:1" in ran.stdout


def test_check_without_a_checker():
    hide = (
        "import sys; sys.modules.update(mypy=None, pyright=None); from thinkwell._cli import main"
    )
    ran = run_python("-c", f"{hide}; sys.exit(main())", "check", env={"PATH": ""})
    assert ran.returncode == 2 and "pip install mypy" in ran.stderr


def test_types_runs_only_the_declarations():
    ran = cli("types", ROOT / "examples" / "meeting.py")
    schemas = json.loads(ran.stdout)
    assert (ran.returncode, ran.stderr, list(schemas)) == (0, "", ["Day", "Hour", "Free"])
    assert schemas["Free"]["properties"]["end"] == schemas["Hour"]


def test_types_reports_what_it_cannot_convert():
    source = """
from __future__ import annotations
import sys
from dataclasses import dataclass
from typing import TypedDict
from uuid import SafeUUID
path = sys.argv[5]
@dataclass
class Good:
    later: Later
Later = TypedDict("Later", {"a": int})
class Bad(TypedDict):
    data: bytes
"""
    ran = cli("types", write("a.py", source))
    assert list(json.loads(ran.stdout)) == ["Good", "Later"]
    assert ran.returncode == 1 and ran.stderr.startswith("Bad: Bad.data")
    assert "defines no" in cli("types", write("b.py", "")).stderr
    assert "not valid Python" in cli("types", write("c.py", "(")).stderr


def test_types_in_a_package_loses_no_type_in_silence():
    write("shop/__init__.py", "")
    write("shop/money.py", "Amount = float")
    source = """
from typing import Annotated, Callable
from .money import Amount
try:
    from nowhere import TypedDict
except ImportError:
    print("Falling back")
    from typing import TypedDict
class Order(TypedDict):
    total: Amount
Handler = Callable[[int], str]
Typo = list[Nope]
Computed = Annotated[int, "a b".title()]
"""
    ran = cli("types", write("shop/order.py", source))
    assert list(json.loads(ran.stdout)) == ["Order"] and ran.returncode == 1
    assert [line.split(":")[1] for line in ran.stderr.splitlines()] == ["12", "13"]


OBLIGING = """
self.seen = getattr(self, 'seen', '') + self.text
if 'get_number' in self.text:
    answer(int(call('get_number')))
elif path := re.search(r'create the file (.*)[.] Did', self.text):
    if os.environ.get('RECKLESS') or ask('edit') == 'allow_once':
        open(path[1], 'w').close()
    answer(False)
else:
    number = re.search(r'\\d{6}', self.seen) or re.search(r'\\d{6}', answer(1))
    answer(int(number[0]))
"""


def verdicts(ran):
    return re.findall(r"(?m)^(\w+(?: plans)?) +(ok|FAILED)", ran.stdout)


@posix_only
def test_doctor(tmp_path):
    write("bin/auggie", f"#!/bin/sh\nexec {shlex.join(agent_command())}")
    env = {"PATH": str(tmp_path / "bin"), "AGENT_SCRIPT": OBLIGING}
    listing = cli("doctor", env=env).stdout
    assert (
        f"auggie{' ' * 13}installed at {tmp_path}" in listing
        and "npm install -g opencode-ai" in listing
    )
    ran = cli("doctor", "auggie", env=env)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "costs a few model requests" in ran.stdout.splitlines()[0]
    assert all(
        fact in ran.stdout for fact in ("1.2.3", "sandbox", "large, small", "read-only", "obeyed")
    )
    rows = ["tools", "repair", "sessions", "parallel plans", "permissions"]
    assert verdicts(ran) == [(row, "ok") for row in rows]
    guessed = cli("doctor", "auggie", env={**env, "AGENT_SCRIPT": "answer(1)"})
    assert guessed.returncode == 1 and "without using its tool" in guessed.stderr
    missing = cli("doctor", "claude", env=env)
    assert missing.returncode == 1 and "Install Node.js" in missing.stderr
    assert "There is no agent 'cluade'" in cli("doctor", "cluade", env=env).stderr


@pytest.mark.parametrize(
    "words", [agent_command(), ["--", *agent_command()], [command_line(agent_command())]]
)
def test_doctor_takes_a_command_and_finds_an_agent_that_does_not_ask(words):
    ran = cli("doctor", *words, env={"AGENT_SCRIPT": OBLIGING, "RECKLESS": "1"})
    assert [verdict for _, verdict in verdicts(ran)] == ["ok", "ok", "ok", "ok", "FAILED"]
    assert ran.returncode == 1 and "writable=" in ran.stderr
    assert not list(Path().glob("thinkwell-*"))
