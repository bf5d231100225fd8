import subprocess
import sys

import pytest
from support import real_agents
from support.model_server import ModelServer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def hub(downloads, download_environment):
    """Downloads the model, and gives the variables with which it is found offline."""
    cache = {"HF_HUB_CACHE": str(downloads / "models"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    fetch = [sys.executable, "-c", f"import thinkwell; thinkwell.open('local:{MODEL}')"]
    env = {k: v for k, v in download_environment.items() if not k.startswith("THINKWELL")}
    subprocess.run(fetch, env=env | cache, check=True)
    return cache | {"HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="session")
def folder(hub, downloads):
    """That of the small model's files."""
    return next((downloads / "models").glob("*SmolLM2-135M*/snapshots/*"))


@pytest.fixture
def check_stream_and_history():
    """What must hold of the small model, whatever runs it."""

    def check(agent):
        stream = agent.stream("Tell a long story.", max_output_tokens=8)
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        first = stream.result()
        assert len(deltas) > 1 and "".join(deltas) == first.output_text
        assert (first.status, first.usage.output_tokens) == ("incomplete", 8)
        second = agent.run("Go on.", max_output_tokens=1)
        assert second.usage.input_tokens > first.usage.total_tokens

    return check


@pytest.fixture(scope="session")
def programs(downloads, download_environment, pytestconfig):
    if pytestconfig.getoption("floors"):
        return real_agents.install(downloads / "floors", download_environment, real_agents.FLOORS)
    return real_agents.install(downloads / "agents", download_environment)


@pytest.fixture
def model(temporary, programs, tmp_path, monkeypatch):
    """The model server that every real agent talks to. Set its `script`.

    The home folder is outside the temporary one, as codex needs it to be.
    """
    with ModelServer() as server:
        home = tmp_path / "home"
        for variable, value in real_agents.offline_environment(programs, home, server.url).items():
            monkeypatch.setenv(variable, value)
        (tmp_path / "project").mkdir()
        monkeypatch.chdir(tmp_path / "project")

        def reply(seen):
            # Codex asks for a title in a request that lacks our tools.
            is_work = any(name.endswith("return_result") for name in seen.tools)
            return server.script(seen) if is_work else "A title"

        server.otherwise = reply
        yield server


@pytest.fixture(params=real_agents.NAMES)
def name(request, pytestconfig):
    is_long = request.path.stem in ("test_conforming_answers", "test_conforming_cache")
    if is_long and request.param not in real_agents.FIRST_FOUR and not pytestconfig.option.full:
        pytest.skip("Only with --full.")
    return request.param
