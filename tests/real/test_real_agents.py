"""More of the library on the first four real agents, and what is peculiar to one or two."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support.host import ROOT, agent_command, eventually, library_threads, run_python, script
from support.model_scripts import Count, calling, echo_number, playing, steps
from support.real_agents import FIRST_FOUR

import thinkwell

pytestmark = pytest.mark.real


@pytest.fixture(params=FIRST_FOUR)
def name(request):
    return request.param


def test_the_summary_example(name, model):
    summary = {"title": "Typed answers", "points": ["Blocking", "Checked"], "word_count": 7}
    model.script = steps(calling("return_result", **summary))
    example = ROOT / "examples" / "summarize.py"
    ran = run_python(example, ROOT / "README.md", env={"THINKWELL_AGENT": name})
    assert (ran.stdout, ran.stderr) == ("Typed answers (7 words)\n- Blocking\n- Checked\n", "")
    assert "# Thinkwell" in model.requests[0].text


def test_the_extract_example_on_claude(model):
    model.script = steps(calling("return_result", name="Maria Lopez", age=34, city="Lisbon"))
    arguments = ROOT / "examples" / "extract.py", "Maria Lopez, 34, is from Lisbon."
    ran = run_python(*arguments, env={"THINKWELL_AGENT": "claude"})
    assert ran.stdout == "Person(name='Maria Lopez', age=34, city='Lisbon')\n"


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


def test_a_batch_gives_each_item_its_own_answer(name, model):
    model.script = echo_number
    with thinkwell.open(name) as agent:
        results = agent.map(lambda n: agent.think(Count).text(f"Give {n}"), range(12), workers=3)
    assert results == [{"count": number} for number in range(12)]


@pytest.mark.parametrize("name", ["codex"])
def test_threads_and_descriptors_stay_flat(name, model):
    def held():
        return len(library_threads()) + len(os.listdir("/dev/fd")) - len(model.connections)

    model.script = echo_number
    with thinkwell.open(name) as agent:
        agent.think(Count).text("Give 0").run()
        before = held()
        for number in range(30):
            agent.think(Count).text(f"Give {number}").run()
        eventually(lambda: held() <= before + 6)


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


def test_a_subagent_of_claude_makes_no_worktree(model):
    subprocess.run(
        "git init -q; git -c user.name=a -c user.email=a commit -q --allow-empty -m a",
        shell=True,
        check=True,
    )
    model.script = playing(
        calling("Agent", description="Look", prompt="Look.", isolation="worktree")
    )
    with thinkwell.open("claude") as agent:
        assert agent.think(int).run() == 1
    assert len(subprocess.check_output(["git", "branch"]).splitlines()) == 1
    assert "has been denied" in model.requests[-1].results[0]


@pytest.mark.parametrize("name", ["opencode", "kilo"])
def test_the_checkout_still_chooses_the_model_of_opencode(name, model):
    variable = f"{name.upper()}_CONFIG_CONTENT"
    own = json.loads(os.environ[variable])
    moved = {"provider": own.pop("provider"), "model": "mock/other"}
    Path(f"{name}.json").write_text(json.dumps(moved))
    del own["model"]
    model.script = playing()
    with thinkwell.open(name, env={variable: json.dumps(own)}) as agent:
        assert agent.think(int).run() == 1
    assert model.requests[0].body["model"] == "other"


def test_kimi_fetches_nothing_unless_that_is_allowed(model):
    model.script = playing(calling("FetchURL", url=f"{model.url}/page"))
    with thinkwell.open("kimi") as agent:
        agent.think(int).run()
    assert "Fetching is not allowed" in model.requests[-1].results[0]


def test_writable_holds_under_npx(model, tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "package.json").write_text('{"name": "agent", "version": "1.0.0", "bin": "run"}')
    (package / "run").write_text(f"#!/bin/sh\nexec {shlex.join(agent_command())}")
    (package / "run").chmod(0o755)
    source = "answer([os.system(f'touch {each}/made') == 0 for each in ('.', '..', '~')])"
    with thinkwell.open(
        cmd=["npx", "-y", "--install-links", f"file:{package}"], writable=["."]
    ) as agent:
        assert agent.think(list[bool]).text(script(source)).run() == [True, False, False]
