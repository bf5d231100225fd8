"""How one of an agent's processes starts."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from thinkwell._backends.process import Scratch
from thinkwell._backends.seam import Workplace
from thinkwell._sandbox.access import Sandbox
from thinkwell._sandbox.policy import Policy
from thinkwell._util.json import Json, parse


@dataclass(repr=False)  # The environment holds keys.
class ProcessSpec:
    """How one of an agent's processes starts. Its profile fills this in."""

    command: list[str]
    env: dict[str, str]
    cwd: str
    #: Only to set the agent up. Its requests are decided above the seam.
    policy: Policy
    #: The one place where it will work, if it is pinned to one.
    workplace: Workplace
    #: Gives the folders of our own making that it may work in, which no user can have trusted.
    our_folders: Callable[[], list[str]]
    #: Whether to keep a listing and git's status out of its prompt, since every cached answer
    #: would rest on them.
    hides_folder: bool = False
    sandbox: Sandbox | None = None
    #: The words that go before a command to put it in that sandbox.
    launcher: list[str] = field(default_factory=list)
    scratch: Scratch = field(default_factory=Scratch)

    @property
    def trusts_checkout(self) -> bool:
        """Whether a checkout's own hooks, servers and plugins may run. No agent asks about them."""
        return self.policy.always_allows("execute")

    def may_use(self, kind: str) -> bool:
        """Whether to offer tools of this kind. An agent reads a file before it edits it."""
        kinds = self.policy.kinds
        return self.policy.allows_all or kind in kinds or (kind == "read" and "edit" in kinds)

    def path(self, pattern: str) -> Path:
        """Expand `${NAME:-usual}` and `~` by the agent's environment, which may not be ours."""
        path = re.sub(r"\$\{(\w+):-(.*?)\}", lambda it: self.env.get(it[1]) or it[2], pattern)
        home = self.env.get("HOME") or os.path.expanduser("~")
        return Path(os.path.abspath(home + path[1:] if path.startswith("~") else path))

    def preload(self, program: str) -> None:
        """Have Node load a program before the agent's own."""
        option = f"--require {json.dumps(program, ensure_ascii=False)}"
        self.env["NODE_OPTIONS"] = f"{self.env.get('NODE_OPTIONS', '')} {option}".strip()

    def json_variable(self, name: str) -> Json:
        """The user's own value of a variable that holds settings."""
        with suppress(ValueError):
            if isinstance(settings := parse(self.env.get(name) or "{}"), dict):
                return settings
        raise ValueError(f"Make {name} a JSON object with no comments, so Thinkwell can add to it.")
