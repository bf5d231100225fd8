"""The processes of one agent: usually one, more if its sessions cannot share."""

import threading

from thinkwell._backends.seam import Backend, Capabilities, Conversation, Setup
from thinkwell._backends.support import cache_hint, refuse_others
from thinkwell._errors import AgentError, UnsupportedError, agent_closed, is_fatal
from thinkwell._util import forking
from thinkwell._util.json import dig
from thinkwell._util.waiting import Deadline, Promise, start_thread
from thinkwell._values.options import Options

from . import CAPABILITIES
from .client import Client
from .conversation import AcpConversation
from .launch import Launch
from .mcp import ToolServer
from .profiles import profile_for_report


class AcpBackend(Backend):
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._lock = threading.RLock()
        self._closed = False
        self._server: ToolServer | None = None
        self._clients: list[Client] = []
        forking.watch(self)
        try:
            self._redact = self._start_client().process.redact
        except BaseException:
            self.close()
            raise

    @property
    def capabilities(self) -> Capabilities:
        return CAPABILITIES._replace(stops_cleanly=bool(self._launch.profile.end_turn_meta))

    def wait_until_ready(self) -> None:
        first = self._clients[0]
        greeting = first.wait_until_ready(Deadline(None))
        profile = profile_for_report(dig(greeting, "agentInfo", "name"))
        if profile and profile is not self._launch.profile:
            # A known agent behind an unknown command. It needs its environment from the start.
            self._launch = self._launch._replace(profile=profile)
            first.process.stop("was restarted")
            self._start_client().wait_until_ready(Deadline(None))

    def redact(self, text: str) -> str:
        return self._redact(text)

    def check(self, options: Options) -> None:
        refuse_others("A coding agent", options, ("thinking", "response_format"))
        cache_hint("A coding agent", options, ())
        if "budget_tokens" in options.get("thinking", ()):
            raise UnsupportedError('An ACP agent takes no thinking budget. Use thinking="high".')

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        while True:
            client, conversation = self._assign(setup)
            was_reused = client.sessions_served > 1
            try:
                client.wait_until_ready(deadline)
                if self._launch.profile.isolates_sessions or client.settle(deadline):
                    conversation.start(deadline)
                    return conversation
                client.process.stop("did not end its last session")
            except BaseException as error:
                # If the process died while idle, no prompt is lost, so a new one can take over.
                died = isinstance(error, AgentError) and client.process.ended.done
                if not (died and was_reused) or is_fatal(error):
                    conversation.close()
                    raise
            conversation.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            clients, server = list(self._clients), self._server
        for client in clients:
            client.process.stop("was closed")
        for client in clients:
            client.process.wait()
        if server:
            server.close()

    def after_fork(self) -> None:
        for client in self._clients:
            client.process.forget()
        if self._server:
            self._server.forget()
        self._lock, self._clients, self._server = threading.RLock(), [], None

    def _start_client(self) -> Client:
        started: Promise[Client | Exception] = Promise()

        def start() -> None:
            try:
                # A child that was forked just now would hold pipes which it does not know to close.
                with forking.postponed():
                    self._clients.append(client := Client(self._launch))
                if self._closed:
                    client.process.stop("was closed")
                started.resolve(client)
            except Exception as error:
                started.resolve(error)

        start_thread("start", start)  # Out of reach of Ctrl-C, so the process always has an owner.
        started.wait(None)
        if isinstance(started.value, Exception):
            raise started.value
        return started.value

    def _assign(self, setup: Setup) -> tuple[Client, AcpConversation]:
        with self._lock:
            if self._closed:
                raise agent_closed()
            self._retire_spent()
            shared = self._launch.profile.isolates_sessions
            usable = [c for c in self._clients if not c.is_spent and (shared or not c.holders)]
            client = min(usable or [self._start_client()], key=lambda each: each.is_busy)
            self._server = self._server or ToolServer(self._redact)
            conversation = AcpConversation(client, self._server, setup)
            client.holders.add(conversation)
            client.sessions_served += 1
            conversation.released.then(lambda _: self._release(client, conversation))
            return client, conversation

    def _release(self, client: Client, conversation: AcpConversation) -> None:
        client.holders.discard(conversation)
        if client.is_spent and not client.holders:
            client.process.stop("was retired")

    def _retire_spent(self) -> None:
        for ended in [client for client in self._clients if client.process.ended.done]:
            self._clients.remove(ended)
        for client in self._clients:
            if client.is_spent and not client.holders:
                client.process.stop("was retired")
