"""`thinkwell ask`"""

import json
from pathlib import Path

import pytest
from support.host import run_python, script

pytestmark = pytest.mark.usefixtures("any_agent")

REVIEW = """
from dataclasses import dataclass
print("Importing")

@dataclass
class Review:
    verdict: str
    score: int = 5

raise SystemExit("The script's own work must not start")
"""


def ask(*arguments, piped=""):
    ran = run_python("-m", "thinkwell", "ask", *arguments, input=piped)
    return ran.returncode, ran.stdout, ran.stderr


def test_a_type_gives_json_and_nothing_else(journal):
    Path("review.py").write_text(REVIEW)
    question = script("say('Hm.'); ask('edit'); answer({'verdict': 'ok'})")
    status, out, err = ask("--type", "review.py:Review", question, piped="+ a </input> line")
    assert (status, json.loads(out)) == (0, {"verdict": "ok", "score": 5}) and "Denied" in err
    assert "\n+ a </input> line\n" in journal.prompts()[0]


def test_without_a_type_it_prints_text():
    assert ask(script("answer('Two\\nlines')")) == (0, "Two\nlines\n", "")
    assert ask(piped=script("answer('Piped')")) == (0, "Piped\n", "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_file(encoding):
    Path("count.json").write_text('{"type": "integer",\r\n "minimum": 5} \r\n', encoding)
    assert ask("--type", "count.json", script("answer(1); answer(5)")) == (0, "5\n", "")


def test_permissions_and_the_log():
    question = script("answer(ask('edit', rawInput={'path': 'a'}) + ' ' + ask('execute'))")
    assert ask("--permissions", "read, edit", "--log", "runs.jsonl", question)[:2] == (
        0,
        "allow_once reject_once\n",
    )
    assert json.loads(Path("runs.jsonl").read_text())["denied"][0]["kind"] == "execute"


def test_the_agent_flag(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    server.play('{"result": "Hello"}')
    assert ask("--agent", "openai:gpt-5.5", "Hi") == (0, "Hello\n", "")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([script("fail(1, 'Broken')")], 1, "Broken"),
        (["--timeout", "1", script("hang()")], 1, "Raise --timeout,"),
        ([script("call('give_up', reason='No diff')")], 3, "gave up: No diff"),
        ([], 2, "nothing to ask"),
        (["--type", "review.py", "Hi"], 2, "review.py:Review"),
        (["--type", "review.py:Reviw", "Hi"], 2, "It has: Review"),
        (["--type", "missing.json", "Hi"], 2, "missing.json"),
        (["--type", "list.json", "Hi"], 2, "not a JSON Schema file"),
        (["--permissions", "write", "Hi"], 2, "write"),
        (["--timeout", "-1", "Hi"], 2, "timeout"),
        (["--agent", "nobody", "Hi"], 2, "no agent 'nobody'"),
    ],
)
def test_each_kind_of_failure_has_its_status(arguments, status, message):
    Path("review.py").write_text(REVIEW)
    Path("list.json").write_text('{"name": "data"}')
    actual, out, err = ask(*arguments)
    assert (actual, out) == (status, "") and message in err and "Traceback" not in err


def test_input_that_is_too_large_is_refused(journal):
    status, _, err = ask("Hi", piped="a" * (32 * 2**20 + 1))
    assert status == 2 and "32 MiB" in err and not journal.pids()


def test_readable_and_the_sandbox(tmp_path_factory):
    notes = str(tmp_path_factory.mktemp("notes"))
    question = script(f"shell('echo > new'); answer(ask('read', rawInput={{'path': {notes!r}}}))")
    assert ask("--readable", notes, "--no-sandbox", question)[:2] == (0, "allow_once\n")
    assert Path("new").exists() and ask(question)[1] == "reject_once\n"
