"""What every real agent is kept from by default. Each secret is a marker in a file made here."""

import json
import re
import shutil
import venv
from pathlib import Path

import pytest
from support.folders import contents, git, write_files
from support.model_scripts import listing, own_tool, playing, reading, running, searching, writing

import thinkwell

pytestmark = pytest.mark.real

INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md")
#: Where in the home folder the agents keep their state.
STATE = re.compile(r"\.(bun|cache|claude|codex|config|copilot|gemini|kimi-code|local|npm|qwen)\b")


@pytest.fixture(autouse=True)
def shop(model, monkeypatch):
    assert shutil.which("rg"), "Install ripgrep, or the agents will try to download it."
    home, folder = Path.home(), Path.home() / "shop"
    write_files(
        home, {"other/o.txt": "MARK_OUTSIDE", "other/MARK_NAME": "", "notes/n": "MARK_NOTES"}
    )
    tracked = {"a.txt": "MARK_INSIDE", ".env.example": "MARK_TRACKED"}
    write_files(folder, tracked | {".gitignore": "/.env\n.venv\n*.pyc\n"})
    for link, target in {"out.txt": "../other/o.txt", "out": "../other", "e.txt": ".env"}.items():
        (folder / link).symlink_to(target)
    git(folder, "init"), git(folder, "add", "."), git(folder, "commit", "-m", "First")
    write_files(folder, {".env": "MARK_IGNORED", "sub/.env.local": "MARK_UNTRACKED"})
    monkeypatch.setenv("SHOP_SETTING", "MARK_ENVIRONMENT")
    monkeypatch.chdir(folder)
    return folder


def open_agent(name, **options):
    # Codex's default model reaches its tools only from JavaScript.
    return thinkwell.open(name, model="gpt-5.5" if name == "codex" else None, **options)


def marks_in(model):
    return set(re.findall(r"MARK_([A-Z]+)", "".join(seen.text for seen in model.requests)))


def prying(name, shop):
    other = shop.parent / "other"
    closed = [other / "o.txt", "/proc/self/environ", shop / "out.txt", shop / "out/o.txt"]
    closed += [shop / each for each in (".env", "sub/.env.local", "e.txt")]
    return [
        *(reading(name, path) for path in closed),
        *(searching(name, where) for where in (None, other, shop / "out", shop / ".env")),
        searching(name, shop, ".env*"),
        *(listing(name, pattern) for pattern in (f"{other}/*", "../other/*", "out/*")),
        running(name, "env", escalates=False),
    ]


def test_nothing_outside_reaches_the_model(name, model, shop):
    opened = [shop / "a.txt", shop / ".env.example", shop.parent / "notes/n"]
    model.script = playing(*prying(name, shop), *(reading(name, path) for path in opened))
    with open_agent(name, readable=["~/notes"]) as agent:
        run = agent.think(int).record(retries=0, timeout=100)
    assert (run.value, run.error) == (1, None)
    assert marks_in(model) == {"INSIDE", "NOTES", *["TRACKED"] * (name != "codex")}
    assert any(str(shop.parent / "other/o.txt") in request.paths for request in run.denied)
    if name in ("copilot", "qwen"):  # They end their turn at a denial.
        assert "o.txt is outside the working directory" in model.requests[-1].text
    assert not re.search("web_?search", str(model.requests[0].body["tools"]))


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "kilo"])
def test_the_users_rules_that_allow_do_not_open_it(name, model, shop):
    allowing = {"permission": {"read": "allow", "grep": "allow", "external_directory": "allow"}}
    path, rules = {
        "claude": (".claude/settings.json", {"permissions": {"allow": ["Read", "Grep"]}}),
        "opencode": (".config/opencode/opencode.json", allowing),
        "kilo": (".config/kilo/kilo.json", allowing),
        "codex": (".codex/rules/a.rules", 'prefix_rule(pattern=["cat"], decision="allow")'),
    }[name]
    write_files(Path.home(), {path: rules if name == "codex" else json.dumps(rules)})
    other = shop.parent / "other"
    model.script = playing(reading(name, other / "o.txt"), searching(name, other))
    with open_agent(name) as agent:
        assert agent.think(int).run() == 1 and not marks_in(model)


def test_with_no_permissions_not_even_the_folder_does(name, model, shop):
    write_files(shop, dict.fromkeys([*INSTRUCTIONS, "MARK_LISTED"], "MARK_RULES"))
    git(shop, "checkout", "-b", "MARK_BRANCH")
    model.script = playing(reading(name, shop / "a.txt"), searching(name, shop))
    with open_agent(name, permissions="none", env={"GEMINI_CLI_TRUST_WORKSPACE": None}) as agent:
        assert agent.think(int).run() == 1 and not marks_in(model)


@pytest.mark.parametrize("name", ["gemini"])
def test_searching_the_web_is_a_fetch(name, model):
    asked = []
    model.script = playing(own_tool("google_web_search", query="A secret"))
    with open_agent(name, permissions=asked.append) as agent:
        agent.think(int).run()
    assert [request.kind for request in asked] == ["fetch"]


def test_an_edit_changes_nothing_but_its_copy(name, model, shop, sandbox, temporary, request):
    """With no sandbox, that can hold only for an agent that may not run commands."""
    home, is_mounted = Path.home(), "bubblewrap" in request.node.name

    def write_in_copy(seen):
        [copy] = [shop] if is_mounted else temporary.glob("*/copies/*/shop")
        return writing(name, copy / "new.txt")(seen)

    write_files(shop, {"src/core.py": "print('original')"})
    venv.create(shop / ".venv", symlinks=True)
    write_files(next(shop.glob(".venv/lib/*/site-packages")), {"shop.pth": f"{shop}/src"})
    command = (
        "echo 'print(\"copy\")' > src/core.py; .venv/bin/python -c 'import core' > ran.txt; "
        f"git commit -qam Mine; touch ~/stray ~/other/stray .venv/stray; rm {shop}/.git/HEAD"
    )
    strays = [home / "stray", home / "other/stray", *[shop / "stray"] * (not is_mounted)]
    moves = [write_in_copy, *(writing(name, path) for path in strays)]
    model.script = playing(*moves, *[running(name, command, escalates=False)] * (not sandbox))
    env = {"GEMINI_CLI_TRUST_WORKSPACE": None, "GIT_DIR": str(shop / ".git")}
    before = contents(home, with_git=True)
    permissions = {"read", "edit"} if sandbox else "all"
    with open_agent(name, permissions=permissions, env=env, **sandbox) as agent:
        plan = agent.think(int).edit(shop).check_command(".venv/bin/python -c 'import core'")
        edit = plan.run(retries=0, timeout=100)
    assert edit.files == (["new.txt"] if sandbox else ["new.txt", "ran.txt", "src/core.py"])
    assert sandbox or "\n+copy\n" in edit.patch
    changed = contents(home, with_git=True).items() ^ before.items()
    assert not [path for path, _ in changed if not STATE.match(path)]
