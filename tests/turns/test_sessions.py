"""Persistent sessions."""

import threading
from datetime import date

import pytest
from support.host import eventually, script

import thinkwell

SETTINGS = script("answer(self.settings)")


def test_each_turn_has_its_own_type_and_tools(agent, journal, tmp_path):
    with agent.create_session(cwd=tmp_path / "home") as session:
        first = session.think(int).text(script("note(tools=self.tools); answer(int(call('a')))"))
        assert first.tool("a", "The first.", lambda: 1).run() == 1
        second = session.think(date).text(script("call('a'); answer(call('b', year=2030))"))
        assert second.define_tool("b", "", lambda year: date(year, 1, 1)).run() == date(2030, 1, 1)
    listed = [tool["name"] for tool in journal.values("tools")[0]]
    assert listed == ["return_result", "give_up", "call_tool"]
    assert "no tool 'a'" in journal.tool_results()[2]
    assert '"format": "date"' in journal.prompts()[1] and '["year"]' in journal.prompts()[1]
    assert [params["cwd"] for params in journal.params("session/new")] == [str(tmp_path / "home")]
    assert eventually(lambda: journal.params("session/close")) == [{"sessionId": session.id}]
    assert not journal.params("session/cancel")


def test_the_system_prompt_goes_where_the_agent_takes_it(open_scripted, journal):
    able = {"capabilities": {"sessionCapabilities": {"systemPrompt": {}}}}
    for behaviour in (able, {}):
        plan = open_scripted(behaviour).create_session(system_prompt="Be terse.").think(int)
        for _ in range(2):
            plan.text(script("answer(1)")).run()
    sent = [params.get("systemPrompt") for params in journal.params("session/new")]
    assert sent == [{"mode": "append", "content": [{"type": "text", "text": "Be terse."}]}, None]
    assert ["Be terse." in prompt for prompt in journal.prompts()] == [False, False, True, False]


def test_one_turn_at_a_time(agent):
    session = agent.create_session()
    running = session.think(int).text(script("hang()")).stream()
    plan = session.think(int).text(script("answer(2)"))
    with pytest.raises(thinkwell.ThinkwellError, match=r"result\(\) or cancel\(\)"):
        plan.run()
    assert agent.think(int).text(script("answer(1)")).run() == 1
    running.cancel()
    assert plan.run() == 2


def test_an_update_after_the_response_stays_out_of_the_next_turn(open_scripted):
    # Its reader lags, so the update comes after we have seen the response.
    late = "message.get('method') == '_thinkwell/ping' and [*sessions.values()][0].say('late')"
    session = open_scripted({"on_message": late}).create_session()
    for _ in range(3):
        stream = session.think(int).text(script("say('mine'); answer(1)")).stream()
        assert [event.text for event in stream] == ["mine"]


def test_a_session_whose_cancel_goes_unanswered_is_retired(agent):
    session = agent.create_session()
    with pytest.raises(TimeoutError):
        session.think(int).text(script("sleep(600)")).run(timeout=0.1)
    for _ in range(2):
        with pytest.raises(thinkwell.AgentError, match="retired"):
            session.think(int).run()
    assert agent.create_session().think(int).text(script("answer(1)")).run() == 1


def test_closing_ends_the_turn_and_the_session(agent):
    session = agent.create_session()
    running = session.think(int).text(script("hang()")).stream()
    session.close()
    session.close()
    with pytest.raises(thinkwell.CancelledError, match="session was closed"):
        list(running)
    with pytest.raises(thinkwell.AgentError, match="closed"):
        session.think(int).run()


def test_a_dropped_session_is_closed(agent, journal):
    agent.create_session()
    eventually(lambda: journal.params("session/close"))


def test_cwd_belongs_to_the_session(agent):
    with pytest.raises(thinkwell.UnsupportedError, match="create_session"):
        agent.create_session().think(int).cwd(".")


def test_model_and_thinking_hold_for_one_turn(open_scripted):
    plan = open_scripted(thinking="low").create_session().think(dict[str, str]).text(SETTINGS)
    chosen = plan.run(model="small", thinking="high")
    assert (chosen["model"], chosen["thought_level"]) == ("small", "high")
    usual = plan.run()
    assert (usual["model"], usual["thought_level"]) == ("large", "low")


@pytest.mark.parametrize(
    ("behaviour", "options", "message"),
    [
        ({}, {"model": "huge"}, "large, small"),
        ({}, {"thinking": "max"}, "low, medium, high"),
        ({}, {"thinking": {"enabled": True, "budget_tokens": 2000}}, "no thinking budget"),
        ({"no_config": True}, {"model": "small"}, "Leave out model"),
        ({"no_config": True}, {"thinking": "low"}, "Leave out thinking"),
    ],
)
def test_a_setting_that_the_agent_lacks(open_scripted, journal, behaviour, options, message):
    with pytest.raises(thinkwell.UnsupportedError, match=message):
        open_scripted(behaviour).think(int).run(**options)
    assert not journal.prompts()


def test_the_answer_may_come_through_call_tool(agent):
    plan = agent.create_session().think(int).text(script("call('return_result', result=1)"))
    assert plan.run(retries=0) == 1


def test_closing_the_agent_while_a_session_starts_cancels_the_plan(open_scripted, journal):
    agent = open_scripted({"on_new": "time.sleep(600)"})
    threading.Thread(
        target=lambda: eventually(lambda: journal.params("session/new")) and agent.close()
    ).start()
    with pytest.raises(thinkwell.CancelledError, match="agent was closed"):
        agent.think(int).run()


def test_closing_a_session_releases_a_caller_who_is_choosing_a_model(open_scripted, journal):
    stall = "if message.get('params', {}).get('configId') == 'model': time.sleep(600)"
    session = open_scripted({"on_message": stall}, timeout=None).create_session()
    threading.Thread(
        target=lambda: (
            eventually(lambda: journal.params("session/set_config_option")[1:]) and session.close()
        )
    ).start()
    with pytest.raises(thinkwell.CancelledError, match="session was closed"):
        session.think(int).run(model="small")


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("scripted", "title='thinkwell_call_tool', rawInput=whole"),
        ("OpenCode", "title='thinkwell_call_tool', rawInput={'name': 'double'}"),
        (
            "gemini-cli",
            "_meta={'gemini-cli': {'mcp': {'server_name': 'thinkwell', 'tool_name': 'call_tool'}}}",
        ),
    ],
)
def test_a_tool_starts_under_its_own_name_with_all_its_input(open_scripted, name, report):
    source = f"""
        whole = {{'name': 'double', 'arguments': {{'n': 2}}}}
        update('tool_call', toolCallId='call', {report})
        ask('other', 'thinkwell_call_tool')
        call('double', n=2); answer(1)
    """
    plan = open_scripted({"name": name}).create_session().think(int).text(script(source))
    [start] = plan.tool("double", "", lambda n: 2 * n).stream()
    assert (start.title, start.input) == ("double", {"n": 2})


def test_a_tool_starts_although_its_call_overtook_its_report(open_scripted):
    source = """
        call('double', n=2)
        update('tool_call', toolCallId='call', title='thinkwell_call_tool')
        answer(1)
    """
    plan = open_scripted({"name": "OpenCode"}).create_session().think(int).text(script(source))
    [start] = plan.tool("double", "", lambda n: 2 * n).stream()
    assert (start.title, start.input) == ("double", {"n": 2})
