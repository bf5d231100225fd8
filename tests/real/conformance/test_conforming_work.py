"""What must hold of saved sessions and PDFs on every real agent."""

import base64
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support.host import PDF, run_python
from support.model_scripts import calling, playing

import thinkwell

pytestmark = pytest.mark.real

ONE_TURN = """
import os, sys, thinkwell
session = thinkwell.open(sys.argv[1]).create_session(system_prompt="Be Zeno.")
session.think(int).text("Turn 1").run()
print(session.save(), flush=True)
os._exit(0)
"""


def test_a_session_goes_on_in_other_processes(name, model):
    def script(seen):
        turns = set(re.findall(r"Turn (\d)", seen.text))
        if turns == {"1", "2"} and "azure" not in seen.text:
            return [seen.call("call_tool", name="colour", arguments={})]
        return f"{len(turns)}"

    model.script = script
    saved = run_python("-c", ONE_TURN, name).stdout
    with thinkwell.open(name) as one, thinkwell.open(name) as other:
        costs = []
        for turn, worker in enumerate([one, other, one], 2):
            with worker.resume_session(saved) as session:
                plan = session.think(int).text(f"Turn {turn}").tool("colour", "", lambda: "azure")
                run, saved = plan.record(), session.save()
            assert run.value == turn and model.requests[-1].text.count("Be Zeno.") == 1
            assert [e.text for e in run.events if e.type == "message"] == [f"{turn}"]
            assert run.usage.total_tokens == (None if name == "kimi" else 240 if turn == 2 else 120)
            costs.append(run.usage.cost or 0)
    assert costs == pytest.approx([2 * costs[1], costs[1], costs[1]])


def test_a_session_that_the_agent_has_lost_is_an_error(name, model, tmp_path):
    model.script = lambda seen: "1"
    shutil.copytree(home := tmp_path / "home", tmp_path / "fresh")
    saved = run_python("-c", ONE_TURN, name).stdout
    home.rename(tmp_path / "used"), (tmp_path / "fresh").rename(home)
    with thinkwell.open(name) as agent, pytest.raises(thinkwell.SessionError):
        agent.resume_session(saved)


def test_a_pdf_reaches_the_model_in_its_place_or_is_refused(name, model):
    model.script = playing(calling("return_result", result=1))
    with thinkwell.open(name) as agent:
        run = agent.think(int).text("BEFORE").file(PDF).text("AFTER").record(timeout=60)
    if name in ("claude", "gemini"):
        assert re.search("BEFORE.*application/pdf.*AFTER", model.requests[0].text)
        assert base64.b64encode(PDF).decode() in model.requests[0].text
    else:
        assert isinstance(run.error, thinkwell.UnsupportedError) and not model.requests


@pytest.mark.parametrize("name", ["opencode", "kilo"])
def test_a_pdf_reaches_a_model_that_is_known_to_read_one(name, model):
    model.script = playing()
    config = json.loads(os.environ[variable := f"{name.upper()}_CONFIG_CONTENT"])
    for provider in config["provider"].values():
        for entry in provider["models"].values():
            entry["modalities"] = {"input": ["text", "pdf"], "output": ["text"]}
    Path("a b.pdf").write_bytes(PDF)
    with thinkwell.open(name, env={variable: json.dumps(config)}) as agent:
        agent.think(int).file("a b.pdf").run()
    assert f"application/pdf;base64,{base64.b64encode(PDF).decode()}" in model.requests[0].text
