"""`instrument()`, with the real OpenTelemetry SDK."""

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from support.dialects import Call, Say, Stop
from support.host import script
from support.model_server import KEY

import thinkwell

SECRETIVE = script("""
    update("tool_call", toolCallId="t", title="cat private", kind="read", rawInput="private")
    update("tool_call_update", toolCallId="t", status="failed")
    ask("edit", "private"); call("echo", text="private"); call("private")
    answer(["private"]); answer("private")
""")


def echo(text: str):
    return text


class Tracing:
    def __init__(self):
        self.provider, exporter = TracerProvider(), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        self.spans = exporter.get_finished_spans
        self.within = self.provider.get_tracer("test").start_as_current_span
        self.instrument()

    def instrument(self, **options):
        self.undo = thinkwell.instrument(tracer_provider=self.provider, **options)

    def paths(self):
        """Each span's name, after those of its ancestors."""
        by_id = {span.context.span_id: span for span in self.spans()}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, self.spans()))


@pytest.fixture
def tracing():
    tracing = Tracing()
    yield tracing
    tracing.undo()


def test_a_span_follows_the_conventions(tracing, create):
    create(prices={"input": 1000, "output": 0}).run_direct("Hi", temperature=0.5, thinking="none")
    [span] = tracing.spans()
    assert (span.name, span.kind.name) == ("chat gpt-5.5", "CLIENT")
    assert dict(span.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-5.5",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 40,
        "gen_ai.usage.output_tokens": 20,
        "thinkwell.cost": 0.1,
        "thinkwell.cached": False,
    }


def test_spans_stay_under_the_callers_in_a_batch_and_in_nested_plans(tracing, agent):
    def nested():
        return agent.think(int).text(script("answer(1)")).run()

    plan = agent.think(int).text(script("answer(int(call('nested')))")).tool(nested)
    with tracing.within("job"):
        assert agent.map(plan.text, ["a", "b", "c"]) == [1, 1, 1]
    outer = "job > invoke_agent custom"
    tool = f"{outer} > execute_tool nested"
    assert tracing.paths() == ["job", *[outer] * 3, *[tool] * 3, *[f"{tool} > {outer[6:]}"] * 3]


def test_a_stream_stays_under_the_span_that_it_began_in(tracing, agent):
    with tracing.within("begin"):
        stream = agent.think(str).text(script("answer(call('echo', text='a'))")).tool(echo).stream()
    with tracing.within("read"):
        stream.result()
    assert "begin > invoke_agent custom > execute_tool echo" in tracing.paths()


def test_content_is_left_out(tracing, agent):
    agent.think(str).text(SECRETIVE).tool(echo).run()
    agent.think(str).text(script("fail(1, 'private')")).record()
    own_tool, _, good, bad = tracing.spans()
    assert all("private" not in span.to_json() for span in tracing.spans())
    assert (own_tool.name, own_tool.status.status_code) == ("execute_tool read", StatusCode.ERROR)
    assert [event.name for event in good.events] == ["thinkwell.denied", "thinkwell.rejected"]
    assert (bad.status.status_code, bad.attributes["error.type"]) == (
        StatusCode.ERROR,
        "AgentError",
    )


def test_content_is_there_on_request(tracing, agent):
    with pytest.raises(ValueError, match="content"):
        tracing.instrument(content="false")
    tracing.instrument(content=True)
    agent.think(str).text(SECRETIVE).tool(echo).run()
    own_tool, tool, run = tracing.spans()
    assert own_tool.name == "execute_tool cat private"
    assert tool.attributes["gen_ai.tool.call.result"] == "private"
    [answer] = json.loads(run.attributes["gen_ai.output.messages"])
    assert answer["parts"] == [{"type": "text", "content": '"private"'}]


def test_a_key_is_never_there(tracing, create):
    tracing.instrument(content=True)
    create().run_direct(f"My key is {KEY}")
    assert "My key is [redacted]" in tracing.spans()[0].attributes["gen_ai.input.messages"]


def test_a_cancelled_run_ends_its_spans_and_undo_stops_new_ones(tracing, agent):
    plan = agent.think(int).text(script("update('tool_call', toolCallId='t', title='a'); hang()"))
    with plan.stream() as stream:
        next(stream)
    tracing.undo()
    plan.stream().cancel()
    assert tracing.paths() == ["invoke_agent custom", "invoke_agent custom > execute_tool other"]


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([Say("All")], "stop"),
        ([Say("Half"), Stop("truncated")], "length"),
        ([Call("echo", {})], "tool_call"),
    ],
)
def test_a_span_says_why_the_reply_ended(tracing, create, server, parts, reason):
    tracing.instrument(content=True)
    server.play(parts)
    create().run_direct("Hi", tools=[echo])
    assert f'"finish_reason": "{reason}"' in tracing.spans()[0].attributes["gen_ai.output.messages"]
