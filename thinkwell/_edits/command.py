"""A command that judges an edit. It runs the agent's code, and so runs in the sandbox."""

import os
import re
import selectors
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from thinkwell._budgets.spending import caller
from thinkwell._errors import CancelledError, EditError
from thinkwell._runtime.host import environment_for_children
from thinkwell._runtime.process_tree import ProcessTree
from thinkwell._runtime.programs import Command, split_command
from thinkwell._runtime.threads import Background, Deadline, Promise
from thinkwell._sandbox.access import Access, Mode, Sandbox, home_folder, is_within
from thinkwell._sandbox.choice import required_sandbox
from thinkwell._sandbox.policy import Policy
from thinkwell._sandbox.toolchains import toolchain_paths, toolchain_variables
from thinkwell._util.arguments import check_env, check_seconds

from .copy import Copy
from .temp_dir import remove_folder
from .view import View

_USUAL_SECONDS = 1800
#: How much of each stream is kept, and how much of that the agent is told.
_MOST_BYTES, _TOLD_CHARACTERS = 16 * 2**20, 8000
_PATIENCE, _PAUSE = 0.5, 0.05
#: Besides the home folder, these hold other programs' files and sockets.
_PRIVATE = ("/tmp", "/var/tmp", "/run")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_DROPS_REDIRECT = re.compile(
    r"python[\d.]*'? +(-\w+ +)*-\w*[IE]\b|PYTHONPATH *:?=(?!\S*PYTHONPATH)"
)
_RECIPES = {"make": "Makefile", "npm": "package.json", "just": "justfile"}
_LIMITS = (
    "It ran in a sandbox, with no network and few variables. It can write only in the copy, and of "
    "the home folder it can read only toolchains and what is under readable=."
)


def sandbox_for_commands(policy: Policy) -> Sandbox | None:
    work = "A command that runs an edit's code"
    return required_sandbox(work, cuts_network=True) if policy.uses_sandbox else None


class EditCommand:
    """Its arguments are checked when it is made, which may be long before it runs."""

    def __init__(
        self, command: Command, env: Mapping[str, str | None] | None, timeout: float | None
    ) -> None:
        check_env("env", {} if env is None else env)
        check_seconds("timeout", timeout)
        self._words = split_command(command)
        if isinstance(command, str) and re.search(r"[|&;<>\n]", _QUOTED.sub("", command.strip())):
            raise ValueError(
                f"{command!r} needs a shell, and a command is not given to one. "
                f"Pass {['sh', '-c', command]!r}."
            )
        whole = {**toolchain_variables(environment_for_children()), **(env or {})}
        self._env = {name: value for name, value in whole.items() if value is not None}
        self._seconds = _USUAL_SECONDS if timeout is None else timeout
        program = self._words[0] = os.path.expanduser(self._words[0])
        is_in_folder = "/" in program and not os.path.isabs(program)
        if not (is_in_folder or shutil.which(program, path=self._env.get("PATH", os.defpath))):
            raise FileNotFoundError(
                f"The program {program!r} was not found. Install it on PATH, or give its path."
            )

    def run(self, copy: Copy, policy: Policy) -> "subprocess.CompletedProcess[str]":
        view = View(copy, sandbox_for_commands(policy), policy.readable)
        with _temporary_folder(copy) as private:
            words = list(map(view.redirected, self._words))
            env = {name: view.redirected(value) for name, value in self._env.items()}
            env = view.environment(env) | {"TMPDIR": str(private)}
            if view.sandbox:
                access = self._access(view, policy, private)
                words = [*view.sandbox.launcher(access, view.folder), *words]
                if not view.is_mounted:
                    env["HOME"] = _stand_in_for_home(home_folder(env), access, private)
            else:
                _refuse_ways_to_original(words, view)
            deadline = Deadline(self._seconds, (caller.get().deadline or Deadline(None)).cancelled)
            status, stdout, stderr = _run(words, copy.folder, env, deadline)
        if status is None:
            raise subprocess.TimeoutExpired(self._words, self._seconds, stdout, stderr)
        if status and view.is_mounted and stderr.startswith("bwrap: "):
            raise EditError(f"The sandbox could not be set up. {stderr}Try `thinkwell doctor`.")
        if status and view.sandbox and not view.is_mounted and "denied" in stdout + stderr:
            stderr += (
                f"\nThinkwell: under Landlock a command cannot read {view.original}, which has the "
                "code from before the edit, nor use TCP or /dev/shm. Bubblewrap lifts that.\n"
            )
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
        raise ValueError("\n".join([*lines, _LIMITS] if policy.uses_sandbox else lines))

    def _access(self, view: View, policy: Policy, private: Path) -> Access:
        env = self._env
        closed = map(os.path.realpath, [home_folder(os.environ), tempfile.gettempdir(), *_PRIVATE])
        hidden = [path for path in closed if not is_within(path, *policy.readable, view.original)]
        programs = [*view.environments(), *self._words]
        needed = [*toolchain_paths(env, programs), *policy.readable]
        modes: dict[str, Mode] = dict.fromkeys(hidden, "hide")
        modes |= {path: "read" for path in needed if is_within(path, *hidden)}
        own: dict[str, Mode] = {str(private): "write"}
        if not view.is_mounted:  # It must fail, rather than run the original's code.
            own[view.original] = "hide"
        return replace(view.access({**modes, "/": "read"}, own), has_network=False)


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
    (stand_in := private / "home").mkdir()
    shown: list[str] = []
    for path, mode in access.from_the_top():
        if (
            mode == "read"
            and path != home
            and is_within(path, home)
            and not is_within(path, *shown)
        ):
            (link := stand_in / os.path.relpath(path, home)).parent.mkdir(
                parents=True, exist_ok=True
            )
            link.symlink_to(path)
            shown.append(path)
    return str(stand_in) if access.modes.get(home) == "hide" else home


