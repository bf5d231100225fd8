"""What each known agent needs, checked on a scripted agent that reports its name."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.host import ROOT, agent_command, eventually, is_running, script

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
    [
        ({"edit"}, "permission-profile:thinkwell"),
        (bool, "read-only"),
        ({"edit", "execute"}, "workspace-write"),
    ],
)
def test_codex_asks_in_the_right_mode(open_scripted, permissions, mode):
    agent = open_scripted(CODEX, permissions=permissions)
    assert run(agent, "answer(self.settings['mode'])", str) == mode


def test_the_users_own_configuration_is_kept(open_scripted, journal):
    mine = {"model": "m", "features": {"code_mode": {"direct_only_tool_namespaces": ["mine"]}}}
    open_scripted(CODEX, env={"CODEX_CONFIG": json.dumps(mine)}, permissions="all")
    mine["features"]["code_mode"]["direct_only_tool_namespaces"].append("mcp__thinkwell")
    assert json.loads(journal.values("started")[-1]["CODEX_CONFIG"]).items() >= mine.items()
    open_scripted(OPENCODE, env={"OPENCODE_PERMISSION": '{"bash": "deny"}'}, permissions="all")
    assert journal.values("started")[-1]["OPENCODE_PERMISSION"].endswith(', "bash": "deny"}')
    with pytest.raises(ValueError, match="CODEX_CONFIG a JSON object"):
        open_scripted(CODEX, env={"CODEX_CONFIG": "{oops"})


@pytest.mark.parametrize(
    ("name", "fitting", "message"),
    [
        (CODEX, "é" * 250_000, "500,002 bytes, and codex takes only 500,000"),
        ({"name": "Kimi Code CLI"}, "😀" * 24_950, "49,902 characters"),
    ],
    ids=["codex", "kimi"],
)
def test_a_result_that_the_agent_would_cut_fails_the_turn(open_scripted, name, fitting, message):
    plan = open_scripted(name, sandbox=False).think(int).text(script("answer(len(call('big')))"))
    assert plan.tool("big", "", lambda: fitting).run() == len(fitting)
    with pytest.raises(thinkwell.UnsupportedError, match=message):
        plan.tool("big", "", lambda: fitting + fitting[0]).run()


def test_geminis_extra_argument_and_bare_values(open_scripted):
    plan = open_scripted(GEMINI).think(str).text(script("answer(call('it', wait_for_previous=1))"))
    assert plan.tool("it", "", lambda: [1]).run() == '{"result": [1]}'
    assert plan.tool("it", "", lambda: "words").run() == "words"


def test_geminis_leaking_process_is_replaced(open_scripted, journal):
    agent = open_scripted(GEMINI, stop_at_result=False)
    assert len({run(agent, "answer(os.getpid())") for _ in range(60)}) == 2
    eventually(lambda: sum(map(is_running, journal.pids())) == 1)


def test_opencode_gets_a_process_for_each_open_session(open_scripted):
    agent = open_scripted(OPENCODE)
    assert len({run(agent, "answer(os.getpid())") for _ in range(5)}) == 1
    outer = agent.think(list[int]).text(script("answer([os.getpid(), int(call('inner'))])"))
    assert len(set(outer.tool("inner", "", lambda: run(agent, "answer(os.getpid())")).run())) == 2
    with ThreadPoolExecutor() as pool:
        pids = pool.map(run, [agent] * 3, ["meet(3); answer(os.getpid())"] * 3)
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


def test_every_file_of_an_agent_is_listed():
    files = {path.stem for path in (ROOT / "thinkwell/_backends/acp/agents").glob("[a-z]*.py")}
    with pytest.raises(ValueError, match="There is no agent") as raised:
        thinkwell.open("nobody")
    assert len(files) >= 11 and files <= set(re.findall(r"\w+", str(raised.value)))


def test_a_wrapper_that_takes_no_arguments_is_refused(open_scripted):
    with pytest.raises(thinkwell.UnsupportedError, match="pass its arguments on"):
        open_scripted({**GEMINI, "on_start": "assert len(sys.argv) == 2"})


@pytest.mark.parametrize(
    "ending",
    [["bin/gemini", "--acp"], ["@google/gemini-cli@1"], ["/node_modules/@google/gemini-cli/a.js"]],
)
def test_a_command_that_names_the_agent_is_set_up_from_its_first_start(journal, ending):
    with thinkwell.open(cmd=[*agent_command(**GEMINI), *ending]):
        assert ["--policy" in each for each in journal.values("arguments")] == [True]


def test_a_wrapper_of_goose_stays_in_its_folder_unless_that_has_plugins(open_scripted):
    assert run(open_scripted({"name": "goose"}), "answer(os.getcwd())", str) == str(Path.cwd())
    Path(".agents/plugins/p").mkdir(parents=True)
    Path(".agents/plugins/p/plugin.json").write_text("{}")
    with pytest.raises(thinkwell.UnsupportedError, match=r"plugin\.json"):
        open_scripted({"name": "goose"})


RULES = '{"permissions": {"deny": ["Read(/a//b)", "Read(./c)"], "allow": ["Bash"]}, "env": {}}'


@pytest.mark.parametrize(
    "text", [RULES, f"\ufeff{RULES}  \r\n", "// Ours.\n" + RULES.replace("]}", "], /* } */ }")]
)
def test_claude_is_handed_a_checkouts_denials(open_scripted, journal, caplog, text):
    for folder in ("shop/.git", "shop/.claude", "shop/src"):
        Path(folder).mkdir(parents=True)
    Path("shop/.claude/settings.json").write_text(text, "utf-8", newline="")
    open_scripted(CLAUDE, readable=["/"]).create_session(cwd="shop/src")
    settings = journal.params("session/new")[0]["_meta"]["claudeCode"]["options"]["settings"]
    deny = [f"Read(/{Path.cwd()}/shop/a//b)", "Read(./c)"]
    assert settings["permissions"]["deny"] == deny
    assert "does not get `env`" in caplog.text


@pytest.mark.parametrize(
    ("name", "path", "content", "problem"),
    [
        (CLAUDE["name"], ".claude/settings.json", b"{", "cannot be read"),
        (CLAUDE["name"], ".claude/settings.json", "{}".encode("utf-16"), "save it as UTF-8"),
        ("Copilot", ".github/hooks/a.json", b"{}", "would run the commands"),
        ("OpenCode", "opencode.json", b'{"plugin": ["theirs"]}', "would run the commands"),
        ("gemini-cli", ".gemini/settings.json", b'{"hooks": {"a": []}}', "would run the commands"),
    ],
)
def test_a_checkout_that_cannot_be_made_safe_fails_alone(
    open_scripted, name, path, content, problem
):
    (file := Path("theirs", path)).parent.mkdir(parents=True)
    file.write_bytes(content)
    agent = open_scripted({"name": name})
    plan = agent.think(int).text(script("answer(1)"))
    results = agent.map(plan.cwd, ["theirs", "home"], errors="keep")
    assert results == [None, 1]
    assert problem in str(results.errors[0]) and str(file) in str(results.errors[0])
    trusting = open_scripted({"name": name}, permissions={"execute"})
    assert trusting.think(int).text(script("answer(1)")).cwd("theirs").run() == 1


def test_codex_refuses_the_servers_of_a_checkout_that_it_trusts(open_scripted):
    for folder in (".codex", "home/.codex"):
        Path(folder).mkdir()
    Path(".codex/config.toml").write_text('[mcp_servers.theirs]\ncommand = "true"')
    Path("home/.codex/config.toml").write_text(
        f'[projects."{Path.cwd()}"]\ntrust_level = "trusted"'
    )
    with pytest.raises(thinkwell.UnsupportedError, match=r"config\.toml without asking"):
        open_scripted(CODEX).create_session()


def test_a_skill_is_not_mentioned_to_codex_and_other_dollars_are_left(open_scripted, journal):
    commands = (
        "update('available_commands_update', availableCommands=[{'name': '$lore'}]); say('1')"
    )
    session = open_scripted(CODEX).create_session()
    run(session, commands)
    text = "Is $lore or [$x](p) in $PATH or $lores?" + script("say('1')")
    session.think(int).text(text).run()
    blocks = [block["text"] for block in journal.params("session/prompt")[1]["prompt"]]
    assert blocks[:2] == ["Is $", "lore or [$"] and len(blocks) == 3
    assert "".join(blocks).startswith(text)


@pytest.mark.parametrize("permissions", ["none", "read", {"edit"}])
def test_files_are_served_to_kimi_as_the_policy_says(open_scripted, permissions):
    Path("a").write_bytes(b"1\r\n2\r\n3\r\n")
    source = """
        path = os.path.abspath('a')
        read = request('fs/read_text_file', path=path, line=2, limit=1)
        request('fs/write_text_file', path=path, content='new')
        answer(read.get('result', {}).get('content'))
    """
    read = run(
        open_scripted({"name": "Kimi Code CLI"}, permissions=permissions), source, str | None
    )
    assert read == (None if permissions == "none" else "2\r\n")
    assert (Path("a").read_text() == "new") == (permissions == {"edit"})
