"""The MCP server, as code that we did not write and as a stranger on loopback see it."""

import http.client
import json
import sys
import time
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from support.host import ROOT

import thinkwell

PING = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'


@pytest.mark.parametrize("route", ["http", "stdio"])
@pytest.mark.parametrize("mode", ["legacy", "auto", "2026-07-28"])
def test_an_agent_built_on_the_official_packages(route, mode):
    def slow_double(number: int):
        time.sleep(2.2)
        return number * 2

    program = [sys.executable, ROOT / "tests/support/sdk_agent.py", route, mode]
    with thinkwell.open(cmd=program) as agent:
        stream = agent.think(int).tool(slow_double).stream()
        assert stream.result() == 42
        assert [event.text for event in stream][:3] == [
            "no",
            "slow_double return_result give_up",
            "progress",
        ]


@pytest.fixture
def session(open_scripted):
    return open_scripted({"name": "auggie"}).create_session()


@pytest.fixture
def send(session, journal):
    [server] = journal.params("session/new")[0]["mcpServers"]

    def send_one(body=PING, method="POST", path=None, **headers):
        headers = {"Authorization": server["headers"][0]["value"], **headers}
        path = path or urlsplit(server["url"]).path
        with closing(http.client.HTTPConnection(urlsplit(server["url"]).netloc)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")

    return send_one


def test_a_request_needs_the_sessions_token_and_no_foreign_origin(send, session):
    assert send() == (200, {"jsonrpc": "2.0", "id": 1, "result": {}})
    assert send(Authorization="")[0] == send(Authorization="Bearer guess")[0] == 403
    assert send(path="/mcp")[0] == 403
    assert send(Origin="https://example.com")[0] == send(Origin="null")[0] == 403
    session.close()
    assert send()[0] == 403


def test_the_rest_of_the_protocol(send):
    assert send(None, "GET")[0] == 405
    assert send(iter([PING[:9], PING[9:]]))[0] == 200
    assert send(b'{"jsonrpc": "2.0", "method": "notifications/cancelled"}') == (202, None)
    assert send(b'{"id": 1, "method": "prompts/list"}')[1]["error"]["code"] == -32601
    assert send(b'{"id": 1, "method": "tools/call", "params": []}')[1]["error"]["code"] == -32602
    assert send(b"{")[1]["error"]["code"] == -32700
    assert send(b"[]")[1]["error"]["code"] == -32600
