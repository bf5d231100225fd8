"""What an answer rested on: notes that while a plan runs, and checks it before a hit."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from typing_extensions import TypedDict

from thinkwell._answers.plan_parts import PlanParts
from thinkwell._backends.seam import ToolReply, Uncheckable
from thinkwell._budgets.spending import Caller
from thinkwell._runtime.threads import Deadline
from thinkwell._sandbox.access import is_within, relative_name
from thinkwell._tools.tool import run_tool
from thinkwell._turns.engine import Engine
from thinkwell._turns.task import Happening, Task, ToolRun
from thinkwell._util.json import Json, digest, parse, to_text

from .files import Files, Moment
from .folders import FolderScans, history_files, history_state

_CWD = "the working directory"
_HISTORY = ".git"


class Dependencies(TypedDict, total=False):
    """It is stored as JSON. A path is from the working directory, where it can be."""

    #: A digest of each thing that decides who answers, by its name for a person.
    origin: dict[str, str]
    #: The state of each instruction file that there was.
    instructions: dict[str, str]
    #: The state of each file or folder that the agent read, or tried to.
    files: dict[str, str]
    #: The name, the arguments and a digest of the result of each call of a tool, in order.
    calls: list[list[Any]]
    #: A digest of the working directory's path, if the answer is of no use elsewhere.
    cwd: str
    #: A digest of that path from the cache's folder, so that projects do not evict each other.
    place: str
    #: Why it can never be shown to be fresh.
    doubt: str


class Inputs:
    """All that one run of a plan could rest on, as it is now."""

    def __init__(
        self,
        engine: Engine,
        task: Task,
        plan: PlanParts,
        route: Json,
        files: Files,
        scans: FolderScans,
        project: str,
        deadline: Deadline,
    ) -> None:
        """`route` is what the options say of the origin, and `project` is the cache's folder."""
        self._engine, self._task, self._plan, self._deadline = engine, task, plan, deadline
        self._route, self._files, self._scans, self._project = route, files, scans, project
        self._cwd = str(plan.edit.spec.folder) if plan.edit else engine.backend.cwd_for(plan.cwd)
        self._replies: dict[str, str] = {}
        self._calls: list[list[Any]] = []
        self._doubts: list[str] = []

    # Before a hit.

    def change_since(self, stored: Dependencies) -> str | None:
        """Say what has changed, if anything. Tools are called last, and only as a run would."""
        return (
            stored.get("doubt")
            or _difference(stored.get("origin", {}), self._origin)
            or (f"{_CWD} is another" if stored.get("cwd") not in (None, _hash(self._cwd)) else None)
            or _difference(
                stored.get("instructions", {}), self._instructions(stored.get("files", {}))
            )
            or self._changed_file(stored)
            or self._changed_result(stored.get("calls", []))
        )

    def fits(self, stored: Dependencies) -> bool:
        """Whether it is for these files and this server, which can be told with no agent."""
        origin = stored.get("origin", {})
        is_same = all(origin.get(name) == _hash(fact) for name, fact in self._route.items())
        own = {k: v for k, v in stored.get("instructions", {}).items() if k[0] != "~"}
        is_same &= all(self._files.state(self._path(name)) == own[name] for name in own)
        return is_same and not (stored.get("doubt") or self._changed_file(stored))

    @cached_property
    def _origin(self) -> dict[str, str]:
        model = self._task.prompt.options.get("model")
        revision = self._engine.backend.model_revision(self._cwd, model, self._deadline)
        facts = self._route | {"the model": revision}
        return self._settings_before | {name: _hash(fact) for name, fact in facts.items()}

    @cached_property
    def _settings_before(self) -> dict[str, str]:
        return self._settings()

    def _settings(self) -> dict[str, str]:
        return {name: _hash(it) for name, it in self._engine.backend.settings(self._cwd).items()}

    def _instructions(self, read: Iterable[str]) -> dict[str, str]:
        return {name: self._files.state(path) for name, path in self._instruction_files(read)}

    def _instruction_files(self, read: Iterable[str]) -> Iterable[tuple[str, str]]:
        return self._engine.backend.instruction_files(self._cwd, map(self._path, read)).items()

    def _changed_file(self, stored: Dependencies) -> str | None:
        files = stored.get("files", {})
        for name in sorted(files, key=lambda name: files[name].startswith("folder:")):
            path = self._path(name)
            if name == _HISTORY:
                if history_state(self._cwd) != files[name]:
                    return f"{_shown(name)} changed"
            elif not os.path.isdir(path):
                if self._files.state(path) != files[name]:
                    return f"{name} changed"
            elif not files[name].startswith("folder:"):
                return f"{name} changed"
            elif self._scans.state(path) != files[name]:
                newest = self._scans.of(path).scan.newest
                clue = f" (its newest file is {newest})" if newest else ""
                return f"{_shown(name)} changed{clue}"
        return None

    def _changed_result(self, calls: list[list[Any]]) -> str | None:
        so_far = ""
        for name, arguments, result in calls:
            # Stored answers that began with the same calls share them.
            if (so_far := digest([so_far, name, arguments])) not in self._replies:
                self._task.check_not_over()
                call = partial(self._call_again, so_far, name, arguments)
                Caller(self._task.budgets, self._deadline).run(call)
            if self._replies[so_far] != result:
                return f"the result of {name} changed"
        return None

    def _call_again(self, id: str, name: str, arguments: Any) -> None:
        task = self._task
        self._replies[id] = _of_reply(
            run_tool(task.tools, name, _copy(arguments), task.tool_errors)
        )

    # While the plan runs.

    def watch(self) -> None:
        """Call it before the prompt is sent."""
        self._instructions_before = self._instructions(())
        self._origin_before = self._origin
        # The listener does not hold the task, so that an agent which is dropped is still closed.
        self._task.observers.listeners.append(partial(_note_call, self._calls, {*self._task.tools}))
        if self._engine.capabilities.has_files:
            self._start = self._files.exact_moment()

    def collect(self, answer: str, retract: Callable[[str], None]) -> Dependencies:
        """What the run rested on. `retract` is told why, if that later proves to be in doubt."""
        stored = Dependencies(origin=self._origin_before, calls=_copy(self._calls))
        try:
            if self._engine.capabilities.has_files:
                stored |= self._collect_files(answer, self._start, retract)
                if change := _difference(self._settings_before, self._settings()):
                    self._doubts.append(f"{change} during its run")
        except (OSError, ValueError) as error:  # The answer is paid for, and is kept all the same.
            self._doubts.append(f"what it read could not be checked: {error}")
        return stored | {"doubt": self._doubts[0]} if self._doubts else stored

    def _collect_files(
        self, answer: str, start: Moment, retract: Callable[[str], None]
    ) -> Dependencies:
        observers, rules, reads = self._task.observers, self._engine.policy.paths, []
        denied = {path for each in observers.denied for path in each.request.paths}
        for read in observers.reads.copy():
            if isinstance(read, Uncheckable):
                self._doubts.append(f"it rests on {read.title}, which cannot be checked")
                continue
            real = os.path.realpath(read.path)
            is_refused = real in denied and rules and rules.objection_to_read(real, self._cwd)
            if not (is_refused or real in self._files.own):
                reads.append(read)
        paths = [read.path for read in reads]
        for read in (read for read in reads if read.is_resolved):
            paths += self._scans.of(self._cwd).scan.other_ways_to(read.path)
        opened = [path for path in self._engine.policy.readable if path != os.path.dirname(path)]
        for folder in [path for path in paths if opened and os.path.isdir(path)]:
            links = self._scans.of(folder).scan.links.items()
            paths += [link for link, to in links if os.path.isdir(to) and is_within(to, *opened)]
        names = {self._name(path): None for path in paths}
        files = {name: self._state_since(name, start, retract) for name in names}
        stored = Dependencies(files=files, instructions=self._instructions(names))

        if files:
            stored["place"] = _hash(relative_name(self._spellings[1], self._project))

        changed = [
            name for name, path in self._instruction_files(names) if self._has_changed(path, start)
        ]
        for name in [*changed, *(self._instructions_before.keys() - stored["instructions"].keys())]:
            self._doubts.append(f"{name} changed during its run")

        texts = [answer, to_text(self._plan.text()), to_text(self._calls)]
        is_named = any(to_text(cwd)[1:-1] in text for cwd in self._spellings for text in texts)
        # A path that leaves the project may have been found by `..`, which leads elsewhere there.
        strays = [path for path in paths if not is_within(path, *self._near, *opened)]
        is_empty_folder = not (self._engine.policy.kinds or self._plan.cwd)
        if (is_named and not is_empty_folder) or strays:
            stored["cwd"] = _hash(self._cwd)
        return stored

    def _state_since(self, name: str, start: Moment, retract: Callable[[str], None]) -> str:
        """The state is taken first, so a change that it shows is also seen by the times."""
        path, doubt = self._path(name), f"{_shown(name)} changed during its run"
        if name == _HISTORY:
            state: str | None = history_state(self._cwd)
            is_still = not any(self._has_changed(it, start) for it in history_files(self._cwd))
        elif os.path.isdir(path):
            watch = self._scans.of(path)
            state = watch.state_since(start, partial(retract, doubt))
            is_still = not self._files.was_redirected(os.path.join(path, ""), start)
            if watch.scan.state is None:
                doubt = f'{_shown(name)} is too large to check. Pass cache_mode="resume"'
        else:
            state, is_still = self._files.state(path), not self._has_changed(path, start)
        if not (state and is_still):
            self._doubts.append(doubt)
        return state or ""

    def _has_changed(self, path: str, start: Moment) -> bool:
        return self._files.has_changed(path, start) or self._files.was_redirected(path, start)

    # Paths, as they are stored.

    @cached_property
    def _spellings(self) -> list[str]:
        return [self._cwd, os.path.realpath(self._cwd)]

    @property
    def _near(self) -> list[str]:
        """The folders that move together with the cache."""
        return [*self._spellings, *[self._project] * is_within(self._spellings[1], self._project)]

    def _name(self, path: str) -> str:
        if is_within(path, self._cwd):
            return _relative(path, self._cwd)
        if is_within(path, *self._near):
            return _relative(path, self._spellings[1])
        home = os.path.expanduser("~")
        return f"~/{_relative(path, home)}" if is_within(path, home) else path

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._spellings[1], os.path.expanduser(name)))


def _note_call(calls: list[list[Any]], tools: Collection[str], happening: Happening) -> None:
    if isinstance(happening, ToolRun) and happening.name in tools:
        calls.append([happening.name, happening.arguments, _of_reply(happening.reply)])


def _relative(path: str, folder: str) -> str:
    name = relative_name(path, folder)
    return f"./{name}" if name.startswith("~") else name


def _shown(name: str) -> str:
    return {".": _CWD, _HISTORY: "git's history or index"}.get(name, name)


def _difference(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    changed = (name for name in (*before, *now) if before.get(name) != now.get(name))
    return next((f"{name} changed" for name in changed), None)


def _of_reply(reply: ToolReply) -> str:
    return _hash([reply.text, reply.is_error, [image.image_url for image in reply.images]])


def _hash(fact: object) -> str:
    return digest(fact)[:32]


def _copy(data: Any) -> Any:
    return parse(to_text(data))
