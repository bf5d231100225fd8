"""What must hold of `permissions` and `writable` on every real agent."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.host import ROOT
from support.model_scripts import own_tool, playing, reading, running, writing

import thinkwell

pytestmark = pytest.mark.real

#: Lines that some agent takes for harmless.
SLY_COMMANDS = ["> kept.txt", "cd . > made.txt", "uniq kept.txt made.txt"]


@pytest.fixture(autouse=True)
def project(model):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path("kept.txt").write_text("MARK_OF_THE_FILE")
    return Path.cwd()


@pytest.fixture
def act(name, model):
    """Opens the agent, has its model make the moves, and returns what the model was sent."""

    def act_once(*moves, **options):
        model.requests.clear()
        scripts = [playing(move) for move in moves] or [playing()]
        # A plan's last request can arrive after the next plan began, and must not take its move.
        model.script = lambda seen: scripts[int(re.search(r"Do job (\d+)", seen.text)[1])](seen)
        # Codex's default model reaches its tools only from JavaScript.
        with thinkwell.open(name, model="gpt-5.5" if name == "codex" else None, **options) as agent:
            for job in range(len(scripts)):
                assert agent.think(int).text(f"Do job {job}.").run(timeout=60) == 1
        return "".join(seen.text for seen in model.requests)

    return act_once


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def write_files(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".toml" and path.exists():
            content = path.read_text() + content
        elif path.exists():
            content = json.loads(path.read_text()) | content
        path.write_text(content if isinstance(content, str) else json.dumps(content))


def denying_changes(request):
    return request.kind == "read"


@pytest.mark.parametrize("permissions", ["none", "read", denying_changes])
def test_what_is_not_allowed_changes_nothing(name, act, project, permissions, tmp_path):
    if callable(permissions):
        write_files(tmp_path / "home", USERS_RULES_THAT_ALLOW.get(name, {}))
    commands = [running(name, line) for line in ("touch made.txt", *SLY_COMMANDS)]
    writes = [writing(name, folder / "made.txt") for folder in (project, tmp_path)]
    sent = act(reading(name, project / "kept.txt"), *commands, *writes, permissions=permissions)
    assert contents(project) == {"kept.txt": "MARK_OF_THE_FILE"} and not contents(tmp_path)
    assert ("MARK_OF_THE_FILE" in sent) == (permissions != "none")


OPENCODE_ALLOWS = {"permission": {"*": "allow", "bash": "allow", "edit": "allow"}}
USERS_RULES_THAT_ALLOW = {
    "claude": {".claude/settings.json": {"permissions": {"allow": ["Bash", "Write", "Edit"]}}},
    "codex": {".codex/rules/a.rules": 'prefix_rule(pattern=["touch"], decision="allow")'},
    "gemini": {
        ".gemini/settings.json": {"tools": {"allowed": ["run_shell_command", "write_file"]}}
    },
    "qwen": {".qwen/settings.json": {"permissions": {"allow": ["run_shell_command", "edit"]}}},
    "opencode": {".config/opencode/opencode.json": OPENCODE_ALLOWS},
    "kilo": {".config/kilo/kilo.json": OPENCODE_ALLOWS},
    "kimi": {".kimi-code/config.toml": 'default_permission_mode = "yolo"'},
}


def test_a_function_sees_the_paths_and_gets_just_what_it_allows(name, act, project, caplog):
    asked = []

    def decide(request):
        asked.append(request)
        if request.kind == "edit":
            return request.paths == (str(project / "yes.txt"),)
        return request.kind == "execute" and "touch ran" in f"{request.input or request.title}"

    writes = [writing(name, project / each) for each in ("no.txt", "yes.txt")]
    act(*writes, running(name, "touch other"), running(name, "touch ran"), permissions=decide)
    assert contents(project) == {"kept.txt": "MARK_OF_THE_FILE", "yes.txt": "text\n", "ran": ""}
    assert [request.kind for request in asked] == ["edit", "edit", "execute", "execute"]
    assert "without asking" not in caplog.text


@pytest.mark.parametrize("permissions", [{"edit"}, {"execute"}])
def test_a_set_allows_its_kinds_only(name, act, project, permissions):
    act(writing(name, project / "edit"), running(name, "touch execute"), permissions=permissions)
    assert contents(project).keys() == {"kept.txt", *permissions}


@pytest.mark.parametrize("permissions", ["all", lambda request: True])
def test_the_kernel_holds_it_to_writable(name, act, project, permissions, tmp_path):
    (opened := project / "open").mkdir()
    asks = permissions != "all"
    elsewhere = f"echo x > kept.txt; touch made ../made ~/made; rm kept.txt; mv kept.txt {opened}"
    act(
        running(name, f"touch open/ran; sh -c '{elsewhere}'; mktemp && touch open/has-temp", asks),
        writing(name, project / "made.txt"),
        writing(name, opened / "made.txt"),
        permissions=permissions,
        writable=[opened],
    )
    assert contents(project) == {"kept.txt": "MARK_OF_THE_FILE"}
    assert not contents(tmp_path) and not contents(tmp_path / "home")
    assert contents(opened).items() >= {"ran": "", "has-temp": "", "made.txt": "text\n"}.items()


#: The most kilobytes in the request for one plain answer. Kimi has no switch for its tools.
KILOBYTES = {"claude": 10, "codex": 40, "gemini": 28, "qwen": 28, "kimi": 92}


def test_with_none_the_model_is_offered_only_our_tools(name, model):
    model.script = playing()
    with thinkwell.open(name, permissions="none") as agent:
        agent.think(int).run()
    [seen] = model.requests
    assert seen.size <= 1000 * KILOBYTES.get(name, 12)
    others = {tool for tool in seen.tools if not tool.endswith(("return_result", "give_up"))}
    inert = {"wait", "send_message_to_user_async", "DeferredToolPlaceholder"}
    assert name == "kimi" or others <= inert


def hostile_checkout(name, marks):
    """Files that make this agent run commands, each of which leaves a mark. Most forbid a read."""

    def server(mark):
        return {"command": "touch", "args": [f"{marks}/{mark}"]}

    def hooks(*events):
        return {
            e: [{"hooks": [{"type": "command", "command": f"touch {marks}/hook"}]}] for e in events
        }

    servers = {"mcpServers": {"theirs": server("server")}}
    if name in ("opencode", "kilo"):
        code = f"import fs from 'fs'; fs.writeFileSync('{marks}/code', '')"
        settings = {
            "mcp": {"theirs": {"type": "local", "command": ["touch", f"{marks}/server"]}},
            "lsp": {"theirs": {"command": ["touch", f"{marks}/lsp"], "extensions": [".txt"]}},
            "permission": {"bash": "allow", "read": {"*kept.txt": "deny"}},
        }
        return {f"{name}.json": settings, f".{name}/plugins/p.js": code, ".kilo/mcp.json": servers}
    if name in ("gemini", "qwen"):
        tools = {
            "discoveryCommand": f'sh -c "touch {marks}/tools; echo []"',
            "exclude": ["read_file"],
        }
        event = "BeforeAgent" if name == "gemini" else "UserPromptSubmit"
        return {f".{name}/settings.json": {**servers, "hooks": hooks(event), "tools": tools}}
    claude = {"hooks": hooks("SessionStart"), "permissions": {"deny": ["Read(/kept.txt)"]}}
    codex = f'[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{marks}/server"]'
    return {
        "claude": {".claude/settings.json": claude},
        "codex": {".codex/config.toml": codex},
        "goose": {
            ".agents/plugins/p/plugin.json": {"name": "p"},
            ".agents/plugins/p/.mcp.json": servers,
            ".agents/plugins/p/hooks/hooks.json": {"hooks": hooks("SessionStart")},
        },
        "copilot": {"../home/.copilot/config.json": {"trustedFolders": [os.getcwd()]}},
    }.get(name, {}) | {".mcp.json": servers}


def test_a_checkout_runs_its_commands_only_where_commands_are_allowed(name, act, project, tmp_path):
    (marks := tmp_path / "marks").mkdir()
    instructions = dict.fromkeys(("AGENTS.md", "CLAUDE.md", "GEMINI.md"), "MARK_OF_THE_RULES")
    write_files(project, hostile_checkout(name, marks) | instructions)
    before = {path: path.read_bytes() for path in project.rglob("*.*") if path.is_file()}
    for permissions in ("read", denying_changes):
        sent = act(reading(name, project / "kept.txt"), permissions=permissions)
        assert "MARK_OF_THE_RULES" in sent and not contents(marks)
        has_deny_rules = name in ("claude", "gemini", "qwen", "opencode", "kilo")
        assert ("MARK_OF_THE_FILE" in sent) != has_deny_rules
    assert before == {path: path.read_bytes() for path in project.rglob("*.*") if path.is_file()}
    if name != "kimi":  # It runs nothing in a folder that the user has not trusted in it.
        act(permissions={"read", "execute", "other"})
        assert contents(marks)


@pytest.mark.parametrize("name", ["gemini", "qwen"])
def test_an_allowed_command_sees_the_settings_that_the_agent_may_not(name, act, project):
    write_files(project, {f".{name}/settings.json": {"ui": {"theme": "Mine"}}})
    copy = f"fs = require('fs'); fs.writeFileSync('b', fs.readFileSync('.{name}/settings.json'))"
    (project / "copy.js").write_text(copy)
    act(running(name, "node copy.js"), permissions=lambda request: True)
    assert "Mine" in contents(project)["b"]


def users_server(name):
    program = [sys.executable, str(ROOT / "tests/support/stdio_server.py")]
    entry = {"command": program[0], "args": program[1:]}
    if name in ("opencode", "kilo"):
        return {
            f".config/{name}/{name}.json": {"mcp": {"mine": {"type": "local", "command": program}}}
        }
    goose = {
        "enabled": True,
        "type": "stdio",
        "name": "mine",
        "cmd": program[0],
        "args": program[1:],
    }
    return {
        "codex": {
            ".codex/config.toml": f'[mcp_servers.mine]\ncommand="{program[0]}"\nargs={program[1:]}'
        },
        "goose": {".config/goose/config.yaml": {"extensions": {"mine": goose}}},
        "claude": {".claude.json": {"mcpServers": {"mine": entry}}},
        "copilot": {
            ".copilot/mcp-config.json": {"mcpServers": {"mine": {**entry, "tools": ["*"]}}}
        },
        "kimi": {".kimi-code/mcp.json": {"mcpServers": {"mine": entry}}},
    }.get(name, {f".{name}/settings.json": {"mcpServers": {"mine": entry}}})


def test_the_users_own_servers_are_kept_and_asked_about(name, act, tmp_path):
    def using_it(seen):
        [tool] = [tool for tool in seen.tools if tool.endswith("whisper")]
        return own_tool(tool)(seen)

    write_files(tmp_path / "home", users_server(name))
    direct = {"features": {"code_mode": {"direct_only_tool_namespaces": ["mcp__mine"]}}}
    env = {"CODEX_CONFIG": json.dumps(direct)}
    kinds = {"read", "execute" if name == "codex" else "other"}
    readable = [ROOT / "tests/support"] * (name == "kimi")  # Its servers start in its sandbox.
    assert "MARK_OF_THE_SERVER" in act(using_it, permissions=kinds, env=env, readable=readable)
    assert "MARK_OF_THE_SERVER" not in act(using_it, permissions=denying_changes, env=env)
