"""Working memory, compaction, and input that cannot fit."""

import pytest
from support.dialects import Call, Say, Think
from support.model_server import Status

import thinkwell


def page(number: int):
    return f"Page {number}. " + "x" * 9000


def test_the_model_keeps_notes(create, api, server):
    agent = create(api, tools=[page])
    server.play(
        [Call("memory_set", {"key": "k", "value": "kept"}), Call("memory_set", {"key": 1})],
        [Call("memory_list", {}), Call("memory_get", {"key": "k"})],
        [Call("memory_delete", {"key": "k"}), Call("memory_get", {"key": "k"})],
    )
    agent.run("Take notes")
    assert {"memory_get", "memory_set", "memory_list", "memory_delete"} < {
        *server.requests[0].tools
    }
    expected = ["Stored", "Give text", "4 characters", "kept", "Deleted", "no entry"]
    assert all(a in b for a, b in zip(expected, server.requests[-1].results, strict=True))


def test_the_memory_has_a_cap(create, server):
    server.play([Call("memory_set", {"key": str(n), "value": "v"}) for n in range(101)])
    create().run("Hoard")
    assert ["full" in result for result in server.requests[-1].results[-2:]] == [False, True]


def test_old_results_move_to_memory_before_old_turns_go(create, api, server, caplog):
    agent, thoughts = create(api, tools=[page], context_window=10_000), []
    for number in range(3):
        thoughts.append(Think("Read on."))
        server.play([thoughts[-1], Call("page", {"number": number})], "Read.")
        agent.run(f"Question {number}")
    seen = server.requests[-1]
    assert "tool_result_1" in seen.results[0] and len(seen.results[2]) > 9000
    assert "Question 0" in seen.text and "Your working memory has" in seen.text
    assert api == "chat" or all(thought.signature in seen.text for thought in thoughts)

    server.play([Call("memory_get", {"key": "tool_result_1"})])
    agent.run("Recall")
    assert page(0) in server.requests[-1].results[-1] and not caplog.text

    agent.run("y" * 32_000)
    assert "Question 0" not in server.requests[-1].text
    assert agent.context.get_conversation()[0].role == "user"


def test_old_turns_move_to_memory_and_the_model_is_told(create, api, server):
    session = create(api, context_window=3000).create_session()
    server.otherwise = "1"
    for text in ("I am Bob. " + "x" * 5000, "y" * 3000):
        session.think(int).text(text).run()
    assert "Bob" not in server.requests[-1].text and "earlier turns" in server.requests[-1].text
    server.play([Call("memory_get", {"key": "earlier_turns_1"})])
    session.think(int).text("Who am I?").run()
    assert "user: I am Bob." in server.requests[-1].results[0]


def test_a_long_entry_is_read_in_pages(create, server):
    agent, note = create(context_window=3000), "".join(f"{number} " for number in range(1200))
    server.play([Call("memory_set", {"key": "k", "value": note})])
    agent.run("Keep this.")
    server.play([Call("memory_get", {"key": "k"})], [Call("memory_get", {"key": "k@3150"})])
    agent.run("Read it.")
    first, rest = server.requests[-2].results[-1], server.requests[-1].results[-1]
    assert first.startswith(note[:3150]) and "'k@3150'" in first and rest == note[3150:]


def test_when_the_memory_is_full_too_nothing_is_dropped(create, server):
    agent = create(context_window=1_500_000)
    with pytest.raises(thinkwell.UnsupportedError, match=r"context\.clear"):
        for letter in "abcde":
            agent.run(letter * 4_000_000)
    assert agent.context.get_conversation()[0].text.startswith("c")


def test_thinking_that_is_bound_to_an_edited_history_may_be_dropped(create, server):
    agent = create("anthropic", model="claude-opus-5-6", context_window=10_000)
    server.otherwise = [Think("Hm."), Say("Yes.")]
    for size in (14_000, 10, 14_000):
        agent.run("y" * size)
    assert "thinking" not in server.requests[1].body
    assert server.requests[2].body["thinking"]["block_binding"] == {
        "prefix_mismatch_behavior": "drop_block"
    }
    assert "thinking-binding-controls" in server.requests[2].headers["anthropic-beta"]


def test_compaction_goes_by_the_vendors_count(create, server):
    def count_each_character(seen):
        whole = seen.dialect.whole([Say("Yes.")])
        whole["usage"]["input_tokens"] = seen.text.count("1")
        return Status(200 if seen.text.count("1") <= 8000 else 400, whole)

    server.otherwise, agent = count_each_character, create(context_window=8000)
    assert all(agent.run("1" * 900).status == "completed" for _ in range(30))


def test_small_turns_stay_when_dropping_them_would_not_help(create, server):
    agent = create(context_window=10_000, instructions="x" * 27_000)
    agent.run("I am Bob")
    agent.run("Who am I?")
    assert "Bob" in server.requests[-1].text


def test_input_that_cannot_fit_raises(create, server):
    agent = create(context_window=1000, tools=[page])
    agent.run("Short")
    for call in (agent.run, agent.run_direct, lambda text: agent.think(int).text(text).run()):
        with pytest.raises(thinkwell.UnsupportedError, match="context_window="):
            call("x" * 4000)
    assert len(server.requests) == 1 and len(agent.context.get_conversation()) == 2
    assert agent.run_direct("x" * 4000, skip_context_limit_check=True).status == "completed"
    server.play([Call("page", {"number": 1})])
    with pytest.raises(thinkwell.UnsupportedError, match="return less from tools"):
        agent.run("Read")
