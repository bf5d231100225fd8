"""Keeps keys and tokens out of logs and error messages."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

_TOKEN_PREFIX = "thinkwell_token_"
_SECRET_NAME = re.compile("key|token|secret|password|credential", re.IGNORECASE)
_LOGIN = re.compile(r"://[^/]*@|(?:key|token|secret|password|pwd)=|^bearer ", re.IGNORECASE)
_SHORTEST_SECRET = 8  # Shorter values, such as "1" or "true", would blank out ordinary text.


def new_token() -> str:
    """An unguessable token, which every `Redactor` knows by its prefix."""
    return _TOKEN_PREFIX + os.urandom(24).hex()


def looks_secret(name: str, value: str) -> bool:
    """Whether the name suggests a secret, or the value has a login in it."""
    is_named = _SECRET_NAME.search(name) or re.search("auth(?!or(?!iz))", name, re.IGNORECASE)
    return bool((is_named and len(value) >= _SHORTEST_SECRET) or _LOGIN.search(value))


def without_authorizations(json_text: str) -> str:
    """Blank out the token that a request may carry for a remote MCP server."""
    return re.sub(r'("[Aa]uthorization(?:_token)?": ?")[^"]*', r"\1[redacted]", json_text)


def header_secrets(headers: Mapping[str, str]) -> list[str]:
    """Each value, and the token in one such as "Bearer TOKEN", which may be quoted alone."""
    tokens = [value.partition(" ")[2] for value in headers.values() if value.count(" ") == 1]
    return [*headers.values(), *tokens]


class Redactor:
    """Blanks out the given secrets, and tokens from `new_token`."""

    def __init__(self, secrets: Iterable[str]) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        self._secrets = sorted(long_enough, key=len, reverse=True)

    @classmethod
    def for_process(cls, command: Sequence[str], env: Mapping[str, str]) -> "Redactor":
        """Treat as secret the value of each variable or flag that is named like one."""
        flags = [(flag, value) for flag, value in pairwise(command) if flag.startswith("-")]
        assignments = [word.partition("=")[::2] for word in command]
        named = [*env.items(), *flags, *assignments]
        return cls(value for name, value in named if _SECRET_NAME.search(name))

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return re.sub(_TOKEN_PREFIX + "[0-9a-f]+", "[redacted]", text)
