"""The reference MCP servers from npm and PyPI. Nothing of their results is lost."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.dialects import Call
from support.folders import git
from support.host import PNG
from support.installing import install_once

import thinkwell

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

NPM = [f"@modelcontextprotocol/server-{name}@2026.8.31" for name in ("filesystem", "everything")]
PYPI = "mcp-server-git==2026.10.19"
ROWS = "".join(f"Row {number}, é\n" for number in range(20_000))


@pytest.fixture(scope="session")
def folder(downloads, download_environment):
    folder = downloads / "mcp"

    def install():
        for command in (
            ["npm", "install", "--prefix", folder, *NPM],
            [sys.executable, "-m", "pip", "install", "--upgrade", "--target", folder / "git", PYPI],
        ):
            subprocess.run(command, env=download_environment, check=True)

    install_once(folder / "installed.json", json.dumps([*NPM, PYPI, sys.version]), install)
    return folder


@pytest.fixture
def sent(create, server):
    """Has a model call one of a server's tools, and gives the request that follows."""

    def call(tools, name, /, **arguments):
        server.play([Call(name, arguments)])
        create(tools=tools).run("Go.")
        return server.requests[-1]

    return call


def test_filesystem(folder, sent):
    Path("rows.txt").write_text(ROWS, "utf-8")
    Path("dot.png").write_bytes(PNG)
    with thinkwell.mcp_server([folder / "node_modules/.bin/mcp-server-filesystem", "."]) as tools:
        assert sent(tools, "read_text_file", path="rows.txt").results == [ROWS]
        picture = sent(tools, "read_media_file", path="dot.png")
        assert picture.text.count(base64.b64encode(PNG).decode()) == 1
        assert "iVBOR" not in picture.results[0]
        assert sent(tools, "list_directory", path=".").results[0].count("rows.txt") == 1
        assert "ENOENT" in sent(tools, "read_text_file", path="absent.txt").results[0]


def test_git(folder, sent):
    git(".", "init", "shop")
    Path("shop/rows.txt").write_text(ROWS, "utf-8")
    git("shop", "add", ".")
    command, env = [sys.executable, "-S", "-m", "mcp_server_git"], {"PYTHONPATH": f"{folder}/git"}
    with thinkwell.mcp_server(command, env=env) as tools:
        assert "rows.txt" in sent(tools, "git_status", repo_path="shop").results[0]
        [diff] = sent(tools, "git_diff_staged", repo_path="shop").results
        assert diff.count("\n+Row ") == 20_000 and diff.endswith("Row 19999, é")


def test_everything(folder, sent, caplog):
    with thinkwell.mcp_server([folder / "node_modules/.bin/mcp-server-everything"]) as tools:
        assert "'simulate-research-query' is left out" in caplog.text
        echo = sent(tools, "echo", message="é")
        assert echo.results == ["Echo: é"] and echo.text.count("Server Instructions") == 1
        image = sent(tools, "get-tiny-image")
        assert image.text.count("data:image/png;base64,") == 1
        assert all(words in image.results[0] for words in ("you requested", "MCP logo"))
        [weather] = sent(tools, "get-structured-content", location="Chicago").results
        assert json.loads(weather).keys() == {"temperature", "conditions", "humidity"}
        assert sent(tools, "get-resource-links", count=3).results[0].count("demo://") == 3
        for kind in ("Text", "Blob"):
            [said] = sent(tools, "get-resource-reference", resourceType=kind, resourceId=2).results
            assert "Resource 2: This is a" in said
        with pytest.raises(thinkwell.UnsupportedError, match="application/gzip"):
            sent(tools, "gzip-file-as-resource", data="data:text/plain,Hi", outputType="resource")
