"""A conversation as a string, from which any process can go on with it."""

import json
from typing import Literal, TypeAlias

from thinkwell._errors import SessionError
from thinkwell._util.json import Json, digest, parse

from .engine import Engine

FORMAT_VERSION = 1
Kind: TypeAlias = Literal["session", "context"]
_RESUMED_BY = {"session": "agent.resume_session()", "context": "agent.context.load()"}
#: A coding agent finds its conversation by these, and a variable such as KEY_FOLDER may hold one.
_NEVER_KEYS = ("id", "cwd")


def save(engine: Engine, kind: Kind, state: Json | None, **facts: object) -> str:
    """`state` is the backend's, and None if nothing has been said."""
    saved = {"format": FORMAT_VERSION, "kind": kind, "agent": engine.identity, **facts}
    saved = parse(engine.redact(json.dumps({**saved, "state": state})))
    for key in (state or {}).keys() & _NEVER_KEYS:
        saved["state"][key] = (state or {})[key]
    return json.dumps({**saved, "checksum": digest(saved)})


def load(engine: Engine, kind: Kind, text: str) -> Json:
    if not isinstance(text, str):
        raise TypeError(f"Give the string that save() returned, not a {type(text).__name__}.")
    try:
        saved = parse(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise _damaged(f"it is not JSON ({error})") from None
    if not isinstance(saved, dict) or type(version := saved.get("format")) is not int:
        raise _damaged("it has no format")
    if version > FORMAT_VERSION:
        raise SessionError(
            f"The saved conversation has format {version}, and this Thinkwell reads format "
            f"{FORMAT_VERSION}. Upgrade Thinkwell."
        )
    if saved.pop("checksum", None) != digest(saved):
        raise _damaged("it has been changed since it was saved")
    if saved["kind"] != kind:
        raise SessionError(f"This is a saved {saved['kind']}. Use {_RESUMED_BY[saved['kind']]}.")
    if saved["agent"] != engine.identity and not engine.capabilities.is_fake:
        raise SessionError(
            f"The conversation was with {saved['agent']}, and this agent is {engine.identity}. "
            "Open that one to go on with it."
        )
    return saved


def _damaged(problem: str) -> SessionError:
    return SessionError(
        f"The saved conversation is damaged: {problem}. Store all that save() returns, unchanged."
    )
