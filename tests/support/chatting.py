"""Runs `examples/chat.py` under gunicorn."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlencode
from urllib.request import urlopen

from .host import ROOT, eventually, processes


@contextmanager
def chat_on_two_workers():
    """Gives a function that asks a question, each time of the other worker, and gives the reply."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--workers", "2", "--bind", f"fd://{listener.fileno()}", "--log-level", "error"]
        command = [sys.executable, "-m", "gunicorn", *options, "--pythonpath", ROOT / "examples"]
        master = subprocess.Popen([*command, "chat:app"], pass_fds=[listener.fileno()])
        root = f"http://127.0.0.1:{listener.getsockname()[1]}"

    def both_workers():
        workers = [pid for pid, parent in processes().items() if parent == master.pid]
        return len(workers) == 2 and workers

    def ask(question):
        workers.reverse()
        time.sleep(1)  # A worker ends its agent's session after it has replied.
        os.kill(workers[0], signal.SIGSTOP)
        try:
            with urlopen(address, urlencode({"question": question}).encode(), 100) as page:
                return re.findall("</b><p>(.*?)<p>", page.read().decode())[-1]
        finally:
            os.kill(workers[0], signal.SIGCONT)

    with master:
        try:
            workers = eventually(both_workers, 30)
            with urlopen(root, timeout=30) as first_page:
                address = first_page.url
            yield ask
        finally:
            master.terminate()
