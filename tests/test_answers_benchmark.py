"""The benchmark of right answers, on a scripted model."""

import json
from pathlib import Path

from support.host import ROOT, run_python

NUMBER = {"type": "dict", "properties": {"n": {"type": "float"}}, "required": ["n"]}
FUNCTION = {"name": "keep", "description": "Keep a number.", "parameters": NUMBER}


def benchmark(server, *arguments):
    options = ["--side", "thinkwell", "--base-url", f"{server.url}/v1"]
    return run_python(
        ROOT / "tests/benchmarks/answers", "openai-compatible:m", *options, *arguments
    )


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_right_wrong_and_missing_answers_are_counted_apart(server):
    asked = {"question": [[{"role": "user", "content": "Keep 2."}]], "function": [FUNCTION]}
    write_lines("set.jsonl", [{"id": id, **asked} for id in "abc"])
    truth = {"ground_truth": [{"keep": {"n": [2]}}]}
    write_lines("set.answers.jsonl", [{"id": id, **truth} for id in "abc"])
    server.play('{"n": 2.0}', '{"n": 3}')
    assert "| set | thinkwell | 1 of 3 | 1 | 1.67 | 200 |" in benchmark(server, "set.jsonl").stdout


def test_where_there_is_no_answer_only_giving_up_is_right(server):
    server.play(lambda seen: [seen.call("return_result", result=1)])
    server.otherwise = lambda seen: [seen.call("give_up", reason="Unknown")]
    assert "| no-answer | thinkwell | 12 of 13 | 1 |" in benchmark(server, "no-answer").stdout


def test_a_csv_of_labels_is_scored_plain_with_examples_and_by_vote(server):
    saved = (
        "Text;Label;Part\r\nHi, you;greeting;example\r\nHello;Greeting;\r\nBye;farewell;test\r\n"
    )
    Path("mine.CSV").write_bytes(saved.encode("utf-8-sig"))
    server.otherwise = lambda seen: '"greeting"' if "Hi, you" in seen.text else "No"
    plain, taught, voted = benchmark(server, "mine.CSV").stdout.splitlines()[2:]
    assert "| 0 of 2 right" in plain and "| 1 of 2 right" in taught and "1 won, 0 lost" in taught
    assert voted.startswith("| And `vote(3)` | 1 of 2 right")
