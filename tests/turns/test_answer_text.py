"""Which text is an answer. One rule holds for plans and formats, on agents and on models."""

import json
import random
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypedDict

import pytest
from support.dialects import Call, Say
from support.host import script

import thinkwell
from thinkwell import ResultError


class N(TypedDict):
    n: Any


FORMAT = {"type": "json_schema", "schema": thinkwell.schema_of(N).to_json_schema()}


@pytest.fixture(params=["agent's plan", "agent's format", "model's plan", "model's format"])
def answer_in(request, open_scripted, create, server):
    """Gives the value of a turn whose only message is this."""

    def answer(message):
        server.otherwise = message
        agent = open_scripted() if "agent" in request.param else create("chat")
        prompt = script(f"say({message!r})")
        if "plan" in request.param:
            return agent.think(N).text(prompt).run(retries=0)
        return agent.run_direct(prompt, response_format=FORMAT).output_parsed

    return answer


ANSWERS = {
    "bare": ('\ufeff{"n": 1}\r\n', 1),
    "after words": ('As [1] says {roughly}, the answer: {"n": 1}.', 1),
    "fenced": ('Here:\r\n```JSON\r\n{"n": 1}\r\n```\r\n', 1),
    "fence on its line": ('```json\n{"n": 1}```', 1),
    "all on one line": ('Here: ```json {"n": 1} ```', 1),
    "after code": ("It gave: {'a': 1}\n```js\nf({\n  b: ['x']\n```\n```json\n{\"n\": 1}\n```", 1),
    "after a log": ("[INFO] ok\n[2030-01-02] ok\n" * 300 + '{"n": 1}', 1),
    "said twice": ('{"n": 1}\nSo:\n{"n": 1}', 1),
    "raw line break": ('{"n": "a\nb"}', "a\nb"),
    "thought": ('<think>Easy.</think>{"n": 1}', 1),
    "draft": ('<think>\nGuess: {"n": 99}\nNo.\n</think>{"n": 1}', 1),
    "no opening tag": ('Guess: {"n": 99}\nNo.\n</think>{"n": 1}', 1),
    "draft right at the tag": ('{"n": 99}</think>\n\n```json\n{"n": 1}\n```', 1),
    "broken draft": ('Try: {"n": "9\n</think>\nSo: {"n": 1}', 1),
    "another closing tag": ('<thinking>Hm.</think>\n{"n": 1}', 1),
    "loose closing tag": ('<thought>Hm.</Thought >\n{"n": 1}', 1),
    "two thoughts": ('<think>A</think>\n<think>{"n": 99}</think>{"n": 1}', 1),
    "other tags": ('<Thinking>\n{"n": 99}\n</Thinking>\n[THINK]{"n": 98}[/THINK]{"n": 1}', 1),
    "tag in a string": ('{"n": "a</think>{\\"n\\": 2}"}', 'a</think>{"n": 2}'),
    "tags in a string": ('<think>Hm.</think>So: {"n": "<think>a</think>"}', "<think>a</think>"),
    "tag in a string, on its line": ('Hm.</think>{"n": "a\n</think>\n[1]"}', "a\n</think>\n[1]"),
    "fence in a string": ('```\n{"n": "```json\\n2\\n```"}\n```', "```json\n2\n```"),
}
NO_ANSWERS = {
    "words": "One.",
    "an example": 'I checked nothing. That is:\n```json\n{"n": 0}\n```\nI do not submit it.',
    "in a sentence": 'I will not say {"n": 0}',
    "two on a line": '{"n": 1} or {"n": 2}',
    "two lines": '{"n": 1}\n{"n": 2}',
    "valid, then invalid": '{"n": 1}\nI mean:\n{"m": 2}',
    "two options": 'A: {"n": 1} (if inclusive)\nB: {"n": 2}',
    "in other code": 'The settings:\n```yaml\nskip: {"n": 0}\n```',
    "in what is nearly JSON": '{\n  checked: false,\n  failed: {"n": 0}',
    "a tool's input": 'Action: double\nAction Input: {"n": 2}',
    "thought in mid-line": 'Okay. <think>Guess:\n{"n": 99}',
    "cut off": '[\n{"n": 1},\n{"n": 2}',
    "only a thought": '<think>Guess:\n{"n": 99}\n</think>',
    "only a draft": 'Guess:\n{"n": 99}\n</think>I cannot tell.',
    "unfinished thought": '<think>Guess:\n{"n": 99}',
    "brackets": "[" * 100_000,
    "tags": "</think>" * 10_000,
}


