"""Finds out, by trying, how an agent with no profile takes our tools."""

from collections.abc import Callable
from contextlib import suppress

from thinkwell._backends.seam import (
    Conversation,
    Ended,
    Inbox,
    NewMessage,
    PermissionCall,
    Post,
    Prompt,
)
from thinkwell._errors import AgentError, is_fatal
from thinkwell._runtime.threads import Deadline, new_lock, start_thread
from thinkwell._util.json import Json
from thinkwell._values.events import ToolStart

from .profile import Profile
from .programs import relay_command
from .session.conversation import AcpConversation
from .tool_server.mcp import Transport

OTHER_TRANSPORT: dict[Transport, Transport] = {"http": "stdio", "stdio": "http"}


class ObservedBehaviour:
    """What an agent advertises is too often wrong, so each belief stands until the agent breaks it.

    HTTP is tried first, since it needs no further process. The other transport is the stdio relay.
    """

    def __init__(self, profile: Profile) -> None:
        self.transport: Transport = "http"
        self.is_transport_settled = profile.is_known or not relay_command()
        #: Whether it lists a session's tools before it is prompted.
        self.lists_early = profile.isolates_sessions is None
        #: Whether a process that has served a session can serve the next.
        self.takes_another_session = True

    def settle_on(self, transport: Transport) -> None:
        self.transport, self.is_transport_settled = transport, True

    def turn_from(self, transport: Transport) -> bool:
        """Note that a transport did not work, and say whether there is another to try."""
        if not self.is_transport_settled:
            self.transport = OTHER_TRANSPORT[transport]
        return self.transport != transport


class RetryOnOtherTransport(Conversation):
    """If the first prompt fails for want of the tools, sends it once more by the other transport.

    It does so only if the agent has reported no tool call and has been allowed nothing, since
    otherwise the prompt may have had effects.
    """

    def __init__(
        self,
        first: AcpConversation,
        behaviour: ObservedBehaviour,
        reopen: Callable[[Deadline], AcpConversation],
    ) -> None:
        self.id, self.cwd = first.id, first.cwd
        self._current = first
        self._behaviour = behaviour
        self._reopen = reopen
        self._may_resend = True
        self._is_prompted = self._is_closed = False
        self._lock = new_lock()

    def prompt(self, prompt: Prompt, post: Inbox, deadline: Deadline) -> None:
        current = self._current

        def watch(news: Post) -> None:
            if isinstance(news, ToolStart):
                self._may_resend = False
            elif isinstance(news, PermissionCall):
                news.reply.then(self._note_permission)
            elif self._lacked_tools(prompt, news):
                has_switched = self._switch_transport(current)
                if has_switched and self._may_resend:
                    with suppress(AgentError):  # Without a thread for that, the failure stands.
                        start_thread("reopen", lambda: self._resend(prompt, post, deadline))
                        return
            post(news)

        if self._is_prompted and prompt.is_retry:
            self._switch_transport(current)  # Too late for this conversation, but not for the next.
        inbox = post if self._is_prompted else watch
        self._is_prompted = True
        current.prompt(prompt, inbox, deadline)

    def cancel(self) -> None:
        self._current.cancel()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._current.close()

    def state(self) -> Json | None:
        return self._current.state()

    def default_model(self) -> str | None:
        return self._current.default_model()

    def describe(self) -> dict[str, str]:
        return self._current.describe()

    def _note_permission(self, allowed: bool) -> None:
        self._may_resend = self._may_resend and not allowed

    def _lacked_tools(self, prompt: Prompt, news: Post) -> bool:
        if isinstance(news, AgentError):
            return not (is_fatal(news) or self._current.client.process.ending.done)
        # The answer itself can come as text.
        optional = (prompt.answer.tool, prompt.answer.give_up_tool) if prompt.answer else ()
        needs_tools = any(tool.name not in optional for tool in prompt.tools)
        return isinstance(news, Ended) and news.stop_reason != "cancelled" and needs_tools

    def _switch_transport(self, failed: AcpConversation) -> bool:
        if failed.connected.done or not self._behaviour.turn_from(failed.transport):
            return False
        failed.client.retire()
        return True

    def _resend(self, prompt: Prompt, post: Inbox, deadline: Deadline) -> None:
        try:
            second = self._reopen(deadline)
            with self._lock:
                first, self._current, self.id = self._current, second, second.id
                first.close()
                if self._is_closed:
                    second.close()
            post(NewMessage())
            second.prompt(prompt, post, deadline)
        except Exception as error:
            self._is_prompted = False  # The next turn may still need the other transport.
            post(error)
