"""`save()`, `resume_session()` and `context.load()`."""

import json
import os
from pathlib import Path

import pytest
from support.dialects import Say, Think
from support.host import PDF, PNG, ROOT, run_python, script
from support.model_server import KEY, arguments_for

import thinkwell
from thinkwell import SessionError, testing

RESUMING = {"capabilities": {"sessionCapabilities": {"resume": {}, "close": {}}}}
LOADING = {"capabilities": {"loadSession": True}}
COUNT_PROMPTS = script("say('New'); answer(len(self.history))")
SAMPLES = sorted(path.parent for path in ROOT.glob("tests/released/*/agent_session.json"))

IN_ANOTHER_PROCESS = """
import json, sys, thinkwell
agent = thinkwell.Agent.create(**json.loads(sys.argv[1]))
print(agent.resume_session(sys.stdin.read()).think(int).text("Next").run())
"""


@pytest.fixture(params=[RESUMING, LOADING], ids=["resume", "load"])
def open_lasting(request, open_scripted, tmp_path):
    (tmp_path / "kept").mkdir()
    behaviour = {**request.param, "keeps_sessions_in": str(tmp_path / "kept")}
    return lambda **changes: open_scripted(behaviour | changes, sandbox=False)


def saved_after_a_turn(agent, **options):
    with agent.create_session(**options) as session:
        session.think(int).text(COUNT_PROMPTS).run()
    return session.save()


def test_a_models_session_goes_on_in_another_process_as_if_never_left(create, server, api):
    server.otherwise = lambda seen: [Think("Hm", "c2lnbmVk"), Say("1")]
    session = create(api).create_session(system_prompt="Be Zeno.")
    session.think(int).text("First").image(PNG).file(PDF).run()
    saved = session.save()
    session.think(int).text("Next").run()
    options = json.dumps(arguments_for(api, server.url))
    assert run_python("-c", IN_ANOTHER_PROCESS, options, input=saved).stdout == "1\n"
    assert server.requests[2].body == server.requests[1].body
    assert "c2lnbmVk" in server.requests[2].text or api == "chat"


def test_ollamas_session_goes_on_in_another_process(server):
    server.otherwise, options = "1", {"connector": "ollama", "model": "m", "base_url": server.url}
    with thinkwell.Agent.create(**options) as agent:
        saved = saved_after_a_turn(agent)
    assert run_python("-c", IN_ANOTHER_PROCESS, json.dumps(options), input=saved).stdout == "1\n"
    assert len(server.requests[1].body["messages"]) == 3


def test_a_context_keeps_its_working_memory_and_holds_no_key(create, server, api):
    server.play(lambda seen: [seen.call("memory_set", key="pet", value="Rex")], "Noted.")
    first, second = create(api, tools=[os.getcwd]), create(api, tools=[os.getcwd])
    first.run(f"Remember. My key is {KEY}")
    second.context.load(saved := first.context.save())
    assert KEY not in saved and second.context.save() == saved
    assert second.context.get_conversation()[1:] == first.context.get_conversation()[1:]
    server.play(lambda seen: [seen.call("memory_get", key="pet")])
    second.run("Who?")
    assert "Rex" in server.requests[-1].results[-1]


def test_a_coding_agents_session_goes_on_and_no_replay_leaks(open_lasting, journal):
    os.mkdir("work")
    saved = saved_after_a_turn(open_lasting(), cwd="work", system_prompt="Be Zeno.")
    run = open_lasting().resume_session(saved).think(int).text(COUNT_PROMPTS).record()
    assert (run.value, [event.text for event in run.events]) == (2, ["New"])
    assert run.usage == thinkwell.Usage()
    [resumed] = journal.params("session/resume") + journal.params("session/load")
    assert resumed["cwd"] == os.path.abspath("work")
    assert ["Be Zeno." in prompt for prompt in journal.prompts()] == [True, False]


@pytest.mark.parametrize(("total", "added"), [(3, 1), (0.5, 0.5)])
def test_a_resumed_turn_costs_only_its_own_share(open_lasting, total, added):
    def costing(session, dollars):
        cost = {"amount": dollars, "currency": "USD"}
        plan = session.think(int).text(script(f"update('usage_update', cost={cost}); answer(1)"))
        return plan.record().usage.cost

    costing(session := open_lasting().create_session(), 2)
    assert costing(open_lasting().resume_session(session.save()), total) == added


def test_two_workers_can_take_turns(open_lasting):
    workers = [open_lasting(), open_lasting()]
    saved = workers[0].create_session().save()
    for turn in range(5):
        with workers[turn % 2].resume_session(saved) as session:
            assert session.think(int).text(COUNT_PROMPTS).run() == turn + 1
            saved = session.save()


