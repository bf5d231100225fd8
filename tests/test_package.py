"""The public names, their types, and the built package."""

import pickle
import shutil
import subprocess
import sys
import zipfile

import pytest
from support.host import ROOT, run_python

import thinkwell

ERRORS = [name for name in thinkwell.__all__ if name.endswith("Error")]


def test_the_exported_names():
    assert thinkwell.__all__ == [
        "Agent",
        "AgentError",
        "AgentTimeoutError",
        "AuthenticationError",
        "BatchError",
        "CacheError",
        "CancelledError",
        "Field",
        "PermissionRequest",
        "Plan",
        "Progress",
        "Response",
        "ResponseEvent",
        "ResponseStream",
        "ResultError",
        "Results",
        "SchemaError",
        "SchemaProvider",
        "Session",
        "Skill",
        "SkillError",
        "ThinkwellError",
        "ThoughtEvent",
        "ThoughtStream",
        "UnsupportedError",
        "Usage",
        "open",
        "schema_of",
    ]


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_survives_pickling(name):
    error = getattr(thinkwell, name)("Why.")
    error.detail = [1]
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, thinkwell.ThinkwellError)
    assert (type(copy), str(copy), vars(copy)) == (type(error), "Why.", vars(error))


def test_importing_starts_nothing_and_loads_little():
    probe = """
import logging, sys, threading, thinkwell
thinkwell.open
slow = {"jsonschema", "asyncio", "http.client", "sqlite3"} & sys.modules.keys()
print(slow or None, threading.active_count(), logging.getLogger("thinkwell").handlers)
"""
    assert run_python("-c", probe).stdout == "None 1 []\n"


@pytest.mark.parametrize("checker", ["mypy", pytest.param("pyright", marks=pytest.mark.real)])
def test_type_checkers_infer_the_result(checker, tmp_path):
    shutil.copy(ROOT / "tests" / "support" / "inference.py", tmp_path)
    shutil.copytree(ROOT / "thinkwell", tmp_path / "thinkwell")
    flags = {
        "mypy": ["--strict", "--follow-imports=silent"],
        "pyright": ["--pythonpath", sys.executable],
    }
    ran = run_python("-m", checker, *flags[checker], "inference.py")
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.real
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_an_example(any_agent, download_environment, tmp_path, source):
    def run(*command):
        subprocess.run(command, env=download_environment, check=True)

    run(sys.executable, "-m", "venv", "venv")
    python = tmp_path / "venv" / "bin" / "python"
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "-q", "--no-deps", target)
        [target] = tmp_path.glob("*.whl")
        with zipfile.ZipFile(target) as wheel:
            assert {"thinkwell/py.typed", "thinkwell/docs/plans.md"} <= set(wheel.namelist())
    run(python, "-m", "pip", "install", "-q", target)
    example = shutil.copy(ROOT / "examples" / "summarize.py", tmp_path)
    assert subprocess.check_output([python, example, example]).startswith(b"sample (0 words)")
