"""`record()`, and how a `Run` shows itself."""

import gc
import json
import os
import pickle
import random
import subprocess
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest
from support.host import posix_only, script
from support.model_scripts import calling, steps
from support.model_server import KEY, Status

import thinkwell
from thinkwell import testing
from thinkwell.types import Message

EVENTFUL = script("""
    think("Let me "); think("see.")
    update("tool_call", toolCallId="t", title="double", rawInput={"number": 4})
    update("tool_call_update", toolCallId="t", status="completed",
           content=[{"type": "text", "text": call("double", number=4)}])
    ask("execute", "rm -rf build")
    answer("eight"); answer(8)
    end(usage={"inputTokens": 100, "outputTokens": 20, "totalTokens": 120})
""")


def double(number: int):
    return number * 2


def outputs(run):
    return [event.content for event in run.events if event.type == "tool_update" and event.content]


def test_a_record_has_all_that_happened(agent):
    plan = agent.think(int).text(EVENTFUL).tool(double)
    run = plan.record()
    assert (run.value, run.error, run.cached, run.prompt) == (8, None, False, plan.render())
    assert (run.agent, run.model, run.usage.total_tokens) == ("custom", "large", 120)
    kinds = [event.type for event in run.events]
    assert kinds[:5] == ["thought", "thought", "tool_start", "tool_update", "tool_done"]
    [rejected], [denied] = run.rejected, run.denied
    assert "eight" in str(rejected.value) and "integer" in rejected.problems[0]
    assert (denied.kind, denied.title) == ("execute", "rm -rf build")
    assert run.seconds > 0


def test_a_record_on_a_model_api(create, server, api):
    server.otherwise = steps(
        calling("double", number=4),
        calling("return_result", result="eight"),
        calling("return_result", result=8),
    )
    run = create(api).think(int).tool(double).record()
    assert (run.value, len(run.rejected), outputs(run)[0]) == (8, 1, "8")
    assert (run.usage.input_tokens, run.usage.output_tokens) == (300, 60)
    assert run.model in server.requests[0].text + server.requests[0].path


def test_a_failure_is_returned_with_what_led_to_it(agent):
    run = agent.think(int).text(script("say('Hm.'); answer('a'); hang()")).record(timeout=1)
    assert isinstance(run.error, thinkwell.AgentTimeoutError) and len(run.rejected) == 1
    with pytest.raises(thinkwell.AgentTimeoutError):
        _ = run.value
    assert run.to_dict()["error"]["type"] == "AgentTimeoutError" and "Hm." in str(run)


def test_misuse_is_raised_all_the_same(agent):
    with pytest.raises(ValueError, match="retries"):
        agent.think(int).record(retries=-1)


def test_a_reminder_tells_why_the_agent_was_asked_again(agent):
    run = agent.think(int).text(script("next_prompt(); answer(1)")).record()
    [reminder] = run.to_dict()["reminders"]
    assert "return_result" in reminder["text"] and "Asked again" in str(run)


def test_a_tool_call_that_the_agent_does_not_report_is_on_record(agent):
    run = agent.think(int).text(script("call('double', number=2); answer(4)")).tool(double).record()
    assert (run.events[0].title, run.events[0].input) == ("double", {"number": 2})
    assert outputs(run) == ["4"]


def test_a_streams_record_has_the_events_that_were_read(agent):
    stream = agent.think(int).text(script("say('a'); say('b'); answer(1)")).stream()
    assert next(stream).text == "a"
    run = stream.record()
    assert (run.value, [event.text for event in run.events]) == (1, ["a", "b"])


def test_a_stream_too_long_to_keep_says_so(agent, caplog):
    stream = agent.think(int).text(script("say('a', 10_500); answer(1)")).stream()
    assert sum(1 for _ in stream) == 10_500
    assert 9_900 < len(stream.record().events) <= 10_000 and "lacks the stream's" in caplog.text


def test_a_calls_stream_has_a_record(create, server):
    server.play("Hello.")
    run = create().stream("Hi").record()
    assert (run.prompt, run.value.output_text, run.to_dict()["value"]) == ("Hi", "Hello.", "Hello.")


def test_without_a_record_no_event_is_held(agent):
    def count_messages():
        return sum(type(each) is Message and each.text == "unheld" for each in gc.get_objects())

    # The reply to a request shows that what was sent before it has arrived.
    source = "say('unheld', 500); ask('read'); answer(int(call('count_messages')))"
    plan = agent.think(int).text(script(source)).tool(count_messages)
    assert (plan.run(), plan.record().value) == (0, 500)


def test_a_batch_keeps_a_record_for_each_item(agent):
    def make_plan(item):
        return agent.think(int).text(script(f"answer({10 // item}) if {item} < 5 else fail(1, '')"))

    results = agent.map(make_plan, [1, 0, 2, 5], errors="keep", record=True)
    assert [run.error for run in results.runs] == [results.errors.get(i) for i in range(4)]
    assert results.runs[2].value == 5 and "answer(5)" in results.runs[2].prompt
    with pytest.raises(AttributeError, match="record=True"):
        _ = agent.map(make_plan, [1]).runs


