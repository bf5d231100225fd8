"""Translates ACP's messages into the seam's."""

import logging

from thinkwell._util.json import Json, dig
from thinkwell._values.events import (
    Message,
    PlanEntry,
    PlanUpdate,
    Thought,
)
from thinkwell._values.permissions import KINDS, PermissionRequest

from .paths import paths_of

log = logging.getLogger("thinkwell")

CHUNKS: dict[str, type[Message] | type[Thought]] = {
    "agent_message_chunk": Message,
    "agent_thought_chunk": Thought,
}


def plan_event(update: Json) -> PlanUpdate:
    return PlanUpdate(
        tuple(
            PlanEntry(*(str(entry.get(key, "")) for key in ("content", "status", "priority")))
            for entry in update["entries"]
        )
    )


def permission_request(call: Json, cwd: str) -> PermissionRequest:
    title = str(call.get("title") or "")
    return PermissionRequest(title, kind_of(call), call.get("rawInput"), paths_of(call, cwd))


def permission_outcome(params: Json, allowed: bool | None) -> Json:
    """Never choose an "always" option: agents write those into the user's settings."""
    wanted = {True: "allow_once", False: "reject_once", None: "nothing"}[allowed]
    options = dig(params, "options")
    for option in options if isinstance(options, list) else ():
        if dig(option, "kind") == wanted:
            return {"outcome": "selected", "optionId": option.get("optionId")}
    if allowed:
        log.warning("Denied an allowed request: the agent offered no way to allow it just once.")
    return {"outcome": "cancelled"}


def kind_of(call: Json) -> str:
    kind = str(call.get("kind"))
    return kind if kind in KINDS else "other"
