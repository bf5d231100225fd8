"""Installs Ollama and llama.cpp's server from conda-forge, and runs them on loopback."""

import os
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from .host import eventually
from .installing import install_once

# Each has an environment of its own, since Ollama crashes beside llama.cpp's libraries.
PACKAGES = {"ollama": "ollama=0.24.0=cpu*", "llama-server": "llama.cpp=9222=cpu*"}
MODEL = "smol"
#: SmolLM2 has no template for tools, so these two give it one.
MODELFILE = '''FROM ./weights
PARAMETER temperature 0
PARAMETER num_thread 1
PARAMETER stop <|im_end|>
TEMPLATE """<|im_start|>system
{{ .System }}{{ range .Tools }}
A tool: {{ .Function.Name }}{{ end }}<|im_end|>
{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
'''
JINJA = """{% if tools %}<|im_start|>system
{% for tool in tools %}A tool: {{ tool.function | tojson }}
{% endfor %}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def install(program, folder, env):
    """Return the path of the program."""
    prefix, package = folder / program, PACKAGES[program]

    def from_conda_forge():
        create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", prefix, package], env=env, check=True)

    install_once(folder / f"{program}.installed", package, from_conda_forge)
    return prefix / "bin" / program


@contextmanager
def ollama(program, weights, home):
    """Yield its address, and the GGUF file into which it has converted the weights."""
    address = f"127.0.0.1:{_free_port()}"
    env = {"HOME": str(home), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    folder = home / "weights"
    folder.mkdir()
    for file in weights.iterdir():  # It refuses the symbolic links of Hugging Face's cache.
        (folder / file.name).write_bytes(file.read_bytes())
    (home / "Modelfile").write_text(MODELFILE)
    with _running([program, "serve"], env, f"http://{address}", home / "ollama.log"):
        subprocess.run([program, "create", MODEL], cwd=home, env=env, check=True)
        blobs = (home / ".ollama" / "models" / "blobs").iterdir()
        yield f"http://{address}", next(filter(_is_gguf, blobs))


@contextmanager
def llama_server(program, gguf, home):
    port = _free_port()
    command = [program, "--model", gguf, "--port", str(port), "--threads", "1", "--offline"]
    command += ["--parallel", "1", "--chat-template", JINJA]
    env = {"HOME": str(home), "OMP_NUM_THREADS": "1"}
    url = f"http://127.0.0.1:{port}"
    with _running(command, env, f"{url}/health", home / "llama.log"):
        yield f"{url}/v1"


@contextmanager
def _running(command, env, health, log):
    def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(OSError):
            direct.open(health, timeout=5).close()
            return True
        return False

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        eventually(is_up, 60)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_gguf(path):
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
