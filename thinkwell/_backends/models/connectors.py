"""Each connector's name, and where it finds its address and its key."""

import importlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from thinkwell._backends.seam import Capabilities
from thinkwell._errors import AuthenticationError, UnsupportedError

if TYPE_CHECKING:
    from .provider import Provider


@dataclass(frozen=True, repr=False)  # It holds keys.
class Access:
    """Which model to reach, and how."""

    model: str | None
    env: Mapping[str, str]
    api_key: str | None = None
    base_url: str | None = None
    #: The seconds allowed for loading a local model.
    timeout: float | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


class Connector:
    """A model behind HTTP. Its `api` is imported only when it is used."""

    name = ""
    api = ""
    url = ""
    url_variable = ""
    key_variables: tuple[str, ...] = ()
    needs_key = True
    example = "MODEL"
    capabilities = Capabilities(
        has_files=False,
        changes_tools=True,
        takes_format=True,
        keeps_history=True,
        returns_calls=True,
        stops_cleanly=True,
        reports_tokens=True,
        reports_cost=False,
    )

    def start(self, access: Access) -> "Provider":
        from .web import WebProvider

        if access.model is None:
            raise ValueError(f'Say which model to use, as in open("{self.name}:{self.example}").')
        env, url, key = access.env, self.address(access), self.key(access).strip()
        advice = f"Set {self.key_variables[0]} or pass api_key= to Agent.create()."
        # A gateway may take a header of its own in place of the key.
        if self.needs_key and not key and not access.headers:
            raise AuthenticationError(f"There is no key for {self.name}. {advice}")
        if not re.fullmatch("[!-~]*", key):
            raise AuthenticationError(f"The key has a space or a stray character in it. {advice}")
        module, _, name = self.api.rpartition(".")
        api = getattr(importlib.import_module(f".apis.{module}", __package__), name)(env)
        return WebProvider(self.name, api, url, key, advice, env, access.headers)

    def address(self, access: Access) -> str:
        if url := access.base_url or access.env.get(self.url_variable) or self.url:
            return url.strip()
        raise ValueError(
            f"{self.name} needs the server's address, such as http://localhost:8080/v1. Pass "
            f"base_url= to Agent.create(), or set {self.url_variable}."
        )

    def key(self, access: Access) -> str:
        return access.api_key or next(filter(None, map(access.env.get, self.key_variables)), "")

    def status(self, env: Mapping[str, str]) -> str:
        needed = self.key_variables if self.needs_key else (self.url_variable,)
        found = [variable for variable in needed if env.get(variable)]
        return f"{found[0]} is set" if found else f"{needed[0]} is not set"


class OpenAI(Connector):
    name = "openai"
    api = "responses.Responses"
    url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    key_variables = ("OPENAI_API_KEY",)
    example = "gpt-5.5"


class Anthropic(Connector):
    name = "anthropic"
    api = "messages.Messages"
    url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    example = "claude-sonnet-5-6"


class Google(Connector):
    name = "google"
    api = "interactions.Interactions"
    url = "https://generativelanguage.googleapis.com"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    example = "gemini-3.8-flash"


class Compatible(Connector):
    name = "openai-compatible"
    api = "chat.ChatCompletions"
    url_variable = "OPENAI_BASE_URL"
    key_variables = ("OPENAI_API_KEY",)
    needs_key = False

    def key(self, access: Access) -> str:
        # The variable's key goes only to the variable's address. It may well be OpenAI's own.
        is_paired = access.base_url in (None, access.env.get(self.url_variable))
        return super().key(access) if is_paired else access.api_key or ""


class Ollama(Connector):
    name = "ollama"
    api = "chat.Ollama"
    url = "127.0.0.1"
    url_variable = "OLLAMA_HOST"
    key_variables = ("OLLAMA_API_KEY",)
    needs_key = False
    example = "llama3.2"

    def address(self, access: Access) -> str:
        url = super().address(access).rstrip("/")
        if "://" not in url:
            url = f"http://{url}" if re.search(r":\d+$", url) else f"http://{url}:11434"
        return url if url.endswith("/v1") else f"{url}/v1"

    def status(self, env: Mapping[str, str]) -> str:
        return f"looks for its server at {self.address(Access(None, env))}"


class Local(Connector):
    name = "local"
    install = 'In a clone of Thinkwell, run: pip install ".[local]"'
    capabilities = Connector.capabilities._replace(is_misled_by_schemas=True)

    def start(self, access: Access) -> "Provider":
        from .local import LocalProvider

        if access.headers:
            raise UnsupportedError("The local model makes no HTTP requests. Leave out headers=.")
        return LocalProvider(access, self.install)

    def status(self, env: Mapping[str, str]) -> str:
        from importlib.util import find_spec

        return "installed" if find_spec("mistralrs") else f"not installed. {self.install}"


CONNECTORS = {
    each.name: each for each in (OpenAI(), Anthropic(), Google(), Compatible(), Ollama(), Local())
}
