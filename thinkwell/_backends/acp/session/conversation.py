"""An ACP session, as a conversation."""

import logging
import os
from collections.abc import Callable, Collection
from datetime import date
from functools import partial

from thinkwell._backends.seam import (
    TURN_OVER,
    Conversation,
    Inbox,
    Prompt,
    Read,
    Setup,
    ToolCall,
    ToolReply,
)
from thinkwell._errors import (
    START_AFRESH,
    AgentError,
    AgentTimeoutError,
    CancelledError,
    SessionError,
    UnsupportedError,
    first_line,
    is_fatal,
)
from thinkwell._runtime.threads import Deadline, Promise, new_lock, start_thread
from thinkwell._util.json import Json, dig, digest
from thinkwell._util.text import paragraphs
from thinkwell._values.permissions import Denial

from ..client import Client
from ..instruction_files import refuse_leaks
from ..rpc import Failure, RpcReply
from ..tool_server.mcp import ToolServer, Transport
from .exchange import Exchange, content_blocks, image_block, text_block
from .result_limits import ResultLimits
from .settings import Settings
from .tool_calls import permission_request
from .usage import UsageTally

log = logging.getLogger("thinkwell")

#: An agent that cannot close a session leaves that session's relay running.
_MOST_RELAYS = 20
_REPLAY_SECONDS = 3


