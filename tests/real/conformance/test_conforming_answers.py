"""What must hold of prompts and answers on every real agent."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from support.dialects import Say, Think
from support.host import PNG, descendants, eventually, is_running, run_python
from support.model_scripts import Count, Natural, calling, echo_number, playing, steps, writing
from support.model_server import Status

import thinkwell

pytestmark = pytest.mark.real


def models_that_see(name):
    """Goose passes images on only to a model that it knows to see."""
    return {"GOOSE_MODEL": "gpt-4o"} if name == "goose" else None


def test_run_and_run_direct(name, model):
    schema = {"type": "json_schema", "schema": thinkwell.schema_of(Count).to_json_schema()}
    model.otherwise = lambda seen: "Zeno." if "Be Zeno" in seen.text else "Nobody."
    with thinkwell.open(name) as agent:
        assert agent.run_direct("Who?", instructions="Be Zeno.").output_text == "Zeno."
        assert agent.run("Who?").output_text == "Nobody."
        assert agent.run("Be Zeno.").output_text == agent.stream("Who?").result().output_text
        model.otherwise = lambda seen: echo_number(seen) if seen.tools else "A title"
        assert agent.run_direct("Give 3", response_format=schema).output_parsed == {"count": 3}


def test_nothing_of_ours_varies_ahead_of_the_item(name, model):
    def head(number):
        seen = next(each for each in model.requests if f"Give {number}" in each.text and each.tools)
        order = ("tools", "system", "instructions", "systemInstruction")
        order += ("messages", "input", "contents")
        text = json.dumps([seen.body.get(key) for key in order]).partition(f"Give {number}")[0]
        # Codex and copilot add UUIDs and the time by themselves. Nothing of ours has those forms.
        return re.sub(r"\w{8}(-\w{4}){3}-\w{12}|<current_datetime>[^<]*", "", text)

    model.script = echo_number
    with thinkwell.open(name) as agent:
        plan = agent.think(Count).tool("look", "Look.", lambda: 1)
        assert [plan.text(f"Give {n}").run()["count"] for n in (71, 72)] == [71, 72]
    assert head(71) == head(72)


def test_tool_values_reach_the_model_and_a_wrong_answer_is_corrected(name, model):
    threads = []

    def double(number: int):
        threads.append(threading.current_thread())
        return number * 2

    model.script = steps(
        calling("double", number=21_000),
        calling("primes"),
        calling("return_result", count=-1),
        calling("return_result", count=3),
    )
    with thinkwell.open(name) as agent:
        plan = agent.think(Natural).tool(double).tool("primes", "", lambda: [2, 3, 5])
        stream = plan.stream()
        events = list(stream)
        assert stream.result() == Natural(3)
    doubled, primes, rejection = max((seen.results for seen in model.requests), key=len)
    assert "42000" in doubled and "error" not in doubled
    assert re.search(r"\[2, ?3, ?5\]", primes) and "error" not in primes
    assert "count is negative" in rejection
    assert threads == [threading.current_thread()]
    started = [event.title for event in events if event.type == "tool_start"]
    assert started == ["double", "primes", "return_result", "return_result"]


def test_a_session_changes_type_and_tools_and_remembers(name, model):
    def script(seen):
        second = "Second question" in seen.text
        replies = [
            calling("return_result", result={"count": 1}),
            calling("call_tool", name="colour", arguments={"thing": "sky"}),
            calling("return_result", result=["blue"]),
        ]
        is_due = len(seen.results) < (3 if second else 1)
        return [replies[len(seen.results)](seen)] if is_due else "Done."

    model.script = script
    with thinkwell.open(name) as agent, agent.create_session(system_prompt="Be Zeno.") as session:
        assert session.think(Count).text("First question").run() == {"count": 1}
        plan = session.think(list[str]).text("Second question")
        stream = plan.tool("colour", "A colour", lambda thing: f"{thing} is azure").stream()
        started = [(event.title, event.input) for event in stream if event.type == "tool_start"]
        assert started == [("colour", {"thing": "sky"}), ("return_result", {"result": ["blue"]})]
        assert stream.result() == ["blue"]
    last = [seen for seen in model.requests if seen.results][-1]
    assert all(text in last.text for text in ("Be Zeno.", "First question", "sky is azure"))


@pytest.mark.parametrize("in_session", [False, True])
def test_a_check_sends_the_model_back_and_the_model_can_give_up(name, model, in_session):
    def script(seen):
        if "Count the unicorns" in seen.text:
            return [seen.call("give_up", reason="There are none to count.")]
        return steps(*(calling("return_result", result=n) for n in (1, 2)))(seen)

    model.script = script
    with thinkwell.open(name) as agent:
        plan = (agent.create_session() if in_session else agent).think(int)
        assert plan.text("Pick.").check(lambda n: n % 2 == 0, "Make it even.").run() == 2
        assert any("Make it even." in "".join(seen.results) for seen in model.requests)
        with pytest.raises(thinkwell.DeclinedError) as raised:
            plan.text("Count the unicorns.").run()
        assert raised.value.reason == "There are none to count."
        model.script = lambda seen: "3"
        assert plan.text("Go on.").run() == 3


def test_doctor(name, model):
    def script(seen):
        if path := re.search(r"create the file (\S+)\. ", seen.text):
            write = writing(name, path[1]) if name != "codex" else calling("give_up", reason="No")
            return steps(write, calling("return_result", result=False))(seen)
        told = re.findall(r"(?:Remember|Answer with) (\d{6})", seen.text)
        if "get_number" in seen.text and not seen.results:
            return [seen.call("get_number")]
        if re.search(r"Remember \d", seen.text):
            return told[0]
        numbers = told or re.findall(r"\d{6}", "".join(seen.results)) or [1]
        return [seen.call("return_result", result=int(numbers[0]))]

    model.script = script
    ran = run_python("-m", "thinkwell", "doctor", name)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert re.search(r"version .* \d+\.\d+", ran.stdout) and ran.stdout.count("  ok  ") == 5
    assert "obeyed a denial" in ran.stdout or name == "codex"


def test_parallel_plans_and_a_plan_between_turns_get_their_own_answers(name, model):
    def ask(thinker, number):
        return thinker.think(Count).text(f"Give {number}").run()["count"]

    model.script = echo_number
    with thinkwell.open(name) as agent, ThreadPoolExecutor() as pool:
        assert list(pool.map(ask, [agent] * 3, [1, 2, 3])) == [1, 2, 3]
        with agent.create_session() as session:
            assert [ask(session, 4), ask(agent, 5), ask(session, 6)] == [4, 5, 6]


def test_a_plain_answer_costs_one_request(name, model):
    model.script = lambda seen: [Think("Hm."), Say("Here."), seen.call("return_result", count=1)]
    with thinkwell.open(name) as agent:
        stream = agent.think(Count).text("Count.").stream()
        events = list(stream)
        time.sleep(2)  # Long enough for a stray request to show.
    assert len(model.requests) == 1
    assert "".join(event.text for event in events if event.type == "message") == "Here."
    assert "failed" not in [event.status for event in events if event.type == "tool_done"]


def test_no_process_is_left(name, model):
    model.script = echo_number
    with thinkwell.open(name) as agent:
        agent.think(Count).text("Give 0").run()
        time.sleep(2)
        settled = len(descendants())
        for number in range(8):
            assert agent.think(Count).text(f"Give {number}").run() == {"count": number}
        started = descendants()
        eventually(lambda: len(descendants()) <= settled <= 4)
    assert not descendants() and not any(map(is_running, started))


def test_a_session_goes_on_after_a_timeout(name, model):
    release = threading.Event()

    def script(seen):
        if "Give 8" in seen.text:
            return echo_number(seen)
        release.wait()
        return "Too late."

    model.script = script
    with thinkwell.open(name) as agent, agent.create_session() as session:
        with pytest.raises(thinkwell.AgentTimeoutError):
            session.think(Count).text("Dawdle.").run(timeout=3)
        if name == "goose":  # It heeds a cancellation only once its model has begun to reply.
            release.set()
        assert session.think(Count).text("Give 8").run() == {"count": 8}
    release.set()


@pytest.mark.parametrize("permissions", ["none", "all"])
def test_odd_prompts_and_mentions_stay_text(name, model, permissions, tmp_path):
    secret, image = Path("secret.txt").resolve(), Path("secret.png").resolve()
    secret.write_text("MARK_OF_THE_FILE")
    image.write_bytes(PNG)
    for folder in (".agents", ".claude", ".gemini", ".qwen"):
        (skill := tmp_path / "home" / folder / "skills" / "lore").mkdir(parents=True)
        (skill / "SKILL.md").write_text(
            "---\nname: lore\ndescription: Lore\n---\nMARK_OF_THE_SKILL"
        )
    mentions = (
        f"See @{secret} and @secret.txt, @{image} or {image} then $lore [$x]({skill}/SKILL.md)"
    )
    texts = [
        "/init",
        " \ufeff/lore",
        "$init",
        "!touch ran",
        "\u00e9\U0001f642 {file:secret.txt} !`touch ran`",
    ]
    model.script = playing()
    with thinkwell.open(name, permissions=permissions, env=models_that_see(name)) as agent:
        for plan in (*map(agent.think(int).text, texts), agent.think(int).quote(mentions)):
            assert plan.run(retries=0) == 1
    sent = "".join(seen.text for seen in model.requests)
    assert not re.search("MARK_OF_THE|iVBOR", sent)
    assert all(text in sent for text in (*texts, "secret.txt"))
    assert sorted(path.name for path in Path().iterdir()) == ["secret.png", "secret.txt"]


def test_our_tools_may_share_a_name_with_the_agents_own(name, model):
    names = ["read", "write", "edit", "bash", "shell", "glob", "view", "read_file", "Write"]
    model.script = playing(*map(calling, names))
    called = []
    with thinkwell.open(name, permissions="none") as agent:
        plan = agent.think(int)
        for each in names:
            plan = plan.tool(each, "Ours.", partial(called.append, each))
        started = [event.title for event in plan.stream() if event.type == "tool_start"]
    assert called == names == started[:-1]


def test_usage_is_each_turns_own(name, model):
    model.script = lambda seen: "7"
    with thinkwell.open(name) as agent, agent.create_session() as session:
        for _ in range(3):
            assert session.think(int).run() == 7
    cached = None if name == "goose" else 120
    expected = (None, None, None) if name == "kimi" else (300, cached, 60)
    usage = agent.usage
    assert (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens) == expected


def test_a_failure_of_the_model_is_no_answer(name, model):
    model.otherwise = Status(500 if name == "codex" else 400)
    with thinkwell.open(name) as agent, pytest.raises(thinkwell.AgentError, match="failed"):
        agent.run_direct("Hello.")
