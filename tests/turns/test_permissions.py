"""Answering the agent's requests to use its own tools."""

import threading
import time

import pytest
from support.host import eventually, posix_only, script

import thinkwell

KINDS = ["read", "search", "think", "edit", "execute", "fetch", None]


def outcome(agent, request):
    return agent.think(str).text(script(f"answer({request})")).run()


@pytest.mark.parametrize(
    ("permissions", "allowed"),
    [
        ("none", []),
        ("read", ["read", "search", "think"]),
        ("all", KINDS),
        ({"edit", "other"}, ["edit", None]),
        (lambda request: request.kind == "fetch", ["fetch"]),
    ],
)
def test_each_setting(open_scripted, permissions, allowed):
    plan = open_scripted(permissions=permissions).think(list[str])
    assert plan.text(
        script(f"answer([ask(kind, rawInput={{'path': 'a'}}) for kind in {KINDS}])")
    ).run() == ["allow_once" if kind in allowed else "reject_once" for kind in KINDS]


def test_a_denial_is_logged_with_the_setting(agent, caplog):
    outcome(agent, "ask('execute', 'rm -r build')")
    assert "execute request 'rm -r build' because of permissions='read'" in caplog.text


def test_an_always_option_is_never_chosen(agent):
    assert outcome(agent, "ask('read', offered=['allow_always', 'reject_always'])") == "cancelled"


def test_a_function_gets_the_whole_request_on_the_callers_thread(open_scripted):
    seen = []
    agent = open_scripted(permissions=lambda it: seen.append((it, threading.current_thread())))
    earlier = "update('tool_call', toolCallId='call', kind='edit', rawInput={'path': 'a'})"
    assert outcome(agent, f"{earlier} or ask(None, 'Edit a')") == "reject_once"
    request = thinkwell.PermissionRequest("Edit a", "edit", {"path": "a"})
    assert seen == [(request, threading.current_thread())]


def test_a_functions_exception_propagates(open_scripted):
    with pytest.raises(ZeroDivisionError):
        outcome(open_scripted(permissions=lambda request: 1 / 0), "ask('edit')")
    with pytest.raises(TypeError, match="must return a bool"):
        outcome(open_scripted(permissions=lambda request: "no"), "ask('edit')")


@pytest.mark.parametrize(
    ("name", "request_for_ours"),
    [
        ("scripted", "ask('other', 'mcp__thinkwell__return_result')"),
        ("OpenCode", "ask('other', 'thinkwell_return_result')"),
        ("codex-acp", "ask(None, rawInput={'server': 'thinkwell'}, _meta={'is_mcp_tool_call': 1})"),
        ("gemini-cli", "ask('other', _meta={'gemini-cli': {'mcp': {'server_name': 'thinkwell'}}})"),
        (
            "@agentclientprotocol/claude-agent-acp",
            "ask('other', _meta={'claudeCode': {'mcpServer': {'name': 'thinkwell'}}})",
        ),
    ],
)
def test_our_tools_are_allowed_but_a_title_proves_nothing(open_scripted, name, request_for_ours):
    agent = open_scripted({"name": name}, permissions="none")
    assert outcome(agent, request_for_ours) == "allow_once"
    for title in ("thinkwell_return_result", "mcp__thinkwell__return_result"):
        forged = f"ask('execute', {title!r}, rawInput={{'server': 'thinkwell'}})"
        assert outcome(agent, forged) == "reject_once"


@pytest.mark.parametrize("permissions", ["write", {"read", "shell"}, True])
def test_a_bad_setting(open_scripted, permissions):
    with pytest.raises(ValueError, match="execute"):
        open_scripted(permissions=permissions)


def test_a_dict_of_switches_is_refused(open_scripted):
    with pytest.raises(ValueError, match="set of these tool kinds"):
        open_scripted(permissions={"read": True, "execute": False})


@pytest.mark.parametrize("permissions", ["all", lambda request: True])
def test_nothing_is_allowed_after_the_answer(open_scripted, journal, caplog, permissions):
    session = open_scripted(permissions=permissions).create_session()
    source = "note(early=ask('edit')); answer(1); note(late=ask('edit', 'Edit a'))"
    assert session.think(int).text(script(source)).run() == 1
    assert (journal.values("early"), journal.values("late")) == (["allow_once"], ["reject_once"])
    assert "edit request 'Edit a' because it came after the answer" in caplog.text


@pytest.mark.parametrize("permissions", ["all", lambda request: True])
def test_nor_while_the_answer_waits_to_be_judged(open_scripted, journal, permissions):
    source = """
        threading.Thread(target=answer, args=[1]).start()
        sleep(0.5); note(asking=True); note(late=ask('edit'))
    """
    session = open_scripted(permissions=permissions).create_session()
    stream = session.think(int).text(script(source)).stream()
    eventually(lambda: journal.values("asking"))
    time.sleep(0.1)
    assert (stream.result(), journal.values("late")) == (1, ["reject_once"])


@posix_only
def test_a_request_has_its_paths_resolved(open_scripted, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/link").symlink_to(tmp_path / "home")
    seen = []
    session = open_scripted(permissions=seen.append).create_session(cwd="project")
    source = """
        update('tool_call', toolCallId='call', content=[{'type': 'diff', 'path': 'link/a'}])
        answer(ask('edit', locations=[{'path': '../b'}, 7], rawInput={'path': 'c', 'text': 'd'}))
    """
    session.think(str).text(script(source)).run()
    assert seen[0].paths == tuple(str(tmp_path / each) for each in ("b", "home/a", "project/c"))
