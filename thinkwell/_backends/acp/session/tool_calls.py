"""Follows an agent's reports of its tool calls, and tells them as events."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator

from thinkwell._backends.seam import Inbox, Unasked, Uncheckable, Workplace
from thinkwell._sandbox.policy import Policy
from thinkwell._util.json import Json, dig
from thinkwell._values.events import (
    ToolDone,
    ToolStart,
    ToolUpdate,
)
from thinkwell._values.permissions import EDITING, KINDS, Denial, PermissionRequest

from ..profile import Profile
from ..tool_matching import Listed, named_in_title
from .reads import Reads
from .tool_output import Output

_PATH_KEY = re.compile(
    "((file|notebook|absolute|dir|old|new|move|source|destination|target)_?)?paths?"
    "|file_?name|target_?file|source|destination",
    re.IGNORECASE,
)


class ToolActivity:
    """Announces each call once its input is known.

    Some agents report an input late, in pieces or never. For one of our own tools the call itself
    has all of it, so the report waits for the call. They come by different routes, in either order.
    """

    def __init__(
        self, profile: Profile, policy: Policy, listed: Listed, workplace: Workplace, post: Inbox
    ) -> None:
        #: A tool of ours whose call succeeded, though we cancelled the turn before saying so.
        self.succeeded: str | None = None
        self.started = 0
        self._profile = profile
        self._policy = policy
        self._listed = listed
        self._workplace = workplace
        self._post = post
        # Each report gives only what has changed, so these are the calls as known so far.
        self._calls: dict[str, Json] = {}
        self._outputs: defaultdict[str, Output] = defaultdict(Output)
        self._unannounced: list[str] = []
        #: The open calls that the agent has asked about.
        self._asked: set[str] = set()
        #: The name and the arguments of each call of ours that has come before its report.
        self._unreported: list[tuple[str, Json]] = []
        self._reads = Reads(profile, policy, workplace)
        self._lock = threading.Lock()

    def our_tool(self, call: Json) -> str | None:
        """The tool of ours that a report seems to be of. A request for permission needs proof."""
        name = self._profile.our_tool(call, self._listed) or named_in_title(call, self._listed)
        return self._listed[name].name if name and name in self._listed else name

    def on_update(self, update: Json) -> None:
        id, starts = str(update["toolCallId"]), update["sessionUpdate"] == "tool_call"
        with self._lock:
            call, output = self._learn(id, update), self._outputs[id]
            output.learn(update)
            status = str(call.get("status", "pending" if starts else "in_progress"))
            if status == "failed" and self.succeeded and self.succeeded == self.our_tool(call):
                status, output = "completed", Output()
            ends = status in ("completed", "failed")

            if starts and id not in self._unannounced:
                self.started += 1
                self._announce_own_tools()
                self._unannounced.append(id)
            self._pair_calls_with_reports()
            if id in self._unannounced:
                if not ends and self._awaits_input(call, status):
                    return
                self._announce(id, call)
            texts = output.take_rest(call) if ends else output.take()
            self._post_updates(id, status, texts or ([] if starts or ends else [""]))
            if ends:
                del self._calls[id], self._outputs[id]
                if id not in self._asked and not self.our_tool(call):
                    self._report_unasked(call, has_failed=status == "failed")
                self._asked.discard(id)
                self._report_reads(call)
                self._post(ToolDone(id, "failed" if status == "failed" else "completed"))

    def on_permission(self, params: Json) -> PermissionRequest | None:
        """The request, with all that is known of its call. None if that is of one of our tools."""
        asked = params["toolCall"] if isinstance(params.get("toolCall"), dict) else {}
        with self._lock:
            id = self._call_meant_by(asked)
            self._asked.add(id)
            call = _merged(_merged(self._calls.get(id, {}), {"_meta": params.get("_meta")}), asked)
            call = self._profile.completed(call)
            if id in self._unannounced:
                self._learn(id, call)
                if not self.our_tool(call) and (call.get("rawInput") or "rawInput" not in call):
                    self._announce(id, call)
            if id in self._calls:  # Some agents show a diff only here.
                self._outputs[id].learn_diffs(asked)
                if id not in self._unannounced:
                    self._post_updates(id, "pending", self._outputs[id].take())
        is_ours = self._profile.our_tool(call, self._listed)
        return None if is_ours else permission_request(call, self._workplace)

    def note_question_about_edits(self) -> None:
        """A request to write a file names no call, so it counts for every edit that is open."""
        with self._lock:
            self._asked |= {id for id, call in self._calls.items() if _kind_of(call) in EDITING}

    def on_our_call(self, name: str, arguments: Json) -> None:
        with self._lock:
            # It is running, so no later request can be about it.
            self._asked |= {id for id, call in self._calls.items() if self.our_tool(call) == name}
            for id in self._calls.keys() - self._unannounced:  # It may have a part of their output.
                self._report_reads(self._calls[id])
            if self._profile.sends_input_late:
                self._unreported.append((name, arguments))
                self._pair_calls_with_reports()

    def on_prompt(self) -> None:
        for read in self._reads.unreported():
            self._post(read)

    def on_response(self) -> None:
        with self._lock:
            for call in self._calls.values():
                self._report_reads(call)

    def _report_reads(self, call: Json) -> None:
        try:
            if not self.our_tool(call):
                named = _named_paths(call, str(self._workplace.cwd))
                for read in self._reads.of_call(call, _kind_of(call), named):
                    self._post(read)
        except (OSError, ValueError):
            self._post(Uncheckable("a path that no file can have"))

    def _pair_calls_with_reports(self) -> None:
        for name, arguments in self._unreported.copy():
            ids = [id for id in self._unannounced if self.our_tool(self._calls[id]) == name]
            same = [id for id in ids if _our_input(self._calls[id]) == arguments]
            for id in (same or ids)[:1]:
                self._unreported.remove((name, arguments))
                self._unannounced.remove(id)
                self._post(ToolStart(id, name, "other", arguments))

    def _awaits_input(self, call: Json, status: str) -> bool:
        """The input of a pending call may still be only a part."""
        return self._profile.sends_input_late and bool(status == "pending" or self.our_tool(call))

    def _announce_own_tools(self) -> None:
        """Another call begins, so the model has written the input of those before it."""
        for id in self._unannounced.copy():
            if (call := self._calls[id]).get("rawInput") and not self.our_tool(call):
                self._announce(id, call)

    def _post_updates(self, id: str, status: str, texts: list[str]) -> None:
        for text in texts:
            paths = self._paths(self._calls[id]) if text else ()
            self._post(ToolUpdate(id, status, text, paths=paths))

    def _paths(self, call: Json) -> tuple[str, ...]:
        return () if self.our_tool(call) else _paths_of({**call, "reach": None}, self._workplace)

    def _learn(self, id: str, news: Json) -> Json:
        known = self._calls.get(id) or {"firstTitle": news.get("title")}
        call = self._calls[id] = self._profile.completed(_merged(known, news))
        return call

    def _call_meant_by(self, asked: Json) -> str:
        """Some agents ask under a new id. That means the one open call, unless the two differ."""
        id = str(asked.get("toolCallId"))
        waiting = self._calls.keys() - self._asked
        if id in self._calls or len(self._calls) != 1 or not waiting:
            return id
        call = self._calls[open_id := waiting.pop()]
        if _kind_of(asked) not in ("other", _kind_of(call)):
            return id
        if asked.get("rawInput"):
            return open_id if asked["rawInput"] == call.get("rawInput") else id
        return open_id if asked.get("title") in (None, "", call.get("title")) else id

    def _report_unasked(self, call: Json, *, has_failed: bool) -> None:
        # A tested agent runs a command unasked only if that can change nothing.
        changing = EDITING if self._profile.is_tested else EDITING | {"execute"}
        if not has_failed and _kind_of(call) in changing:
            self._post(Unasked(permission_request(call, self._workplace)))
        elif has_failed and (rules := self._policy.paths) and _kind_of(call) in self._policy.kinds:
            # It may have held itself to the rules, or been held to them by the sandbox.
            request = permission_request(call, self._workplace)
            if request.paths and (
                objection := rules.objection_to(request, str(self._workplace.cwd))
            ):
                self._post(Denial(request, objection))

    def _announce(self, id: str, call: Json) -> None:
        self._unannounced.remove(id)
        if name := self.our_tool(call):
            self._post(ToolStart(id, name, "other", _our_input(call)))
        else:
            title, paths = str(call.get("title") or ""), self._paths(call)
            self._post(ToolStart(id, title, _kind_of(call), call.get("rawInput"), paths=paths))


def _merged(call: Json, news: Json) -> Json:
    merged = {**call, **{key: value for key, value in news.items() if value is not None}}
    if call.get("rawInput") and not news.get("rawInput"):
        merged["rawInput"] = call["rawInput"]
    if isinstance(call.get("_meta"), dict) and isinstance(news.get("_meta"), dict):
        merged["_meta"] = {**call["_meta"], **news["_meta"]}
    return merged


def permission_request(call: Json, workplace: Workplace) -> PermissionRequest:
    title = str(call.get("title") or "")
    return PermissionRequest(
        title, _kind_of(call), call.get("rawInput"), _paths_of(call, workplace)
    )


def _kind_of(call: Json) -> str:
    kind = str(call.get("kind"))
    return kind if kind in KINDS else "other"


def _paths_of(call: Json, workplace: Workplace) -> tuple[str, ...]:
    """Each path that the call names, absolute and with no link or `..` that could mislead."""
    real_path = workplace.view.real_path if workplace.view else os.path.realpath
    # Agents differ in whether `..` comes before a link is followed.
    named = _named_paths(call, str(workplace.cwd))
    readings = [reading for path in named for reading in (path, os.path.normpath(path))]
    return tuple(dict.fromkeys(map(real_path, readings)))


def _named_paths(call: Json, cwd: str) -> list[str]:
    given = call.get("rawInput")
    named = [
        *(dig(each, "path") for each in _listed(call.get("locations"))),
        *(dig(each, "path") for each in _listed(call.get("content"))),
        *(_paths_in(given) if isinstance(given, dict) else ()),
        call.get("reach"),
    ]
    paths = [path for path in named if isinstance(path, str) and path and "\0" not in path]
    # Agents differ in whether they expand `~`.
    return [os.path.join(cwd, each) for path in paths for each in (path, os.path.expanduser(path))]


def _paths_in(given: Json) -> Iterator[object]:
    for key, value in given.items():
        if _PATH_KEY.fullmatch(key):
            yield from _listed(value)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _our_input(call: Json) -> object:
    return call.get("ourInput", call.get("rawInput"))
