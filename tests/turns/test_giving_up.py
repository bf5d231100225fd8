"""An agent that cannot answer says so, and is never made to guess."""

import pickle

import pytest
from support.dialects import Call
from support.host import eventually, script

import thinkwell
from thinkwell import DeclinedError, testing

GIVE_UP = "raw_call('give_up', {'reason': 'The file is missing.'})"


@pytest.fixture(params=["one-off", "session"])
def thinker(request, agent):
    return agent.create_session() if request.param == "session" else agent


def test_it_raises_at_once_and_the_agent_goes_on(thinker, journal):
    with pytest.raises(DeclinedError, match="gave up: The file is missing") as raised:
        thinker.think(int).text(script(f"say('Sorry.'); {GIVE_UP}; hang()")).run()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, thinkwell.ResultError) and copy.reason == "The file is missing."
    assert len(journal.prompts()) == 1 and eventually(lambda: journal.params("session/cancel"))
    assert thinker.think(int).text(script("answer(1)")).run() == 1


def test_the_prompt_and_every_reminder_offer_it(thinker, journal):
    source = "answer('x'); next_prompt(); answer(1)"
    assert thinker.think(int).text(script(source)).run() == 1
    for told in (*journal.prompts(), journal.tool_results()[0]):
        assert "`give_up`" in told and "Nobody can answer questions" in told


@pytest.mark.parametrize(("arguments", "reason"), [({}, ""), ({"why": "No"}, '{"why": "No"}')])
def test_it_counts_without_a_proper_reason(agent, arguments, reason):
    with pytest.raises(DeclinedError) as raised:
        agent.think(int).text(script(f"raw_call('give_up', {arguments})")).run()
    assert raised.value.reason == reason


def test_a_users_tool_of_that_name_still_works(thinker):
    def give_up(habit: str):
        return f"No more {habit}."

    plan = thinker.think(str).tool(give_up)
    assert plan.text(script("answer(call('give_up', habit='tea'))")).run() == "No more tea."
    ours = "re.findall('call the `(\\\\w+)` tool with the reason', self.text)[-1]"
    with pytest.raises(DeclinedError):
        plan.text(script(f"raw_call({ours}, {{'reason': 'No.'}})")).run()


def test_it_is_never_cached_and_spoils_no_batch(open_scripted, journal):
    agent = open_scripted(cache="answers.db")
    for _ in range(2):
        sources = [script(GIVE_UP), script("answer([])")]
        results = agent.map(agent.think(list[str]).text, sources, errors="keep")
        assert results == [None, []] and isinstance(results.errors[0], DeclinedError)
    assert len(journal.prompts()) == 3


def test_a_model_with_tools_can_give_up(create, api, server):
    server.play([Call("give_up", {"reason": "No data."})], '{"result": 1}')
    plan = create(api).think(int)
    with pytest.raises(DeclinedError, match="No data"):
        plan.tool("look", "", lambda: None).run()
    assert plan.run() == 1
    with_tools, without = server.requests
    assert "give_up" in with_tools.tools and "give_up" not in without.text


def test_the_fake_can_give_up():
    with (
        testing.fake(testing.call("give_up", reason="No data.")),
        thinkwell.open("claude") as agent,
    ):
        with pytest.raises(DeclinedError, match="No data"):
            agent.think(int).run()


def test_a_call_with_a_format_can_give_up_and_one_without_cannot(agent):
    with pytest.raises(DeclinedError):
        agent.run(script(GIVE_UP), response_format={"type": "json_object"})
    assert "takes no result" in agent.run(script(f"say({GIVE_UP})")).output_text


def test_an_agent_without_our_tools_can_write_that_it_gives_up(open_scripted):
    source = "say('No idea.'); say(re.search('{.name.*}}', next_prompt())[0])"
    with pytest.raises(DeclinedError):
        open_scripted({"no_mcp": True}).think(dict).text(script(source)).run()


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        (GIVE_UP, DeclinedError),
        ("say('I was not allowed to.')", thinkwell.ResultError),
        ("hang()", thinkwell.AgentTimeoutError),
        ("fail(-32603, 'Oops')", thinkwell.AgentError),
    ],
)
def test_a_failure_after_a_denial_names_the_request_and_the_setting(agent, ending, error):
    with pytest.raises(error, match="execute request 'pytest' because of permissions='read'") as it:
        agent.think(bool).text(script(f"ask('execute', 'pytest'); {ending}")).run(
            timeout=2, retries=0
        )
    assert "retries" not in str(it.value)
