"""How one of an agent's processes starts. Its profile fills this in."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from thinkwell._runtime.host import current_folder
from thinkwell._util.json import Json, parse
from thinkwell._values.permissions import Policy


class Scratch:
    """A private temporary folder, which lasts as long as the process."""

    def __init__(self) -> None:
        #: None until something needs it.
        self.root: Path | None = None

    def folder(self, name: str) -> Path:
        self.root = self.root or Path(tempfile.mkdtemp(prefix="thinkwell-"))
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name

    def write(self, name: str, text: str) -> str:
        """Write a file of settings, and return its path."""
        path = self.folder("settings") / name
        path.write_text(text, encoding="utf-8")
        return str(path)

    def remove(self) -> None:
        if self.root:
            shutil.rmtree(self.root, ignore_errors=True)


@dataclass(repr=False)  # The environment holds keys.
class ProcessSpec:
    command: list[str]
    env: dict[str, str]
    cwd: str
    #: Only to set the agent up. Its requests are decided above the seam.
    policy: Policy
    #: If the policy allows edits: gives the folder in which their private copies will be.
    copies: Callable[[], Path] | None
    #: The words that go before a command to confine it. There are none without `writable=`.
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

    def usual_folder(self) -> str:
        """The host's working directory. If that has been deleted, an empty one stands in for it."""
        return current_folder() or str(self.scratch.folder("empty"))

    def path(self, pattern: str) -> Path:
        """Expand `${NAME:-usual}` and `~` by the agent's environment, which may not be ours."""
        path = re.sub(r"\$\{(\w+):-(.*?)\}", lambda it: self.env.get(it[1]) or it[2], pattern)
        home = self.env.get("HOME") or os.path.expanduser("~")
        return Path(os.path.abspath(home + path[1:] if path.startswith("~") else path))

    def json_variable(self, name: str) -> Json:
        """The user's own value of a variable that holds settings."""
        with suppress(ValueError):
            if isinstance(settings := parse(self.env.get(name) or "{}"), dict):
                return settings
        raise ValueError(f"Make {name} a JSON object with no comments, so Thinkwell can add to it.")
