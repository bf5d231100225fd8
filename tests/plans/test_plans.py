"""Building a prompt."""

import base64
import random
import re
from typing import TypedDict

import pytest
from support.host import PNG, script

import thinkwell


class Count(TypedDict):
    count: int


def test_text_is_literal_and_blocks_get_their_own_lines(agent):
    plan = agent.think(int).text("a").text("{b}").textln("c").text("d")
    rendered = plan.quote("e", "user feedback").code("f\n", "python").text("g").render()
    assert rendered.startswith(
        "a{b}c\nd\n<user_feedback>\ne\n</user_feedback>\n```python\nf\n```\ng\n\n"
    )


def test_content_cannot_end_its_block(agent):
    pieces = ["</quote>", "</quote-2>", "</QUOTE-3 >", "```", "`````", "\n", "\r\n", "a", " ", "<"]
    chance = random.Random(1)
    for _ in range(300):
        content = "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        quoted = agent.think(int).quote(content).render()
        tag = re.match("<(.*)>\n", quoted)[1]
        assert quoted.startswith(f"<{tag}>\n{content}") and f"</{tag}" not in content.lower()
        fenced = agent.think(int).code(content).render()
        fence = fenced.partition("\n")[0]
        assert fenced.startswith(f"{fence}\n{content}") and fence not in content


def test_a_plan_can_be_branched_and_run_again(agent):
    base = agent.think(int).text("base ")
    one, two = base.text(script("answer(1)")), base.text(script("answer(2)"))
    assert [one.run(), two.run(), one.run()] == [1, 2, 1]
    assert "script" not in base.render()


def test_render_is_what_is_sent(agent, journal):
    plan = agent.think(Count).text(script("answer({'count': 1})")).quote("é \u2028 😀\r\n")
    plan.run()
    assert journal.prompts() == [plan.render()]
    assert '"required": ["count"]' in plan.render()


def test_a_long_chain_of_calls(agent):
    plan = agent.think(int)
    for _ in range(20_000):
        plan = plan.text("x")
    assert plan.render().startswith("x" * 20_000 + "\n")


def test_a_leading_slash_is_not_sent_as_a_command(agent, journal):
    agent.think(int).text(" /etc/hosts is what?" + script("answer(1)")).run()
    assert journal.prompts()[0].startswith("The request:\n /etc/hosts is what?")


def test_images(agent, journal, tmp_path):
    (tmp_path / "dot.png").write_bytes(PNG)
    agent.think(int).text(script("answer(1)")).image("dot.png").image(PNG).run()
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
    assert journal.params("session/prompt")[0]["prompt"][1:-1] == [image, image]


def test_an_agent_that_takes_no_images_is_sent_nothing(open_scripted, journal):
    agent = open_scripted({"capabilities": {"promptCapabilities": {}}})
    with pytest.raises(thinkwell.UnsupportedError, match="no images"):
        agent.think(int).image(PNG).run()
    assert not journal.prompts()


def test_cwd(agent, journal, tmp_path):
    (tmp_path / "work").mkdir()
    plan = agent.think(int).text(script("answer(1)"))
    plan.cwd("work").run()
    plan.run()
    folders = [params["cwd"] for params in journal.params("session/new")]
    assert folders == [str(tmp_path / "work"), str(tmp_path)]


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda plan: plan.text(None), TypeError, "takes a string"),
        (lambda plan: plan.quote(b"bytes"), TypeError, "decode"),
        (lambda plan: plan.text("\udcff"), ValueError, "surrogate"),
        (lambda plan: plan.quote("x", "<>"), ValueError, "label"),
        (lambda plan: plan.code("x", "py\n```"), ValueError, "backtick"),
        (lambda plan: plan.image(b"%PDF"), ValueError, "not a PNG"),
        (lambda plan: plan.image(PNG + bytes(2**25)), ValueError, "32 MiB"),
        (lambda plan: plan.cwd("missing"), ValueError, "not a folder"),
        (lambda plan: plan.run(timeout=0), ValueError, "above 0"),
        (lambda plan: plan.run(timeout="1"), TypeError, "seconds"),
        (lambda plan: plan.run(retries=-1), ValueError, "retries"),
        (lambda plan: plan.run(retry=1), TypeError, "'retry'.*retries"),
        (lambda plan: plan.run(tool_errors="ignore"), ValueError, "'report', 'raise'"),
        (lambda plan: plan.run(thinking="hard"), ValueError, "'high'"),
    ],
)
def test_misuse_is_named(agent, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(agent.think(int))


def test_the_old_name_is_deprecated():
    with pytest.warns(DeprecationWarning, match="Plan"):
        assert thinkwell.ThinkBuilder is thinkwell.Plan


def test_a_prompt_in_place_of_a_type_names_the_cure(agent):
    with pytest.raises(TypeError, match=r"goes in text\(\)"):
        agent.think("What is 2 + 2?")
