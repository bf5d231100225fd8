"""Keeps keys and tokens out of logs and error messages."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from .secret_names import SHORTEST_SECRET, is_secret

_TOKEN_PREFIX = "thinkwell_token_"


def new_token() -> str:
    """An unguessable token, which every `Redactor` knows by its prefix."""
    return _TOKEN_PREFIX + os.urandom(24).hex()


def without_authorizations(json_text: str) -> str:
    """Blank out the token that a request may carry for a remote MCP server."""
    return re.sub(r'("[Aa]uthorization(?:_token)?": ?")[^"]*', r"\1[redacted]", json_text)


class Redactor:
    """Blanks out secrets, and tokens from `new_token`."""

    def __init__(self, named: Iterable[tuple[str, str]] = ()) -> None:
        """Each secret comes after the name by which the user knows it."""
        names = {secret: name for name, secret in named if len(secret) >= SHORTEST_SECRET}
        self._names = {secret: names[secret] for secret in sorted(names, key=len, reverse=True)}

    @classmethod
    def for_process(cls, command: Sequence[str], env: Mapping[str, str]) -> "Redactor":
        flags = [(flag, value) for flag, value in pairwise(command) if flag.startswith("-")]
        assignments = [word.partition("=")[::2] for word in command]
        return cls(pair for pair in (*env.items(), *flags, *assignments) if is_secret(*pair))

    @classmethod
    def for_server(cls, url: str, headers: Mapping[str, str], key: str = "") -> "Redactor":
        # The token of "Bearer TOKEN" may be quoted alone.
        tokens = [(n, value.split(" ")[1]) for n, value in headers.items() if value.count(" ") == 1]
        query = [pair.partition("=")[::2] for pair in url.partition("?")[2].split("&")]
        in_url = [(f"the URL's {name}", value) for name, value in query if is_secret(name, value)]
        return cls([*headers.items(), *tokens, *in_url, ("api_key", key)])

    def __call__(self, text: str) -> str:
        for secret in self._names:
            text = text.replace(secret, "[redacted]")
            ends = secret[:SHORTEST_SECRET], secret[-SHORTEST_SECRET:]
            if " … " in text and any(end in text for end in ends):  # `shorten` has cut it in two.
                for size in range(len(secret) - 1, SHORTEST_SECRET - 1, -1):
                    text = text.replace(f"{secret[:size]} … ", "[redacted] … ")
                    text = text.replace(f" … {secret[-size:]}", " … [redacted]")
        return re.sub(_TOKEN_PREFIX + "[0-9a-f]+", "[redacted]", text)

    def found_in(self, text: str) -> str:
        """Name the secrets in the text, or return an empty string."""
        names = [f"the value of {name}" for secret, name in self._names.items() if secret in text]
        names += ["a token of Thinkwell's"] if re.search(_TOKEN_PREFIX + "[0-9a-f]", text) else []
        return " and ".join(dict.fromkeys(names))
