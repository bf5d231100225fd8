"""An ACP agent that does as its prompt says. It shares no code with the library.

A prompt holding `<script>...</script>` runs that Python with the methods of `Session` as its
functions. Any other prompt runs $AGENT_SCRIPT. Options come as JSON in the first argument, and
every message received is appended to the file $AGENT_JOURNAL.

These options play habits that real agents have with the client's MCP server:

- `http`, `stdio`: a server of that kind is "ignored", "refused" or "fails_prompts". `no_mcp`
  ignores both, and `fails_on_headers` fails the prompts of a session whose server has any.
- `keeps_server`: every session of the process uses the "first" or the "last" one's server.
- `lists_after` that many seconds, or `lists_at_prompt`, rather than during `session/new`.
- `caches_tools`: a file in which lists of tools are kept, by the server's address.

With `keeps_sessions_in`, a folder, it can resume and load sessions. It reads each from there only
once. `loads_anything` makes an empty session of one that it does not find.
"""

import functools
import itertools
import json
import os
import queue
import re
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

OPTIONS = json.loads(sys.argv[1]) if __name__ == "__main__" and len(sys.argv) > 1 else {}
MODES = OPTIONS.get("modes", ["auto", "default", "approve", "read-only", "workspace-write"])
if "THINKWELL_CODEX_SETTINGS" in os.environ:
    MODES.append("permission-profile:thinkwell")
JOURNAL = os.environ.get("AGENT_JOURNAL")
output_lock = threading.Lock()
ids = itertools.count(1)
sessions = {}
histories = {}
servers = []
replies = {}


def append(path, entry):
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    if os.name == "nt":  # There an append is a seek and a write, and another can come between.
        import msvcrt

        os.lseek(descriptor, 2**40, os.SEEK_SET)
        while True:
            try:
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)  # Closing the file releases it.
                break
            except PermissionError:
                time.sleep(0.001)
    os.write(descriptor, json.dumps(entry).encode() + b"\n")
    os.close(descriptor)


def note(**entry):
    if JOURNAL and os.access(os.path.dirname(JOURNAL), os.W_OK):
        with suppress(PermissionError):  # A sandbox may keep it from its journal.
            append(JOURNAL, {"pid": os.getpid(), **entry})


def wait_for(key, count=1):
    """Wait until the journal has so many entries with this key, from any agent or from the test."""
    while True:
        with open(JOURNAL) as file:
            if sum(key in json.loads(line) for line in file.read().split("\n")[:-1]) >= count:
                return
        time.sleep(0.01)


def meet(count):
    """Wait until so many scripts, in all, have come this far."""
    note(met=True)
    wait_for("met", count)


