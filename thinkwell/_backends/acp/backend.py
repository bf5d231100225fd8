"""Opens conversations with an agent, each in a process that can reach its tools."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from thinkwell._backends.seam import Backend, Capabilities, Conversation, Setup, Workplace
from thinkwell._backends.unsupported import cache_hint, refuse_others
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    UnsupportedError,
    agent_closed,
    is_fatal,
)
from thinkwell._runtime import forking
from thinkwell._runtime.threads import Deadline, new_lock
from thinkwell._util.json import Json, dig
from thinkwell._util.secrets import Redactor
from thinkwell._values.backend_options import Options

from .agents import profile_for_report
from .launch import LaunchConfig
from .origin import Origin
from .pool import ProcessPool
from .profile import Profile
from .session.conversation import AcpConversation
from .tool_server.mcp import ToolServer, Transport
from .unknown_agents import OTHER_TRANSPORT, ObservedBehaviour, RetryOnOtherTransport

#: How long an untested agent gets to list a new session's tools.
_LISTING_SECONDS = 2.0
#: How long its used process gets to create another session, before a new one is tried.
_REUSE_SECONDS = 15.0


class AcpBackend(Backend):
    def __init__(self, launch: LaunchConfig) -> None:
        self._pool = ProcessPool(launch)
        self._behaviour = ObservedBehaviour(launch.profile)
        self._lock = new_lock()
        self._closed = self._is_origin_watched = False
        self._server: ToolServer | None = None
        forking.watch(self)
        try:
            self._first = self._pool.start_client()
        except BaseException:
            self.close()
            raise

    @property
    def capabilities(self) -> Capabilities:
        profile = self._pool.launch.profile
        return profile.capabilities._replace(is_known_to_ask=profile.is_tested)

    def wait_until_ready(self) -> None:
        greeting = self._first.wait_until_ready(Deadline(None))
        profile = profile_for_report(dig(greeting, "agentInfo", "name"))
        (profile or self._pool.launch.profile).check_version(dig(greeting, "agentInfo", "version"))
        if profile and profile is not self._pool.launch.profile:
            self._first.process.stop("was restarted")
            self._restart_as(profile)
        if self._pool.launch.is_cached:
            self.watch_origin()

    def watch_origin(self) -> None:
        if not self._is_origin_watched:
            self._origin, self._is_origin_watched = Origin(self._pool, self._first.spec), True

    def reported_name(self) -> str:
        if (profile := self._pool.launch.profile).is_known:
            return profile.name
        return str(
            dig(self._first.wait_until_ready(Deadline(None)), "agentInfo", "name") or "custom"
        )

    @property
    def redact(self) -> Redactor:
        return self._first.process.redact

    def cwd_for(self, given: str | None) -> str:
        return str(self._pool.launch.with_cwd(Setup(workplace=Workplace(given))).workplace.cwd)

    def model_revision(self, cwd: str, model: str | None, deadline: Deadline) -> object:
        return model or self._origin.default_model(cwd, partial(self._open, deadline=deadline))

    def settings(self, cwd: str) -> Json:
        return self._origin.facts(cwd)

    def instruction_files(self, cwd: str, read: Iterable[str]) -> Mapping[str, str]:
        return self._origin.instruction_files(cwd, read)

    def check(self, options: Options) -> None:
        refuse_others("A coding agent", options, ("thinking", "response_format"))
        cache_hint("A coding agent", options, ())
        if "budget_tokens" in options.get("thinking", ()):
            raise UnsupportedError('An ACP agent takes no thinking budget. Use thinking="high".')

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        if self._is_origin_watched and not setup.workplace.is_copy:
            self._origin.restart_if_outdated(self.cwd_for(setup.workplace.cwd))
        first = self._open(setup, deadline)
        if self._behaviour.is_transport_settled and first.transport == self._behaviour.transport:
            return first
        return RetryOnOtherTransport(
            first, self._behaviour, lambda until: self._open(setup, until, first.transport)
        )

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._pool.close()
        if self._server:
            self._server.close()

    def after_fork(self) -> None:
        self._pool.after_fork()
        if self._server:
            self._server.forget()
        self._lock, self._server = new_lock(), None

    def _restart_as(self, profile: Profile) -> None:
        """A known agent behind an unknown command needs its settings from the start."""
        pool = self._pool
        pool.launch, self._behaviour = (
            replace(pool.launch, profile=profile),
            ObservedBehaviour(profile),
        )
        client = pool.start_client()
        try:
            client.wait_until_ready(Deadline(None))
        except AgentError as error:
            if client.spec.command == pool.launch.command:
                raise
            raise UnsupportedError(
                f"This command starts {profile.name}, but fails on the further arguments that "
                "hold it to permissions=. Have the command pass its arguments on."
            ) from error

    def _open(
        self, setup: Setup, deadline: Deadline, failed: Transport | None = None
    ) -> AcpConversation:
        """Try processes, and if need be both transports to the tools, until a session is fit."""
        server = self._tool_server()
        while True:
            transport = OTHER_TRANSPORT[failed] if failed else self._behaviour.transport
            conversation = self._pool.assign(setup, server, transport)
            try:
                if conversation.is_first:
                    is_fit = self._start_in_new_process(conversation, deadline, bool(failed))
                else:
                    is_fit = self._start_in_used_process(conversation, deadline)
                if is_fit:
                    return conversation
            except AgentError as error:
                if failed or is_fatal(error) or not self._behaviour.turn_from(transport):
                    conversation.close()
                    raise
                failed = transport
            except BaseException:
                conversation.close()
                raise
            conversation.client.retire()
            conversation.close()

    def _start_in_new_process(
        self, conversation: AcpConversation, deadline: Deadline, is_last_transport: bool
    ) -> bool:
        """Start the session, or return False if the other transport to the tools is to be tried."""
        client, behaviour, transport = conversation.client, self._behaviour, conversation.transport
        conversation.connected.then(lambda _: behaviour.settle_on(transport))
        conversation.start(deadline)
        if behaviour.lists_early and not conversation.wait_for_listing(deadline, _LISTING_SECONDS):
            is_promised = transport == "stdio" or client.can("mcpCapabilities", "http")
            if not (is_promised or is_last_transport) and behaviour.turn_from(transport):
                return False
            # Nothing could show, before its prompt, that a later session has its own tools.
            behaviour.lists_early = behaviour.takes_another_session = False
        if not (behaviour.takes_another_session or client.launch.shares_process):
            client.retire()
        return True

    def _start_in_used_process(self, conversation: AcpConversation, deadline: Deadline) -> bool:
        """Start the session, or return False if it needs a new process. No prompt is lost."""
        client, behaviour = conversation.client, self._behaviour
        is_shared, is_on_trial = client.launch.shares_process, client.launch.is_on_trial
        if not (is_shared or (behaviour.takes_another_session and client.settle(deadline))):
            return False
        try:
            conversation.start(deadline.within(_REUSE_SECONDS) if is_on_trial else deadline)
        except (AgentError, AgentTimeoutError) as error:
            has_died = client.process.ended.done
            if is_fatal(error) or deadline.passed() or not (has_died or is_on_trial):
                raise
            if not has_died:
                behaviour.takes_another_session = False
            return False
        is_listed = behaviour.lists_early and conversation.wait_for_listing(
            deadline, _LISTING_SECONDS
        )
        if is_on_trial and not (is_listed and conversation.has_new_id):
            behaviour.takes_another_session = False
            return False
        return True

    def _tool_server(self) -> ToolServer:
        with self._lock:
            if self._closed:
                raise agent_closed()
            self._server = self._server or ToolServer(self._first.process.redact)
            self._server.start()
            return self._server
