"""`thinkwell doctor`"""

import os
import random
import shutil
import sys

from thinkwell._agent import Agent
from thinkwell._backends.acp import AGENTS
from thinkwell._backends.models import CONNECTORS
from thinkwell._backends.seam import Setup
from thinkwell._config import Config
from thinkwell._connect import connect, split_name
from thinkwell._errors import AgentError, ThinkwellError
from thinkwell._util.waiting import Deadline
from thinkwell._values.options import model_options
from thinkwell._values.permissions import Policy


def doctor(name: str | None) -> int:
    for variable in ("THINKWELL_AGENT_CMD", "THINKWELL_AGENT"):
        if os.environ.get(variable, "") not in ("", name):
            print(f"Note: {variable} is set, so it overrides what a script opens.")
    if name is None:
        return _list_agents()
    try:
        _examine(name)
    except (ThinkwellError, ValueError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
    return 0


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
        "\nTo try one, run `thinkwell doctor NAME[:MODEL]`. That asks its model one small question."
    )
    return 0


def _examine(name: str) -> None:
    name, model = split_name(name)
    print(f"Starting {name}...")
    engine, _ = connect(Config(name, model_options(model, None), policy=Policy("none")))
    with Agent(engine, None) as agent:
        conversation = engine.open(Setup(), Deadline(None))
        for label, fact in conversation.describe().items():
            print(f"{label:10}{fact}")
        conversation.close()

        secret = random.SystemRandom().randrange(10**5, 10**6)
        plan = agent.think(int).text("Call the tool `get_number`, and answer with what it returns.")
        answer = plan.tool("get_number", "Get the number.", lambda: secret).run(timeout=240)
    if answer != secret:
        raise AgentError("The model answered without using its tool. Choose a more capable model.")
    print(f"{'tools':10}a call reached Python, and its value came back")
