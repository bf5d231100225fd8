"""Connections, retries, proxies, TLS, and replies that go wrong."""

import base64
import email.utils
import random
import select
import socket
import socketserver
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from support.dialects import Call, Say, Think
from support.host import eventually, library_threads
from support.model_server import KEY, ModelServer, Status, server_sent

import thinkwell
from thinkwell import AgentError

AT_ONCE = {"Retry-After": "0"}


def test_a_connection_is_kept_and_a_stale_one_is_replaced(create, api, server):
    agent = create(api)
    agent.run_direct("One")
    agent.stream_direct("Two").result()
    agent.run_direct("Three")
    server.hang_up()
    server.play(Status(500, headers=AT_ONCE), Status(500, headers=AT_ONCE))
    assert agent.run_direct("Four").output_text == "Done."
    assert len({seen.port for seen in server.requests[:3]}) == 1
    agent.close()
    eventually(lambda: not server.connections)


@pytest.mark.parametrize(
    ("api", "refusal"),
    [
        ("openai", Status(401, {"error": {"message": f"Wrong key {KEY}"}})),
        ("google", Status(400, [{"error": {"message": "API key not valid."}}])),
    ],
)
def test_a_refused_key_is_not_retried_or_shown(create, server, caplog, api, refusal):
    caplog.set_level("DEBUG", "thinkwell")
    server.play(refusal)
    options = {"name": "n", "url": "https://mcp.invalid", "authorization": "sk-other"}
    agent = create(
        api,
        native_tools=[{"capability": "remote_mcp", "options": options}],
        data_handling={"allow_provider_tools": True, "allow_third_party_tools": True},
    )
    with pytest.raises(thinkwell.AuthenticationError, match="_API_KEY") as raised:
        agent.run_direct("Hi")
    assert len(server.requests) == 1 and "mcp.invalid" in caplog.text
    assert "sk-" not in str(raised.value) + caplog.text + repr(agent)


@pytest.mark.parametrize("code", [408, 409, 500, 529])
def test_a_passing_failure_gets_three_attempts(create, server, code):
    agent = create()
    server.play(*[Status(code, headers=AT_ONCE)] * 5)
    with pytest.raises(AgentError, match=f"answered {code}: Scripted failure"):
        agent.run_direct("Hi")
    assert agent.run_direct("Hi").output_text == "Done." and len(server.requests) == 6


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Status(400), "Change the request"),
        (Status(404), "Check the model"),
        (Status(429, {"error": {"code": "insufficient_quota"}}), "your account"),
        (Status(500, headers={"x-should-retry": "false"}), "answered 500"),
        (Status(429, headers={"Retry-After": "3600"}), "a wait of 3600 s"),
        (Status(429, headers={"Retry-After": "60"}), "a wait of 60 s"),
        (Status(200, "<html>"), "malformed: <html>"),
        (Status(200, {"error": {"message": "Upstream is down"}}), "Upstream is down"),
        (Status(200, headers={"Content-Length": 2**40}), "more than 128 MiB"),
    ],
)
def test_a_failure_that_waiting_would_not_cure(create, server, reply, message):
    server.play(reply)
    with pytest.raises(AgentError, match=message):
        create().run_direct("Hi", timeout=30)
    assert len(server.requests) == 1


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_a_rate_limit_holds_back_every_thread(create, server, caplog, form):
    caplog.set_level("INFO", "thinkwell")
    agent, until = create(), int(time.time()) + 3
    headers = {
        "seconds": {"Retry-After": until - time.time()},
        "milliseconds": {"retry-after-ms": (until - time.time()) * 1000, "Retry-After": 0},
        "date": {"Retry-After": email.utils.formatdate(until, usegmt=True)},
    }
    server.play(Status(429, headers=headers[form]))
    server.otherwise = lambda seen: str(time.time() >= until - 0.01)
    first = agent.stream_direct("One")
    eventually(lambda: "Trying again" in caplog.text)
    with pytest.raises(AgentError, match="answered 429"):
        agent.run_direct("Hurry", timeout=0.2)
    assert agent.run_direct("Two").output_text == first.result().output_text == "True"


def test_a_server_that_is_down(create):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(AgentError, match=r"cannot be reached.*\n.*is running"):
            create(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}").run_direct("Hi")


def test_a_whole_reply_that_is_cut_is_asked_for_again(create, server):
    server.play(iter([b'{"id": ', None]))
    assert create().run_direct("Hi").output_text == "Done."


@pytest.mark.parametrize("ending", [[None], [], [b'data: {"ty']], ids=["reset", "eof", "half"])
def test_a_cut_stream_is_an_error(create, api, server, ending):
    def cut(seen):
        pieces = seen.wire([Say("Hello there")])
        first = next(index for index, piece in enumerate(pieces) if b"Hello" in piece)
        return iter([*pieces[: first + 1], *ending])

    server.play(cut)
    deltas = []
    with pytest.raises(AgentError, match=r"broke off|cut or malformed"):
        for event in create(api).stream_direct("Hi"):
            deltas.append(getattr(event, "delta", ""))
    assert "".join(deltas) == "Hello" and len(server.requests) == 1