@dataclass
class Visit:
    day: date


def test_a_run_is_plain_json_and_can_be_pickled():
    with testing.fake({"day": "2026-01-02"}, thinkwell.AgentError("No")):
        plan = thinkwell.open("claude").think(Visit)
        good, bad = plan.record(), plan.record()
    assert json.loads(json.dumps(good.to_dict(), allow_nan=False)) == good.to_dict()
    assert (good.to_dict()["format"], good.to_dict()["value"]) == (1, {"day": "2026-01-02"})
    good.to_dict()["value"].clear()
    copies = pickle.loads(pickle.dumps([good, bad]))
    assert copies[0].value == Visit(date(2026, 1, 2)) and "2026-01-02" in str(copies[0])
    assert str(copies[1]) == str(bad) and b"thinkwell._" not in pickle.dumps(good)


def test_no_key_is_shown(create, server):
    server.play(Status(400, {"error": {"message": f"Bad {KEY}, and gateway-secret"}}))
    agent = create(headers={"X-Gateway": "Bearer gateway-secret"})
    run = agent.think(int).text(f"My key is {KEY}").record()
    for shown in (json.dumps(run.to_dict()), str(run), run._repr_html_()):
        assert KEY not in shown and "gateway-secret" not in shown and "[redacted]" in shown


def test_the_transcript_tells_the_steps_in_order(agent):
    run = agent.think(int).text(EVENTFUL).tool(double).record()
    headings = [line[9:] for line in str(run).splitlines()[1:] if line[:9].strip()]
    assert headings == [
        "Prompt",
        "Thought",
        "Tool: double",
        "Denied: rm -rf build (execute)",
        "Rejected answer",
        "Answer",
    ]
    assert "Let me see." in str(run) and "custom:large, ok" in repr(run)


def test_text_stays_text_in_a_terminal_and_in_html(agent):
    source = r"""
        evil = "<img src=x>\x1b[2J\x1b]0;title\x07\x9b\ud800"
        say(evil); ask("edit", evil)
        update("tool_call", toolCallId="t", title=evil, rawInput={evil: evil}, status="failed")
        answer("<img src=x>")
    """
    run = agent.think(str).text(script(source)).record()
    assert "<img src=x>" in str(run) and all(c == "\n" or c.isprintable() for c in str(run))
    assert b"<img" not in run._repr_html_().encode() and "&lt;img" in run._repr_html_()


def test_a_commands_output_and_paths_are_on_record(agent):
    source = """
        update("tool_call", toolCallId="t", title="ls", kind="execute",
               locations=[{"path": "/a"}], content=[{"type": "terminal", "terminalId": "x"}])
        for piece in ("one ", "two"):
            meta = {"terminal_output_delta": {"data": piece}}
            update("tool_call_update", toolCallId="t", _meta=meta)
        update("tool_call_update", toolCallId="t", status="completed")
        answer(1)
    """
    run = agent.think(int).text(script(source)).record()
    assert (run.events[0].paths, outputs(run)) == ((os.path.abspath("/a"),), ["one two"])


def test_the_transcript_shows_each_files_last_diff_whole(agent):
    source = """
        def diff(path, old, new):
            return {"type": "diff", "path": path, "oldText": old, "newText": new}
        guess = [diff("a", None, "guess"), diff("b", "b1", "b2")]
        update("tool_call", toolCallId="t", title="Edit", content=guess)
        update("tool_call_update", toolCallId="t", content=[{"type": "text", "text": "Saved"}])
        places = [diff("a", "top1", "top2"), diff("a", "end1", "end2")]
        update("tool_call_update", toolCallId="t", content=places, status="completed")
        answer(1)
    """
    lines = str(agent.think(int).text(script(source)).record()).split("Tool: Edit")[1].split()
    shown = [line for line in lines if line in ("+guess", "+b2", "Saved", "+top2", "+end2")]
    assert shown == ["+b2", "Saved", "+top2", "+end2"]


@posix_only
def test_a_diff_is_one_that_git_can_apply(agent):
    chance = random.Random(1)
    source = """
        content = [{"type": "diff", **json.load(open("change.json"))}]
        update("tool_call", toolCallId="t", title="Edit", content=content, status="completed")
        answer(1)
    """
    for size in [*range(12), *[40] * 30, 5000]:
        old = [f"line {chance.randrange(size)}\n" for _ in range(size)]
        new = old.copy()
        for _ in range(chance.randint(0, 3)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randint(0, 3)] = chance.choices(old, k=chance.randint(0, size > 0))
        new.insert(chance.randint(0, len(new)), "new\n")
        change = {"path": "file", "oldText": "".join(old), "newText": "".join(new)}
        Path("change.json").write_text(json.dumps(change))
        Path("file").write_text(change["oldText"])
        [diff] = outputs(agent.think(int).text(script(source)).record())
        subprocess.run(["git", "apply", "-p0"], input=diff, text=True, check=True)
        assert Path("file").read_text() == change["newText"]
