"""Follows an agent's reports of its tool calls, and tells them as events."""

from collections.abc import Callable, Collection
from contextlib import suppress

from thinkwell._util.json import Json
from thinkwell._values.events import ThoughtEvent, ToolDone, ToolStart, ToolUpdate

from .profiles import Profile
from .updates import kind_of, text_of


class ToolActivity:
    def __init__(
        self, profile: Profile, listed: Collection[str], post: Callable[[ThoughtEvent], None]
    ) -> None:
        #: A tool of ours whose call succeeded, though we cancelled the turn before saying so.
        self.succeeded: str | None = None
        self.started = 0
        self._profile = profile
        self._listed = listed
        self._post = post
        # Each report gives only what has changed, so these are the calls as known so far.
        self._calls: dict[str, Json] = {}
        self._unannounced: set[str] = set()

    def our_tool(self, call: Json) -> str | None:
        return self._profile.our_tool(call, self._listed)

    def on_update(self, update: Json) -> None:
        id, starts = str(update["toolCallId"]), update["sessionUpdate"] == "tool_call"
        call = self._learn(id, update)
        status = str(call.get("status", "pending" if starts else "in_progress"))
        content = "\n".join(map(text_of, update.get("content") or ()))
        if status == "failed" and self.succeeded and self.succeeded == self.our_tool(call):
            status, content = "completed", ""
        ends = status in ("completed", "failed")

        if starts:
            self.started += 1
            self._unannounced.add(id)
        if id in self._unannounced:
            if status == "pending" and self._awaits_input(call):
                return
            self._announce(id, call)
        if content or not (starts or ends):
            self._post(ToolUpdate(id, status, content))
        if ends:
            del self._calls[id]
            self._post(ToolDone(id, "failed" if status == "failed" else "completed"))

    def on_permission(self, params: Json) -> Json:
        """Return all that is known of the call that the request is for."""
        asked = params["toolCall"] if isinstance(params.get("toolCall"), dict) else {}
        id = str(asked.get("toolCallId"))
        call = _merged(_merged(self._calls.get(id, {}), {"_meta": params.get("_meta")}), asked)
        if id in self._unannounced:
            self._learn(id, call)
            if not self.our_tool(call) and (call.get("rawInput") or "rawInput" not in call):
                self._announce(id, call)
        return call

    def on_our_call(self, name: str, arguments: Json) -> None:
        """Announce the report that was waiting for these arguments, if there is one."""
        waiting = {
            id: call
            for id, call in self._calls.copy().items()
            if id in self._unannounced and self.our_tool(call) == name
        }
        same = [id for id, call in waiting.items() if self._profile.our_input(call) == arguments]
        for id in (same or list(waiting))[:1]:
            self._post_start(ToolStart(id, name, "other", arguments))

    def _awaits_input(self, call: Json) -> bool:
        # A report may give only part of the input. For our own tools, the call itself has it all.
        return self._profile.sends_input_late and bool(
            self.our_tool(call) or not call.get("rawInput")
        )

    def _learn(self, id: str, news: Json) -> Json:
        call = self._calls[id] = _merged(self._calls.get(id, {}), news)
        return call

    def _announce(self, id: str, call: Json) -> None:
        if name := self.our_tool(call):
            start = ToolStart(id, name, "other", self._profile.our_input(call))
        else:
            start = ToolStart(id, str(call.get("title") or ""), kind_of(call), call.get("rawInput"))
        self._post_start(start)

    def _post_start(self, start: ToolStart) -> None:
        with suppress(KeyError):  # The reader's thread and the tool server's may both try.
            self._unannounced.remove(start.id)
            self._post(start)


def _merged(call: Json, news: Json) -> Json:
    merged = {**call, **{key: value for key, value in news.items() if value is not None}}
    if call.get("rawInput") and not news.get("rawInput"):
        merged["rawInput"] = call["rawInput"]
    if isinstance(call.get("_meta"), dict) and isinstance(news.get("_meta"), dict):
        merged["_meta"] = {**call["_meta"], **news["_meta"]}
    return merged