def test_a_stream_is_over_at_its_last_event(create, api, server):
    server.play(lambda seen: iter([*seen.wire([Say("Whole.")]), None]))
    agent = create(api)
    assert agent.stream_direct("Hi").result().output_text == "Whole."
    assert agent.run_direct("Hi").output_text == "Done."


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {"choices": [{"message": {"content": "Hal"}, "finish_reason": "abort"}]}),
        ("google-budget", {"candidates": [{"finishReason": "abort"}]}),
        ("google", {"status": "failed", "errors": [{"message": "Safety service: abort"}]}),
    ],
)
def test_an_aborted_reply_is_an_error(create, server, api, body):
    server.play(Status(200, body))
    with pytest.raises(AgentError, match="abort"):
        create(api).run_direct("Hi")


def test_an_error_in_mid_stream(create, api, server):
    error = {"type": "error", "event_type": "error", "error": {"message": "Overloaded"}}
    server.play(lambda seen: iter([seen.wire([Say("Hi")])[0], server_sent("error", error)]))
    with pytest.raises(AgentError, match="failed in mid-reply: Overloaded"):
        create(api).stream_direct("Hi").result()


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_events_split_at_any_byte(create, api, server, newline):
    parts = [Think("é…"), Say("😀 a\u2028b"), Call("f", {"x": "ü"})]
    chance = random.Random(1)

    def split(seen):
        wire = b"\xef\xbb\xbf" + b": ping\n\n".join(seen.wire(parts)).replace(b"\n", newline)
        step = next(steps)
        return (wire[start : start + step] for start in range(0, len(wire), step))

    steps, agent = iter([1, 2, 3, chance.randint(4, 99)]), create(api)
    server.play(*[split] * 4)
    for _ in range(4):
        thought, said, call = agent.stream_direct("Hi").result().output
        assert (thought.text, said.text, call.arguments) == ("é…", "😀 a\u2028b", {"x": "ü"})


def test_close_ends_requests_in_flight(create, server):
    agent, release = create(), threading.Event()
    server.play(Status(500, headers={"Retry-After": 100}))
    server.otherwise = lambda seen: release.wait() and "Late."
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(agent.run_direct, "Hi") for _ in range(3)]
        eventually(lambda: len(server.requests) == 3)
        agent.close()
        assert all(isinstance(call.exception(), thinkwell.CancelledError) for call in calls)
    assert not library_threads()
    release.set()


def test_a_key_follows_a_redirect_only_on_its_own_host(create, server):
    with ModelServer() as other:
        server.play(Status(307, headers={"Location": "/v2/responses"}))
        server.play("Moved.", Status(307, headers={"Location": f"{other.url}/v1/responses"}))
        agent = create()
        assert agent.run_direct("Hi").output_text == "Moved."
        with pytest.raises(AgentError, match="key was not sent"):
            agent.run_direct("Hi")
        assert server.requests[1].path == "/v2/responses" and not other.requests


@pytest.fixture
def secure(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with ModelServer(context) as running:
        yield running


def test_tls_is_verified(create, secure, monkeypatch):
    with pytest.raises(AgentError, match="SSL_CERT_FILE"):
        create(base_url=secure.url).run_direct("Hi")
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    agent = create(base_url=secure.url)
    assert agent.stream_direct("Hi").result().output_text == "Done."
    secure.hang_up()
    assert agent.run_direct("Hi").output_text == "Done."


def test_plain_http_goes_through_the_proxy_unless_it_is_exempt(create, server, monkeypatch):
    with ModelServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:p%40ss@"))
        create().run_direct("Hi")
        monkeypatch.setenv("no_proxy", "example.invalid,127.0.0.1")
        create().run_direct("Hi")
        [seen] = proxy.requests
    assert seen.path == f"{server.url}/v1/responses" and len(server.requests) == 1
    assert base64.b64decode(seen.headers["Proxy-Authorization"].split()[1]) == b"me:p@ss"


def test_https_is_tunnelled_through_the_proxy(create, secure, monkeypatch):
    heads = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(self.request.recv(4096))
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(secure.server_address) as far:
                peers = {self.request: far, far: self.request}
                while data := (ready := select.select(peers, [], [])[0][0]).recv(65_536):
                    peers[ready].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("https_proxy", "{}:{}".format(*proxy.server_address))
        monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
        assert create(base_url=secure.url).run_direct("Hi").output_text == "Done."
    assert heads[0].startswith(b"CONNECT 127.0.0.1:") and KEY.encode() not in heads[0]
