"""What must hold of the cache on every real agent."""

import re
import shutil
from pathlib import Path

import pytest
from support.folders import git, write_files
from support.model_scripts import playing, reading, searching

import thinkwell

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

INSTRUCTIONS = {"claude": "CLAUDE.md", "gemini": "GEMINI.md", "qwen": "QWEN.md"}
USERS_FOLDERS = {
    "claude": ".claude",
    "codex": ".codex",
    "gemini": ".gemini",
    "qwen": ".qwen",
    "kimi": ".kimi-code",
}


def commit(files):
    write_files(".", files)
    git(".", "init"), git(".", "add", "."), git(".", "commit", "-m", "Subject-of-the-commit")


def counting_bugs(name):
    """A model that reads the file that it is asked about, and counts its bugs."""

    def script(seen):
        if not seen.results:
            return [
                reading(name, Path(re.search(r"Review ([\w/.]+py)", seen.text)[1]).absolute())(seen)
            ]
        return [seen.call("return_result", result=seen.results[0].count("BUG"))]

    return script


def asked(results):
    return [index for index, run in enumerate(results.runs) if not run.cached]


def test_only_what_rests_on_a_changed_file_is_asked_again(name, model, monkeypatch, pytestconfig):
    count = 20 if pytestconfig.getoption("full") else 3
    files = [f"src/m{n}.py" for n in range(count)]
    instructions = INSTRUCTIONS.get(name, "AGENTS.md")
    commit({**dict.fromkeys(files, "pass\n"), instructions: "Be brief.\n"})
    model.script = counting_bugs(name)

    def review(agent):
        return agent.map(agent.think(int).text("Review ").text, files, workers=1, record=True)

    with thinkwell.open(name, cache="answers.db", log="runs.jsonl") as agent:
        assert review(agent) == [0] * count
        Path(files[1]).write_text("BUG\n")
        assert (results := review(agent)) == [0, 1] + [0] * (count - 2)
        assert asked(results) == (list(range(count)) if name == "codex" else [1])
        assert results.runs[1].stale == "src/m1.py changed"

    monkeypatch.chdir(shutil.copytree(".", "../elsewhere/checkout"))
    with thinkwell.open(name, cache="answers.db", log="runs.jsonl") as agent:
        assert asked(review(agent)) == []
        Path(instructions).write_text("Be thorough.\n")
        assert [run.stale for run in review(agent).runs] == [f"{instructions} changed"] * count
        assert "Be thorough." in model.requests[-1].text


def test_an_answer_that_used_no_tool_rests_on_no_file(name, model):
    commit({"committed.py": "pass\n"})
    model.script = lambda seen: [seen.call("return_result", result=1)]
    with thinkwell.open(name, cache="answers.db") as agent:
        agent.map(agent.think(int).text, ["One", "Two"])
        sent = model.requests[-1].text
        assert "Subject-of-the-commit" not in sent and str(Path.cwd()) in sent
        assert ("committed.py" in sent) == (name == "kimi")  # It has no switch for its listing.
        commit({"committed.py": "BUG\n"} | ({} if name == "kimi" else {"new.py": ""}))
        assert asked(agent.map(agent.think(int).text, ["One", "Two"], record=True)) == []
        if name == "kimi":
            Path("new.py").touch()
            assert agent.think(int).text("One").record().stale == "the list of files changed"


def test_a_search_a_link_and_instructions_are_followed(name, model):
    instructions = INSTRUCTIONS.get(name, "AGENTS.md")
    commit({"a.py": "pass\n", "b.py": "BUG\n"})
    Path("link.py").symlink_to("a.py")
    with thinkwell.open(name, cache="answers.db") as agent:
        search, review = agent.think(int).text("Search."), agent.think(int).text("Review link.py")
        model.script = playing(searching(name))
        assert search.run() == 1 and search.record().cached
        Path("c.py").write_text("MARK\n")
        assert "changed" in search.record().stale

        model.script = counting_bugs(name)
        assert review.run() == 0 and review.record().cached
        Path("link.py").unlink(), Path("link.py").symlink_to("b.py")
        assert review.run() == 1

        users = Path.home() / USERS_FOLDERS.get(name, f".config/{name}") / instructions
        if name == "copilot":
            users = Path.home() / ".copilot/copilot-instructions.md"
        for number, file in enumerate([Path(instructions), users]):
            write_files(file.parent, {file.name: f"Rule-{number}\n"})
            assert not review.record().cached and review.record().cached
            assert f"Rule-{number}" in model.requests[-1].text or (name, file) == ("kimi", users)
