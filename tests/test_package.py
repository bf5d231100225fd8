"""The public names, their types, and the built package."""

import inspect
import itertools
import pickle
import re
import shutil
import subprocess
import sys
import typing
import zipfile

import pytest
from support.host import ROOT, run_python

import thinkwell
import thinkwell.testing

ERRORS = [name for name in thinkwell.__all__ if name.endswith("Error")]


def test_the_exported_names():
    assert thinkwell.__all__ == [
        "Agent",
        "AgentError",
        "AgentTimeoutError",
        "AuthenticationError",
        "BatchError",
        "Budget",
        "BudgetError",
        "CacheError",
        "CancelledError",
        "DeclinedError",
        "Edit",
        "EditError",
        "Field",
        "PermissionRequest",
        "Plan",
        "Progress",
        "Response",
        "ResponseEvent",
        "ResponseStream",
        "ResultError",
        "Results",
        "Run",
        "SchemaError",
        "SchemaProvider",
        "Score",
        "Session",
        "SessionError",
        "Skill",
        "SkillError",
        "ThinkwellError",
        "ThoughtEvent",
        "ThoughtStream",
        "UnsupportedError",
        "Usage",
        "instrument",
        "mcp_server",
        "open",
        "schema_of",
    ]


@pytest.mark.parametrize("module", [thinkwell, thinkwell.types, thinkwell.testing])
def test_a_public_class_reports_a_public_module(module):
    classes = [each for name in module.__all__ if isinstance(each := getattr(module, name), type)]
    assert {each.__module__ for each in classes} == {module.__name__}


def test_a_pickle_does_not_show_the_layout():
    with thinkwell.testing.fake("Hi", RuntimeError), thinkwell.open("claude") as agent:
        response = agent.run("Hello")
        results = agent.map(agent.think(int).text, ["a"], errors="keep")
        stored = pickle.dumps([response, agent.context.get_conversation(), results, agent.usage])
    assert b"thinkwell.types" in stored and b"thinkwell._" not in stored


def test_every_event_and_item_has_its_class_in_types():
    unions = thinkwell.ThoughtEvent, thinkwell.ResponseEvent, thinkwell.types.Item
    for member in itertools.chain(*map(typing.get_args, unions)):
        assert getattr(thinkwell.types, member.__name__) is member


def names_within(thing):
    """Its parameters, and for a class its own public members and their parameters."""
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        parameters = inspect.signature(thing).parameters.values()
        return {each.name for each in parameters if each.kind != each.VAR_KEYWORD} - {"self"}
    if not isinstance(thing, type):
        return set()
    is_error = issubclass(thing, Exception)
    ours = [thing] if is_error else [c for c in thing.__mro__ if c.__module__[:9] == "thinkwell"]
    members = {name for each in ours for name in (*vars(each), *inspect.get_annotations(each))}
    members |= set(vars(thing("Why."))) if is_error and "__init__" in vars(thing) else set()
    members = {name for name in members if name[0] != "_"} - {"create"}
    return members.union(*(names_within(getattr(thing, name, None)) for name in members))


@pytest.mark.parametrize("module", [thinkwell, thinkwell.types, thinkwell.testing])
def test_the_api_page_has_every_name_and_keyword_in_its_section(module):
    sections = (ROOT / "thinkwell/docs/api.md").read_text().split("\n## ")
    code = [set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", each)))) for each in sections]
    for name in module.__all__:
        wanted = {name, *names_within(getattr(module, name))}
        assert not min((wanted - found for found in code), key=len), name


def test_a_patch_of_open_holds():
    probe = """
import thinkwell
from unittest import mock
with mock.patch("thinkwell.open") as patched:
    from thinkwell import testing
    print(thinkwell.open is patched, thinkwell.Agent and thinkwell.open is patched)
"""
    assert run_python("-c", probe).stdout == "True True\n"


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
slow |= {"thinkwell._backends.acp", "thinkwell._backends.models"} & sys.modules.keys()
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
