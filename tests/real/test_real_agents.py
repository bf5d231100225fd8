"""The real coding agents, each against a scripted model on loopback."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import pytest
from support.dialects import Say, Think
from support.host import PNG, ROOT, descendants, eventually, is_running, run_python
from support.model_server import Status

import thinkwell

pytestmark = pytest.mark.real


class Count(TypedDict):
    count: int


@dataclass
class Natural:
    count: int

    def __post_init__(self):
        # Gemini checks a schema by itself, so only a rule beyond one is sure to reach us.
        if self.count < 0:
            raise ValueError("count is negative")


def steps(*replies):
    """A script that gives the reply whose index is the number of tool results so far."""
    return lambda seen: (
        [replies[len(seen.results)](seen)] if len(seen.results) < len(replies) else "Done."
    )


def calling(tool, /, **arguments):
    return lambda seen: seen.call(tool, **arguments)


def echo_number(seen):
    """Answer with the last number that a prompt asked for."""
    asked = re.findall(r"Give (\d+)", seen.text)
    if len(seen.results) >= len(set(asked)):
        return "Done."
    answer = {"count": int(asked[-1])}
    in_session = any(name.endswith("call_tool") for name in seen.tools)
    return [seen.call("return_result", **({"result": answer} if in_session else answer))]


def test_the_summary_example(name, model):
    summary = {"title": "Typed answers", "points": ["Blocking", "Checked"], "word_count": 7}
    model.script = steps(calling("return_result", **summary))
    example = ROOT / "examples" / "summarize.py"
    ran = run_python(example, ROOT / "README.md", env={"THINKWELL_AGENT": name})
    assert (ran.stdout, ran.stderr) == ("Typed answers (7 words)\n- Blocking\n- Checked\n", "")
    assert "# Thinkwell" in model.requests[0].text


def test_the_extract_example_on_claude(model):
    model.script = steps(calling("return_result", name="Maria Lopez", age=34, city="Lisbon"))
    ran = run_python(ROOT / "examples" / "extract.py", env={"THINKWELL_AGENT": "claude"})
    assert ran.stdout == "Person(name='Maria Lopez', age=34, city='Lisbon')\n"


def test_run_and_run_direct(name, model):
    schema = {"type": "json_schema", "schema": thinkwell.schema_of(Count).to_json_schema()}
    model.otherwise = lambda seen: "Zeno." if "Be Zeno" in seen.text else "Nobody."
    with thinkwell.open(name) as agent:
        assert agent.run_direct("Who?", instructions="Be Zeno.").output_text == "Zeno."
        assert agent.run("Who?").output_text == "Nobody."
        assert agent.run("Be Zeno.").output_text == agent.stream("Who?").result().output_text
        model.otherwise = lambda seen: echo_number(seen) if seen.tools else "A title"
        assert agent.run_direct("Give 3", response_format=schema).output_parsed == {"count": 3}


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
        plan = agent.think(Natural).text("/help").tool(double).tool("primes", "", lambda: [2, 3, 5])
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
        assert agent.usage.output_tokens >= 20 and agent.usage.cached_input_tokens % 40 == 0
        assert agent.usage.input_tokens == agent.usage.cached_input_tokens * 2.5
    last = [seen for seen in model.requests if seen.results][-1]
    assert all(text in last.text for text in ("Be Zeno.", "First question", "sky is azure"))


@pytest.mark.parametrize("in_session", [False, True])
def test_a_skill_is_activated_read_and_called(name, model, in_session):
    def using(tool, **arguments):
        return (
            calling("call_tool", name=tool, arguments=arguments)
            if in_session
            else calling(tool, **arguments)
        )

    def double(number: int):
        return number * 2

    model.script = steps(
        using("activate_skill", skill_name="code-review"),
        using("read_skill_file", skill_name="code-review", path="references/checklist.md"),
        using("call_skill_tool", skill_name="sums", tool_name="double", input={"number": 21_000}),
        calling("return_result", result=1),
    )
    sums = thinkwell.Skill("sums", "Does sums.", "Use the tool.", [double])
    with thinkwell.open(name) as agent:
        plan = (agent.create_session() if in_session else agent).think(int)
        assert plan.skill(ROOT / "examples/skills/code-review").skill(sums).run() == 1
    activated, checklist, doubled = max((seen.results for seen in model.requests), key=len)[:3]
    assert "Leave style to the formatter" in activated and "too tangled" in checklist
    assert "42000" in doubled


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
    def relay(seen):
        return seen.call("return_result", result=int(re.search(r"\d{6}", seen.results[0])[0]))

    model.script = steps(calling("get_number"), relay)
    ran = run_python("-m", "thinkwell", "doctor", name)
    assert ran.returncode == 0, ran.stderr
    assert re.search(r"version .* \d+\.\d+.*\nmodels +\S+, .*\nmodes +\S+, ", ran.stdout)


def test_parallel_plans_and_a_plan_between_turns_get_their_own_answers(name, model):
    def ask(thinker, number):
        return thinker.think(Count).text(f"Give {number}").run()["count"]

    model.script = echo_number
    with thinkwell.open(name) as agent, ThreadPoolExecutor() as pool:
        assert list(pool.map(ask, [agent] * 3, [1, 2, 3])) == [1, 2, 3]
        with agent.create_session() as session:
            assert [ask(session, 4), ask(agent, 5), ask(session, 6)] == [4, 5, 6]


def test_a_batch_gives_each_item_its_own_answer(name, model):
    model.script = echo_number
    with thinkwell.open(name) as agent:
        results = agent.map(lambda n: agent.think(Count).text(f"Give {n}"), range(12), workers=3)
    assert results == [{"count": number} for number in range(12)]


@pytest.mark.parametrize("permissions", ["read", "all"])
def test_a_shell_command_needs_permission(name, model, permissions, caplog):
    command = "echo written > proof.txt"
    shell = {
        "claude": calling("Bash", command=command),
        "codex": calling(
            "exec_command",
            cmd=command,
            sandbox_permissions="require_escalated",
            justification="To write",
        ),
        "gemini": calling("run_shell_command", command=command),
        "opencode": calling("bash", command=command, description="Write"),
    }
    model.script = steps(shell[name], calling("return_result", count=1))
    # Codex's default model reaches the shell only from JavaScript.
    chosen = "gpt-5.5" if name == "codex" else None
    with thinkwell.open(name, permissions=permissions, model=chosen) as agent:
        assert agent.think(Count).text("Write the file.").run() == {"count": 1}
    assert Path("proof.txt").exists() == (permissions == "all")
    assert ("permissions='read'" in caplog.text) == (permissions == "read")


def test_a_plain_answer_costs_one_request(name, model):
    model.script = lambda seen: [Think("Hm."), Say("Here."), seen.call("return_result", count=1)]
    with thinkwell.open(name) as agent:
        stream = agent.think(Count).text("Count.").image(PNG).stream()
        events = list(stream)
        time.sleep(2)  # Long enough for a stray request to show.
    assert len(model.requests) <= (2 if name == "codex" else 1)
    assert "iVBOR" in model.requests[0].text
    assert "".join(event.text for event in events if event.type == "message") == "Here."
    assert "failed" not in [event.status for event in events if event.type == "tool_done"]


def test_no_process_is_left(name, model):
    model.script = echo_number
    with thinkwell.open(name) as agent:
        agent.think(Count).text("Give 0").run()
        time.sleep(2)
        settled = len(descendants())
        for number in range(20):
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
        assert session.think(Count).text("Give 8").run() == {"count": 8}
    release.set()


def test_the_model_can_be_chosen(name, model):
    chosen, sent = {
        "claude": ("haiku", "claude-haiku"),
        "codex": ("gpt-5.5", "gpt-5.5"),
        "gemini": ("gemini-2.5-pro", "gemini-2.5-pro"),
        "opencode": ("mock/other", "other"),
    }[name]
    model.script = echo_number
    with thinkwell.open(f"{name}:{chosen}") as agent:
        agent.think(Count).text("Give 1").run()
    assert sent in model.requests[0].body.get("model", model.requests[0].path)


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_effort_can_be_chosen(name, model):
    model.script = echo_number
    with thinkwell.open(name, thinking="low") as agent:
        agent.think(Count).text("Give 1").run()
    assert '"effort": "low"' in model.requests[0].text


def test_codex_reports_a_model_failure_as_one(model):
    model.script = lambda seen: Status(500)
    with (
        thinkwell.open("codex") as agent,
        pytest.raises(thinkwell.AgentError, match="model failed"),
    ):
        agent.think(Count).run()


def test_gemini_in_an_untrusted_folder_names_the_cure(model):
    with thinkwell.open("gemini", env={"GEMINI_CLI_TRUST_WORKSPACE": None}) as agent:
        plan = agent.think(Count).tool("one", "", lambda: 1)
        with pytest.raises(thinkwell.AgentError, match="GEMINI_CLI_TRUST_WORKSPACE=true"):
            plan.run()


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("auggie", "AUGMENT_SESSION_AUTH"),
        ("claude", "ANTHROPIC_API_KEY"),
        ("gemini", "GEMINI_API_KEY"),
    ],
)
def test_a_missing_login(name, key, model):
    with pytest.raises(thinkwell.AuthenticationError, match=f"Run `{name}"):
        with thinkwell.open(name, env={key: None}) as agent:
            agent.think(Count).run()


@pytest.mark.parametrize("permissions", [{"execute"}, "all"])
def test_opencode_keeps_the_users_own_rules(model, permissions):
    Path("opencode.json").write_text('{"permission": {"bash": {"touch *": "deny"}}}')
    model.script = steps(
        calling("todowrite", todos=[{"content": "Go", "status": "pending", "priority": "low"}]),
        calling("bash", command="touch forbidden", description="Write"),
        calling("bash", command="mkdir allowed", description="Write"),
        calling("return_result", count=1),
    )
    with thinkwell.open("opencode", permissions=permissions) as agent:
        assert agent.think(Count).run(retries=0) == {"count": 1}
    assert Path("allowed").exists() and not Path("forbidden").exists()
    assert ("task" in model.requests[0].tools) == (permissions == "all")


def test_claude_is_not_offered_the_tools_that_never_ask(model):
    model.script = echo_number
    with thinkwell.open("claude") as agent:
        agent.think(Count).text("Give 1").run()
    assert "Read" in model.requests[0].tools
    assert not re.search("EnterWorktree|CronCreate", " ".join(model.requests[0].tools))
    assert "MEMORY.md" not in model.requests[0].text
