"""What is the same for every item comes before the item, so that a server can reuse it."""

import json
from typing import Annotated, Literal

import pytest
from support.dialects import Call
from support.host import PNG
from support.model_server import Status
from typing_extensions import NotRequired, TypedDict

import thinkwell
from thinkwell import testing

SKILL = {"name": "tally", "description": "SKILL_NOTE", "body": "Count."}
ANSWER = Call("return_result", {"n": 1})


class Count(TypedDict):
    n: Annotated[int, thinkwell.Field(description="FIELD_NOTE")]


def conversation(seen):
    said = seen.body.get("messages") or seen.body.get("input") or seen.body["contents"]
    return [each for each in said if each.get("role") != "system"]


@pytest.mark.parametrize("has_tools", [False, True])
def test_the_item_is_all_that_the_conversation_holds(create, api, server, has_tools):
    server.otherwise = [ANSWER] if has_tools else '{"n": 1}'
    plan = create(api, instructions="INSTRUCTIONS").think(Count)
    plan = plan.tool("look", "TOOL_NOTE", lambda: 1).skill(SKILL) if has_tools else plan
    runs = [plan.text(item).record() for item in ("ITEM_1", "ITEM_2")]
    first, second = server.requests
    assert first.text.replace("ITEM_1", "ITEM_2") == second.text
    assert '"ITEM_1"' in json.dumps(conversation(first))
    assert "_NOTE" not in json.dumps(conversation(first))
    assert first.text.count("_NOTE") >= (3 if has_tools else 1) and "INSTRUCTIONS" in first.text
    assert runs[0].prompt == plan.text("ITEM_1").render() and runs[0].prompt.endswith("\nITEM_1")


def test_one_short_line_after_the_item_names_the_fields_and_their_choices(create):
    class Ticket(TypedDict):
        topic: Literal["bug", "billing"] | None
        tags: list[Literal[1, "a, b"]]
        size: int | Literal["unknown", "huge"]
        n: Count
        mood: NotRequired[Literal["calm", "angry"]]

    def after_the_item(kind):
        return create().think(kind).text("ITEM").render().partition("ITEM")[2]

    recap = "\n\nAnswer as JSON with topic (bug, billing or null), "
    recap += 'tags (a list of any of 1 or "a, b"), size and n.'
    assert after_the_item(Ticket) == recap
    assert after_the_item(Literal[tuple(range(200))]) == after_the_item(Count) == ""


def test_a_sessions_history_stays_ahead_of_each_new_schema(create, server):
    server.play('{"n": 1}', '{"result": true}')
    session = create("chat").create_session(system_prompt="Be brief.")
    session.think(Count).text("First").run()
    session.think(bool).text("Second").run()
    first, second = (seen.body["messages"] for seen in server.requests)
    assert second[: len(first)] == first


def test_no_message_is_blank(create, server):
    server.otherwise = '{"n": 1}'
    plan = create("chat").think(Count)
    plan.run()
    plan.image(PNG).run()
    without_text, only_an_image = (conversation(seen)[0]["content"] for seen in server.requests)
    assert "FIELD_NOTE" in without_text
    assert [part["type"] for part in only_an_image] == ["image_url"]


def test_anthropic_is_told_to_cache_what_comes_before_the_item(create, server):
    server.otherwise = '{"n": 1}'
    consent = {"allow_provider_caching": True}
    agent = create("anthropic", prompt_cache={"mode": "auto"}, data_handling=consent)
    agent.think(Count).text("ITEM").run()
    [block] = server.requests[0].body["system"]
    assert block["cache_control"] == {"type": "ephemeral"} and "FIELD_NOTE" in block["text"]


def test_on_a_coding_agent_and_the_fake_the_users_text_comes_first(agent):
    with testing.fake(), thinkwell.open("openai:m") as faked:
        for each in (agent, faked):
            assert each.think(Count).text("ITEM").skill(SKILL).render().startswith("ITEM\n")


def test_a_reminder_requires_a_call_unless_the_server_refuses_that(create, server):
    refusal = Status(400, {"error": {"message": "tool_choice is not supported"}})
    server.play("It is one.", refusal, [ANSWER], "It is one.", [ANSWER])
    plan = create("chat").think(Count).text("How many?").tool("look", "", lambda: 1)
    assert plan.run() == plan.run() == {"n": 1}
    choices = [seen.body.get("tool_choice") for seen in server.requests]
    assert choices == [None, "required", None, None, None]


def test_a_model_that_has_answered_in_words_is_shown_the_schema(create, server):
    server.play([Call("look", {})], "It is 1.", '{"n": 1}')
    plan = create("chat").think(Count).text("ITEM").tool("look", "", lambda: 1)
    assert plan.run() == {"n": 1}
    assert "FIELD_NOTE" in json.dumps(server.requests[2].body["messages"])
