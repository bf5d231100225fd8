"""Checking, mending and asking again."""

from datetime import date
from typing import Annotated, Any, Literal, TypedDict

import pytest
from support.host import eventually, script

import thinkwell
from thinkwell import Field, ResultError, schema_of


class Count(TypedDict):
    count: int


class Items(TypedDict):
    items: list[int]
    label: str


class Optional(TypedDict, total=False):
    count: int


class Cat(TypedDict):
    kind: Literal["cat"]
    lives: int


class Dog(TypedDict):
    kind: Literal["dog"]
    tricks: list[str]


def run(agent, result_type, source, **options):
    return agent.think(result_type).text(script(source)).run(**options)


def problems(agent, result_type, value):
    with pytest.raises(ResultError) as raised:
        run(agent, result_type, f"answer({value})", retries=0)
    return "\n".join(raised.value.problems)


def test_only_what_is_certain_is_mended(agent):
    sent = {"items": "[1]", "label": "[1]"}
    assert run(agent, Items, f"answer({sent})", retries=0) == {"items": [1], "label": "[1]"}
    nested = r"""answer('[{"items": "[1]", "label": "x"}]')"""
    assert run(agent, list[Items] | None, nested, retries=0) == [{"items": [1], "label": "x"}]
    assert run(agent, str | list[int], "answer('[1]')") == "[1]"
    assert "is not of type 'integer'" in problems(agent, Count, {"count": "1"})


@pytest.mark.parametrize("result_type", [Count, Optional, Count | None])
def test_an_object_in_a_stray_key_is_unwrapped(agent, result_type):
    assert run(agent, result_type, "answer({'output': {'count': 1}})", retries=0) == {"count": 1}


def test_nothing_else_is_unwrapped(agent):
    assert problems(agent, list[int], {"output": [1]})
    assert problems(agent, Optional, {"error": {}})
    assert problems(agent, Optional, {"count": {"count": 1}})
    assert problems(agent, dict[str, int], {"a": {"b": 1}})
    assert "'extra' was unexpected" in problems(agent, Count, {"count": 1, "extra": 2})


def test_what_jsonschema_would_pass(agent):
    bounded = Annotated[float, Field(minimum=0, maximum=1)]
    assert "finite" in problems(agent, bounded, "float('nan')")
    assert "$.a[0]: inf" in problems(agent, Any, "{'a': [float('inf')]}")
    assert "2030-01-31" in problems(agent, date, "'soon'")
    assert problems(agent, date, "'2030-02-30'")
    assert problems(agent, float, "10**400")
    assert problems(agent, int, "True")
    assert problems(agent, Annotated[str, Field(pattern=r"^[$a]\$$")], repr("a$\n"))
    assert run(agent, Annotated[str, Field(pattern=r"^[$a]\$$")], "answer('$$')") == "$$"
    assert repr(run(agent, int, "answer(2.0)")) == "2"


def test_a_unions_problems_are_those_of_the_nearest_branch(agent):
    assert problems(agent, Cat | Dog | None, {"kind": "dog", "tricks": [1]}) == (
        "$.tricks[0]: 1 is not of type 'string'"
    )


def test_a_wrong_answer_is_corrected(agent, journal):
    source = "answer({'items': [1, 'x'], 'label': 2}); answer({'items': [], 'label': ''})"
    assert run(agent, Items, source) == {"items": [], "label": ""}
    assert "$.items[1]" in journal.tool_results()[0] and "$.label" in journal.tool_results()[0]


def test_every_attempt_is_invalid(agent):
    with pytest.raises(ResultError, match="3 attempts") as raised:
        run(agent, Count, "say('Trying.')\nfor n in 'abcde': answer({'count': n})")
    assert raised.value.value == {"count": "c"}
    assert raised.value.problems == ["$.count: 'c' is not of type 'integer'"]


def test_retries_bound_all_second_chances_together(agent, journal):
    source = "answer({}); next_prompt(); say('No idea.'); next_prompt(); answer({'count': 1})"
    with pytest.raises(ResultError, match="No idea") as raised:
        run(agent, Count, source)
    assert (raised.value.text, raised.value.stop_reason) == ("No idea.", "end_turn")
    assert len(journal.prompts()) == 2
    assert run(agent, Count, source, retries=3) == {"count": 1}


