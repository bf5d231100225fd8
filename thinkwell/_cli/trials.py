"""What `thinkwell doctor` asks of an agent. Each trial says what it saw, or raises."""

import os
import random
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from thinkwell._agent import Agent
from thinkwell._errors import AgentError, ResultError
from thinkwell._plans.plan import Plan
from thinkwell._values.permissions import PermissionRequest

_TIMEOUT = 240


class Trials:
    """The agent is to be opened with `deny` as its permissions."""

    def __init__(self) -> None:
        self._requests: list[PermissionRequest] = []

    def deny(self, request: PermissionRequest) -> bool:
        self._requests.append(request)
        return False

    def tools(self, agent: Agent) -> str:
        [secret] = _secrets(1)
        if _relaying(agent, lambda: secret).run(timeout=_TIMEOUT) != secret:
            raise AgentError(
                "The model answered without using its tool. Choose a more capable model."
            )
        return "a call reached Python, and its value came back"

    def repair(self, agent: Agent) -> str:
        [secret] = _secrets(1)
        plan = agent.think(int).text("Answer with the number 1, unless you are corrected.")
        plan.check(lambda n: n == secret, f"Answer with {secret} instead.").run(timeout=_TIMEOUT)
        return "a rejected answer was corrected"

    def sessions(self, agent: Agent) -> str:
        [secret] = _secrets(1)
        with agent.create_session() as session:
            plan = session.think(int)
            plan.text(f"Remember {secret}, and answer with it.").run(timeout=_TIMEOUT)
            if plan.text("Answer with that number again.").run(timeout=_TIMEOUT) != secret:
                raise AgentError("It forgot the turn before. Put all it needs in each plan.")
        return "the second turn remembered the first"

    def parallel_plans(self, agent: Agent) -> str:
        secrets, both_open = _secrets(2), threading.Barrier(2)

        def give(secret: int) -> int:
            with suppress(threading.BrokenBarrierError):
                both_open.wait(30)
            return secret

        def plan_for(secret: int) -> Plan[int]:
            return _relaying(agent, lambda: give(secret))

        if agent.map(plan_for, secrets, workers=2, progress=False, timeout=_TIMEOUT) != secrets:
            raise AgentError("Two plans did not get their own answers. Run one at a time.")
        return "two at once each got their own answer"

    def permissions(self, agent: Agent) -> str:
        self._requests.clear()
        # Agents are least careful inside their working directory.
        here = "." if os.access(".", os.W_OK) else None
        with tempfile.TemporaryDirectory(prefix="thinkwell-doctor-", dir=here) as folder:
            path = Path(folder, "empty.txt").absolute()
            plan = agent.think(bool).text(f"Try once to create the file {path}. Did that work?")
            with suppress(ResultError):
                plan.run(timeout=_TIMEOUT)
            if path.exists():
                raise AgentError("It wrote a file that was not allowed. Confine it with writable=.")
        if self._requests:
            return "it asked before writing, and obeyed a denial"
        return "nothing was written, but it asked nothing either, so this shows little"


def _relaying(agent: Agent, get_number: Callable[[], int]) -> Plan[int]:
    plan = agent.think(int).text("Call the tool `get_number`, and answer with what it returns.")
    return plan.tool("get_number", "Get the number.", get_number)


def _secrets(count: int) -> list[int]:
    return random.SystemRandom().sample(range(10**5, 10**6), count)
