"""One running agent process: our requests to it, its requests to us, and its failures."""

import logging
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, Protocol

from thinkwell._backends.limit_messages import is_about_limit, is_spent, lifting_time
from thinkwell._backends.limiter import moment_in
from thinkwell._backends.seam import Workplace
from thinkwell._backends.unsupported import is_temporary
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    AuthenticationError,
    ThinkwellError,
    fatal,
    limit_reached,
    shorten,
)
from thinkwell._runtime.threads import Deadline, Promise, start_thread
from thinkwell._util.json import Json, as_text, dig, to_text
from thinkwell._version import __version__

from .file_service import read_file, write_file
from .launch import LaunchConfig
from .process_spec import ProcessSpec
from .rpc import Failure, Gone, Peer, RpcReply

log = logging.getLogger("thinkwell")

PROTOCOL_VERSION = 1
#: The seconds that an agent gets to acknowledge a cancellation or the end of a session.
PATIENCE = 3.0
_NOT_SIGNED_IN = (-32000, 401)
_NO_STATE = "write in the folder where it keeps its state, add that to writable="
_NO_SUCH_FILE, _QUOTA_EXCEEDED, _FAILED = -32002, -32003, -32603
_STATUS = re.compile(r'(?:error:|status(?: ?code)?"?:?|HTTP|details": "|\() ?([45]\d\d)\b', re.I)
_PASSING = re.compile("overloaded|server_error|high demand", re.IGNORECASE)


class SessionListener(Protocol):
    def on_update(self, update: Json) -> None: ...
    def on_extension(self, method: str, params: Json) -> None: ...
    def on_permission(self, params: Json, answer: Callable[[bool | None], None]) -> None: ...
    def on_write(self, params: Json, answer: Callable[[bool], None]) -> None: ...
    def refusal_of_file(self, kind: str, path: str) -> str | None: ...


