"""Names, commands and environment overrides."""

import json
import logging
import os
import shlex
import sys

import pytest
from support.host import agent_command, script

import thinkwell
from thinkwell._runtime.programs import split_command

SETTINGS = script("answer(self.settings)")


@pytest.fixture
def install(journal, tmp_path, monkeypatch):
    """Puts a program on an otherwise empty PATH. It notes its command line, and is an agent."""
    folder = tmp_path / "my programs"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install_one(name):
        program = folder / name
        program.write_text(f'#!/bin/sh\nRAN="{name} $*" exec {shlex.join(agent_command())}\n')
        program.chmod(0o755)
        return program

    return install_one


def ran(journal):
    return journal.values("started")[-1]["RAN"].strip()


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("claude", "claude-agent-acp"),
        ("codex", "codex-acp"),
        ("gemini", "gemini --acp"),
        ("kiro", "kiro-cli acp"),
        ("opencode", "opencode acp"),
        ("auggie", "auggie --acp"),
        ("copilot", "copilot --acp"),
        ("kimi", "kimi acp"),
        ("goose", "goose acp"),
        ("qwen", "qwen --acp"),
        ("kilo", "kilo acp"),
        ("claude", "npx -y @agentclientprotocol/claude-agent-acp"),
        ("gemini", "npx -y @google/gemini-cli --acp"),
    ],
)
def test_each_name(install, journal, name, command):
    install("npx")
    install(command.split()[0])
    with thinkwell.open(name, sandbox=False) as agent:
        assert agent.think(int).text(script("answer(1)")).run() == 1
    assert ran(journal).startswith(command)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"name": "claude"}, thinkwell.AgentError, "nor `npx`.*Install Node.js"),
        ({"name": "opencode"}, thinkwell.AgentError, "npm install -g opencode-ai"),
        ({"cmd": "nothing --acp"}, thinkwell.AgentError, "`nothing` was not found"),
        ({"cmd": __file__}, thinkwell.AgentError, "not executable"),
        ({}, ValueError, "claude, codex, gemini, opencode, copilot"),
        ({"name": "clod"}, ValueError, "no agent 'clod'"),
        ({"name": "claude:a", "model": "b"}, ValueError, "different models"),
        ({"cmd": " "}, ValueError, "empty"),
        ({"cmd": "a 'b"}, ValueError, "quotation"),
        ({"cmd": "a", "env": {"N": 1}}, TypeError, "must be a string"),
    ],
)
def test_what_cannot_be_opened(install, arguments, error, message):
    with pytest.raises(error, match=message):
        thinkwell.open(**arguments)


def test_a_command_is_never_given_to_a_shell(install, journal):
    program = install("mine")
    thinkwell.open(cmd="mine 'a  b' $HOME; #c").close()
    assert ran(journal) == "mine a  b $HOME; #c"
    for path in (program, str(program)):
        thinkwell.open(cmd=path).close()
        assert ran(journal) == "mine"


def test_backslashes_survive_on_windows():
    words = split_command(r'"C:\Program Files\a.exe" --home C:\Users\o' "'neil", windows=True)
    assert words == [r"C:\Program Files\a.exe", "--home", r"C:\Users\o'neil"]


def test_overrides(install, journal, monkeypatch):
    def settings():
        with thinkwell.open("claude:small", thinking="high") as agent:
            chosen = agent.think(dict[str, str]).text(SETTINGS).run()
        return ran(journal), chosen["model"], chosen["thought_level"]

    for program in ("claude-agent-acp", "codex-acp", "mine"):
        install(program)
    monkeypatch.setenv("THINKWELL_AGENT", "claude")
    assert settings() == ("claude-agent-acp", "small", "high")
    monkeypatch.setenv("THINKWELL_AGENT", "codex")
    assert settings() == ("codex-acp", "large", "medium")
    monkeypatch.setenv("THINKWELL_AGENT", "codex:small")
    assert settings() == ("codex-acp", "small", "medium")
    monkeypatch.setenv("THINKWELL_AGENT_CMD", "mine --acp")
    assert settings() == ("mine --acp", "large", "medium")


def test_env(open_scripted, journal, monkeypatch):
    monkeypatch.setenv("KEPT", "1")
    monkeypatch.setenv("REMOVED", "1")
    open_scripted(env={"ADDED": "2", "REMOVED": None, "no_proxy": "intranet"})
    [env] = journal.values("started")
    assert (env["KEPT"], env["ADDED"], "REMOVED" in env) == ("1", "2", False)
    assert env["NO_PROXY"] == env["no_proxy"] == "intranet,127.0.0.1"
    assert "ADDED" not in os.environ


def test_secrets_stay_out_of_logs_and_errors(journal, caplog):
    caplog.set_level(logging.DEBUG, "thinkwell")
    command = [*agent_command(), "--api-key", "flag-secret-1"]
    leak = "say(os.environ['MY_KEY']); print(os.environ['MY_KEY'], self.entry, file=sys.stderr)"
    with thinkwell.open(cmd=command, env={"MY_KEY": "env-secret-2"}) as agent:
        with pytest.raises(thinkwell.AgentError) as raised:
            agent.think(int).text(script(f"{leak}; os._exit(1)")).run()
    token = journal.params("session/new")[0]["mcpServers"][0]["url"].rpartition("/")[2]
    shown = f"{caplog.text} {raised.value} {agent!r}"
    assert "session/new" in shown and "[redacted]" in str(raised.value)
    assert not any(secret in shown for secret in (token, "flag-secret-1", "env-secret-2"))


def test_an_agent_of_another_protocol_version(open_scripted):
    with pytest.raises(thinkwell.AgentError, match="version 2"):
        open_scripted({"version": 2})


def test_noise_is_quoted_if_start_up_times_out():
    banner = (
        f"print('Welcome!', '', 42, {json.dumps('{')}, sep='\\n', flush=True); input(); input()"
    )
    with pytest.raises(thinkwell.AgentTimeoutError, match=r"(?s)within 1 s.*Welcome!\n42"):
        thinkwell.open(cmd=[sys.executable, "-c", banner], timeout=1)


def test_a_timeout_in_milliseconds_is_refused():
    with pytest.raises(ValueError, match="not in milliseconds"):
        thinkwell.open("claude", timeout=30_000)


def test_a_models_limits_are_set_aside_for_a_coding_agent(any_agent):
    with thinkwell.open("openai:gpt-5.5", max_iterations=5, temperature=0) as agent:
        assert agent.think(int).run() == 1
