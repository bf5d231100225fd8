"""What a tool gives reaches the model whole, or the turn fails."""

import base64
import io
import json
import subprocess
import sys
from contextlib import contextmanager

import PIL.Image
import pytest
from support.dialects import Call
from support.host import PNG, ROOT, script

import thinkwell

PROGRAM = [sys.executable, str(ROOT / "tests/support/odd_mcp_server.py")]
ENCODED = base64.b64encode(PNG).decode()
IMAGE = {"type": "image", "mimeType": "image/png", "data": ENCODED}
ROWS = {"orders": [{"id": 1}, {"id": 2}]}


@contextmanager
def listening(port=0, status_for_old_sessions=404):
    command = [*PROGRAM, str(port), str(status_for_old_sessions)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def connect(port):
    return thinkwell.mcp_server(url=f"http://127.0.0.1:{port}")


@pytest.fixture
def tools(isolated):
    with thinkwell.mcp_server(PROGRAM) as server:
        yield {tool.name: tool for tool in server}


def text(said):
    return {"type": "text", "text": said}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


def test_a_result_has_all_that_it_holds_once(tools):
    rows = json.dumps(ROWS)
    for content, data, expected in [
        ([text("Found 2 orders.")], ROWS, f"Found 2 orders.\n{rows}"),
        (
            [text("Found 2 orders."), text(json.dumps(ROWS, indent=1))],
            ROWS,
            f"Found 2 orders.\n{rows}",
        ),
        ([text(rows)], ROWS, rows),
        ([], ROWS, rows),
        ([text('{"id": 1}'), text('{"id": 2}')], ROWS, rows),
        ([text("plain")], {"result": "plain"}, "plain"),
        ([text("2")], {"count": 2, "more": None}, '{"count": 2, "more": null}'),
        ([text("2")], {"cents": 2}, '{"cents": 2}'),
        ([text("a"), text("b")], None, "a\nb"),
        ([resource(text="a")], None, "file:///a:\na"),
        ([resource(blob="YQ==", mimeType="text/plain")], None, "file:///a:\na"),
    ]:
        result = {"content": content} | ({"structuredContent": data} if data else {})
        assert tools["give"](result=result) == expected


def test_the_model_sees_an_mcp_tools_image_once(tools, create, api, server):
    results = [
        {"content": [text("Here."), IMAGE], "structuredContent": {"shots": [IMAGE]}},
        {"content": [resource(blob=ENCODED, mimeType="application/octet-stream")]},
        {"content": [text("It failed."), IMAGE], "isError": True},
    ]
    server.play([Call("give", {"result": result}) for result in results])
    response = create(api, tools=[tools["give"]]).run("Look.")
    shown = [item for item in response.output if item.type == "message" and item.role == "user"]
    assert [item.content[1].image_url for item in shown] == [f"data:image/png;base64,{ENCODED}"] * 3
    assert ENCODED not in "".join(server.requests[-1].results)
    assert server.requests[-1].text.count(ENCODED) == 4 + 3  # In the arguments, and as images.
    assert ENCODED in tools["give"](result=results[0])


def test_what_no_model_can_take_fails_the_turn(tools, create, server):
    sound = {"type": "audio", "mimeType": "audio/wav", "data": "YQ=="}
    server.play([Call("give", {"result": {"content": [sound]}})])
    with pytest.raises(thinkwell.UnsupportedError, match="audio/wav"):
        create(tools=[tools["give"]]).run("Listen.")


@pytest.mark.parametrize("shot", [PNG, PIL.Image.open(io.BytesIO(PNG)), ["A cat.", PNG]])
def test_a_function_can_return_an_image(create, api, server, agent, shot):
    server.play([Call("shoot", {})], [Call("return_result", {"result": 1})])
    assert create(api).think(int).tool("shoot", "", lambda: shot).run() == 1
    assert "iVBOR" in server.requests[-1].text and "iVBOR" not in server.requests[-1].results[0]
    source = "answer([part['type'] for part in mcp('tools/call', {'name': 'shoot'})['content']])"
    plan = agent.think(list[str]).text(script(source)).tool("shoot", "", lambda: shot)
    assert plan.run() == ["text", "image"]


def test_results_that_overfill_an_agents_window_fail_the_turn(agent):
    def asking(between):
        tell = "update('usage_update', used=9, size=1000); ask('think', 'Wait until that is read')"
        source = f"{tell}; call('rows'); {tell * between or 'pass'}; call('rows'); answer(1)"
        return agent.think(int).text(script(source)).tool("rows", "", lambda: "word " * 600)

    assert asking(between=True).run() == 1
    with pytest.raises(thinkwell.UnsupportedError, match="about 1,200 tokens"):
        asking(between=False).run()


def test_a_servers_instructions_go_with_its_tools(tools, create, server, agent):
    lent, model = [tools["give"], tools["words"]], create()
    server.otherwise = '{"result": 1}'
    model.think(int).tools(lent).run()
    model.run_direct("Hi", tools=lent)
    create(tools=lent).run("Hi")
    texts = [*(seen.text for seen in server.requests), agent.think(int).tools(lent).render()]
    assert [each.count("Amounts are in cents.") for each in texts] == [1, 1, 1, 1]


def test_odd_schemas_spoil_no_other_tool(isolated, agent, caplog):
    with thinkwell.mcp_server(PROGRAM) as server:
        tools = {tool.name: tool for tool in server}
        assert list(tools) == ["give", "untyped", "letters", "words", "misbehave"]
        assert "'research' is left out" in caplog.text and "'broken' is left out" in caplog.text
        sentence = "The quick brown fox jumps over the lazy dog at noon!"
        calls = [("untyped", "a"), ("letters", "é"), ("letters", "1"), ("words", sentence)]
        source = f"answer([call(name, text=text) for name, text in {calls}])"
        told = agent.think(list[str]).text(script(source)).tools(server).run()
    assert all(a in b for a, b in zip(["a", "é", "only letters", sentence], told, strict=True))


def test_a_server_that_crashes_ends_the_turn(tools, agent):
    source = "call('misbehave', text='os._exit(3)'); answer(0)"
    with pytest.raises(thinkwell.ThinkwellError, match="status 3"):
        agent.think(int).text(script(source)).tool(tools["misbehave"]).run()


@pytest.mark.parametrize("status", [400, 404])
def test_a_server_that_restarts_gets_a_new_session(status):
    with listening() as port:
        server = connect(port)
    with server:
        for _ in range(2):
            with listening(port, status):
                assert next(iter(server))(result={"content": [text("Hi")]}) == "Hi"


def test_a_call_that_ran_and_failed_with_400_is_not_sent_again(tmp_path):
    source = f"open({str(tmp_path / 'paid')!r}, 'a').write('x'); raise ValueError('No receipt')"
    with listening() as port, connect(port) as server:
        with pytest.raises(thinkwell.ThinkwellError, match="No receipt"):
            list(server)[-1](text=source)
    assert (tmp_path / "paid").read_text() == "x"


def test_half_of_an_emoji_does_not_lose_the_reply(tools):
    assert tools["misbehave"](text="arguments['text'] = chr(0xD83D)") == '{"text": "\ufffd"}'


def test_a_dict_that_answers_any_attribute_is_no_image(agent):
    class Record(dict):
        __getattr__ = dict.get

    plan = agent.think(str).text(script("answer(call('owed'))"))
    assert plan.tool("owed", "", lambda: Record(n=120)).run() == '{"n": 120}'


def test_a_long_result_arrives_over_http():
    with listening() as port, connect(port) as server:
        assert len(next(iter(server))(result={"content": [text("x" * 3_000_000)]})) == 3_000_000


def test_a_line_that_never_ends_is_refused(tools):
    flood = "while True: write(b'x' * 2**20)"
    with listening() as port, connect(port) as server:
        for tool in (tools["misbehave"], list(server)[-1]):
            with pytest.raises(thinkwell.ThinkwellError, match="more than 128 MiB"):
                tool(text=flood)


def test_only_the_end_of_stderr_is_kept(tools, temporary):
    tools["misbehave"](text="for _ in range(200): os.write(2, b'x' * 2**20)")
    with pytest.raises(thinkwell.ThinkwellError, match="Farewell") as raised:
        tools["misbehave"](text="os.write(2, b'Farewell'); os._exit(1)")
    assert len(str(raised.value)) < 3000


def test_a_call_that_never_returns_times_out(tools, monkeypatch):
    monkeypatch.setattr("thinkwell._mcp.connection.IDLE_SECONDS", 0.2)
    with pytest.raises(thinkwell.AgentTimeoutError, match="timeout="):
        tools["misbehave"](text="os.read(0, 1)")
