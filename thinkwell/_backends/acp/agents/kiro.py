"""Kiro CLI. It takes HTTP servers, and ignores those on stdio."""

from ..profile import Profile


class Kiro(Profile):
    name = "kiro"
    command = ("kiro-cli", "acp")
    install = "Install the Kiro CLI from kiro.dev."
    sign_in = "Run `kiro-cli login`."
    why_tools_unseen = "Kiro 1.28 and 1.29 ignore a client's tools. Upgrade it."
