"""`thinkwell doctor`"""

import logging
import os
import random
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from thinkwell._agent import Agent
from thinkwell._backends.acp.agents import AGENTS
from thinkwell._backends.models.connectors import CONNECTORS
from thinkwell._backends.seam import Setup
from thinkwell._connect import connect, split_name
from thinkwell._errors import AgentError, AuthenticationError, ResultError, ThinkwellError
from thinkwell._plans.plan import Plan
from thinkwell._runtime.programs import Command
from thinkwell._runtime.threads import Deadline
from thinkwell._sandbox.choice import sandbox_status
from thinkwell._values.permissions import PermissionRequest

_TIMEOUT = 240


class Trials:
    """Each says what it saw, or raises. The agent is to be opened with `deny`."""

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


def doctor(words: list[str]) -> int:
    for variable in ("THINKWELL_AGENT_CMD", "THINKWELL_AGENT"):
        if os.environ.get(variable, "") not in ("", " ".join(words)):
            print(f"Note: {variable} is set, so it overrides what a script opens.")
    if not words:
        return _list_agents()
    logging.getLogger("thinkwell").setLevel(logging.ERROR)  # Denials are expected here.
    try:
        return 0 if _examine(words) else 1
    except (ThinkwellError, ValueError) as error:
        _report(error)
        return 1


def _list_agents() -> int:
    for name, profile in AGENTS.items():
        if path := shutil.which(profile.command[0]):
            status = f"installed at {path}"
        elif profile.runs_by_npx and shutil.which("npx"):
            status = f"not installed, but npx can fetch {profile.package}"
        else:
            status = f"not installed. {profile.install}"
        print(f"{name:19}{status}")
    for name, connector in CONNECTORS.items():
        print(f"{name:19}{connector.status(os.environ)}")
    print(f"\n{'sandbox':19}{sandbox_status()}")
    print(
        "\nTo try one, run `thinkwell doctor NAME[:MODEL]`, or give any ACP program's command. "
        "That costs a few model requests."
    )
    return 0


def _agent_in(words: list[str]) -> tuple[str | None, str | None, Command | None]:
    """Read the words as an agent's name and model, or else as a command."""
    name, model = split_name(words[0])
    is_command = bool(re.search(r"[\s/\\]", words[0]) or shutil.which(words[0]))
    if len(words) == 1 and (name in AGENTS or name in CONNECTORS or not is_command):
        return name, model, None
    return None, None, words if len(words) > 1 else words[0]


def _examine(words: list[str]) -> bool:
    """Print what holds for the agent, and say whether everything does."""
    print(f"Trying {words[0]}. This costs a few model requests: about a dozen.", flush=True)
    trials = Trials()
    name, model, command = _agent_in(words)
    rows = [trials.tools, trials.repair, trials.sessions, trials.parallel_plans]
    if name not in CONNECTORS:  # A model has no tools of its own.
        rows.append(trials.permissions)
    engine, storage = connect(name, model, {"cmd": command, "permissions": trials.deny})
    with Agent(engine, storage) as agent:
        conversation = engine.open(Setup(), Deadline(None))
        for label, fact in conversation.describe().items():
            print(f"{label:16}{fact}")
        conversation.close()
        if name not in CONNECTORS:
            print(f"{'sandbox':16}{sandbox_status()}")
        print()
        holds = [_try(trial, agent) for trial in rows]
    return all(holds)


def _try(trial: Callable[[Agent], str], agent: Agent) -> bool:
    label = trial.__name__.replace("_", " ")
    try:
        print(f"{label:16}ok      {trial(agent)}", flush=True)
    except AuthenticationError:
        raise
    except ThinkwellError as error:
        print(f"{label:16}FAILED", flush=True)
        _report(error)
        return False
    return True


def _report(error: Exception) -> None:
    print(f"{type(error).__name__}: {error}", file=sys.stderr)
