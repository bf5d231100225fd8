"""Has an agent take up a session that another process began."""

import os

from thinkwell._errors import AgentError, SessionError, UnsupportedError, is_fatal
from thinkwell._runtime.waiting import Deadline, Promise
from thinkwell._util.json import Json

from .client import Client
from .rpc import Failure

_REPLAY_SECONDS = 3
#: How long the process that had the session gets to end.
_LOCKED_SECONDS = 5


def resuming_method(client: Client) -> str:
    if client.can("sessionCapabilities", "resume"):
        return "session/resume"
    if client.can("loadSession"):
        return "session/load"
    raise UnsupportedError("This agent cannot resume a session. Keep it open, or use another.")


def resume(client: Client, params: Json, replayed: Promise[None], deadline: Deadline) -> Json:
    """`replayed` is done once the agent has sent a message of the session's history."""
    if not os.path.isdir(params["cwd"]):
        raise _lost(f"its working directory, {params['cwd']}, is gone.")
    method = resuming_method(client)
    reply = _ask(client, method, params, deadline)
    if method == "session/load":
        # The replay belongs to no turn, and some agents go on with it after their reply.
        if not deadline.within(_REPLAY_SECONDS).wait_for(replayed):
            raise _lost("it came back empty.")
        client.flush(deadline)
    return {**reply, "sessionId": params["sessionId"]}


def _ask(client: Client, method: str, params: Json, deadline: Deadline) -> Json:
    mark, patience = client.launch.profile.locked_session_mark, deadline.within(_LOCKED_SECONDS)
    while True:
        reply = client.peer.request(method, params)
        try:
            return client.wait(reply, deadline, "resume the session")
        except AgentError as error:
            if is_fatal(error) or error.retryable or not isinstance(reply.value, Failure):
                raise
            if not (mark and mark in str(error)):
                raise _lost(str(error).partition("\n")[0]) from error
            if patience.passed():
                problem = "This session is still open elsewhere. Close it there, and try again."
                raise AgentError(problem, retryable=True) from error
        deadline.cancelled.wait(0.1)


def _lost(reason: str) -> SessionError:
    return SessionError(
        f"The agent no longer has this conversation: {reason}\nIt keeps them in its own files, so "
        "resume as the same user on the same machine, or start a new one."
    )
