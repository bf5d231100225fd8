"""The examples that edit code and keep a chat, on the real agents."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from support.chatting import chat_on_two_workers
from support.host import ROOT, eventually, run_python
from support.model_scripts import calling, running, steps
from support.real_agents import FIRST_FOUR

pytestmark = [pytest.mark.real, pytest.mark.parametrize("name", FIRST_FOUR)]

REWRITES = {
    "names": "s/os.path.splitext(name).1./Path(name).suffix/",
    "places": "s/os.path.basename.*/Path(path).parent.name/",
    "sizes": "s/os.path.getsize(path)/Path(path).stat().st_size/",
}


def module_in(seen):
    return re.search(r"Rewrite archive/(\w+)\.py", seen.text)[1]


def answers_in(cache):
    with closing(sqlite3.connect(f"file:{cache}?mode=ro", uri=True)) as database:
        return len(database.execute("SELECT key FROM answers").fetchall())


def test_a_migration_that_is_killed_asks_only_for_the_rest(name, model, monkeypatch, tmp_path):
    def script(seen):
        module = module_in(seen)
        if module == "sizes":
            is_killed.wait()
        # The first attempt forgets the import, so the tests fail.
        edits = [REWRITES[module], "s/import os.path/from pathlib import Path/"]
        first, second = (
            running(name, f"sed -i '{each}' archive/{module}.py", False) for each in edits
        )
        report = calling("return_result", summary=f"Use pathlib in {module}")
        return steps(first, report, second, report)(seen)

    model.script, is_killed = script, threading.Event()
    monkeypatch.setenv("THINKWELL_AGENT", name)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    folder = shutil.copytree(ROOT / "examples/legacy", tmp_path / "legacy")
    command = [ROOT / "examples/migrate.py", folder]
    with subprocess.Popen([sys.executable, *command]) as first:
        try:
            eventually(lambda: model.requests and answers_in(folder / ".edits.db") == 2, 90)
        finally:
            first.kill()
    assert any("NameError" in "".join(seen.results) for seen in model.requests)
    model.hang_up(), is_killed.set(), model.requests.clear()

    ran = run_python(*command)
    assert "Applied 3 edits" in ran.stdout and "+from pathlib import Path" in ran.stdout, ran.stderr
    assert set(map(module_in, model.requests)) == {"sizes"}
    assert not any("os.path" in path.read_text() for path in folder.glob("archive/*.py"))
    assert run_python("-m", "unittest", cwd=folder).returncode == 0
    assert not list(tmp_path.glob("thinkwell-edits-*"))


def test_the_chat_keeps_its_thread_on_two_workers(name, model, monkeypatch):
    model.script = lambda seen: json.dumps("".join(sorted({*re.findall(r"Turn (\d)", seen.text)})))
    monkeypatch.setenv("THINKWELL_AGENT", name)
    with chat_on_two_workers() as ask:
        assert [ask(f"Turn {n}") for n in range(4)] == ["0", "01", "012", "0123"]
