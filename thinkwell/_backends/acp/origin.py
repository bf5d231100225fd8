"""Tells the cache what shapes an agent's answers unreported: settings, variables, instructions."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from thinkwell._backends.seam import Conversation, Setup, Workplace
from thinkwell._errors import UnsupportedError
from thinkwell._runtime import forking
from thinkwell._runtime.threads import new_lock
from thinkwell._util.json import Json, dig, digest, to_text
from thinkwell._util.secrets import names_a_secret, without_login

from . import project_settings
from .instruction_files import all_loaded, find
from .launch import LaunchConfig
from .pool import ProcessPool
from .process_spec import ProcessSpec

_ROUTING_VARIABLE = re.compile(
    "MODEL|PROVIDER|_URL|API_BASE|_HOST$|ENDPOINT|DEPLOYMENT|HEADERS|CONFIG(_CONTENT)?$|_USE_"
    "|SYSTEM_MD|THINKING|EFFORT|TEMPERATURE|CONTEXT_FILE"
)
#: An agent rewrites its settings as it is used, so only the parts that shape an answer count.
_ROUTING_KEY = re.compile(
    "model|provider|env|instruction|context|agent|prompt|style|language|think|effort|security"
    "|hooks|plugin",
    re.IGNORECASE,
)
_BOOKKEEPING = re.compile(r"^\[(projects|notice|tui)\b.*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)


class Origin:
    def __init__(self, pool: ProcessPool, spec: ProcessSpec) -> None:
        """Make it as the first process starts."""
        self._pool, self._launch, self._spec = pool, pool.launch, spec
        self._fixed = _variables_and_program(pool.launch)
        self._lock = new_lock()
        #: For each folder, the settings and the instruction files that its processes have seen.
        self._loaded: dict[str, object] = {}
        #: For each state of its settings.
        self._default_models: dict[str, str | None] = {}
        self.restart_if_outdated(os.sep)
        forking.watch(self)

    def facts(self, cwd: str) -> Json:
        launch, facts = self._launch, self._fixed | self._settings(cwd)
        if self._spec.hides_folder and (listing := launch.profile.listing(cwd)):
            shown = [path for path in listing if os.path.realpath(path) not in launch.own_files]
            facts["the list of files"] = sorted(os.path.relpath(path, cwd) for path in shown)
        return facts

    def default_model(self, cwd: str, open_session: Callable[[Setup], Conversation]) -> str | None:
        """Only a session tells it."""
        if not self._spec.hides_folder:  # It may do more than read, and so run a checkout's hooks.
            cwd = self._launch.empty_folder.path()
        with self._lock:
            if (settings := digest(self._settings(cwd))) not in self._default_models:
                self.restart_if_outdated(cwd)
                session = open_session(Setup(workplace=Workplace(cwd)))
                self._default_models[settings] = session.default_model()
                session.close()
            return self._default_models[settings]

    def instruction_files(self, cwd: str, read: Iterable[str]) -> dict[str, str]:
        named = _files_named_in(self._settings(cwd))
        return all_loaded(self._spec, cwd, read, [*self._launch.profile.instructions, *named])

    def restart_if_outdated(self, cwd: str) -> None:
        """A process may read settings and instructions only once, so a change needs a new one.

        Or the cache would take its answers for those of the files as they are now.
        """
        with self._lock:
            now = {folder: self._survey(folder) for folder in {cwd, self._launch.cwd or os.sep}}
            if any(self._loaded.get(folder, state) != state for folder, state in now.items()):
                self._pool.retire_all()
                self._loaded = {}
            self._loaded |= now

    def after_fork(self) -> None:
        self._lock = new_lock()

    def _survey(self, cwd: str) -> object:
        files = self.instruction_files(cwd, ()).values()
        return self._settings(cwd), {path: hash(_content(path)) for path in files}

    def _settings(self, cwd: str) -> dict[str, str]:
        """The text that matters in each of its files of settings. The first of a name stands."""
        found = dict(reversed([*find(self._spec, cwd, self._launch.profile.settings)]))
        return {name: text for name, path in found.items() if (text := _what_matters(Path(path)))}


def _variables_and_program(launch: LaunchConfig) -> Json:
    facts: Json = {
        f"${name}": _content(value) if os.path.isabs(value) else without_login(value)
        for name, value in launch.inherited.items()
        if name.startswith(launch.profile.variables)
        and _ROUTING_VARIABLE.search(name)
        and not names_a_secret(name)
    }
    if not launch.profile.is_known:
        program, *arguments = launch.command
        scripts = [program] * _content(program).startswith("#!") + arguments
        facts["the agent's program"] = [_content(word) for word in scripts if os.path.isfile(word)]
    return facts


def _files_named_in(settings: dict[str, str]) -> Iterator[str]:
    """Settings can name more instruction files, each agent's under a key of its own."""
    for name, text in settings.items():
        for path in re.findall(r"""["':]([\w~./*-]+\.(?:mdc?|txt))["'}]""", text):
            yield path
            if "*" not in path:
                yield os.path.join(os.path.dirname(name), path)


def _what_matters(path: Path) -> str:
    with suppress(UnsupportedError):  # Then all of it does.
        if path.suffix.startswith(".json"):
            whole = project_settings.settings_in(path)
            kept = {k: _without_keys(v) for k, v in whole.items() if _ROUTING_KEY.search(k)}
            if denied := dig(whole, "permissions", "deny"):
                kept["deny"] = denied
            return without_login(to_text(kept)) if kept else ""
    return without_login(_BOOKKEEPING.sub("", _content(str(path)))).strip()


def _without_keys(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {name: _without_keys(it) for name, it in value.items() if not names_a_secret(name)}


def _content(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, errors="replace", encoding="utf-8") as file:
                return file.read(2**20)
    return ""
