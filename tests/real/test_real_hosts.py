"""Real web servers, a task queue and a frozen build, each around the scripted agent."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import pytest
from support.folders import write_files
from support.host import ROOT, agent_command, descendants, eventually, is_running, run_python

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

# It uses its agents as it loads, which under --preload or Celery is before the fork.
WORK = """
import os, thinkwell

kept = dict(cache="answers.db", cache_mode="resume", log="runs.jsonl")
agent = thinkwell.open(cmd={command}, share_process=True, **kept)
model = thinkwell.Agent.create("openai-compatible:m", base_url={url!r})

def ask(source, tool=lambda: model.think(int).run(), **options):
    plan = agent.think(int).text(f"<script>{{source}}</script>").tool("three", "", tool)
    return plan.run(**{{"timeout": 60, "tool_errors": "raise", **options}})

def triple(number):
    return ask(f"answer({{number}} * int(call('three')))")

triple(-os.getpid())
"""
SITE = """
from work import ask, thinkwell, triple

def app(environ, respond):
    path = environ["PATH_INFO"][1:]
    try:
        reply = ask("hang()", timeout=0.5) if path == "hang" else triple(int(path))
    except thinkwell.AgentTimeoutError:
        reply = "in time"
    respond("200 OK", [])
    return [str(reply).encode()]
"""
TASKS = """
import time, celery, work
from celery.exceptions import SoftTimeLimitExceeded

app = celery.Celery(broker="filesystem://", backend="file://results")
folders = {"data_folder_in": "queue", "data_folder_out": "queue", "polling_interval": 0.05}
app.conf.update(broker_transport_options=folders, worker_prefetch_multiplier=0)
triple = app.task(name="triple")(work.triple)

@app.task(name="slow", soft_time_limit=1)
def slow(place):
    try:
        if place == "batch":
            work.agent.map(time.sleep, [60], errors="keep")
        work.ask("hang()" if place == "agent" else "call('three')", lambda: time.sleep(60))
    except SoftTimeLimitExceeded:
        return "in time"

if __name__ == "__main__":
    sent = [slow.delay(place) for place in ("agent", "tool", "batch")]
    sent += [triple.delay(number) for number in range(12)]
    print([each.get(timeout=100, interval=0.05) for each in sent])
"""


@pytest.fixture(autouse=True)
def work(journal, server):
    server.otherwise = "3"
    Path("work.py").write_text(WORK.format(command=agent_command(), url=server.url))


@contextmanager
def serving(*arguments, ending=signal.SIGTERM, **options):
    """Run a server. However it is ended, it must have had no fault and must leave no process."""
    with open("server.log", "w") as log:
        command = [sys.executable, "-W", "ignore", "-m", *arguments]
        master = subprocess.Popen(
            command, stdout=log, stderr=log, start_new_session=True, **options
        )
    with master:
        try:
            yield
        finally:
            family = descendants(master.pid)
            (os.killpg if ending == signal.SIGKILL else os.kill)(master.pid, ending)
            print(Path("server.log").read_text())
    eventually(lambda: not any(map(is_running, family)))
    assert "Traceback" not in Path("server.log").read_text()


@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["plain", "preload"])
@pytest.mark.parametrize("kind", ["sync", "gthread", "gevent", "gevent, patched first"])
def test_gunicorn(journal, kind, preload):
    def get(path):
        with urlopen(f"{root}/{path}", timeout=60) as page:
            return page.read().decode()

    kind, _, patches_first = kind.partition(", ")
    patch = "from gevent import monkey; monkey.patch_all()" if patches_first else ""
    Path("site_app.py").write_text(patch + SITE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        root = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = ["--workers=2", f"--worker-class={kind}", f"--bind=fd://{listener.fileno()}"]
        options += ["--threads=4"] if kind == "gthread" else []
        with serving("gunicorn", *options, *preload, "site_app:app", pass_fds=[listener.fileno()]):
            with ThreadPoolExecutor(8) as pool:
                replies = list(pool.map(get, ["hang", *range(40)]))
    assert replies == ["in time", *(str(3 * number) for number in range(40))]
    assert len(Path("runs.jsonl").read_text().splitlines()) == 41 + (1 if preload else 2)
    assert not any(map(is_running, journal.pids()))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_celery_prefork_worker(journal, ending):
    os.mkdir("queue"), os.mkdir("results")
    Path("tasks.py").write_text(TASKS)
    options = ["--pool=prefork", "--concurrency=2", "--max-tasks-per-child=5"]
    with serving("celery", "--app=tasks", "worker", *options, ending=ending):
        ran = run_python("tasks.py")
    assert ran.stdout == f"{['in time'] * 3 + [3 * number for number in range(12)]}\n", ran.stderr
    eventually(lambda: not any(map(is_running, journal.pids())))


FROZEN = """
import thinkwell, work

confined = {{"permissions": "all", "writable": [], "env": {{"AGENT_JOURNAL": None}}}}
relayed = thinkwell.open(cmd={command}, **confined)
plan = relayed.think(str).edit("shop").text("<script>answer(shell('echo b > a.txt'))</script>")
print(work.triple(2), *plan.run().files)
"""


def test_a_pyinstaller_build(journal):
    Path("job.py").write_text(FROZEN.format(command=agent_command(http="refused")))
    write_files("shop", {"a.txt": "a\n"})
    # PyInstaller cannot follow an editable install. What it leaves out only saves time.
    unused = "IPython genai_prices huggingface_hub mcp mistralrs opentelemetry pydantic requests"
    options = ["--paths", ROOT, *(f"--exclude-module={name}" for name in unused.split())]
    built = run_python("-m", "PyInstaller", "--onefile", *options, "job.py")
    assert built.returncode == 0, built.stderr
    ran = subprocess.run(["dist/job"], capture_output=True, text=True)
    assert ran.stdout == "6 a.txt\n", ran.stderr
    assert not any("_MEI" in each.get("LD_LIBRARY_PATH", "") for each in journal.values("started"))
