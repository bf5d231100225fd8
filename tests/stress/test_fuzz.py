"""Seeded mutations of valid input, for each parser that is written here."""

import dataclasses
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from support.dialects import Call, Say, Think
from support.host import ROOT, script
from support.model_server import server_sent

import thinkwell
from thinkwell import testing

pytestmark = pytest.mark.timeout(1800)

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    float("nan"),
    float("inf"),
    "",
    "x",
    "\ud800",
    [],
    [[]],
    [None],
    {},
    {"type": []},
]
ODD_BYTES = [
    b"\r",
    b"\n",
    b"\0",
    b"\xff",
    b'"',
    b"'",
    b"\\",
    b":",
    b"[",
    b"{",
    b" ",
    b"\t",
    b"#",
    b"-",
    b"|",
    b"9" * 5000,
]


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level("ERROR", "thinkwell")


def mutated(chance, value):
    """A copy of a JSON value, with one part replaced or removed."""
    if not (value and isinstance(value, dict | list)) or chance.random() < 0.1:
        return chance.choice(ODD_VALUES)
    copy, key = (
        value.copy(),
        chance.choice(list(value) if isinstance(value, dict) else range(len(value))),
    )
    if chance.random() < 0.15:
        del copy[key]
    else:
        copy[key] = mutated(chance, copy[key])
    return copy


