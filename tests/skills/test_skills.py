"""Stored and virtual skills."""

import os
import re

import pytest
from support.host import ROOT, script

from thinkwell import Skill, SkillError

DOCUMENT = "---\nname: poems\ndescription: >-\n  Write\n  verse.\n---\n\nRhyme well.\n"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "poems"
    (folder / "forms").mkdir(parents=True)
    (folder / "SKILL.md").write_text(DOCUMENT)
    (folder / "forms" / "haiku.md").write_text("5, 7, 5")
    return folder


def relay(thinker, skill, call):
    return thinker.think(str).skill(skill).text(script(f"answer({call})")).run()


def count(word: str, times: int = 1):
    """Count letters."""
    return len(word) * times


VIRTUAL = {
    "name": "letters",
    "description": "Counts.",
    "body": "Use the tools.",
    "tools": [
        count,
        {"name": "shout", "description": "Loud.", "handler": lambda word: word.upper()},
    ],
}


def test_the_prompt_has_only_names_and_descriptions(agent, folder):
    prompt = agent.think(int).skill(folder).skill(VIRTUAL).render()
    assert "poems: Write verse." in prompt and "letters: Counts." in prompt
    assert not any(text in prompt for text in ("Rhyme", "haiku", "Use the tools", "shout"))


@pytest.mark.parametrize("in_session", [False, True])
def test_activating_reading_and_calling(agent, folder, in_session):
    thinker = agent.create_session() if in_session else agent
    assert relay(thinker, folder / "SKILL.md", "call('activate_skill', skill_name='poems')") == (
        "Rhyme well.\n\nFiles, for `read_skill_file`:\n- forms/haiku.md"
    )
    read = "call('read_skill_file', skill_name='poems', path='forms/haiku.md')"
    assert relay(thinker, "poems", read) == "5, 7, 5"
    activated = relay(thinker, VIRTUAL, "call('activate_skill', skill_name='letters')")
    assert "count: Count letters." in activated and '"times": {"type": "integer", ' in activated
    for tool, expected in [("count", "3"), ("shout", "ABC")]:
        call = f"call('call_skill_tool', skill_name='letters', tool_name={tool!r}, input=WORD)"
        assert relay(thinker, Skill(**VIRTUAL), call.replace("WORD", "{'word': 'abc'}")) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("'activate_skill', skill_name='other'", "There are: letters"),
        ("'read_skill_file', skill_name='letters', path='a'", "has no files"),
        ("'call_skill_tool', skill_name='letters', tool_name='x'", "It has: count, shout"),
        ("'call_skill_tool', skill_name='letters', tool_name='count'", "'word' is a required"),
    ],
)
def test_a_wrong_call_is_explained(agent, call, message):
    assert message in relay(agent, VIRTUAL, f"call({call})")


def test_reading_never_leaves_the_folder(agent, folder, tmp_path):
    (tmp_path / "poems-private").write_text("secret")
    (folder / "link").symlink_to(tmp_path / "poems-private")
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop").symlink_to("loop")
    (folder / "binary").write_bytes(b"\x89PNG")
    (folder / "huge").write_text("x" * (2**20 + 1))
    os.mkfifo(folder / "pipe")
    for path, message in {
        "../poems-private": "outside",
        str(tmp_path / "poems-private"): "outside",
        "link": "outside",
        "up/poems-private": "outside",
        "loop/../link": "outside",
        "missing/../link": "outside",
        "a\0b": "outside",
        "binary": "binary",
        "huge": "larger than 1 MiB",
        "pipe": "no such file",
        "forms": "no such file",
        "missing": "no such file",
    }.items():
        assert message in relay(
            agent, folder, f"call('read_skill_file', skill_name='poems', path={path!r})"
        )
    assert "link" not in relay(agent, folder, "call('activate_skill', skill_name='poems')")


def test_a_file_as_people_save_it(agent, folder):
    clean = agent.think(int).skill(folder).render()
    (folder / "SKILL.md").write_text(DOCUMENT.replace("---", "--- "), "utf-8-sig", newline="\r\n")
    assert agent.think(int).skill(folder).render() == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"# Poems", "front matter between"),
        (b"---\nname: a\n", "front matter between"),
        (b"---\ndescription: a\nmetadata:\n  name: a\n---\n", "no name"),
        (b"---\nname: a\ndescription:\n---\n", "no description"),
        (DOCUMENT.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_broken_stored_skill_is_named(agent, tmp_path, content, message):
    if content:
        (tmp_path / "SKILL.md").write_bytes(content)
    with pytest.raises(SkillError, match=f"{re.escape(str(tmp_path / 'SKILL.md'))}.*{message}"):
        agent.think(int).skill(tmp_path)


@pytest.mark.parametrize(
    ("name", "description"),
    [*((name, "Fine.") for name in ("Poems", "a--b", "-a", "a_b", "a" * 65)), ("a", "x" * 1068)],
)
def test_a_broken_rule_fails_a_virtual_skill_and_warns_of_a_stored_one(
    agent, folder, caplog, name, description
):
    with pytest.raises(SkillError, match="should"):
        Skill(name, description, "")
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---")
    assert f"{name}: {description}" in agent.think(int).skill(folder).render()
    assert "is loaded, but" in caplog.text


@pytest.mark.parametrize(
    ("skill", "message"),
    [
        (VIRTUAL, "already has"),
        ({"name": "a", "description": "b"}, "body"),
        ({**VIRTUAL, "name": "a", "tools": [{"name": "x"}]}, "handler"),
    ],
)
def test_a_broken_virtual_skill(agent, skill, message):
    with pytest.raises(SkillError, match=message):
        agent.think(int).skill(VIRTUAL).skill(skill)


def test_the_manual_is_a_skill(agent, caplog):
    manual = ROOT / "thinkwell" / "docs"
    activated = relay(agent, manual, "call('activate_skill', skill_name='thinkwell')")
    assert "agent.think" in activated and "- plans.md" in activated and not caplog.text


def test_trailing_spaces_change_nothing(agent, tmp_path):
    clean = "---\nname: tidy\ndescription: >-\n  Use when\n  asked.\n---\nBody\n"
    prompts = set()
    for text in (clean, clean.replace("\n", " \t\n") + "  \n"):
        (tmp_path / "SKILL.md").write_text(text)
        prompts.add(agent.think(int).skill(tmp_path).render())
    assert len(prompts) == 1
