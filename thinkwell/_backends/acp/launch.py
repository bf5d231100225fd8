"""What an agent is started with, now or after a crash, and where it works."""

import os
import tempfile
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from thinkwell._backends.process import Process
from thinkwell._backends.seam import Setup, Workplace
from thinkwell._errors import UnsupportedError
from thinkwell._runtime.host import current_folder, without_git_hook_variables
from thinkwell._sandbox.policy import Policy
from thinkwell._util.json import dig
from thinkwell._values.permissions import READING

from .confinement import Confinement
from .process_spec import ProcessSpec
from .profile import Profile
from .searches import configure_ripgrep, limits_unasked_reads

_EMPTY_PREFIX = "thinkwell-empty-"


class EmptyFolder:
    """A working directory for an agent that is to see no files. Any process can make it again."""

    def __init__(self) -> None:
        self._name = _EMPTY_PREFIX + os.urandom(8).hex()
        self._made: set[str] = set()

    def path(self) -> str:
        return self.restore(os.path.join(os.path.realpath(tempfile.gettempdir()), self._name))

    def restore(self, cwd: str) -> str:
        """Make a working directory, if it is such a one. A saved session's was removed."""
        if os.path.basename(cwd).startswith(_EMPTY_PREFIX):
            self._made.add(cwd)
            os.makedirs(cwd, 0o700, exist_ok=True)
        return cwd

    def remove(self) -> None:
        for path in self._made.copy():
            with suppress(OSError):
                os.rmdir(path)


@dataclass(frozen=True, repr=False)  # The environment holds keys.
class LaunchConfig:
    profile: Profile
    command: list[str]
    inherited: dict[str, str]
    cwd: str | None
    timeout: float | None
    policy: Policy
    #: The user's choice, if any.
    share_process: bool | None
    #: If the policy allows edits: gives the folder in which their private copies will be.
    copies: Callable[[], Path] | None
    is_cached: bool
    #: The real paths of the cache and the log.
    own_files: Set[str]
    empty_folder: EmptyFolder = field(default_factory=EmptyFolder)

    def __post_init__(self) -> None:
        if self.share_process and self.profile.isolates_sessions is False:
            raise UnsupportedError(
                f"In a shared process, {self.profile.name} gives one session's answer to another. "
                "Leave out share_process=."
            )

    @property
    def shares_process(self) -> bool:
        chosen = self.share_process
        return bool(self.profile.isolates_sessions if chosen is None else chosen)

    @property
    def is_on_trial(self) -> bool:
        """Whether a process serves another session only where that is seen to be safe."""
        return self.profile.isolates_sessions is None and not self.shares_process

    def with_cwd(self, setup: Setup) -> Setup:
        """Settle the working directory. With no permissions, the host's is not shown."""
        given = dig(setup.state, "cwd") or setup.workplace.cwd
        cwd = given or (self.policy.kinds and current_folder()) or self.empty_folder.path()
        return setup._replace(
            workplace=setup.workplace._replace(cwd=self.empty_folder.restore(cwd))
        )

    def pin(self, workplace: Workplace) -> Workplace:
        """What a process must be started for, to work there. Most can work anywhere."""
        if workplace.view or self._confinement.depends_on_folder:
            return workplace
        is_in_hook = (
            workplace.is_copy and without_git_hook_variables(self.inherited) != self.inherited
        )
        return workplace if is_in_hook else Workplace()

    def start(self, workplace: Workplace) -> tuple[Process, ProcessSpec]:
        def our_folders() -> list[str]:
            if not self.policy.kinds:
                return [self.empty_folder.path()]
            mounted = [workplace.cwd] if workplace.is_copy and workplace.cwd else []
            return [str(self.copies()), *mounted] if self.copies else []

        is_there = self.cwd and os.path.isdir(self.cwd)
        cwd = (is_there and self.cwd) or current_folder() or self.empty_folder.path()
        env = self._environment(workplace)
        spec = ProcessSpec(list(self.command), env, cwd, self.policy, workplace, our_folders)
        spec.hides_folder = self.is_cached and self.policy.kinds <= READING
        try:
            self._confinement.prepare(spec)
            if self.profile.is_tested and limits_unasked_reads(spec):
                configure_ripgrep(spec)
            self.profile.prepare(spec)
            spec.launcher = self._confinement.launcher(spec)
            process = Process(spec.command, spec.env, spec.cwd, spec.launcher, spec.scratch)
            if workplace.view:
                workplace.view.note_process(process.ended)
            return process, spec
        except BaseException:
            spec.scratch.remove()
            raise

    @cached_property
    def _confinement(self) -> Confinement:
        return Confinement(self.policy, self.profile)

    def _environment(self, workplace: Workplace) -> dict[str, str]:
        env = (
            without_git_hook_variables(self.inherited) if workplace.is_copy else {**self.inherited}
        )
        # A proxy would otherwise get the calls that are meant for the tool server.
        for spelling, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
            hosts = self.inherited.get(spelling) or self.inherited.get(other)
            env[spelling] = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
        return workplace.view.environment(env) if workplace.view else env
