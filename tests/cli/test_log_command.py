"""`thinkwell log`"""

import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support.host import run_python, script

EVIL = "</pre><img src=x onerror=alert(1)>\x1b[2J"
EDITING = f"""
    diff = {{"type": "diff", "path": "a.py", "oldText": "old\\n", "newText": {EVIL!r}}}
    update("tool_call", toolCallId="t", title={EVIL!r}, content=[diff], status="completed")
    update("usage_update", used=1, size=9, cost={{"amount": 1.5, "currency": "USD"}})
    answer(1)
    end(usage={{"inputTokens": 1000, "outputTokens": 200, "totalTokens": 1200}})
"""


def log(*arguments):
    ran = run_python("-m", "thinkwell", "log", *arguments)
    return ran.returncode, ran.stdout, ran.stderr


@pytest.fixture
def runs(open_scripted):
    plan = open_scripted(log="runs.jsonl").think(int)
    plan.text(f"First {EVIL}").text(script(EDITING)).run()
    plan.text("Second").text(script("fail(1, 'Broken')")).record()
    return Path("runs.jsonl")


def test_the_list_has_a_row_for_each_run_and_the_totals(runs):
    status, out, err = log(runs)
    _, first, second, _, totals = out.splitlines()
    assert (status, err) == (0, "") and "\x1b" not in out
    assert all(cell in first for cell in ("custom:large", " ok ", "1,200", "$1.50", "First"))
    assert second.startswith("2") and "AgentError" in second
    assert totals.startswith("2 runs, 1 failed, ") and totals.endswith(
        "$1.50, and 1 of unknown cost"
    )


def test_one_run_in_full(runs):
    status, out, _ = log(runs, 1)
    assert status == 0 and "-old\n" in out and "Second" not in out and "\x1b" not in out
    assert log(runs, 3) == (1, "", "runs.jsonl has no run 3.\n")


def test_the_page_is_self_contained_and_text_stays_text(runs):
    assert log(runs, "--html")[0] == 0
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(Path("runs.html").read_text("utf-8"))
    assert not {"script", "img", "link", "a"} & {tag for tag, _ in tags}
    assert Path("runs.html").stat().st_mode == runs.stat().st_mode
    classes = [attributes.get("class") for _, attributes in tags]
    assert {"run", "run bad", "lane", "added", "removed"} <= set(classes)
    assert r"+</pre><img src=x onerror=alert(1)>\x1b[2J" in texts


def test_the_page_never_replaces_the_log(runs):
    before = runs.read_bytes()
    assert log(runs, "--html", runs)[0] == 2 and runs.read_bytes() == before
    assert log("--html", runs, "other.jsonl")[0] == 2 and runs.read_bytes() == before


def test_a_batchs_rows_show_what_differs(open_scripted):
    agent = open_scripted(log="runs.jsonl")
    plan = agent.think(int).text(script("answer(1)") + "Long instructions. " * 50)
    agent.map(plan.quote, ["apples", "pears"], workers=1)
    assert "<quote> pears" in log("runs.jsonl")[1]


def test_a_file_as_an_editor_saves_it(runs):
    clean = log(runs)
    runs.write_bytes(b"\xef\xbb\xbf" + runs.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    assert log(runs) == clean


def test_bad_lines_are_named_and_spoil_nothing(runs):
    clean, good = log(runs)[1], json.loads(runs.read_text().splitlines()[0])
    bad = [json.dumps(each) for each in ([], {**good, "format": 2}, {**good, "usage": {}})]
    runs.write_text(runs.read_text() + "\n".join([*bad, json.dumps(good)[:99]]))
    status, out, err = log(runs)
    assert (status, out) == (0, clean)
    assert [line[:14] for line in err.splitlines()] == [f"Skipped line {n}" for n in (3, 4, 5, 6)]
    assert "needs a newer Thinkwell" in err


def test_a_file_that_is_no_log():
    Path("notes.txt").write_text("Hello\n" * 100)
    status, out, err = log("notes.txt")
    assert (status, out) == (1, "") and "Skipped 100 lines in all" in err
    status, _, err = log("missing.jsonl")
    assert status == 2 and "missing.jsonl" in err and "Traceback" not in err
