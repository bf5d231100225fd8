"""A real Jupyter kernel, and what people see."""

import signal

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient
from support.host import ROOT, eventually, is_running, script

TOUR_SCRIPT = """
if "refund" in self.text:
    think("I should look at the charges.")
    update("tool_call", toolCallId="a", title="charges", rawInput={"order": 1042})
    amounts = json.loads(call("charges", order=1042))
    say("It was charged twice.")
    answer(amounts[1])
else:
    improvise()
"""


def test_the_tour(any_agent, monkeypatch):
    monkeypatch.setenv("AGENT_SCRIPT", TOUR_SCRIPT)
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=60).execute()
    nbformat.write(notebook, "tour.ipynb")
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert all(text in shown for text in ("&lt;ticket&gt;", "Result schema", "> charges", "19.99"))
    assert "3/3 done" in shown and "<table" in shown and "<b>Tool: charges</b>" in shown
    assert "of 3 right" in shown and "Mistakes in kind" in shown


@pytest.fixture
def kernel(any_agent):
    manager, client = start_new_kernel()
    assert execute(client, "import thinkwell; agent = thinkwell.open(share_process=True)") == "ok"
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)
    client.context.destroy()


def execute(client, code):
    return client.execute(code, reply=True, timeout=60, stop_on_error=False)["content"]["status"]


def test_an_interrupt_cancels_the_turn_and_keeps_the_agent(kernel, journal):
    manager, client = kernel
    client.execute(f"agent.think(int).text({script('hang()')!r}).run()", stop_on_error=False)
    eventually(journal.prompts)
    manager.interrupt_kernel()
    assert client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
    eventually(lambda: journal.params("session/cancel"))
    assert execute(client, "assert agent.think(int).run() == 1") == "ok"
    assert len(journal.pids()) == 1


@pytest.mark.parametrize("end", ["restart", "kill"])
def test_the_end_of_a_kernel_is_the_end_of_its_agent(kernel, journal, end):
    manager, _ = kernel
    [pid] = journal.pids()
    manager.restart_kernel() if end == "restart" else manager.signal_kernel(signal.SIGKILL)
    eventually(lambda: not is_running(pid))


def test_show_prints_plain_text_into_a_pipe(agent, capsys):
    source = r"""
        think("Let me "); think("see."); say("Hi\x1b[2J"); say(" there")
        update("plan", entries=[{"content": "Look", "status": "completed"}, {"content": "Say"}])
        update("tool_call", toolCallId="t", title="Read\nit", rawInput={"path": "a"})
        update("tool_call_update", toolCallId="t", content=[{"text": "No"}], status="failed")
        say("Bye"); answer(1)
    """
    assert agent.think(int).text(script(source)).stream().show() == 1
    assert capsys.readouterr().out == (
        'Thinking: Let me see.\nHi there\n[x] Look\n[ ] Say\n> Read it {"path": "a"}\n'
        "! Read it failed: No\nBye\n"
    )


def test_a_plans_text_stays_text_in_html(agent):
    plan = agent.think(int).text("</pre><img src=x>")
    assert "<img" not in plan._repr_html_() and "</pre><img src=x>" in repr(plan)
