"""Which of an agent's processes go in the sandbox, and what each of those may touch."""

import os
import shutil
import tempfile
from pathlib import Path

from thinkwell._backends.seam import Workplace
from thinkwell._sandbox.access import Access, Mode, Sandbox, home_folder, is_within
from thinkwell._sandbox.choice import best_sandbox, required_sandbox
from thinkwell._sandbox.policy import Policy
from thinkwell._sandbox.toolchains import SYSTEM, toolchain_paths
from thinkwell._values.permissions import EDITING

from .process_spec import ProcessSpec
from .profile import Profile

_CHANGING = EDITING | {"execute", "other"}
_NPM_CACHE = "${npm_config_cache:-~/.npm}"
_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR")


class Confinement:
    """Making it raises if the agent needs a sandbox and there is none. An edit brings its own."""

    def __init__(self, policy: Policy, profile: Profile) -> None:
        self._policy, self._profile = policy, profile
        self._limits_reads = bool(profile.reads_anywhere and policy.rules_for_unasked_reads)
        self._guards_folder = not (
            profile.is_tested or policy.kinds & _CHANGING or policy.writable is not None
        )
        self._sandbox = self._choose_sandbox() if policy.uses_sandbox else None

    @property
    def depends_on_folder(self) -> bool:
        return bool(self._sandbox) and (self._limits_reads or self._guards_folder)

    def prepare(self, spec: ProcessSpec) -> None:
        """Before the profile has its say: choose the sandbox, and make the folders to write in."""
        view = spec.workplace.view
        spec.sandbox = (view and view.sandbox) or self._sandbox
        if not spec.sandbox:
            return
        if _runs_by_npx(spec):
            # An .npmrc might otherwise send it to a folder that is closed.
            spec.env["npm_config_cache"] = str(spec.path(_NPM_CACHE))
        for folder in self._state(spec):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        spec.env["TMPDIR"] = str(spec.scratch.folder("tmp"))
        if self._limits_reads and spec.workplace.cwd:
            spec.cwd = spec.workplace.cwd

    def launcher(self, spec: ProcessSpec) -> list[str]:
        if not spec.sandbox:
            return []
        state: dict[str, Mode] = {os.path.realpath(folder): "write" for folder in self._state(spec)}
        state[os.path.realpath(spec.env["TMPDIR"])] = "write"
        elsewhere = self._for_reading(spec) if self._limits_reads else self._for_writing(spec)
        if view := spec.workplace.view:
            return spec.sandbox.launcher(view.access(elsewhere, state), view.start_folder(spec.cwd))
        return spec.sandbox.launcher(Access(elsewhere | state), spec.cwd)

    def _choose_sandbox(self) -> Sandbox | None:
        if self._policy.writable is not None:
            return required_sandbox("writable=")
        if self._limits_reads:
            work = f"{self._profile.name} reads files anywhere without asking, so it"
            return required_sandbox(work, 'Or let it, with readable=["/"].')
        # Landlock would also keep it from making its state folder, wherever that may be.
        found = best_sandbox() if self._guards_folder else None
        return found if isinstance(found, Sandbox) and found.can_mount else None

    def _state(self, spec: ProcessSpec) -> list[Path]:
        npm = [_NPM_CACHE] if _runs_by_npx(spec) else []
        return [spec.path(folder) for folder in (*self._profile.state, *npm)]

    def _for_writing(self, spec: ProcessSpec) -> dict[str, Mode]:
        writable, workplace = self._policy.writable, spec.workplace
        if writable is not None or (workplace.is_copy and self._profile.state):
            return {"/": "read", **dict.fromkeys(writable or (), "write")}
        if not workplace.is_copy:
            return {"/": "write", _real_cwd(workplace): "read"}
        # Its state may be anywhere. Other agents' copies come and go in the temporary folder.
        temporary, home = os.path.realpath(tempfile.gettempdir()), home_folder(spec.env)
        modes: dict[str, Mode] = {"/": "write", temporary: "read"}
        if is_within(home, temporary):
            modes[os.path.join(temporary, *Path(home).relative_to(temporary).parts[:1])] = "write"
        return modes

    def _for_reading(self, spec: ProcessSpec) -> dict[str, Mode]:
        policy, env = self._policy, spec.env
        program = shutil.which(self._profile.command[0], path=env.get("PATH"))  # For a wrapper.
        needed = [*spec.command, *filter(None, [program, *map(env.get, _CERTIFICATES)])]
        modes: dict[str, Mode] = {"/": "hide"}
        ours = str(spec.scratch.folder("settings"))
        modes |= dict.fromkeys([*SYSTEM, *toolchain_paths(env, needed), ours], "read")
        # Its state folder may be a link, which a view with no home folder would lack.
        modes |= dict.fromkeys(map(str, self._state(spec)), "write")
        cwd, may_change = _real_cwd(spec.workplace), bool(policy.kinds & EDITING)
        if not (spec.may_use("read") or spec.may_use("search")):
            return modes | {cwd: "hide"}
        modes |= dict.fromkeys([*policy.readable, cwd], "read")
        if spec.workplace.is_copy or (may_change and policy.writable is None):
            modes[cwd] = "write"
        return modes | dict.fromkeys(policy.writable or (), "write" if may_change else "read")


def _runs_by_npx(spec: ProcessSpec) -> bool:
    return os.path.basename(spec.command[0]) == "npx"


def _real_cwd(workplace: Workplace) -> str:
    return os.path.realpath(workplace.cwd or ".")
