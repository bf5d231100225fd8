"""The import, and calls and plans on a model API."""

import http.client
import json
import statistics
import subprocess
import sys
from contextlib import closing

import openai
import pydantic_ai
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from support.host import ROOT, run_python
from typing_extensions import TypedDict

import thinkwell

from .canned_server import DELTAS
from .measure import Row, medians, ms, per_second

MODEL, DELTA = "gpt-5.5", "response.output_text.delta"


class Count(TypedDict):
    count: int


def rows():
    yield starting("`import thinkwell`", "import thinkwell", "import openai")
    command = [sys.executable, "-m", "benchmarks.canned_server"]
    with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE) as server:
        try:
            yield from calls(int(server.stdout.readline()))
        finally:
            server.kill()


def starting(work, *statements):
    """Times our statement and the SDK's, each in a new process."""
    probe = "import time; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
    times = [
        [float(run_python("-c", probe.format(s), check=True).stdout) for s in statements]
        for _ in range(11)
    ]
    mine, theirs = map(statistics.median, zip(*times, strict=True))
    beside = f"`openai` {ms(theirs)}"
    return Row(work, ms(mine), beside, mine / theirs)


def calls(port):
    reach = {"base_url": f"http://127.0.0.1:{port}/v1", "api_key": "dummy"}
    yield starting(
        "From the import to a first checked answer",
        f"import thinkwell, typing; thinkwell.open('openai:{MODEL}', **{reach})"
        ".think(typing.TypedDict('Count', {'count': int})).text('Count.').run()",
        f"import openai; openai.OpenAI(**{reach}).responses.create(model='{MODEL}', input='Hi')",
    )
    with (
        thinkwell.Agent.create("openai", MODEL, **reach) as agent,
        openai.OpenAI(**reach) as sdk,
        closing(http.client.HTTPConnection("127.0.0.1", port)) as bare,
    ):
        yield one_call(agent, sdk, bare)
        yield deltas(agent, sdk, bare)
        yield typed_plan(agent, reach)


def post(bare, **more):
    bare.request("POST", "/v1/responses", json.dumps({"model": MODEL, "input": "Hi", **more}))
    return bare.getresponse()


def one_call(agent, sdk, bare):
    mine, theirs, least = medians(
        20,
        lambda: agent.run_direct("Hi").output_text,
        lambda: sdk.responses.create(model=MODEL, input="Hi").output_text,
        lambda: json.load(post(bare))["output"][0]["content"][0]["text"],
        burst=100,
    )
    beside = f"`openai` {ms(theirs)}; floor {ms(least)}"
    return Row("One `run_direct`", ms(mine), beside, mine / theirs, at_most=0.5)


def deltas(agent, sdk, bare):
    def count(types):
        assert sum(each == DELTA for each in types) == DELTAS

    def bare_types():
        lines = post(bare, stream=True)
        return (json.loads(line[5:])["type"] for line in lines if line.startswith(b"data:"))

    mine, theirs, least = medians(
        5,
        lambda: count(event.type for event in agent.stream_direct("Hi")),
        lambda: count(e.type for e in sdk.responses.create(model=MODEL, input="Hi", stream=True)),
        lambda: count(bare_types()),
    )
    beside = f"`openai` {per_second(DELTAS, theirs)}; floor {per_second(DELTAS, least)}"
    return Row("Streamed deltas", per_second(DELTAS, mine), beside, theirs / mine, at_least=2.5)


def typed_plan(agent, reach):
    model = OpenAIResponsesModel(MODEL, provider=OpenAIProvider(**reach))
    peer = pydantic_ai.Agent(model, output_type=pydantic_ai.NativeOutput(Count))

    def ours():
        assert agent.think(Count).text("Count.").run() == {"count": 1}

    def theirs():
        assert peer.run_sync("Count.").output == {"count": 1}

    mine, peers = medians(10, ours, theirs, burst=50)
    beside = f"`pydantic-ai` {ms(peers)}"
    return Row("One typed plan on a model API", ms(mine), beside, mine / peers, at_most=0.125)