def scrambled(chance, data):
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, len(data))
        data = (
            data[:at]
            + chance.choice([*ODD_BYTES, b"", data[at // 2 : at]])
            + data[at + chance.randint(0, 5) :]
        )
    return data


UPDATES = [
    {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Hi"}},
    {
        "sessionUpdate": "plan",
        "entries": [{"content": "a", "status": "pending", "priority": "low"}],
    },
    {
        "sessionUpdate": "tool_call",
        "toolCallId": "a",
        "title": "t",
        "kind": "read",
        "status": "pending",
        "rawInput": {"a": 1},
    },
    {
        "sessionUpdate": "tool_call_update",
        "toolCallId": "a",
        "status": "failed",
        "content": [{"type": "content", "content": {"type": "text", "text": "x"}}],
    },
    {"sessionUpdate": "usage_update", "cost": {"amount": 0.5, "currency": "USD"}},
    {
        "sessionUpdate": "config_option_update",
        "configOptions": [
            {"id": "m", "category": "model", "currentValue": "a", "options": [{"value": "a"}]}
        ],
    },
]
ASKING = {
    "toolCall": {"toolCallId": "a", "kind": "read", "title": "t"},
    "options": [{"kind": "allow_once", "optionId": "y"}],
}


def test_json_rpc(agent, scale, seed, tmp_path, capsys):
    chance = random.Random(seed)

    def line():
        params = {"sessionId": "ID", "update": chance.choice(UPDATES)}
        message = {"jsonrpc": "2.0", "method": "session/update", "params": params}
        if chance.random() < 0.2:
            message = {
                "id": "r",
                "method": "session/request_permission",
                "params": {"sessionId": "ID", **ASKING},
            }
        data = json.dumps(mutated(chance, message) if chance.random() < 0.8 else message).encode()
        return scrambled(chance, data) if chance.random() < 0.2 else data

    usage = {"inputTokens": 1, "outputTokens": 1, "cachedReadTokens": 1, "totalTokens": 3}
    for _ in range(scale(60, 3000)):
        (tmp_path / "lines").write_bytes(b"\n".join(line() for _ in range(50)) + b"\n")
        ending = json.dumps(mutated(chance, {"stopReason": "end_turn", "usage": usage}))
        source = f"""
            write(open('lines', 'rb').read().replace(b'ID', self.id.encode()))
            answer(1); respond(result=json.loads({ending!r}))
        """
        try:
            assert agent.think(int).text(script(source)).stream(timeout=30).show() == 1
        except thinkwell.AgentError as error:
            assert "cannot be read" in str(error)
        assert_is_sound(agent.usage)
        capsys.readouterr()


def assert_is_sound(usage):
    figures = [figure for figure in dataclasses.astuple(usage) if figure is not None]
    assert all(type(figure) in (int, float) and 0 <= figure < 1e18 for figure in figures)


def test_mcp_requests(agent, journal, scale, seed):
    chance = random.Random(seed)
    messages = [
        {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}},
        {"id": 1, "method": "tools/list"},
        {
            "id": 1,
            "method": "tools/call",
            "params": {
                "name": "call_tool",
                "arguments": {"name": "echo", "arguments": {"text": "x"}},
                "_meta": {"progressToken": 1},
            },
        },
    ]
    stream = agent.think(int).text(script("hang()")).tool("echo", "", lambda text: text).stream()
    [server] = journal.params("session/new")[0]["mcpServers"]
    address = urlsplit(server["url"])
    head = f"POST {address.path} HTTP/1.1\r\n".encode()

    def exchange(request):
        with socket.create_connection((address.hostname, address.port), 30) as peer:
            with suppress(OSError):
                peer.sendall(request)
                peer.shutdown(socket.SHUT_WR)
            with suppress(ConnectionError):
                return peer.recv(99)
        return b"HTTP/1.1 400"  # It hung up on what it had not read.

    with ThreadPoolExecutor() as pool, stream:
        reader = pool.submit(list, stream)
        for _ in range(scale(500, 30_000)):
            body = json.dumps(mutated(chance, chance.choice(messages))).encode()
            request = head + chance.choice(
                [
                    b"Content-Length: %d\r\n\r\n%b" % (len(body), body),
                    b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body),
                ]
            )
            request = scrambled(chance, request) if chance.random() < 0.5 else request
            assert exchange(request).startswith((b"HTTP/1.1 2", b"HTTP/1.1 4")), request
        assert not reader.done()


def test_replies_and_server_sent_events(create, api, server, scale, seed):
    chance, agent = (
        random.Random(seed),
        create(api, tools=[{"name": "f", "description": "", "handler": lambda x: x}]),
    )
    parts = [Think("Hm."), Say("Hello."), Call("f", {"x": 1})]

    def reply(seen):
        if not seen.streams:
            return iter([json.dumps(mutated(chance, seen.dialect.whole(parts))).encode()])
        events = list(seen.dialect.events(parts))
        at = chance.randrange(len(events))
        events[at] = events[at][0], json.dumps(mutated(chance, events[at][1]))
        wire = b"".join(server_sent(*event) for event in events)
        return iter([scrambled(chance, wire) if chance.random() < 0.3 else wire])

    for _ in range(scale(120, 4000)):
        server.replies[:], server.requests[:] = [reply], []
        try:
            response = (
                agent.run("Hi") if chance.random() < 0.4 else list(agent.stream("Hi"))[-1].response
            )
        except thinkwell.AgentError as error:
            assert "The request failed" not in str(error)  # That one is for our own faults.
        else:
            assert isinstance(response.output_text, str)
        assert_is_sound(agent.usage)
        assert agent.run("Still there?").output_text == "Done."
        agent.context.clear()


def test_front_matter(scale, seed, tmp_path):
    chance = random.Random(seed)
    samples = [
        (ROOT / "thinkwell" / "docs" / "SKILL.md").read_bytes()[:260],
        b"---\nname: &a !!str 'it''s'\nx: [a, {b: \"]\"}]\n"
        b'description: "a\\\n \\u00e9\\U0001F600"\n---\nBody',
        b"---\n  name: a # b\n  description: |2+\n     c\n\n    d\n...\n",
    ]
    with testing.fake(), thinkwell.open("claude") as agent:
        for _ in range(scale(2000, 100_000)):
            (tmp_path / "SKILL.md").write_bytes(scrambled(chance, chance.choice(samples)))
            with suppress(thinkwell.SkillError):
                assert "<skill" in agent.think(int).skill(tmp_path).render().encode().decode()


# What the fuzzers have found.


def test_odd_figures_do_not_spoil_the_totals(agent):
    usage = "{'inputTokens': 10**400, 'outputTokens': 2, 'cachedReadTokens': True}"
    cost = "update('usage_update', cost={'amount': float('inf'), 'currency': 'USD'})"
    agent.think(int).text(script(f"{cost}; say('1'); end(usage={usage})")).run()
    assert agent.usage == thinkwell.Usage(output_tokens=2, total_tokens=2)


def test_a_nan_from_the_model_does_not_spoil_the_history(create, server):
    agent = create("anthropic")
    server.play([Call("f", {"x": float("nan")})])
    assert agent.run("Hi").output_text == "Done." and '{"x": null}' in server.requests[1].text


def test_a_garbled_update_is_skipped_even_if_it_holds_an_id(agent):
    garbled = b'{"jsonrpc": "2.0", "method": "session/update", "params": {"id" 1}}\n'
    assert agent.think(int).text(script(f"write({garbled}); answer(1)")).run() == 1


def test_an_events_fields_are_text_whatever_was_sent(agent):
    source = "update('plan', entries=[{'content': 1, 'status': []}]); answer(1)"
    [event] = agent.think(int).text(script(source)).stream()
    assert (event.entries[0].content, event.entries[0].status) == ("1", "[]")
