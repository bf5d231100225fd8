"""A conversation as a string, from which any process can go on with it."""

import json
import logging
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from thinkwell._errors import SessionError
from thinkwell._util.json import Json, digest, parse, to_text

from .engine import Engine

log = logging.getLogger("thinkwell")

FORMAT_VERSION = 1
Kind: TypeAlias = Literal["session", "context"]
_RESUMED_BY = {"session": "agent.resume_session()", "context": "agent.context.load()"}
#: Fields that hold nobody's words, and without which it could not be resumed.
_STRUCTURE = ("kind", "agent", "id", "cwd", "role", "type", "api")


def save(engine: Engine, kind: Kind, state: Json | None, **facts: object) -> str:
    """`state` is the backend's, and None if nothing has been said."""
    whole = {"format": FORMAT_VERSION, "kind": kind, "agent": engine.identity, **facts}
    saved = _redacted(whole := {**whole, "state": state}, engine.redact)
    if saved != whole:
        secrets = engine.redact.found_in(to_text(whole)) or "one of the agent's keys"
        log.warning("The saved conversation held %s, which was blanked out.", secrets)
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


def _redacted(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {k: v if _is_structure(k, v) else _redacted(v, redact) for k, v in value.items()}
    if isinstance(value, list):
        return [_redacted(each, redact) for each in value]
    return redact(value) if isinstance(value, str) else value


def _is_structure(key: str, value: object) -> bool:
    return key in _STRUCTURE and isinstance(value, str)


def _damaged(problem: str) -> SessionError:
    return SessionError(
        f"The saved conversation is damaged: {problem}. Store all that save() returns, unchanged."
    )
