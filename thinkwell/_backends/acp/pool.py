"""The processes of one agent: usually one, more if its sessions cannot share."""

import threading
import time

from thinkwell._backends.seam import Setup, Workplace
from thinkwell._errors import agent_closed
from thinkwell._runtime import forking
from thinkwell._runtime.threads import Background, Promise, join_threads, new_lock, start_thread
from thinkwell._util.json import dig

from .client import Client
from .launch import LaunchConfig
from .session.conversation import AcpConversation
from .tool_server.mcp import ToolServer, Transport

#: How long a process may idle, unless it is the only one.
_IDLE_SECONDS = 5.0
_MOST_IDLE_ELSEWHERE = 2


class ProcessPool:
    """Gives each conversation a process, and ends those that are spent or spare."""

    def __init__(self, launch: LaunchConfig) -> None:
        self.launch = launch
        self._closed: Promise[None] = Promise()
        self._lock = new_lock()
        self._clients: list[Client] = []
        self._sweeper: threading.Thread | None = None

    def start_client(self, workplace: Workplace | None = None) -> Client:
        """By default it is for a plan that names no folder."""
        pinned = workplace or self.launch.pin(self.launch.with_cwd(Setup()).workplace)

        def start() -> Client:
            # A child that was forked just now would hold pipes which it does not know to close.
            with forking.postponed():
                self._clients.append(client := Client(self.launch, pinned))
            if self._closed.done:
                client.process.stop("was closed")
            return client

        return Background("start", start).result()  # So that the process always has an owner.

    def assign(self, setup: Setup, server: ToolServer, transport: Transport) -> AcpConversation:
        """Make a conversation, in a process that can take it."""
        kind: type[AcpConversation] = self.launch.profile.conversation or AcpConversation
        setup = self.launch.with_cwd(setup)
        resumed, pinned = dig(setup.state, "id"), self.launch.pin(setup.workplace)
        needs_own_process = pinned.is_copy or kind.needs_own_process(setup)
        with self._lock:
            if self._closed.done:
                raise agent_closed()
            self._retire_spent()
            self._end_surplus(pinned)
            shared = self.launch.shares_process and not needs_own_process
            usable = [c for c in self._clients if not c.is_spent and (shared or not c.holders)]
            # A process that has had this session may remember it as it was then.
            usable = [client for client in usable if resumed not in client.lasting_sessions]
            usable = [client for client in usable if client.spec.workplace == pinned]
            # The one used last comes first, so that the others grow idle enough to end.
            client = min(
                usable or [self.start_client(pinned)], key=lambda c: (c.is_busy, -c.last_used)
            )
            if len(self._clients) > 1 and not self._sweeper:
                self._sweeper = start_thread("sweeper", self._sweep)
            conversation = kind(client, server, setup, transport)
            client.holders.add(conversation)
            client.sessions_served += 1
            if needs_own_process:
                client.retire()
            conversation.released.then(lambda _: self._release(client, conversation))
            return conversation

    def retire_all(self) -> None:
        with self._lock:
            for client in self._clients:
                client.retire()

    def close(self) -> None:
        with self._lock:
            self._closed.resolve(None)
            clients, sweeper = list(self._clients), self._sweeper
        for client in clients:
            client.process.stop("was closed")
        for client in clients:
            client.process.wait()
        join_threads([sweeper] if sweeper else [], 1)
        self.launch.empty_folder.remove()

    def after_fork(self) -> None:
        for client in self._clients:
            client.process.forget()
        self._lock, self._clients, self._sweeper = new_lock(), [], None

    def _release(self, client: Client, conversation: AcpConversation) -> None:
        client.last_used = time.monotonic()
        client.holders.discard(conversation)
        if client.is_spent and not client.holders:
            client.process.stop("was retired")

    def _retire_spent(self) -> None:
        for ended in [client for client in self._clients if client.process.ended.done]:
            self._clients.remove(ended)
        for client in self._clients:
            if client.is_spent and not client.holders:
                client.process.stop("was retired")

    def _end_surplus(self, pinned: Workplace) -> None:
        """A batch over many folders must not leave a process idling in each."""
        idle = [
            c for c in self._clients if not (c.holders or c.is_spent or c.spec.workplace == pinned)
        ]
        for client in sorted(idle, key=lambda c: c.last_used)[:-_MOST_IDLE_ELSEWHERE]:
            client.process.stop("was not needed")

    def _sweep(self) -> None:
        """End spare processes, for as long as there are several."""
        while not self._closed.wait(1):
            with self._lock:
                self._retire_spent()
                live = [client for client in self._clients if not client.is_spent]
                for client in sorted(live, key=lambda c: (bool(c.holders), c.last_used))[:-1]:
                    if not client.holders and time.monotonic() - client.last_used > _IDLE_SECONDS:
                        client.process.stop("was not needed")
                if len(self._clients) <= 1:
                    self._sweeper = None
                    return
