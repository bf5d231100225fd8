"""Tells what is a secret, and keeps those out of prompts, caches, logs and error messages."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

#: Shorter values, such as "1" or "true", would blank out ordinary text.
_SHORTEST_SECRET = 8
_TOKEN_PREFIX = "thinkwell_token_"

_LOGIN = re.compile(
    r"(https?://|://[^/:]*:)[^/]*@|(key|token|secret|password|pwd)=|^bearer ", re.IGNORECASE
)
_SUGGESTIVE = re.compile("key|token|secret|passw|credential|auth(?![o0])|authoriz", re.IGNORECASE)
# These three read a name whose words are in lower case, with a space after each.
_SECRET_WORD = re.compile(
    r"(keys?|token|secrets?|pass(words?|wd|phrase)|credentials?|auth(orization)?)\d* |\bpass $"
)
_LOOKALIKE = re.compile(
    "(cache|foreign|group|index|join|order|partition|primary|project|range|routing|shard|sort) ?key"
    "|(hot|mon|don|tur|turn|hoc|joc|whis)key|(first|second|last|single) pass"
)
_ABOUT_A_SECRET = re.compile(
    " (dir|domain|file|host|method|mode|name|path|provider|realm|region|type|url) $"
)
_PLAIN_WORD = re.compile(r"[a-z]{,20}([A-Z][a-z]{1,20})*\d{,2}|[A-Z]{,20}|\d{,9}")


def is_secret(name: str, value: str) -> bool:
    """Guess whether a variable, a flag, a header or a default is one.

    KEYCLOAK_REALM, TOKEN_FILE and SORT_KEY only sound like secrets, and answers may well hold
    their values. They count only if the value is not made of plain words.
    """
    if _LOGIN.search(value):
        return True
    if len(value) < _SHORTEST_SECRET:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower() + " "
    if _SECRET_WORD.search(_LOOKALIKE.sub("", words)) and not _ABOUT_A_SECRET.search(words):
        return True
    is_plain = all(map(_PLAIN_WORD.fullmatch, re.split("[-_./:~ ]", value)))
    return bool(_SUGGESTIVE.search(name)) and not is_plain


def names_a_secret(name: str) -> bool:
    """Whether it would be one whatever its value."""
    return is_secret(name, "x" * _SHORTEST_SECRET)


def without_login(text: str) -> str:
    """The same for each key or password that a URL, or JSON, may hold."""
    login = r'(?<=://)[^/@\s]*@|(?<=[?&])\w*(key|token|secret)=[^&]*|"api_?key": *"[^"]*"'
    return re.sub(login, "", text, flags=re.IGNORECASE)


def holds_secret(name: str, data: object) -> bool:
    """The same for JSON data."""
    if isinstance(data, dict):
        return any(holds_secret(f"{name}.{key}", inner) for key, inner in data.items())
    if isinstance(data, list):
        return any(holds_secret(name, inner) for inner in data)
    return isinstance(data, str) and is_secret(name, data)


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
        names = {secret: name for name, secret in named if len(secret) >= _SHORTEST_SECRET}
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

    def __or__(self, other: "Redactor") -> "Redactor":
        return Redactor((name, secret) for secret, name in (self._names | other._names).items())

    def __call__(self, text: str) -> str:
        for secret in self._names:
            text = text.replace(secret, "[redacted]")
            ends = secret[:_SHORTEST_SECRET], secret[-_SHORTEST_SECRET:]
            if " … " in text and any(end in text for end in ends):  # `shorten` has cut it in two.
                for size in range(len(secret) - 1, _SHORTEST_SECRET - 1, -1):
                    text = text.replace(f"{secret[:size]} … ", "[redacted] … ")
                    text = text.replace(f" … {secret[-size:]}", " … [redacted]")
        return re.sub(_TOKEN_PREFIX + "[0-9a-f]+", "[redacted]", text)

    def found_in(self, text: str) -> str:
        """Name the secrets in the text, or return an empty string."""
        names = [f"the value of {name}" for secret, name in self._names.items() if secret in text]
        names += ["a token of Thinkwell's"] if re.search(_TOKEN_PREFIX + "[0-9a-f]", text) else []
        return " and ".join(dict.fromkeys(names))