@pytest.mark.parametrize("case", ANSWERS)
def test_the_value_that_ends_the_message(answer_in, case):
    message, n = ANSWERS[case]
    assert answer_in(message) == {"n": n}


@pytest.mark.parametrize("case", NO_ANSWERS)
def test_anything_else_is_no_answer(answer_in, case):
    with pytest.raises(ResultError):
        answer_in(NO_ANSWERS[case])


@pytest.mark.parametrize("message", ['{"n": 1,}', "{'n': 1}", '```json\n{"n": 1\n```'])
def test_broken_json_is_named(answer_in, message):
    with pytest.raises(ResultError, match=r"not valid JSON: .*line \d"):
        answer_in(message)


@pytest.mark.parametrize("message", ["- [ ] Read it", "It is a string[]", "[1] says so."])
def test_brackets_in_a_sentence_are_asked_again(agent, message):
    source = f"say({message!r}); next_prompt(); answer([3])"
    assert agent.think(list[int]).text(script(source)).run() == [3]


def chunk(text, id):
    content = {"type": "text", "text": text}
    return f"update('agent_message_chunk', content={content}, messageId={id!r})"


@pytest.mark.parametrize(
    "source",
    [
        f"{chunk('9', 'a')}; {chunk('1', 'b')}; {chunk('2', 'b')}; {chunk(' ', 'c')}",
        "say('9'); update('tool_call', toolCallId='a', title='Look'); say('12')",
        "say('9'); think('No.'); say('12')",
        "say('9'); update('tool_call', toolCallId='a', title='Look'); next_prompt(); answer(12)",
        "say('9'); ask('execute'); next_prompt(); answer(12)",
        "say('9'); next_prompt('max_turn_requests'); answer(12)",
        "say('It printed:\\n```\\n9\\n```'); next_prompt(); answer(12)",
        "ask('execute'); say('Else it is:\\n```json\\n9\\n```'); next_prompt(); say('12')",
        "say('9'); ask('read'); call('look'); next_prompt(); answer(12)",
    ],
)
def test_an_agents_earlier_message_never_counts(agent, source):
    assert agent.think(int).tool("look", "", lambda: 1).text(script(source)).run() == 12


@pytest.mark.parametrize("streams", [False, True])
def test_nor_does_a_models_commentary(create, server, streams):
    def commentary(seen):
        return (
            piece.replace(b"final_answer", b"commentary") for piece in seen.wire([Say('{"n": 0}')])
        )

    plan = create().think(N)
    run = (lambda: plan.stream(retries=0).result()) if streams else (lambda: plan.run(retries=0))
    server.play([Say('{"n": 0}'), Say('{"n": 1}')], commentary)
    assert run() == {"n": 1}
    with pytest.raises(ResultError):
        run()


def test_reasoning_streams_as_thoughts_however_it_is_cut_up(agent):
    chance, message = random.Random(1), '\n<think>a <b> </thin c</think>\n\n{"n": "<think>"}'
    for _ in range(30):
        cuts = [0, *sorted(chance.sample(range(len(message)), chance.randint(0, 20))), None]
        pieces = [message[start:end] for start, end in pairwise(cuts)]
        stream = agent.think(N).text(script(f"for piece in {pieces}: say(piece)")).stream()
        events = list(stream)
        assert "".join(e.text for e in events if e.type == "thought") == "a <b> </thin c"
        assert "".join(e.text for e in events if e.type == "message") == '{"n": "<think>"}'
        assert stream.result() == {"n": "<think>"}


@pytest.mark.parametrize(
    ("message", "thought", "said"),
    [
        ("<think>Hm.</think>\n\nYes.", "Hm.", "Yes."),
        ("Hm.\n</think>\n\nYes.", "Hm.", "Yes."),
        ("<thinking>Hm.</thinking>\n\nYes.", "Hm.", "Yes."),
        ("[THINK]Hm.[/THINK]Yes.", "Hm.", "Yes."),
        ("<think>Use </thought>.</think>Yes.", "Use </thought>.", "Yes."),
        ("<b>Yes.</b>", None, "<b>Yes.</b>"),
        ("Or </thought>?\n</think>\n\nYes.", "Or </thought>?", "Yes."),
        (REPORT := "Guilty.\n<Reasoning>\nSo.\n</Reasoning>\n\nDone.", None, REPORT),
        ("It ends with </think> there.", None, "It ends with </think> there."),
        ("So:\n<think>\nHm.\n</think>", None, "So:\n<think>\nHm.\n</think>"),
        ("End it with:\n</think>\nand answer.", None, "End it with:\n</think>\nand answer."),
        ("<thi", None, "<thi"),
    ],
)
def test_a_reply_in_words_has_its_reasoning_apart(create, api, server, message, thought, said):
    server.otherwise = message
    stream = create(api).stream("Well?")
    deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
    response = stream.result()
    assert response.output_text == said and "".join(deltas).endswith(said)
    assert (
        next((item.text for item in response.output if item.type == "reasoning"), None) == thought
    )