@pytest.mark.parametrize("value", [None, False, 0, "", []])
def test_an_empty_answer_is_an_answer(agent, value):
    assert run(agent, Any, f"answer({value!r})") == value


def test_a_message_that_was_cut_off_is_no_answer(agent):
    with pytest.raises(ResultError, match="token limit"):
        run(agent, int, "ask('execute'); say('12'); end('max_tokens')", retries=0)


def test_no_key_shows_in_a_log_or_an_error(open_scripted, caplog):
    caplog.set_level("DEBUG", "thinkwell")
    plan = open_scripted(env={"MY_KEY": "sk-0123456789"}).think(int)
    source = "key = os.environ['MY_KEY']; ask('execute', key); answer(call('echo', text=key))"
    with pytest.raises(ResultError) as raised:
        plan.text(script(source)).tool("echo", "", lambda text: text).run(retries=0)
    assert "[redacted]" in str(raised.value) and "sk-01" not in str(raised.value) + caplog.text


def test_a_refusal_gets_no_second_chance(agent, journal):
    with pytest.raises(ResultError, match="refused") as raised:
        run(agent, int, "say('No.'); end('refusal')")
    assert raised.value.stop_reason == "refusal" and len(journal.prompts()) == 1


@pytest.mark.parametrize("stop_reason", ["refusal", "max_turn_requests"])
def test_the_agents_own_cause_is_shown(agent, stop_reason):
    source = f"end({stop_reason!r}, _meta={{'error': 'Your quota is used up'}})"
    with pytest.raises(ResultError, match="quota is used up") as raised:
        run(agent, int, source, retries=0)
    assert "Reword" not in str(raised.value)


def test_a_turn_that_ended_on_a_denial_gets_one(agent):
    assert run(agent, int, "ask('execute'); next_prompt('refusal'); answer(1)") == 1


@pytest.mark.parametrize(
    ("result_type", "value"),
    [
        (Cat | Dog, {"kind": "cat", "lives": 9}),
        (dict[str, int], {"a": 1}),
        (
            schema_of(
                {
                    "$schema": "http://json-schema.org/draft-07/schema#",
                    "type": "object",
                    "properties": {"a": {"$ref": "#/definitions/a"}},
                    "definitions": {"a": {"type": "integer"}},
                    "anyOf": [{"required": ["a"]}],
                }
            ),
            {"a": 1},
        ),
    ],
)
def test_a_root_that_is_no_plain_object_is_wrapped(agent, journal, result_type, value):
    import jsonschema

    assert run(agent, result_type, f"note(tools=self.tools); answer({value})") == value
    [[tool, _]] = journal.values("tools")
    assert tool["inputSchema"]["required"] == ["result"]
    jsonschema.validate({"result": value}, tool["inputSchema"])
    assert "$schema" not in str(tool) and "outputSchema" not in tool


def test_an_answer_made_without_the_tools_is_never_accepted(open_scripted):
    agent = open_scripted({"no_mcp": True})
    plan = agent.think(int).text(script("say('1')"))
    assert plan.run() == 1
    with pytest.raises(thinkwell.AgentError, match=r"never connected.*MCP servers"):
        plan.tool("one", "", lambda: 1).run()


def test_stop_at_result(open_scripted, journal):
    assert run(open_scripted(), int, "answer(1); sleep(600)") == 1
    eventually(lambda: journal.params("session/cancel") and journal.params("session/close"))


def test_without_stop_at_result_the_turn_runs_to_its_end(open_scripted, journal):
    agent = open_scripted(stop_at_result=False)
    assert run(agent, int, "answer(1); sleep(0.7); end(usage={'outputTokens': 5})") == 1
    assert agent.usage.output_tokens == 5 and not journal.params("session/cancel")


@pytest.mark.parametrize("mishap", ["os._exit(1)", "fail(-32603, 'Oops')", "sleep(600)"])
def test_a_valid_answer_outlives_a_later_mishap(open_scripted, mishap):
    assert run(open_scripted(stop_at_result=False), int, f"answer(1); {mishap}", timeout=1) == 1


def test_a_deeply_nested_answer_is_refused(agent):
    assert "nested more than 64" in problems(agent, Any, "json.loads('[' * 65 + ']' * 65)")
