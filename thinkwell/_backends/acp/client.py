"""One running agent process, and the sessions in it."""

import logging
import time
from collections.abc import Callable
from typing import Any, Protocol

from thinkwell._backends.support import takes_no_pdf
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    AuthenticationError,
    ThinkwellError,
    fatal,
    shorten,
)
from thinkwell._runtime.threads import start_thread
from thinkwell._runtime.waiting import Deadline, Promise
from thinkwell._util.json import Json, as_text, dig
from thinkwell._version import __version__

from .failures import model_failure, status_in
from .files import read_file, write_file
from .launch import Launch
from .rpc import Failure, Gone, Peer, Reply
from .start import Start
from .updates import permission_outcome

log = logging.getLogger("thinkwell")

PROTOCOL_VERSION = 1
#: The seconds that an agent gets to acknowledge a cancellation or the end of a session.
PATIENCE = 3.0
_NOT_SIGNED_IN = (-32000, 401)
_NO_SUCH_FILE, _FAILED = -32002, -32603


class Listener(Protocol):
    def on_update(self, update: Json) -> None: ...
    def on_permission(self, params: Json, answer: Callable[[bool | None], None]) -> None: ...
    def on_write(self, params: Json, answer: Callable[[bool], None]) -> None: ...


class Client:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.listeners: dict[str, Listener] = {}
        #: The conversations that hold it now, and that ever have.
        self.holders: set[object] = set()
        self.sessions_served = 0
        self.session_limit = launch.profile.session_limit
        self.last_session_id: str | None = None
        #: The ids of the sessions of several turns that it has had.
        self.lasting_sessions: set[str] = set()
        self.last_used = time.monotonic()
        # Requests that nobody waits for any more, and when each is overdue.
        self._owed: dict[Promise[Reply], Deadline] = {}
        self._answers_pings = True
        self._startup = Deadline(launch.timeout)
        self.process, self.start = launch.start()
        self.peer = Peer(self.process, self._handle)
        self.process.start(self.peer.receive)
        self._abilities = launch.profile.client_capabilities(self.start)
        self._greeting = self.peer.request(
            "initialize",
            {
                "protocolVersion": PROTOCOL_VERSION,
                "clientCapabilities": self._abilities,
                "clientInfo": {"name": "thinkwell", "version": __version__},
            },
        )

    def wait_until_ready(self, deadline: Deadline) -> Json:
        """Return the agent's answer to `initialize`."""
        if not deadline.within(self._startup.remaining()).wait_for(self._greeting):
            if not self._startup.passed():
                raise self._timeout("start", deadline)
            self.process.stop("did not start in time")
            raise fatal(self._timeout("start", self._startup))
        greeting = self._greeting.value
        if not isinstance(greeting, dict):
            self.process.stop("could not start")
            raise fatal(self.error(greeting, "start"))
        if (version := greeting.get("protocolVersion", PROTOCOL_VERSION)) != PROTOCOL_VERSION:
            self.process.stop("speaks another version of ACP")
            problem = f"`{self.process.command}` speaks ACP version {version!r}, not 1."
            raise fatal(AgentError(f"{problem} Use a release of it that speaks version 1."))
        return greeting

    def can(self, *capability: str) -> bool:
        return dig(self._greeting.value, "agentCapabilities", *capability) not in (None, False)

    def wait(self, reply: Promise[Reply], deadline: Deadline, doing: str) -> Json:
        deadline = deadline.within(self.launch.timeout)
        try:
            if not deadline.wait_for(reply):
                raise self._timeout(doing, deadline)
        finally:
            self.leave(reply)
        if not isinstance(reply.value, dict):
            raise self.error(reply.value, doing)
        return reply.value

    def leave(self, reply: Promise[Reply]) -> None:
        """Stop waiting for a reply. If it does not come soon, the process takes no new work."""
        if not reply.done and reply not in self._owed:
            self._owed[reply] = Deadline(PATIENCE)
            reply.then(lambda _: self._owed.pop(reply, None))

    def settle(self, deadline: Deadline, only: Promise[Reply] | None = None) -> bool:
        """Wait for the replies that were left, and say whether all came."""
        return all(
            deadline.within(due.remaining()).wait_for(reply)
            for reply, due in self._owed.copy().items()
            if only in (None, reply)
        )

    def flush(self, deadline: Deadline) -> None:
        """Let whatever the agent has already sent arrive, by making a round trip behind it."""
        if self._answers_pings:
            ping = self.peer.request("_thinkwell/ping", {})
            self._answers_pings = deadline.within(0.25).wait_for(ping)

    def retire(self) -> None:
        """Take no more sessions. The process ends with the last that is open."""
        self.session_limit = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._owed)

    @property
    def is_spent(self) -> bool:
        limit = self.session_limit
        return (
            self.process.ending.done
            or (limit is not None and self.sessions_served >= limit)
            or any(due.passed() for due in self._owed.copy().values())
        )

    def error(self, reply: Failure | Gone, doing: str) -> ThinkwellError:
        profile, process = self.launch.profile, self.process
        if isinstance(reply, Gone):
            return AgentError(
                f"The agent `{process.command}` {reply.reason} when it was to {doing}. Nothing was "
                "sent again, since it may have had effects. The next one-off plan or new session "
                f"starts a new process.{self._clues()}",
                retryable=doing not in ("start", "answer"),
            )
        data = dig(reply.error, "data")
        detail = str(dig(reply.error, "message") or reply.error)
        if data and str(data) not in detail:
            detail += f" ({as_text(data)})"
        detail = shorten(process.redact(detail), 2000)
        if profile.no_pdf_mark and profile.no_pdf_mark in detail:
            return takes_no_pdf("This agent's model")
        if dig(reply.error, "code") in _NOT_SIGNED_IN:
            problem = f"The agent is not signed in: {detail}\n{profile.sign_in}"
            return AuthenticationError(problem, status=status_in(detail, reply.error))
        return model_failure(
            f"The agent failed to {doing}: {detail}\nIf that does not say enough, set the "
            f'"thinkwell" logger to DEBUG to see the whole exchange.{self._confinement_clue()}',
            detail,
            reply.error,
        )

    def _timeout(self, doing: str, deadline: Deadline) -> AgentTimeoutError:
        return AgentTimeoutError(
            f"The agent `{self.process.command}` did not {doing} within {deadline.seconds:.3g} s. "
            f"Check that this command speaks ACP, or raise timeout=.{self._clues()}"
        )

    def _clues(self) -> str:
        noise = "\n".join(self.peer.noise.copy())
        return (f"\nIt printed this, which is not ACP:\n{noise}" if noise else "") + (
            self.process.stderr_tail() + self._confinement_clue()
        )

    def _confinement_clue(self) -> str:
        if self.launch.writable is None or self.launch.profile.state:
            return ""
        return (
            "\nIf it could not write in the folder where it keeps its state, add that to writable=."
        )

    def _handle(self, method: str, params: Json, id: Any) -> bool:
        if method == "session/update":
            if listener := self.listeners.get(params["sessionId"]):
                listener.on_update(params["update"])
        elif method == "session/request_permission":
            self._on_permission(params, id)
        elif method == "fs/read_text_file" and dig(self._abilities, "fs", "readTextFile"):
            self._serve_file(read_file, params, id)
        elif method == "fs/write_text_file" and dig(self._abilities, "fs", "writeTextFile"):
            self._on_write(params, id)
        else:
            return False
        return True

    def _on_write(self, params: Json, id: Any) -> None:
        def answer(allowed: bool) -> None:
            if allowed:
                self._serve_file(write_file, params, id)
            else:
                self.peer.refuse(id, _FAILED, "The user did not allow this write.")

        if listener := self.listeners.get(str(params.get("sessionId"))):
            listener.on_write(params, answer)
        else:
            answer(False)

    def _serve_file(self, work: Callable[[Json, Start], Json], params: Json, id: Any) -> None:
        def serve() -> None:
            try:
                self.peer.respond(id, work(params, self.start))
            except Exception as error:
                code = _NO_SUCH_FILE if isinstance(error, FileNotFoundError) else _FAILED
                self.peer.refuse(id, code, str(error))

        try:
            start_thread("files", serve)
        except AgentError as error:
            self.peer.refuse(id, _FAILED, str(error))

    def _on_permission(self, params: Json, id: Any) -> None:
        def answer(allowed: bool | None) -> None:
            self.peer.respond(id, {"outcome": permission_outcome(params, allowed)})

        if listener := self.listeners.get(str(dig(params, "sessionId"))):
            listener.on_permission(params, answer)
        else:
            log.warning("Denied a request that belongs to no open session.")
            answer(False)