WRITTEN = [
    '{"name": "%s", "arguments": %s}',
    '<think>Hm.</think>\n<tool_call>\n{"name": "%s", "arguments": %s}\n</tool_call>',
    '```json\n[{"name": "mcp__thinkwell__%s", "parameters": %s}]\n```',
    '{"tool_calls": [{"type": "function", "function": {"name": "%s", "arguments": %s}}]}',
    '`{"name": "%s", "arguments": %s}`.',
]


@pytest.mark.parametrize("form", WRITTEN)
def test_a_call_that_a_model_wrote_as_text_is_that_call(create, api, server, form):
    server.play(form % ("double", '{"n": 2}'), form % ("return_result", '{"result": {"a": 4}}'))
    plan = create(api).think(dict[str, Any]).tool("double", "", lambda n: 2 * n)
    assert plan.run(retries=0) == {"a": 4}
    assert "4" in server.requests[1].results[0]


@pytest.mark.parametrize("form", WRITTEN)
def test_so_is_one_that_a_coding_agent_wrote(agent, journal, form):
    call, answer = form % ("double", '{"n": 21}'), form % ("return_result", '{"result": {"a": 4}}')
    source = f"say({call!r}); next_prompt(); say({answer!r})"
    plan = agent.think(dict[str, Any]).tool("double", "", lambda n: 2 * n).text(script(source))
    stream = plan.stream(retries=0)
    started = [event.title for event in stream if event.type == "tool_start"]
    assert (started, stream.result()) == (["double", "return_result"], {"a": 4})
    assert "42" in journal.prompts()[1]


@pytest.mark.parametrize(
    "value", [{"name": "other", "arguments": {}}, {"name": "double"}, {"name": "double", "n": 1}]
)
def test_what_only_looks_like_a_call_is_a_value(create, server, value):
    server.otherwise = json.dumps(value)
    assert create().think(dict[str, Any]).tool("double", "", lambda n: 2 * n).run() == value


@pytest.mark.parametrize("name", ["double", "return_result", "give_up"])
def test_a_call_after_other_text_is_neither_run_nor_a_value(create, server, name):
    server.otherwise = "Let me see.\n" + WRITTEN[0] % (name, '{"result": {}}')
    with pytest.raises(ResultError, match="written as text"):
        create().think(dict[str, Any]).tool("double", "", lambda n: 2 * n).run()


def test_a_written_call_streams_as_any_other(create, server):
    server.otherwise = WRITTEN[0] % ("double", '{"n": 2}')
    events = list(create().stream_direct("Go.", tools=[{"name": "double"}]))
    assert "response.tool_call.start" in [event.type for event in events]
    assert [item.arguments for item in events[-1].response.output] == [{"n": 2}]


def test_what_a_model_says_before_a_call_that_cannot_run_is_no_answer(create, api, server):
    server.otherwise = lambda seen: [Say('{"n": 0}'), Call("look", {})]
    with pytest.raises(ResultError):
        create(api, max_iterations=1).think(N).tool("look", "", lambda: 1).run()


def test_written_calls_without_end_are_no_answer(open_scripted, create, server):
    server.otherwise = call = WRITTEN[0] % ("again", "{}")
    for agent in (open_scripted(env={"AGENT_SCRIPT": f"say({call!r})"}), create(max_iterations=2)):
        with pytest.raises(ResultError):
            agent.think(dict[str, Any]).tool("again", "", lambda: 1).run()


def test_a_draft_never_wins_in_random_messages(create, server):
    pieces = ["Hm.", "\n", ": ", '{"n": 99}', "```json\n", "```", "[", '"', "{", "[1]", "<think>"]
    chance, plan, found = random.Random(3), create("chat").think(N), 0
    for _ in range(300):
        thought = "".join(chance.choices(pieces, k=chance.randint(0, 8)))
        value = {"n": "".join(chance.choices([*pieces, "</think>"], k=3))}
        final = chance.choice(["%s", "\n\n%s\n", "So: %s.", "```json\n%s\n```"]) % json.dumps(value)
        server.otherwise = f"{chance.choice(['', '<think>'])}{thought}</think>{final}"
        with suppress(ResultError):
            assert plan.run(retries=0) == value
            found += 1
    assert found >= 285
