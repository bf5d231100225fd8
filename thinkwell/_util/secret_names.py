"""Guesses, from its name and its value, whether a setting is a secret."""

import re

#: Shorter values, such as "1" or "true", would blank out ordinary text.
SHORTEST_SECRET = 8

_SUGGESTIVE = re.compile("key|token|secret|password|credential", re.IGNORECASE)
_LOGIN = re.compile(r"://[^/]*@|(?:key|token|secret|password|pwd)=|^bearer ", re.IGNORECASE)
_SECRET_WORD = re.compile(r"(keys?|token|secrets?|pass(word|wd|phrase)?|credentials?)(?![a-z])")
_KEY_OF_DATA = re.compile(
    "(cache|foreign|group|index|join|order|partition|primary|project|range|routing|shard|sort)_?key"
)
_ABOUT_A_SECRET = re.compile("_(dir|file|host|name|path|realm|region|type|url)$")
_PLAIN_WORD = re.compile(r"[a-z]{,20}([A-Z][a-z]{1,20})*\d{,2}|[A-Z]{,20}|\d{,9}")


def may_be_secret(name: str, value: str) -> bool:
    """A broad guess, for what can simply be left out. Cache keys depend on it, so it must stay."""
    is_named = _SUGGESTIVE.search(name) or re.search("auth(?!or(?!iz))", name, re.IGNORECASE)
    return bool((is_named and len(value) >= SHORTEST_SECRET) or _LOGIN.search(value))


def is_secret(name: str, value: str) -> bool:
    """A narrower guess, for what is blanked out wherever it appears.

    KEYCLOAK_REALM, TOKEN_FILE and SORT_KEY only sound like secrets, and answers may well hold
    their values. They count only if the value is not made of plain words.
    """
    if not _SUGGESTIVE.search(name):
        return False
    words = re.sub("(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    if _SECRET_WORD.search(_KEY_OF_DATA.sub("", words)) and not _ABOUT_A_SECRET.search(words):
        return True
    return not all(map(_PLAIN_WORD.fullmatch, re.split("[-_./:~ ]", value)))


def holds_secret(name: str, data: object) -> bool:
    if isinstance(data, dict):
        return any(holds_secret(f"{name}.{key}", inner) for key, inner in data.items())
    if isinstance(data, list):
        return any(holds_secret(name, inner) for inner in data)
    return isinstance(data, str) and may_be_secret(name, data)
