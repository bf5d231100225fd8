"""Habits of real agents that have no profile, each played by the scripted agent."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.host import eventually, is_running, script

import thinkwell

TAKES_HTTP = {"capabilities": {"mcpCapabilities": {"http": True}}}


def run(thinker, source, result_type=int, **options):
    return thinker.think(result_type).text(script(source)).run(timeout=30, **options)


def relay(thinker, number, source="answer(int(call('get')))"):
    plan = thinker.think(int).text(script(source))
    return plan.tool("get", "", lambda: number).run(timeout=30, retries=0)


def routes(journal):
    return [each["mcpServers"][0].get("type", "stdio") for each in journal.params("session/new")]


def test_open_sessions_get_a_process_each_and_idle_ones_are_reused_then_ended(
    open_scripted, journal
):
    agent = open_scripted({"keeps_server": "last"})
    for count in (3, 6):
        with ThreadPoolExecutor() as pool:
            source = f"meet({count}); answer(int(call('get')))"
            assert list(pool.map(relay, [agent] * 3, [1, 2, 3], [source] * 3)) == [1, 2, 3]
    assert len(journal.pids()) == 3
    eventually(lambda: sum(map(is_running, journal.pids())) == 1, 20)
    assert run(agent, "answer(os.getpid())") in journal.pids()[:3]


def test_an_agent_that_works_on_after_a_cancel_cannot_answer_the_next_caller(open_scripted):
    agent = open_scripted({"keeps_server": "last"})
    late = script("hang(); end('cancelled'); meet(2); answer(111)")
    with pytest.raises(thinkwell.AgentTimeoutError):
        agent.think(int).text(late).run(timeout=1)
    assert run(agent, "note(met=True); sleep(0.5); answer(222)") == 222


def test_a_batch_does_not_end_the_process_of_an_idle_session(agent, journal):
    session = agent.create_session()
    own = run(session, "answer(os.getpid())")
    spare = run(agent, "answer(os.getpid())")
    eventually(lambda: not is_running(spare), 20)
    assert run(session, "answer(os.getpid())") == own != spare


@pytest.mark.parametrize(
    ("name", "share", "count"), [("scripted", True, 1), ("codex-acp", False, 2)]
)
def test_the_user_can_say_whether_to_share(open_scripted, name, share, count):
    agent = open_scripted({"name": name}, share_process=share)
    sessions = [agent.create_session() for _ in range(2)]
    assert len({run(session, "answer(os.getpid())") for session in sessions}) == count


def test_sharing_is_refused_where_it_is_known_to_mix_answers_up(open_scripted):
    with pytest.raises(thinkwell.UnsupportedError, match="Leave out share_process"):
        open_scripted({"name": "Kilo"}, share_process=True)
    with pytest.raises(ValueError, match="share_process"):
        open_scripted(share_process="yes")


@pytest.mark.parametrize(
    "habit",
    [
        {"keeps_server": "first"},
        {"keeps_server": "first", "lists_at_prompt": True, **TAKES_HTTP},
        {"session_id": "always-the-same"},
        {
            "on_new": "if sessions: OPTIONS['http'] = 'refused'",
            "capabilities": {"sessionCapabilities": {}},
        },
    ],
)
def test_a_process_that_cannot_serve_a_second_session_is_replaced(open_scripted, journal, habit):
    agent = open_scripted(habit)
    assert [relay(agent, number) for number in range(3)] == [0, 1, 2]
    assert len(journal.pids()) == len(journal.prompts()) == 3
    assert len(journal.params("session/new")) <= 4  # It is tried once at most.
    eventually(lambda: not any(map(is_running, journal.pids())))


@pytest.mark.parametrize("habit", [{}, {"http": "refused"}])
def test_tools_that_are_cached_by_address_are_never_stale(open_scripted, tmp_path, habit):
    agent = open_scripted({"caches_tools": str(tmp_path / "cache"), **habit}, sandbox=False)
    for name in ("one", "two"):
        plan = agent.think(str).text(script("answer(self.tools[0]['name'])"))
        assert plan.tool(name, "", lambda: 1).run() == name


def test_the_prompt_waits_for_tools_that_are_listed_late(open_scripted, journal):
    agent = open_scripted({"lists_after": 0.5})
    assert [relay(agent, 1), relay(agent, 2), len(journal.pids())] == [1, 2, 1]


@pytest.mark.parametrize(
    ("habit", "route", "prompts"),
    [
        ({}, "http", 2),
        ({"fails_on_headers": True, **TAKES_HTTP}, "http", 2),
        ({"http": "refused"}, "stdio", 2),
        ({"http": "ignored"}, "stdio", 2),
        ({"http": "ignored", "lists_at_prompt": True}, "stdio", 2),
        ({"http": "fails_prompts", **TAKES_HTTP}, "stdio", 3),
        ({"stdio": "refused", "lists_at_prompt": True}, "http", 2),
        ({"stdio": "fails_prompts", "lists_at_prompt": True}, "http", 3),
    ],
)
def test_the_route_that_works_is_found_and_kept(open_scripted, journal, habit, route, prompts):
    agent = open_scripted(habit)
    assert [relay(agent, 1), relay(agent.create_session(), 2)] == [1, 2]
    assert routes(journal)[-2:] == [route, route] and len(journal.prompts()) == prompts


def test_plans_that_start_at_once_in_a_shared_process_all_find_the_route(open_scripted):
    agent = open_scripted({"http": "refused", "on_new": "time.sleep(0.2)"}, share_process=True)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(relay, [agent] * 4, range(4))) == [0, 1, 2, 3]


def test_a_session_finds_the_route_although_its_first_turn_timed_out(open_scripted):
    slow = "if 'command' in params['mcpServers'][0]: time.sleep(2)"
    session = open_scripted({"http": "ignored", "on_new": slow, **TAKES_HTTP}).create_session()
    with pytest.raises(thinkwell.AgentTimeoutError):
        session.think(int).text(script("say('0')")).tool("get", "", lambda: 1).run(timeout=1)
    time.sleep(0.5)
    assert relay(session, 7, "answer(int(call('get'))) if self.tools else say('0')") == 7


def test_an_answer_made_without_needed_tools_is_asked_for_again(open_scripted):
    agent = open_scripted({"http": "ignored", **TAKES_HTTP})
    assert relay(agent, 7, "answer(int(call('get'))) if self.tools else say('0')") == 7


@pytest.mark.parametrize(
    "deed", ["ask('think')", "update('tool_call', toolCallId='1', kind='read')"]
)
def test_a_prompt_that_may_have_had_effects_is_never_sent_again(open_scripted, journal, deed):
    agent = open_scripted({"http": "ignored", **TAKES_HTTP})
    with pytest.raises(thinkwell.AgentError, match="never connected"):
        relay(agent, 1, f"{deed}; say('0')")
    assert len(journal.prompts()) == 1 and relay(agent, 2) == 2


def test_an_agent_that_ignores_servers_answers_in_prose(open_scripted, journal):
    agent = open_scripted({"no_mcp": True})
    assert [run(agent, f"say('{number}')") for number in (1, 2)] == [1, 2]
    assert len(journal.prompts()) == 2


def test_the_relay_keeps_a_slow_call_alive_and_leaves_nothing(open_scripted, journal):
    agent = open_scripted({"http": "refused"})
    source = "answer(len(raw_call('slow', {}, _meta={'progressToken': 1})))"
    plan = agent.think(int).text(script(source))
    assert plan.tool("slow", "", lambda: time.sleep(2.2) or "é\n" * 500_000).run() == 1_000_000
    assert journal.values("notification") == ["notifications/progress"]
    assert "token" not in str(journal.params("session/new")[-1]["mcpServers"][0]["args"])
    agent.close()
    assert not any(map(is_running, journal.values("relay")))


def test_the_relay_of_a_closed_session_answers_with_an_error(open_scripted):
    agent = open_scripted({"http": "refused", "keeps_server": "first"}, share_process=True)
    assert run(agent, "answer(1)") == 1
    assert "cannot be reached" in run(agent, "say(json.dumps(call('it')))", str)


def reported(**fields):
    return f"update('tool_call', **{ {'toolCallId': 'call', **fields} }) or "


def verdict(agent, request):
    plan = agent.think(str).text(script(f"answer({request})"))
    return plan.tool("get", "", lambda: 1).tool("write", "", lambda path: 1).run()


@pytest.mark.parametrize(
    "request_for_ours",
    [
        *(
            f"ask('other', '{prefix}get')"
            for prefix in ("mcp_thinkwell.", "thinkwell__", "thinkwell-")
        ),
        "ask(None, 'get')",
        "ask('execute', 'Run it', _meta={'toolName': 'thinkwell__get'})",
        "ask('other', 'Run it', _meta={'vendor': {'call': {'tool_name': 'mcp_thinkwell.get'}}})",
        reported(title="thinkwell-write") + "ask('other', 'write')",
        reported(title="thinkwell__get") + "ask(None, None)",
        reported(title="thinkwell__get") + "ask(None, None, toolCallId='new')",
        reported(title="thinkwell__write", rawInput={"path": "a"})
        + "ask('other', 'May I?', toolCallId='new', rawInput={'path': 'a'})",
    ],
)
def test_our_tools_are_recognised(open_scripted, request_for_ours):
    assert verdict(open_scripted(permissions="none"), request_for_ours) == "allow_once"


@pytest.mark.parametrize(
    "lookalike",
    [
        "ask('other', 'thinkwell__get; rm -r .')",
        "ask('other', 'thinkwell__unlisted')",
        "ask('other', 'write', rawInput={'path': 'a'})",
        "ask('other', 'get', rawInput={'url': 'a'})",
        "ask('other', 'return_result', rawInput={'path': 'a', 'content': 'b'})",
        reported(title="thinkwell__get", kind="read") + "ask('edit', None, toolCallId='new')",
        "ask('other', 'thinkwell__get', rawInput={'command': 'rm -r .'})",
        "ask('other', 'thinkwell__get', _meta={'toolName': 'shell'})",
        "ask('execute', 'rm', _meta={'input': {'toolName': 'thinkwell__get'}})",
        reported(title="thinkwell__get") + "ask('execute', None, toolCallId='new')",
        reported(title="thinkwell__get") + "ask(None, 'rm -r .', toolCallId='new')",
        reported(title="thinkwell__get") + "ask(None, None) and ask(None, None, toolCallId='new')",
        reported(title="thinkwell__get")
        + "sleep(0.2) or (call('get') and ask(None, None, toolCallId='new'))",
        reported(title="thinkwell__get")
        + reported(toolCallId="second", title="rm")
        + "ask(None, None, toolCallId='new')",
    ],
)
def test_nothing_else_passes_for_one_of_our_tools(open_scripted, lookalike):
    assert verdict(open_scripted(permissions="none"), lookalike) == "reject_once"


def test_a_request_that_cannot_be_read_is_refused_and_not_left_waiting(open_scripted):
    call = r"{'toolCallId': '1', 'kind': 'edit', 'rawInput': {'path': '\ud800'}}"
    source = f"answer(list(request('session/request_permission', toolCall={call}, options=[])))"
    assert "error" in run(open_scripted(permissions="all"), source, list[str])


@pytest.mark.parametrize(
    ("modes", "permissions", "chosen"),
    [
        (["auto", "plan", "default"], "read", "default"),
        (["accept-edits", "approve"], bool, "approve"),
        (["bypassPermissions", "ask"], "none", "ask"),
        (["auto", "default"], "all", "auto"),
        (["code", "ask"], {"edit"}, "code"),
        (["auto", "chat"], "read", "auto"),
    ],
)
def test_a_mode_that_asks_is_chosen(open_scripted, modes, permissions, chosen):
    agent = open_scripted({"modes": modes}, permissions=permissions)
    assert run(agent, "answer(self.settings['mode'])", str) == chosen


def test_also_by_the_older_method(open_scripted, journal):
    modes = {"currentModeId": "auto", "availableModes": [{"id": "auto"}, {"id": "ask"}]}
    open_scripted({"no_config": True, "created": {"modes": modes}}).create_session()
    assert journal.params("session/set_mode")[0]["modeId"] == "ask"


@pytest.mark.parametrize(
    ("permissions", "question", "status", "fails"),
    [
        ("read", "", "completed", True),
        (bool, "", "completed", True),
        (bool, "ask('execute')", "completed", False),
        ("read", "", "failed", False),
        ({"execute"}, "", "completed", False),
    ],
)
def test_a_deed_done_without_asking_fails_the_turn(
    open_scripted, permissions, question, status, fails
):
    source = f"""
        update('tool_call', toolCallId='call', kind='execute', title='make clean')
        {question}
        update('tool_call_update', toolCallId='call', status='{status}')
        say('1')
    """
    error = open_scripted(permissions=permissions).think(int).text(script(source)).record().error
    assert "'make clean' without asking" in str(error) if fails else error is None


@pytest.mark.parametrize(
    ("reports", "spent"),
    [
        ([(100, 20), (230, 30), (400, 70)], (400, 70)),
        ([(100, 20), (100, 20), (100, 20)], (300, 60)),
        ([(100, 20), (130, 30), (300, 40)], (530, 90)),
    ],
)
def test_a_running_total_is_told_from_each_turns_usage(agent, reports, spent):
    session = agent.create_session()
    for read, written in reports:
        usage = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}
        run(session, f"say('1'); end(usage={usage})")
    assert (agent.usage.input_tokens, agent.usage.output_tokens) == spent
