import pytest
from support import real_agents
from support.model_server import ModelServer


@pytest.fixture(scope="session")
def programs(downloads, download_environment):
    return real_agents.install(downloads / "agents", download_environment)


@pytest.fixture
def model(isolated, programs, tmp_path, monkeypatch):
    """The model server that every real agent talks to. Set its `script`."""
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
def name(request):
    return request.param