def test_a_coding_agents_context(open_lasting):
    first, second = open_lasting(), open_lasting()
    first.run(script("say('Hello')"))
    second.context.load(first.context.save())
    assert second.context.get_conversation() == first.context.get_conversation()
    assert second.run(script("say(str(len(self.history)))")).output_text == "2"


def test_new_instructions_are_given_and_no_secret_is_saved(open_scripted, journal, caplog):
    behaviour = {**RESUMING, "keeps_sessions_in": str(journal.path.parent)}
    first = open_scripted(behaviour, instructions="Old rule.", env={"DB_PASSWORD": "pässword123"})
    saved = saved_after_a_turn(first, system_prompt="Use pässword123.")
    assert "word123" not in saved and "blanked out" in caplog.text
    session = open_scripted(behaviour, instructions="New rule.").resume_session(saved)
    session.think(int).text(COUNT_PROMPTS).run()
    assert "New rule." in journal.prompts()[-1]


def test_a_conversation_that_the_agent_has_lost(open_lasting, tmp_path):
    saved = saved_after_a_turn(agent := open_lasting())
    next((tmp_path / "kept").iterdir()).unlink()
    with pytest.raises(SessionError, match="no longer has"):
        agent.resume_session(saved)
    with pytest.raises(SessionError, match="came back empty"):
        open_lasting(**LOADING, loads_anything=True).resume_session(saved)


def test_a_working_directory_that_is_gone(open_lasting):
    os.mkdir("work")
    saved = saved_after_a_turn(agent := open_lasting(), cwd="work")
    os.rmdir("work")
    with pytest.raises(SessionError, match="work, is gone"):
        agent.resume_session(saved)


def test_strings_that_cannot_be_resumed(create, server, open_lasting):
    server.otherwise = "1"
    saved = saved_after_a_turn(agent := create())
    for text, message in [
        ("", "damaged"),
        ("[]", "damaged"),
        (saved[:-9], "damaged"),
        (saved.replace("New", "Old"), "damaged"),
        (json.dumps({**json.loads(saved), "state": None}), "damaged"),
        (json.dumps({**json.loads(saved), "format": 2}), "Upgrade"),
        (saved_after_a_turn(create("anthropic")), "was with anthropic"),
        (saved_after_a_turn(open_lasting()), "was with scripted"),
        (agent.context.save(), "context.load"),
    ]:
        with pytest.raises(SessionError, match=message):
            agent.resume_session(text)
    with pytest.raises(SessionError, match="this agent is another"):
        open_lasting(name="another").resume_session(saved_after_a_turn(open_lasting()))
    with pytest.raises(TypeError, match="NoneType"):
        agent.resume_session(None)
    agent.run("Keep this")
    with pytest.raises(SessionError):
        agent.context.load(saved)
    assert agent.context.get_conversation()[0].text == "Keep this"


def test_a_string_survives_an_editor_and_a_json_column(create, server):
    server.otherwise = "1"
    saved = saved_after_a_turn(agent := create())
    rewritten = json.dumps(json.loads(saved), indent=2, sort_keys=True).replace("\n", " \r\n")
    assert json.loads(agent.resume_session(f"\ufeff{rewritten}\r\n").save()) == json.loads(saved)


def test_when_a_session_cannot_be_saved(agent, open_lasting):
    with pytest.raises(thinkwell.UnsupportedError, match="cannot resume"):
        agent.create_session().save()
    session = open_lasting().create_session()
    with session.think(int).text(script("hang()")).stream():
        with pytest.raises(thinkwell.ThinkwellError, match="middle of a turn"):
            session.save()


def test_the_fake_saves_and_resumes():
    with testing.fake(1, 2) as fake:
        agent = thinkwell.open("claude")
        saved = saved_after_a_turn(agent, system_prompt="Be Zeno.")
        assert agent.resume_session(saved).think(int).run() == 2
    assert fake.instructions == ["Be Zeno."] * 2


@pytest.mark.parametrize("samples", SAMPLES, ids=lambda folder: folder.name)
def test_format_1_is_still_read(create, server, open_lasting, samples):
    agent = create("anthropic", tools=[os.getcwd])
    agent.context.load((samples / "model_context.json").read_text())
    server.play(lambda seen: [seen.call("memory_get", key="pet")])
    agent.run("Who?")
    assert server.requests[-1].results[-1] == "Rex" and "c2lnbmVk" in server.requests[-1].text
    server.otherwise = "1"
    agent.resume_session((samples / "model_session.json").read_text()).think(int).run()
    assert all(text in server.requests[-1].text for text in ("Be Zeno.", "iVBOR", "JVBER"))
    Path("kept/sample").write_text('["Earlier"]')
    session = open_lasting().resume_session((samples / "agent_session.json").read_text())
    assert session.think(int).text(COUNT_PROMPTS).run() == 2