class Client:
    def __init__(self, launch: LaunchConfig, workplace: Workplace) -> None:
        self.launch = launch
        self.listeners: dict[str, SessionListener] = {}
        #: The conversations that hold it now, and that ever have.
        self.holders: set[SessionListener] = set()
        self.sessions_served = 0
        self.session_limit = launch.profile.session_limit
        self.last_session_id: str | None = None
        #: The ids of the sessions of several turns that it has had.
        self.lasting_sessions: set[str] = set()
        self.last_used = time.monotonic()
        # Requests that nobody waits for any more, and when each is overdue.
        self._owed: dict[Promise[RpcReply], Deadline] = {}
        self._answers_pings = True
        self._quota_resets: datetime | None = None
        self._startup = Deadline(launch.timeout)
        self.process, self.spec = launch.start(workplace)
        self.peer = Peer(self.process, self._handle)
        self.process.start(self.peer.receive)
        self._abilities = launch.profile.client_capabilities(self.spec)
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

    def wait(self, reply: Promise[RpcReply], deadline: Deadline, doing: str) -> Json:
        deadline = deadline.within(self.launch.timeout)
        try:
            if not deadline.wait_for(reply):
                raise self._timeout(doing, deadline)
        finally:
            self.leave(reply)
        if not isinstance(reply.value, dict):
            raise self.error(reply.value, doing)
        return reply.value

    def leave(self, reply: Promise[RpcReply]) -> None:
        """Stop waiting for a reply. If it does not come soon, the process takes no new work."""
        if not reply.done and reply not in self._owed:
            self._owed[reply] = Deadline(PATIENCE)
            reply.then(lambda _: self._owed.pop(reply, None))

    def settle(self, deadline: Deadline, only: Promise[RpcReply] | None = None) -> bool:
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
        if dig(reply.error, "code") in _NOT_SIGNED_IN:
            problem = f"The agent is not signed in: {detail}\n{profile.sign_in}"
            return AuthenticationError(problem, status=_status_in(detail, reply.error))
        return model_failure(
            f"The agent failed to {doing}: {detail}\nIf that does not say enough, set the "
            f'"thinkwell" logger to DEBUG to see the whole exchange.{self._confinement_clue()}',
            detail,
            reply.error,
            resets if (resets := self._quota_resets) and resets > moment_in(0) else None,
        )

    def _timeout(self, doing: str, deadline: Deadline) -> AgentTimeoutError:
        return AgentTimeoutError(
            f"The agent `{self.process.command}` did not {doing} within {deadline.seconds:.3g} s. "
            f"Check that this command speaks ACP, or raise timeout=.{self._clues()}"
        )

    def _clues(self) -> str:
        noise = "\n".join(self.peer.noise.copy())
        return (f"\nIt printed this, which is not ACP:\n{noise}" if noise else "") + (
            self._confinement_clue() + self.process.stderr_tail()
        )

    def _confinement_clue(self) -> str:
        profile = self.launch.profile
        if not self.spec.sandbox or (profile.state and not profile.reads_anywhere):
            return ""
        need = "read a file that it needs, add that to readable=" if profile.state else _NO_STATE
        return f"\nIt is in a sandbox. If it could not {need}, or pass sandbox=False."

    def _handle(self, method: str, params: Json, id: Any) -> bool:
        if method == "session/update":
            if listener := self.listeners.get(params["sessionId"]):
                listener.on_update(params["update"])
        elif method == "quota/status_update":
            self._quota_resets = _reset_time(params)
        elif method.startswith("_") and id is None:
            if listener := self.listeners.get(str(params.get("sessionId"))):
                listener.on_extension(method, params)
        elif method == "session/request_permission":
            self._on_permission(params, id)
        elif method == "fs/read_text_file" and dig(self._abilities, "fs", "readTextFile"):
            if not self._refuses_file("read", params, id):
                self._serve_file(read_file, params, id)
        elif method == "fs/write_text_file" and dig(self._abilities, "fs", "writeTextFile"):
            if not self._refuses_file("edit", params, id):
                self._on_write(params, id)
        else:
            return False
        return True

    def _refuses_file(self, kind: str, params: Json, id: Any) -> bool:
        """Hold the file service to the path rules. Its refusals, unlike others, can say why."""
        listener = self.listeners.get(str(params.get("sessionId")))
        # An agent reads its instructions while it creates a session, before we know the id.
        asked = [listener] if listener else self.holders.copy()
        refusals = [each.refusal_of_file(kind, str(params.get("path"))) for each in asked]
        if all(refusals):
            self.peer.refuse(id, _FAILED, next(filter(None, refusals), "No session is open."))
        return all(refusals)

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

    def _serve_file(self, work: Callable[[Json, ProcessSpec], Json], params: Json, id: Any) -> None:
        def serve() -> None:
            try:
                self.peer.respond(id, work(params, self.spec))
            except Exception as error:
                code = _NO_SUCH_FILE if isinstance(error, FileNotFoundError) else _FAILED
                self.peer.refuse(id, code, str(error))

        try:
            start_thread("files", serve)
        except AgentError as error:
            self.peer.refuse(id, _FAILED, str(error))

    def _on_permission(self, params: Json, id: Any) -> None:
        def answer(allowed: bool | None) -> None:
            chosen = option_id(params, allowed)
            selected = {"outcome": "selected", "optionId": chosen}
            outcome = {"outcome": "cancelled"} if chosen is None else selected
            self.peer.respond(id, {"outcome": outcome})

        if listener := self.listeners.get(str(dig(params, "sessionId"))):
            listener.on_permission(params, answer)
        else:
            log.warning("Denied a request that belongs to no open session.")
            answer(False)


def option_id(params: Json, allowed: bool | None) -> object:
    """Never choose an "always" option: agents write those into the user's settings."""
    wanted = {True: "allow_once", False: "reject_once", None: "nothing"}[allowed]
    options = dig(params, "options")
    listed = options if isinstance(options, list) else ()
    return next((each.get("optionId") for each in listed if dig(each, "kind") == wanted), None)


def model_failure(
    message: str, detail: str, error: object = None, quota_resets: datetime | None = None
) -> AgentError:
    """`detail` is what the agent said, and `error` its JSON-RPC error, if it sent one."""
    status = _status_in(detail, error)
    is_quota = dig(error, "code") == _QUOTA_EXCEEDED or (not status and is_about_limit(detail))
    if is_quota or status in (402, 429) or is_spent(detail):
        failure = AgentError(message, status=status or 429)
        lifts = status != 402 and not is_spent(detail)
        return limit_reached(failure, lifting_time(detail) or quota_resets, lifts=lifts)
    retryable = is_temporary(status) if status else bool(_PASSING.search(detail))
    return AgentError(message, status=status, retryable=retryable)


def _reset_time(quota: Json) -> datetime | None:
    """When the last of the meters that are used up starts again."""
    meters = [meter for pool in quota["pools"] for meter in pool.get("meters", ())]
    times = [lifting_time(to_text(it)) for it in meters if it.get("status") == "exceeded"]
    return max(filter(None, times), default=None)


def _status_in(detail: str, error: object) -> int | None:
    """The HTTP status of a model's failure, which each agent passes on in its own way."""
    for code in (
        dig(error, "code"),
        dig(error, "data", "statusCode"),
        dig(error, "data", "status"),
    ):
        if isinstance(code, int) and 400 <= code < 600:
            return code
    return int(found[1]) if (found := _STATUS.search(detail)) else None
