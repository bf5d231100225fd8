"""A command that judges an edit. It runs the agent's code, and so runs in the sandbox."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from thinkwell._budgets.spending import caller
from thinkwell._errors import EditError
from thinkwell._runtime.commands import run_command
from thinkwell._runtime.host import environment_for_children
from thinkwell._runtime.programs import Command, split_command
from thinkwell._runtime.threads import Deadline
from thinkwell._sandbox.access import Access, Mode, Sandbox, home_folder, is_within
from thinkwell._sandbox.choice import required_sandbox
from thinkwell._sandbox.path_rules import PathRules
from thinkwell._sandbox.policy import Policy
from thinkwell._sandbox.toolchains import toolchain_paths, toolchain_variables
from thinkwell._util.arguments import check_env, check_seconds

from .copy import Copy
from .original_code import refuse_installed_original, way_to_original
from .temp_dir import remove_folder
from .view import View

_USUAL_SECONDS = 1800
_TOLD_CHARACTERS = 8000
_CANNOT_RUN = 126
#: Besides the home folder, these hold other programs' files and sockets.
_PRIVATE = ("/tmp", "/var/tmp", "/run")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_BLOCKED = re.compile("Permission denied|EACCES|Read-only file system")
_LIMITS = (
    "Thinkwell ran it in a sandbox, with no network and few variables. It can write only in the "
    "copy and in $TMPDIR. Beside the folder and in the home folder, it can read only toolchains "
    "and what is under readable=."
)
_WITHOUT_OVERLAYS = " Large ignored folders are read-only with bubblewrap before 0.11."
_WITHOUT_MOUNTS = (
    " Under Landlock it also lacks ignored folders such as `build`, TCP and /dev/shm, and cannot "
    "read the original. Bubblewrap has no such limits."
)


def sandbox_for_commands(policy: Policy) -> Sandbox | None:
    work = "A command that runs an edit's code"
    return required_sandbox(work, cuts_network=True) if policy.uses_sandbox else None


class EditCommand:
    """Its arguments are checked when it is made, which may be long before it runs."""

    def __init__(
        self,
        folder: Path,
        command: Command,
        env: Mapping[str, str | None] | None,
        timeout: float | None,
    ) -> None:
        check_env("env", {} if env is None else env)
        check_seconds("timeout", timeout, "30 minutes")
        self._words = split_command(command)
        if isinstance(command, str) and re.search(r"[|&;<>\n]", _QUOTED.sub("", command.strip())):
            raise ValueError(
                f"{command!r} needs a shell, and a command is not given to one. "
                f"Pass {['sh', '-c', command]!r}."
            )
        # With no network, uv could not sync.
        whole = {
            **toolchain_variables(environment_for_children()),
            "UV_NO_SYNC": "1",
            **(env or {}),
        }
        self._env = {name: value for name, value in whole.items() if value is not None}
        self._seconds = _USUAL_SECONDS if timeout is None else timeout
        program = self._words[0] = os.path.expanduser(self._words[0])
        if re.match(r"\w+=", program):
            raise ValueError(f"A command cannot begin with {program!r}. Pass variables in env=.")
        is_in_folder = "/" in program and not os.path.isabs(program)
        if not (is_in_folder or shutil.which(program, path=self._env.get("PATH", os.defpath))):
            raise FileNotFoundError(
                f"The program {program!r} was not found. Install it on PATH, or give its path."
            )
        refuse_installed_original(program, self._env, str(folder))

    def run(self, copy: Copy, policy: Policy) -> "subprocess.CompletedProcess[str]":
        view = View(copy, sandbox_for_commands(policy), policy.readable).set_up()
        words = list(map(view.redirected, self._words))
        env = view.environment({name: view.redirected(text) for name, text in self._env.items()})
        if not view.sandbox and (problem := way_to_original(words, view)):
            return subprocess.CompletedProcess(self._words, _CANNOT_RUN, "", problem)
        with _temporary_folder(copy) as private:
            env["TMPDIR"] = str(private)
            if view.sandbox:
                access = self._access(view, policy, private)
                words = [*view.sandbox.launcher(access, view.folder), *words]
                if not view.is_mounted:
                    env["HOME"] = _stand_in_for_home(home_folder(env), access, private)
            deadline = Deadline(self._seconds, (caller.get().deadline or Deadline(None)).cancelled)
            status, stdout, stderr = run_command(words, copy.folder, env, deadline)
        if status is None:
            raise subprocess.TimeoutExpired(self._words, self._seconds, stdout, stderr)
        if view.is_mounted and (status, stdout) == (1, "") and re.fullmatch("bwrap: .*\n", stderr):
            raise EditError(f"The sandbox could not be set up. {stderr}Try `thinkwell doctor`.")
        if status and view.sandbox and _BLOCKED.search(stdout + stderr):
            stderr += f"\n{_limits_of(view.sandbox)}\n"
        return subprocess.CompletedProcess(self._words, status, stdout, stderr)

    def check(self, copy: Copy, policy: Policy) -> None:
        """Raise `ValueError` with what to tell the agent, unless the command exits with 0."""
        try:
            ran = self.run(copy, policy)
            if not ran.returncode:
                return
            outcome, output = f"exited with status {ran.returncode}", [ran.stdout, ran.stderr]
        except subprocess.TimeoutExpired as late:
            outcome = f"did not end within {late.timeout:g} s"
            output = [late.output, cast(str, late.stderr)]
        ends = [text.strip()[-_TOLD_CHARACTERS:] for text in output if text.strip()]
        lines = [f"`{shlex.join(self._words)}` {outcome}.", *(ends and ["Its output ends:", *ends])]
        if (sandbox := sandbox_for_commands(policy)) and _LIMITS not in lines[-1]:
            lines.append(_limits_of(sandbox))
        raise ValueError("\n".join(lines))

    def _access(self, view: View, policy: Policy, private: Path) -> Access:
        closed = [home_folder(os.environ), tempfile.gettempdir(), str(view.top), *_PRIVATE]
        hidden = [p for p in map(os.path.realpath, closed) if not is_within(p, *policy.readable)]
        opened = [*toolchain_paths(self._env, [*view.pythons(), *self._words]), *policy.readable]
        # A checkout could link to anything, so that opens only what the agent may read anyway.
        linked = [] if policy.rules_for_unasked_reads else view.linked_outside()
        linked = [path for path in linked if not _is_hidden_below(path, view.original)]
        opened += linked
        modes: dict[str, Mode] = dict.fromkeys(hidden, "hide")
        modes |= {path: "read" for path in opened if is_within(path, *hidden)}
        if (rules := PathRules(policy.readable)).limits_reading:
            folders = [*policy.readable, *linked]
            modes |= {path: "hide" for each in folders for path in rules.closed_files(each)}
        needed: dict[str, Mode] = {str(private): "write"}
        if not view.is_mounted:  # It must fail, rather than run the original's code.
            needed[view.original] = "hide"
        return replace(view.access({**modes, "/": "read"}, needed), has_network=False)


def _is_hidden_below(path: str, folder: str) -> bool:
    """Whether the way to it from the folder has a name such as `.ssh`."""
    return any(
        part[0] == "." and part != ".." for part in Path(os.path.relpath(path, folder)).parts
    )


def _limits_of(sandbox: Sandbox) -> str:
    if not sandbox.can_mount:
        return _LIMITS + _WITHOUT_MOUNTS
    return _LIMITS if sandbox.has_overlays else _LIMITS + _WITHOUT_OVERLAYS


@contextmanager
def _temporary_folder(copy: Copy) -> Iterator[Path]:
    folder = copy.snapshot.temp_dir.new_place("private")
    try:
        folder.mkdir()
        yield folder
    finally:
        remove_folder(folder)


def _stand_in_for_home(home: str, access: Access, private: Path) -> str:
    """Tools fail in a home that they cannot read. This one has links to just what they can."""
    if access.modes.get(home) != "hide":
        return home
    (stand_in := private / "home").mkdir()
    shown: list[str] = []
    for path, mode in access.from_the_top():
        if mode == "read" and is_within(path, home) and not is_within(path, *shown):
            link = stand_in / os.path.relpath(path, home)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
            shown.append(path)
    return str(stand_in)
