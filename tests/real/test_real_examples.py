"""The examples that edit code and keep a chat, on the real agents."""

import json
import re
import subprocess
import sys
import threading
import venv
from pathlib import Path

import pytest
from support.chatting import chat_on_two_workers
from support.folders import git, write_files
from support.host import ROOT
from support.installing import install_once
from support.model_scripts import running
from support.real_agents import FIRST_FOUR

pytestmark = [pytest.mark.real, pytest.mark.parametrize("name", FIRST_FOUR)]


@pytest.fixture(scope="session")
def packages(downloads, download_environment):
    """A real package's source, and the wheels that it needs to be installed and tested."""
    folder, wheels = downloads / "migrated", ["flit_core<4", "pytest", "freezegun"]

    def download():
        pip = [sys.executable, "-m", "pip", "download", "--dest", folder]
        source = ["--no-deps", "--no-binary", "itsdangerous", "itsdangerous==2.2.0"]
        for words in (wheels, source):
            subprocess.run([*pip, *words], env=download_environment, check=True)

    folder.mkdir(parents=True, exist_ok=True)
    install_once(folder / "installed.json", json.dumps([*wheels, sys.version]), download)
    return folder


@pytest.fixture
def package(packages, model):
    subprocess.run(["tar", "xf", packages / "itsdangerous-2.2.0.tar.gz", "--no-same-owner"])
    folder = Path("itsdangerous-2.2.0").absolute()
    write_files(folder, {".gitignore": ".venv/\n__pycache__/\n"})
    git(folder, "init"), git(folder, "add", "."), git(folder, "commit", "-m", "Release")
    git(folder, "config", "user.name", "Ada"), git(folder, "config", "user.email", "a@localhost")
    venv.create(folder / ".venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / ".venv/bin/python", "install"]
    offline = ["--no-index", "--no-compile", "--find-links", packages]
    subprocess.run([*pip, *offline, "-e", folder, "pytest", "freezegun"], check=True)
    return folder


@pytest.mark.timeout(300)
def test_a_migration_with_a_conflict_lands_on_a_real_package(name, model, package, monkeypatch):
    def script(seen):
        """Both note their change in one place. One also breaks its module at first."""
        module = re.search(r"Sort the imports of (\S+)\.", seen.text)[1]
        if not seen.results:
            both_have_begun.wait(120)
            line = "1 / 0" if "timed" in module else "# Sorted"
            command = f"echo '{line}' >> {module}; echo '{module}' >> CHANGES.rst"
        elif "ZeroDivisionError" in seen.results[-1]:
            command = f"sed -i 's,^1 / 0,# Sorted,' {module}"
        elif "has a conflict" in seen.results[-1]:
            command = "sed -i -E '/^(<{7} |={7}$|>{7} )/d' CHANGES.rst"
        else:
            return [seen.call("return_result", result="Sorted")]
        return [running(name, command, False)(seen)]

    model.script, both_have_begun = script, threading.Barrier(2)
    monkeypatch.setenv("THINKWELL_AGENT", name)
    modules = ["src/itsdangerous/signer.py", "src/itsdangerous/timed.py"]
    test = ".venv/bin/python -m pytest -q -x"
    command = [ROOT / "examples/migrate.py", package, "Sort the imports of {}.", test, *modules]
    ran = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert ran.stdout == "2 commits are on migration.\n", ran.stderr

    told = "".join(result for seen in model.requests for result in seen.results)
    assert "ZeroDivisionError" in told and "CHANGES.rst has a conflict" in told
    assert sorted(git(package, "show", "migration:CHANGES.rst").split()[-2:]) == modules
    assert all(git(package, "show", f"migration:{it}").endswith("# Sorted\n") for it in modules)
    assert git(package, "status", "--short") == ""


def test_the_chat_keeps_its_thread_on_two_workers(name, model, monkeypatch):
    model.script = lambda seen: json.dumps("".join(sorted({*re.findall(r"Turn (\d)", seen.text)})))
    monkeypatch.setenv("THINKWELL_AGENT", name)
    with chat_on_two_workers() as ask:
        assert [ask(f"Turn {n}") for n in range(4)] == ["0", "01", "012", "0123"]
