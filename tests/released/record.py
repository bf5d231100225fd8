"""Records what a release stores, into a folder that `test_released.py` then reads.

PYTHONPATH=CLONE_OF_THE_RELEASE:tests python tests/released/record.py tests/released/COMMIT
"""

import json
import os
import pickle
import shlex
import shutil
import sys
from pathlib import Path

from support.dialects import Say, Think
from support.host import PDF, PNG, agent_command, script
from support.model_server import ModelServer, arguments_for
from support.stored import (
    CODING_AGENT,
    RECORDED_IN,
    cached_plans,
    coding_plans,
    edit_plan,
    one_of_each_class,
    pickled_values,
    public_surface,
    weather,
)

import thinkwell


def record_answers(folder, create, server):
    with create(cache=folder / "answers.db", instructions="Be exact.") as agent:
        for plan, answer, value in cached_plans(agent).values():
            server.play(json.dumps(answer))
            assert plan.run(retries=0) == value


def record_coding_agent(folder):
    """Its answers go in the same cache, and its runs in the log."""
    files = {"cache": folder / "answers.db", "log": folder / "runs.jsonl"}
    with thinkwell.open(cmd=CODING_AGENT, **files) as agent:
        for plan, value in coding_plans(agent):
            assert plan.run() == plan.run() == value
        failing = script("ask('execute', 'rm -r build'); answer('many')")
        assert agent.think(int).text(failing).record(retries=0).error
    with thinkwell.open(cmd=CODING_AGENT, permissions="all", **files) as agent:
        edit_plan(agent).run()


def record_conversations(folder, create, server):
    agent = create("anthropic", tools=[weather])
    server.play(
        lambda seen: [Think("Hm", "c2lnbmVk"), seen.call("memory_set", key="pet", value="Rex")]
    )
    agent.run("My pet is Rex.")
    (folder / "model_context.json").write_text(agent.context.save())

    server.play([Say("1")])
    session = create("anthropic").create_session(system_prompt="Be Zeno.")
    session.think(int).image(PNG).file(PDF).run()
    (folder / "model_session.json").write_text(session.save())

    lasting = {"capabilities": {"loadSession": True}, "keeps_sessions_in": "."}
    with thinkwell.open(cmd=agent_command(session_id="sample", **lasting)) as agent:
        session = agent.create_session(cwd="/")
        session.think(int).text(script("answer(1)")).run()
        (folder / "agent_session.json").write_text(session.save())


def record_pickles(folder, create, server):
    (folder / "values.pickle").write_bytes(values := pickled_values(create, server))
    with thinkwell.open(cmd=CODING_AGENT, permissions="all") as editor:
        instances = one_of_each_class(pickle.loads(values), editor)
    (folder / "classes.pickle").write_bytes(pickle.dumps(instances, protocol=4))


def record(folder, server):
    def create(api="openai", **options):
        return thinkwell.Agent.create(**arguments_for(api, server.url), **options)

    program = Path(CODING_AGENT)
    program.write_text(f"#!/bin/sh\nexec {shlex.join(agent_command())}\n")
    program.chmod(0o755)
    folder.mkdir()
    record_answers(folder, create, server)
    record_coding_agent(folder)
    record_conversations(folder, create, server)
    record_pickles(folder, create, server)
    (folder / "surface.json").write_text(json.dumps(public_surface(), indent=1) + "\n")


if __name__ == "__main__":
    target, path = Path(sys.argv[1]).absolute(), os.environ["PATH"]
    RECORDED_IN.mkdir()
    try:
        os.chdir(RECORDED_IN)
        os.environ.clear()
        os.environ.update(PATH=f"{RECORDED_IN}{os.pathsep}{path}", HOME=str(RECORDED_IN))
        with ModelServer() as server:
            record(target, server)
    finally:
        shutil.rmtree(RECORDED_IN)
    print(f"Recorded with {thinkwell.__file__}")