def write(data):
    with output_lock:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def encode(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def send(**message):
    write(encode(**message))


class HttpServer:
    """The client's MCP server. Importing `http.client` would double the time that a start takes."""

    def __init__(self, entry):
        self.address = entry["url"]
        self.host, self.port, path = re.match(r"http://(.+):(\d+)(.*)", self.address).groups()
        self.head = f"POST {path} HTTP/1.1\r\nHost: {self.host}:{self.port}\r\n"
        self.head += "".join(f"{each['name']}: {each['value']}\r\n" for each in entry["headers"])
        self.idle = []

    def post(self, method, params):
        if not (connection := self.idle and self.idle.pop()):
            connection = socket.socket()
            connection.connect((self.host, int(self.port)))
        body = encode(id=1, method=method, params=params)
        connection.sendall(f"{self.head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        return connection

    def request(self, method, params):
        connection = self.post(method, params)
        with connection.makefile("rb") as reply:
            status = int(reply.readline().split()[1])
            headers = dict(line.strip().split(b": ", 1) for line in iter(reply.readline, b"\r\n"))
            body = reply.read(int(headers.get(b"Content-Length", -1))).decode()
        if headers.get(b"Connection") == b"close":
            connection.close()
        else:
            self.idle.append(connection)
        if status != 200:
            return {"isError": True, "content": [{"text": f"HTTP {status}"}]}
        if headers[b"Content-Type"] == b"text/event-stream":
            note(event_stream=body)
            body = body.strip().rpartition("data: ")[2]
        return json.loads(body)["result"]

    def close(self):
        for connection in self.idle:
            connection.close()


class StdioServer:
    def __init__(self, entry):
        import subprocess

        command = [entry["command"], *entry["args"]]
        self.address = " ".join(command)
        env = {each["name"]: each["value"] for each in entry["env"]}
        self.process = subprocess.Popen(command, 0, stdin=-1, stdout=-1, env=env)
        note(relay=self.process.pid)

    def request(self, method, params):
        self.process.stdin.write(encode(id=1, method=method, params=params))
        while "id" not in (reply := json.loads(self.process.stdout.readline())):
            note(notification=reply["method"])
        return reply.get("result") or {"isError": True, "content": [{"text": str(reply["error"])}]}

    def close(self):
        self.process.communicate()


class Session:
    default_model = "large"

    def __init__(self, params):
        new_id = OPTIONS.get("session_id") or f"session-{os.getpid()}-{next(ids)}"
        self.id = params.get("sessionId", new_id)
        self.file = os.path.join(OPTIONS.get("keeps_sessions_in", ""), self.id)
        if "sessionId" in params and not OPTIONS.get("loads_anything"):
            if not os.path.exists(self.file):
                raise ValueError("No such session")
            with open(self.file) as file:
                histories.setdefault(self.id, json.load(file))
        self.history = histories.setdefault(self.id, [])
        self.params = params
        self.entry = params["mcpServers"][0]
        self.route = self.entry.get("type", "stdio")
        self.settings = {"mode": MODES[0], "model": self.default_model, "thought_level": "medium"}
        self.prompts = queue.SimpleQueue()
        self.cancelled = threading.Event()
        self.request_id = None
        self.text = ""
        self.server, self.tools = None, []
        if OPTIONS.get(self.route) == "refused":
            raise ValueError(f"No {self.route} servers")
        if delay := OPTIONS.get("lists_after"):
            threading.Timer(delay, self.connect).start()
        elif not OPTIONS.get("lists_at_prompt"):
            self.connect()

    def connect(self):
        if OPTIONS.get("no_mcp") or OPTIONS.get(self.route) in ("ignored", "fails_prompts"):
            return
        keeps = OPTIONS.get("keeps_server")
        if keeps == "first" and servers:
            self.server, self.tools = servers[0]
            return
        self.server = (HttpServer if self.route == "http" else StdioServer)(self.entry)
        self.server.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
        self.tools = self.list_tools()
        if keeps:
            servers.append((self.server, self.tools))

    def list_tools(self):
        if not OPTIONS.get("caches_tools"):
            return self.server.request("tools/list", {}).get("tools", [])
        import shelve

        with shelve.open(OPTIONS["caches_tools"]) as cache:
            if self.server.address not in cache:
                cache[self.server.address] = self.server.request("tools/list", {})["tools"]
            return cache[self.server.address]

    def post(self, method, params):
        return self.server.post(method, params)

    def mcp(self, method, params):
        server = servers[-1][0] if OPTIONS.get("keeps_server") == "last" else self.server
        return server.request(method, params)

    def config(self):
        choices = {
            "mode": MODES,
            "model": ["large", "small"],
            "thought_level": ["low", "medium", "high"],
        }
        return [
            {
                "id": category,
                "name": category,
                "category": category,
                "type": "select",
                "currentValue": self.settings[category],
                "options": [{"value": value, "name": value} for value in values],
            }
            for category, values in choices.items()
        ]

    # What a script can call.

    def raw_call(self, name, arguments, **extra):
        result = self.mcp("tools/call", {"name": name, "arguments": arguments, **extra})
        text = result["content"][0]["text"]
        note(tool=name, result=text, is_error=result["isError"], meta=result.get("_meta"))
        return text

    def call(self, tool_name, /, **arguments):
        if any(tool["name"] == "call_tool" for tool in self.tools):
            return self.raw_call("call_tool", {"name": tool_name, "arguments": arguments})
        return self.raw_call(tool_name, arguments)

    def answer(self, value):
        [schema] = [tool["inputSchema"] for tool in self.tools if tool["name"] == "return_result"]
        wrapped = list(schema["properties"]) == ["result"]
        return self.raw_call("return_result", {"result": value} if wrapped else value)

    def improvise(self):
        """Give any answer that fits the schema at the end of the prompt."""
        from invent import invent

        schema = json.loads(self.text.rpartition("\n")[2])
        return self.raw_call("return_result", invent(schema))

    def update_line(self, update_kind, /, **fields):
        update = {"sessionUpdate": update_kind, **fields}
        return encode(method="session/update", params={"sessionId": self.id, "update": update})

    def update(self, update_kind, /, **fields):
        write(self.update_line(update_kind, **fields))

    def say(self, text, times=1):
        line = self.update_line("agent_message_chunk", content={"type": "text", "text": text})
        write(line * times)

    def think(self, text):
        self.update("agent_thought_chunk", content={"type": "text", "text": text})

    def request(self, method, **params):
        id = f"request-{next(ids)}"
        replies[id] = queue.SimpleQueue()
        send(id=id, method=method, params={"sessionId": self.id, **params})
        return replies[id].get()

    def ask(self, kind, title="Do it", offered=None, **fields):
        offered = offered or ["allow_always", "reject_always", "allow_once", "reject_once"]
        options = [{"optionId": each, "name": "Yes", "kind": each} for each in offered]
        call = {"toolCallId": "call", "kind": kind, "title": title, **fields}
        reply = self.request("session/request_permission", toolCall=call, options=options)
        return reply["result"]["outcome"].get("optionId", "cancelled")

    def shell(self, command):
        """Run a command in the session's folder, and return what it prints."""
        import subprocess

        ran = subprocess.run(command, shell=True, cwd=self.params["cwd"], capture_output=True)
        return ran.stdout.decode()

    def hang(self):
        self.cancelled.wait()

    def end(self, stop_reason="end_turn", **fields):
        self.respond(result={"stopReason": stop_reason, **fields})

    def fail(self, code, message, data=None):
        self.respond(error={"code": code, "message": message, "data": data})

    def next_prompt(self, stop_reason="end_turn"):
        self.end(stop_reason)
        self.request_id, self.text = self.prompts.get()
        return self.text

    def respond(self, **reply):
        id, self.request_id = self.request_id, None
        if id is not None:
            send(id=id, **reply)

    def serve(self):
        while prompt := self.prompts.get():
            self.request_id, self.text = prompt
            if "keeps_sessions_in" in OPTIONS:
                self.history.append(self.text)
                with open(self.file, "w") as file:
                    json.dump(self.history, file)
            if OPTIONS.get("lists_at_prompt") and not self.server:
                self.connect()
            if OPTIONS.get(self.route) == "fails_prompts" or (
                OPTIONS.get("fails_on_headers") and self.entry.get("headers")
            ):
                self.fail(-32603, "Internal error")
                continue
            found = re.search("<script>(.*?)</script>", self.text, re.DOTALL)
            names = {name: getattr(self, name) for name in vars(Session) if name[0] != "_"}
            names |= {"self": self, "note": note, "write": write, "sleep": time.sleep}
            names |= {"wait_for": wait_for, "meet": meet}
            names |= {"os": os, "sys": sys, "json": json, "re": re, "threading": threading}
            try:
                exec(compiled(found[1] if found else os.environ.get("AGENT_SCRIPT", "")), names)
            except Exception as error:
                self.fail(-32603, f"The script failed: {error!r}")
            self.end("cancelled" if self.cancelled.is_set() else "end_turn")
        if self.server and not OPTIONS.get("keeps_server"):
            self.server.close()


@functools.lru_cache(100)
def compiled(source):
    return compile(source, "<script>", "exec")


def new_session(id, params, replays):
    exec(OPTIONS.get("on_new", ""))
    if "new_error" in OPTIONS:
        return send(id=id, error=OPTIONS["new_error"])
    try:
        session = Session(params)
    except ValueError as error:
        return send(id=id, error={"code": -32602, "message": str(error)})
    sessions[session.id] = session
    for _ in session.history if replays else ():
        session.say("Replayed")
        session.update("usage_update", used=99, size=999)
    config = {} if OPTIONS.get("no_config") else {"configOptions": session.config()}
    send(id=id, result={"sessionId": session.id, **config, **OPTIONS.get("created", {})})
    return session.serve()


def handle(id, method, params):
    session = sessions.get(params.get("sessionId"))
    if method == "initialize":
        capabilities = {
            "promptCapabilities": {"image": True},
            "sessionCapabilities": {"close": {}},
            **OPTIONS.get("capabilities", {}),
        }
        result = {
            "protocolVersion": OPTIONS.get("version", 1),
            "agentCapabilities": capabilities,
            "agentInfo": {
                "name": OPTIONS.get("name", "scripted"),
                "version": OPTIONS.get("release", "11.2.3"),
            },
        }
        send(id=id, result=result)
    elif method in ("session/new", "session/resume", "session/load"):
        arguments = id, params, method == "session/load"
        threading.Thread(target=new_session, args=arguments, daemon=True).start()
    elif method == "session/prompt":
        session.cancelled.clear()
        session.prompts.put((id, "".join(block.get("text", "") for block in params["prompt"])))
    elif method == "session/cancel":
        if session:
            session.cancelled.set()
    elif method == "session/close":
        sessions.pop(session.id).prompts.put(None)
        send(id=id, result={})
    elif method in ("session/set_model", "session/set_mode"):
        send(id=id, result={})
    elif method == "session/set_config_option":
        [option] = [each for each in session.config() if each["id"] == params["configId"]]
        if params["value"] in [choice["value"] for choice in option["options"]]:
            session.settings[params["configId"]] = params["value"]
            send(id=id, result={"configOptions": session.config()})
        else:
            send(id=id, error={"code": -32602, "message": "Invalid params"})
    elif id is not None:
        send(id=id, error={"code": -32601, "message": "Method not found"})


def put_off_sigterm(*_):
    """Read on to the end of what has come. A cancelled turn's process may be ended at once."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.set_blocking(0, False)


def host():
    """The process that started it, which may have done so through bubblewrap."""
    try:
        with open(f"/proc/{os.getppid()}/stat") as file:
            _, name, _, grandparent = file.read().split()[:4]
    except OSError:
        name = None
    return int(grandparent) if name == "(bwrap)" else os.getppid()


def main():
    note(started=dict(os.environ), arguments=sys.argv[2:], parent=host())
    exec(OPTIONS.get("on_start", ""))
    if JOURNAL and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, put_off_sigterm)
    for line in sys.stdin.buffer:
        message = json.loads(line)
        note(**message)
        exec(compiled(OPTIONS.get("on_message", "")))
        if "method" in message:
            handle(message.get("id"), message["method"], message["params"])
        elif str(message["id"]) in replies:
            replies[message["id"]].put(message)
    if os.name == "posix" and not os.get_blocking(0):
        signal.raise_signal(signal.SIGTERM)
    exec(OPTIONS.get("on_eof", ""))
    os._exit(0)


if __name__ == "__main__":
    main()
