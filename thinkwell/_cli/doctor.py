"""`thinkwell doctor`"""

import logging
import os
import re
import shutil
import sys
from collections.abc import Callable

from thinkwell._agent import Agent
from thinkwell._backends.acp.agents import AGENTS
from thinkwell._backends.models.connectors import CONNECTORS
from thinkwell._backends.seam import Setup
from thinkwell._config import Config, split_name
from thinkwell._connect import connect
from thinkwell._errors import AuthenticationError, ThinkwellError
from thinkwell._runtime.waiting import Deadline
from thinkwell._values.permissions import Permissions

from .trials import Trials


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
    print(
        "\nTo try one, run `thinkwell doctor NAME[:MODEL]`, or give any ACP program's command. "
        "That costs a few model requests."
    )
    return 0


def _config(words: list[str], permissions: Permissions) -> Config:
    """Read the words as an agent's name, or else as a command."""
    name, model = split_name(words[0])
    is_command = bool(re.search(r"[\s/\\]", words[0]) or shutil.which(words[0]))
    if len(words) == 1 and (name in AGENTS or name in CONNECTORS or not is_command):
        return Config.of(name, model, {"permissions": permissions})
    command = words if len(words) > 1 else words[0]
    return Config.of(None, None, {"permissions": permissions, "cmd": command})


def _examine(words: list[str]) -> bool:
    """Print what holds for the agent, and say whether everything does."""
    print(f"Trying {words[0]}. This costs a few model requests: about a dozen.", flush=True)
    trials = Trials()
    config = _config(words, trials.deny)
    rows = [trials.tools, trials.repair, trials.sessions, trials.parallel_plans]
    if config.name not in CONNECTORS:  # A model has no tools of its own.
        rows.append(trials.permissions)
    engine, _ = connect(config)
    with Agent(engine, None) as agent:
        conversation = engine.open(Setup(), Deadline(None))
        for label, fact in conversation.describe().items():
            print(f"{label:16}{fact}")
        conversation.close()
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