class AcpConversation(Conversation):
    """An agent with habits of its own in a session has a subclass, which its profile names."""

    exchange_class = Exchange

    def __init__(
        self, client: Client, server: ToolServer, setup: Setup, transport: Transport
    ) -> None:
        self.id = ""
        self.client = client
        self.transport = transport
        #: Whether it is the first session of its process.
        self.is_first = client.sessions_served == 0
        #: False if the agent gave it the id of the session before, and so perhaps its history.
        self.has_new_id = True
        #: Done once the agent has reached the tool server.
        self.connected: Promise[None] = Promise()
        self.closed: Promise[None] = Promise()
        #: Done after `closed`, when the process has been told.
        self.released: Promise[None] = Promise()
        self._listed: Promise[None] = Promise()
        self._commands: set[str] = set()
        self._has_commands: Promise[None] = Promise()
        self.profile = profile = client.launch.profile
        self._server = server
        self._setup = setup
        self.workplace, self.cwd = setup.workplace, str(setup.workplace.cwd)
        self._has_history = setup.state is not None
        #: Done once the agent has sent a message of the session's history.
        self._replayed: Promise[None] = Promise()
        self.tools = {self.listed_name(tool.name): tool for tool in setup.tools}
        self._instructions = setup.instructions
        self._exchange: Exchange | None = None
        self._limits = ResultLimits(profile)
        self._tally = UsageTally(profile, dig(setup.state, "cost") or 0.0)
        # Reentrant, since the garbage collector may cancel a dropped stream at any point.
        self._lock = new_lock()

    @classmethod
    def needs_own_process(cls, setup: Setup) -> bool:
        return False

    def start(self, deadline: Deadline) -> None:
        client, profile = self.client, self.profile
        client.wait_until_ready(deadline)
        # Some agents fail on a server that has headers.
        address, revoke = self._server.admit(self, self.transport, takes_headers=profile.is_known)
        self.closed.then(lambda _: revoke())
        if (
            self.transport == "stdio"
            and self.is_first
            and not client.can("sessionCapabilities", "close")
        ):
            client.session_limit = _MOST_RELAYS
        params: Json = {"cwd": self.cwd, "mcpServers": [address]}
        if profile.is_tested and (rules := client.spec.policy.rules_for_unasked_reads):
            refuse_leaks(client.spec, self.cwd, rules)
        profile.prepare_session(params, client.spec, self._setup)
        if self._instructions and client.can("sessionCapabilities", "systemPrompt"):
            params["systemPrompt"] = {"mode": "append", "content": [text_block(self._instructions)]}
            self._instructions = None
        if self._setup.state:
            params["sessionId"] = self._setup.state["id"]
            self._on_created(params)
            created = self._resume(params, deadline)
            is_told = self._setup.state.get("instructions") == digest(self._setup.instructions)
            self._instructions = None if is_told else self._setup.instructions
        else:
            created = self.ask_to_create(params, deadline)
        if not isinstance(created.get("sessionId"), str):
            raise AgentError("The agent gave its session no id. Check that it speaks ACP.")
        self.id = created["sessionId"]
        self.has_new_id, client.last_session_id = self.id != client.last_session_id, self.id
        if profile.names_cwd_in_listing and client.spec.hides_folder:
            facts = f"The working directory is {self.cwd}. Today is {date.today()}."
            self._instructions = paragraphs(self._instructions or "", facts)
        self._settings = Settings(client, created)
        profile.set_up_session(
            partial(self._settings.call, deadline=deadline), client.spec, self.cwd
        )
        if mode := profile.mode(client.spec, self._settings.modes):
            self._settings.enter_mode(mode, deadline)

    def wait_for_listing(self, deadline: Deadline, seconds: float) -> bool:
        """Say whether the agent lists this session's tools within that time."""
        if not self._listed.done and deadline.within(seconds).wait_for(self._listed):
            self.closed.wait(0.1)  # Let it read the list, or the prompt may get there first.
        if not self._listed.done and deadline.passed():
            raise AgentTimeoutError("Time ran out before the agent had its tools. Raise timeout=.")
        return self._listed.done

    def prompt(self, prompt: Prompt, post: Inbox, deadline: Deadline) -> None:
        takes_images = self.client.can("promptCapabilities", "image")
        takes_images &= "prompts" not in self.profile.drops_images_in
        commands = partial(self._wait_for_commands, deadline)
        plain_pieces = partial(self.profile.plain_pieces, commands=commands)
        blocks = content_blocks(
            prompt.input, self._instructions, takes_images, plain_pieces, self.profile.pdf_block
        )
        self._finish_last_exchange(deadline)
        self.client.launch.empty_folder.restore(self.cwd)
        self._settings.apply(prompt.options, deadline)
        exchange = self.exchange_class(
            self.client, post, self.tools, self.workplace, self._tally, prompt
        )
        exchange.response.then(lambda reply: self.on_response(exchange, reply))
        exchange.activity.on_prompt()
        launch = self.client.launch
        if launch.policy.kinds and not (launch.is_cached or self.workplace.is_copy):
            for shown in (self.cwd, os.path.join(self.cwd, ".git")):  # A listing, and git's status.
                post(Read(shown))

        def send() -> None:
            with self._lock:
                if self.closed.done or deadline.cancelled.done:
                    post(CancelledError("The turn was cancelled before it was sent."))
                    return
                self._exchange = exchange
                params = {"sessionId": self.id, "prompt": blocks}
                self.client.peer.request("session/prompt", params, exchange.response)

        if self._setup.persistent:
            # Out of reach of Ctrl-C, which would leave it unknown whether the prompt was sent.
            start_thread("prompt", send)
        else:
            send()

    def cancel(self) -> None:
        with self._lock:
            exchange = self._exchange
            if exchange and exchange.is_open:
                if self.client.launch.is_on_trial and not exchange.interrupted:
                    self.client.retire()  # It might work on, and answer in the next session.
                self._interrupt(exchange)
                exchange.withdraw()

    def close(self) -> None:
        with self._lock:
            self.cancel()
            self.closed.resolve(None)
        self.released.resolve(None)

    def state(self) -> Json | None:
        self._resuming_method()  # Better to raise now than when it is to be resumed.
        state = {"id": self.id, "cwd": self.cwd, "cost": self._tally.cost}
        if not self._instructions:  # It has been given them.
            state["instructions"] = digest(self._setup.instructions)
        return state if self._has_history else None

    def default_model(self) -> str | None:
        return self._settings.default_model

    def describe(self) -> dict[str, str]:
        info = self.client.wait_until_ready(Deadline(None)).get("agentInfo")
        version = f"{dig(info, 'name')} {dig(info, 'version')}" if info else "not reported"
        return {"version": version, **self._settings.describe()}

    def ask_to_create(self, params: Json, deadline: Deadline) -> Json:
        creation: Promise[RpcReply] = Promise()
        creation.then(self._on_created)
        self.client.peer.request("session/new", params, creation)
        return self.client.wait(creation, deadline, "create a session")

    def ask_to_resume(self, params: Json, deadline: Deadline) -> Json:
        reply = self.client.peer.request(self._resuming_method(), params)
        try:
            return self.client.wait(reply, deadline, "resume the session")
        except AgentError as error:
            if is_fatal(error) or error.retryable or not isinstance(reply.value, Failure):
                raise
            raise _lost(first_line(error)) from error

    def _resume(self, params: Json, deadline: Deadline) -> Json:
        """Take up a session that another process began."""
        if not os.path.isdir(params["cwd"]):
            raise _lost(f"its working directory, {params['cwd']}, is gone.")
        reply = self.ask_to_resume(params, deadline)
        if self._resuming_method() == "session/load":
            # The replay belongs to no turn, and some agents go on with it after their reply.
            if not deadline.within(_REPLAY_SECONDS).wait_for(self._replayed):
                raise _lost("it came back empty.")
            self.client.flush(deadline)
        return {**reply, "sessionId": params["sessionId"]}

    def _resuming_method(self) -> str:
        if self.client.can("sessionCapabilities", "resume"):
            return "session/resume"
        if self.client.can("loadSession"):
            return "session/load"
        raise UnsupportedError("This agent cannot resume a session. Keep it open, or use another.")

    def _wait_for_commands(self, deadline: Deadline) -> Collection[str] | None:
        return self._commands if deadline.within(2).wait_for(self._has_commands) else None

    # What the agent sends, on the reader thread.

    def on_update(self, update: Json) -> None:
        exchange, kind = self._exchange, update["sessionUpdate"]
        if kind == "config_option_update" and hasattr(self, "_settings"):
            self._settings.update(update)
        elif kind == "available_commands_update":
            self._commands = {str(command["name"]) for command in update["availableCommands"]}
            self._has_commands.resolve(None)
        elif kind == "usage_update" and exchange:
            self._limits.note_request(update.get("size"))
            exchange.on_usage(update)
        elif exchange and exchange.is_open:
            exchange.on_update(update)
        elif kind.endswith("message_chunk"):
            self._replayed.resolve(None)

    def on_extension(self, method: str, params: Json) -> None:
        """A notification of the agent's own."""

    def on_permission(self, params: Json, answer: Callable[[bool | None], None]) -> None:
        exchange = self._exchange
        if exchange and exchange.is_open:
            exchange.on_permission(params, answer)
        else:
            answer(None)

    def on_write(self, params: Json, answer: Callable[[bool], None]) -> None:
        if exchange := self._exchange:
            exchange.on_write(params, answer)
        else:
            answer(False)

    def refusal_of_file(self, kind: str, path: str) -> str | None:
        """What to tell an agent that wants the client to use a file against the path rules."""
        call = {"title": f"{kind.title()} {path}", "kind": kind, "rawInput": {"path": path}}
        request, rules = permission_request(call, self.workplace), self.client.spec.policy.paths
        if not (objection := rules and rules.objection_to(request, self.cwd)):
            return None
        if self._exchange and self._exchange.is_open:
            self._exchange.post(Denial(request, objection))
        return f"This is denied because {objection.reason}."

    def _on_created(self, reply: RpcReply) -> None:
        # Also when the caller has given up, since the session must still be closed.
        if isinstance(id := dig(reply, "sessionId"), str):
            self.client.listeners[id] = self
            if self._setup.persistent:
                self.client.lasting_sessions.add(id)
            self.closed.then(lambda _: self._end_session(id))

    def on_response(self, exchange: Exchange, reply: RpcReply) -> None:
        # An agent may drop a cancelled turn from its history, and the instructions with it.
        if dig(reply, "stopReason") not in (None, "cancelled"):
            self._instructions, self._has_history = None, True
        exchange.on_response(reply, tools_seen=self.connected.done)

    # What the agent asks of the tool server, on its threads.

    def listed_name(self, name: str) -> str:
        """The name under which the agent is to see one of our tools."""
        return name

    def list_tools(self) -> list[Json]:
        self._listed.resolve(None)
        return [
            {"name": name, "description": description, "inputSchema": schema}
            for name, (_, description, schema) in self.tools.items()
        ]

    def call_tool(self, name: str, arguments: Json) -> Promise[Json]:
        result: Promise[Json] = Promise()
        call = ToolCall(self.tools[name].name if name in self.tools else name, arguments)
        if not (exchange := self._exchange):
            result.resolve(self.tool_result(call.name, TURN_OVER))
            return result

        def deliver(reply: ToolReply) -> None:
            try:
                self._limits.check(call.name, reply)
            except UnsupportedError as error:
                exchange.post(error)  # It comes ahead of any answer that the agent gives now.
                reply = TURN_OVER
            content = self.tool_result(call.name, reply)
            if reply.ends_turn:
                self.end_turn(exchange, call.name, content, result)
            else:
                result.resolve(content)

        call.reply.then(deliver)
        exchange.activity.on_our_call(call.name, arguments)
        exchange.ask(call)
        return result

    def end_turn(self, exchange: Exchange, tool: str, content: Json, result: Promise[Json]) -> None:
        """Give `result` its content, in a way that keeps the agent from asking its model again."""
        exchange.activity.succeeded = tool
        self._interrupt(exchange)
        if self.profile.cancels_during_tool:
            exchange.response.then(lambda _: result.resolve(content))
            self.closed.then(lambda _: result.resolve(content))
        else:
            result.resolve(content)

    def tool_result(self, name: str, reply: ToolReply) -> Json:
        if log.isEnabledFor(logging.DEBUG):
            log.debug("tools -> %s", self.client.process.redact(reply.text))
        content = [text_block(reply.text), *map(image_block, reply.images)]
        return {"content": content, "isError": reply.is_error}

    # Ending an exchange, and the session.

    def _finish_last_exchange(self, deadline: Deadline) -> None:
        client, last = self.client, self._exchange
        if client.process.ending.done:
            client.process.wait()
            raise AgentError(
                f"This session ended when its agent {client.process.ended.value}. "
                f"{START_AFRESH}{client.process.stderr_tail()}"
            )
        if last is None:
            return
        if not client.settle(deadline, last.response) and deadline.passed():
            raise AgentTimeoutError("The last turn was still ending when time ran out. Try again.")
        if self.closed.done or not last.response.done:
            self.close()
            raise AgentError(
                "This session was retired, because the agent did not confirm that its last turn "
                f"was cancelled. {START_AFRESH}"
            )
        client.flush(deadline)

    def _interrupt(self, exchange: Exchange) -> None:
        if not exchange.interrupted:
            exchange.interrupted = True
            self.client.peer.notify("session/cancel", {"sessionId": self.id})
            self.client.leave(exchange.response)

    def _end_session(self, id: str) -> None:
        client = self.client
        if client.can("sessionCapabilities", "close"):
            client.leave(client.peer.request("session/close", {"sessionId": id}))
        if client.listeners.get(id) is self:
            del client.listeners[id]


def _lost(reason: str) -> SessionError:
    return SessionError(
        f"The agent no longer has this conversation: {reason}\nIt keeps them in its own files, so "
        "resume as the same user on the same machine, or start a new one."
    )