def _refuse_ways_to_original(words: list[str], view: View) -> None:
    """With no sandbox to close the original, the command and its scripts must not lead there."""
    texts = {"The command": " ".join(words)}
    for word in texts["The command"].split():
        path = os.path.normpath(os.path.join(view.folder, _RECIPES.get(word, word)))
        if is_within(os.path.realpath(path), view.folder) and os.path.isfile(path):
            texts[os.path.relpath(path, view.folder)] = Path(path).read_text("utf-8", "replace")
    for name, text in texts.items():
        text = text.replace(view.folder, "")
        if found := view.mention_of_original().search(text) or _DROPS_REDIRECT.search(text):
            raise EditError(
                f"{name} has `{found[0]}`, so with sandbox=False it could run the original's code "
                "and not the edit's. Use relative paths, and give PYTHONPATH in env=."
            )


def _run(
    words: list[str], cwd: Path, env: dict[str, str], deadline: Deadline
) -> tuple[int | None, str, str]:
    """The status, which is None if time ran out, and the output. No process is left."""
    unwanted: Promise[None] = Promise()

    def run() -> tuple[int | None, str, str]:
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        # Through the shell, so that a program which the agent has deleted is a failure like others.
        command = ["/bin/sh", "-c", 'exec "$@"', "sh", *words]
        with subprocess.Popen(
            command, 0, None, nothing, pipe, pipe, cwd=cwd, env=env, start_new_session=True
        ) as child:
            tree, output = ProcessTree(child.pid, None), _Output(child)
            try:
                while child.poll() is None:
                    if unwanted.done or deadline.cancelled.done or deadline.passed():
                        break
                    output.read(_PAUSE)
                status = child.poll()
            finally:
                tree.end(_PATIENCE, reap=child.poll)
            return status, *output.finish()

    running = Background("command", run)
    try:
        outcome = running.result()
    finally:
        unwanted.resolve(None)
        running.wait(4 * _PATIENCE)
    if outcome[0] is None and deadline.cancelled.done:
        raise CancelledError("The turn ended while its command ran.")
    return outcome


class _Output:
    """The end of a child's two streams. It never waits for them to close, as a daemon may not."""

    def __init__(self, child: "subprocess.Popen[bytes]") -> None:
        self._selector = selectors.PollSelector()
        self._kept = bytearray(), bytearray()
        for pipe, kept in zip((child.stdout, child.stderr), self._kept, strict=True):
            self._selector.register(cast(IO[bytes], pipe), selectors.EVENT_READ, kept)

    def read(self, seconds: float) -> bool:
        """Say whether there was anything."""
        ready = self._selector.select(seconds if self._selector.get_map() else min(seconds, 0.002))
        for key, _ in ready:
            if not (chunk := os.read(key.fd, 2**20)):
                self._selector.unregister(key.fileobj)
            key.data.extend(chunk)
            del key.data[: -_MOST_BYTES - 1]
        return bool(ready)

    def finish(self) -> tuple[str, str]:
        deadline = Deadline(_PATIENCE)
        while self.read(0) and not deadline.passed():
            pass
        cut = f"[Only the last {_MOST_BYTES >> 20} MiB are kept.]\n"
        stdout, stderr = (
            cut * (len(kept) > _MOST_BYTES) + kept.decode(errors="replace") for kept in self._kept
        )
        return stdout, stderr
