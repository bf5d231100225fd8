"""What each known agent needs, checked on a scripted agent that reports its name."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.host import eventually, is_running, script

import thinkwell

CLAUDE = {"name": "@agentclientprotocol/claude-agent-acp"}
CODEX = {"name": "@agentclientprotocol/codex-acp"}
GEMINI = {"name": "gemini-cli", "capabilities": {"sessionCapabilities": {}}}
OPENCODE = {"name": "OpenCode"}


def run(agent, source, result_type=int):
    return agent.think(result_type).text(script(source)).run()


def test_claude(open_scripted, journal):
    agent = open_scripted(CLAUDE, env={"CLAUDECODE": "1"}, permissions="none")
    assert run(agent, "note(tools=self.tools); answer(self.settings['mode'])", str) == "default"
    assert "CLAUDECODE" not in journal.values("started")[-1]
    assert journal.values("tools")[0][0]["_meta"]["anthropic/alwaysLoad"]
    assert journal.params("session/new")[0]["_meta"]["claudeCode"]["options"]["tools"] == []
    assert journal.values("meta") == [{"claude/endTurn": True}]


@pytest.mark.parametrize(
    ("permissions", "mode"),
    [("read", "read-only"), ({"edit"}, "workspace-write"), (bool, "workspace-write")],
)
def test_codex_asks_in_the_right_mode(open_scripted, permissions, mode):
    agent = open_scripted(CODEX, permissions=permissions)
    assert run(agent, "answer(self.settings['mode'])", str) == mode


def test_the_users_own_configuration_is_kept(open_scripted, journal):
    mine = {"model": "m", "features": {"code_mode": {"direct_only_tool_namespaces": ["mine"]}}}
    open_scripted(CODEX, env={"CODEX_CONFIG": json.dumps(mine)})
    mine["features"]["code_mode"]["direct_only_tool_namespaces"].append("mcp__thinkwell")
    assert json.loads(journal.values("started")[-1]["CODEX_CONFIG"]) == mine
    open_scripted(OPENCODE, env={"OPENCODE_PERMISSION": '{"bash": "deny"}'})
    assert journal.values("started")[-1]["OPENCODE_PERMISSION"].endswith(', "bash": "deny"}')
    with pytest.raises(ValueError, match="CODEX_CONFIG a JSON object"):
        open_scripted(CODEX, env={"CODEX_CONFIG": "{oops"})


def test_a_result_that_the_agent_will_cut_is_logged(open_scripted, caplog):
    plan = open_scripted(CODEX).think(int).text(script("answer(len(call('big')))"))
    assert plan.tool("big", "", lambda: "x" * 50_000).run() == 50_000
    assert "codex reads only about 40000" in caplog.text


def test_geminis_extra_argument_and_bare_values(open_scripted):
    plan = open_scripted(GEMINI).think(str).text(script("answer(call('it', wait_for_previous=1))"))
    assert plan.tool("it", "", lambda: [1]).run() == '{"result": [1]}'
    assert plan.tool("it", "", lambda: "words").run() == "words"


def test_geminis_leaking_process_is_replaced(open_scripted, journal):
    agent = open_scripted(GEMINI)
    assert len({run(agent, "answer(os.getpid())") for _ in range(60)}) == 2
    eventually(lambda: sum(map(is_running, journal.pids())) == 1)


def test_opencode_gets_a_process_for_each_open_session(open_scripted):
    agent = open_scripted(OPENCODE)
    assert len({run(agent, "answer(os.getpid())") for _ in range(5)}) == 1
    outer = agent.think(list[int]).text(script("answer([os.getpid(), int(call('inner'))])"))
    assert len(set(outer.tool("inner", "", lambda: run(agent, "answer(os.getpid())")).run())) == 2
    with ThreadPoolExecutor() as pool:
        pids = pool.map(run, [agent] * 3, ["sleep(0.5); answer(os.getpid())"] * 3)
    assert len(set(pids)) == 3


def test_an_opencode_process_with_a_stuck_turn_is_not_reused(open_scripted):
    agent = open_scripted(OPENCODE)
    stuck = run(agent, "answer(os.getpid()); sleep(600)")
    assert run(agent, "answer(os.getpid())") != stuck
    eventually(lambda: not is_running(stuck))


def test_a_missing_login_names_the_cure(open_scripted, journal):
    agent = open_scripted({**CODEX, "new_error": {"code": -32000, "message": "Auth required"}})
    with pytest.raises(thinkwell.AuthenticationError, match="codex login"):
        run(agent, "")
    assert not journal.params("authenticate")
