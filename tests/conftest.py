import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
from support import sandboxes
from support.host import Journal, agent_command, command_line, eventually, library_threads
from support.model_server import APIS, ModelServer, arguments_for

import thinkwell

KEPT = ("PATH", "LANG", "LC_ALL", "TMPDIR", "PYTEST_CURRENT_TEST")
KEPT += ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP")  # Windows cannot do without these.
# Only for the tests that download what they run.
ORIGINAL_ENVIRONMENT = dict(os.environ)
# A shell starts a background job with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long tests at their full size")
    parser.addoption("--floors", action="store_true", help="run the oldest agents that are allowed")
    parser.addoption("--seed", type=int, default=1, help="the seed of tests/stress")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """Many tests mostly wait for a process or a deadline, so a core can serve several."""
    cores = yield
    return cores if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ else min(3 * cores, 16)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would go through the vendors' SDKs and pandas.


@pytest.fixture(scope="session")
def download_environment():
    return ORIGINAL_ENVIRONMENT


@pytest.fixture(scope="session")
def downloads():
    cache = ORIGINAL_ENVIRONMENT.get("XDG_CACHE_HOME") or Path(
        ORIGINAL_ENVIRONMENT["HOME"], ".cache"
    )
    return Path(cache, "thinkwell-tests")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees this machine's keys or settings, and none leaves a thread behind."""
    for name in os.environ.keys() - KEPT:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    earlier = set(library_threads())
    yield
    eventually(lambda: earlier.issuperset(library_threads()))


@pytest.fixture
def temporary(isolated, tmp_path, monkeypatch):
    """The folder in which edits' copies are made."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)  # It remembers the last one.
    return folder


@pytest.fixture(params=["bubblewrap", "landlock", "none"])
def sandbox(isolated, request, tmp_path_factory, monkeypatch):
    """Makes each of these the best that there is. It gives the options for `open`."""
    return sandboxes.use(request.param, tmp_path_factory.mktemp("programs"), monkeypatch)


@pytest.fixture
def journal(isolated, monkeypatch, tmp_path_factory):
    path = tmp_path_factory.mktemp("journal") / "journal.jsonl"  # Outside the working directory.
    monkeypatch.setenv("AGENT_JOURNAL", str(path))
    return Journal(path)


@pytest.fixture
def open_scripted(journal):
    """Opens the scripted agent. A dict of its own options may come before those of `open`."""
    agents = []

    def open_one(behaviour=None, **options):
        agents.append(thinkwell.open(cmd=agent_command(**behaviour or {}), **options))
        return agents[-1]

    yield open_one
    for agent in agents:
        agent.close()


@pytest.fixture
def any_agent(journal, monkeypatch):
    """Makes every `open()` give the scripted agent, which makes its answers up."""
    monkeypatch.setenv("THINKWELL_AGENT_CMD", command_line(agent_command()))
    monkeypatch.setenv("AGENT_SCRIPT", "improvise()")


@pytest.fixture
def server(isolated):
    with ModelServer() as running:
        yield running


@pytest.fixture
def create(server):
    """Creates an agent on one of `APIS`, which talks to the server."""
    agents = []

    def create_one(api="openai", **options):
        agents.append(thinkwell.Agent.create(**arguments_for(api, server.url) | options))
        return agents[-1]

    yield create_one
    for agent in agents:
        agent.close()


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def agent(open_scripted):
    return open_scripted()
