"""Each connector's name, and where it finds its address and its key."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from thinkwell._backends.limiter import Limiter
from thinkwell._backends.seam import Capabilities
from thinkwell._errors import AuthenticationError, UnsupportedError
from thinkwell._util.arguments import check_headers
from thinkwell._util.json import Json
from thinkwell._util.secrets import without_login

from .provider import Access, Provider

if TYPE_CHECKING:
    from .apis.api import Api
    from .http.sending import HttpProvider

_LOGIN_HEADER = re.compile("(authorization|api-?key|^cookie)$", re.IGNORECASE)


class Connector:
    """A model behind HTTP.

    Its code is imported only when it is used, and by plain statements, which PyInstaller can see.
    """

    name = ""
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
        takes_preamble=True,
        is_shown_whole_tools=True,
        limits_requests=True,
        reports_tokens=True,
        reports_cost=False,
    )

    def start(self, access: Access) -> Provider:
        if access.model is None:
            raise ValueError(f'Say which model to use, as in open("{self.name}:{self.example}").')
        env, url, key = access.env, self.address(access), self.key(access).strip()
        advice = f"Set {self.key_variables[0]} or pass api_key= to Agent.create()."
        # A gateway may take a header of its own in place of the key.
        if self.needs_key and not key and not access.headers:
            raise AuthenticationError(f"There is no key for {self.name}. {advice}")
        if not re.fullmatch("[!-~]*", key):
            raise AuthenticationError(f"The key has a space or a stray character in it. {advice}")
        headers = {**(check_headers(self.headers(env)) or {}), **access.headers}
        provider, limiter = self.provider_class(), access.limiter or Limiter()
        return provider(self.name, self.api(env), url, key, advice, env, headers, limiter)

    def api(self, env: Mapping[str, str]) -> "Api":
        raise NotImplementedError

    def provider_class(self) -> "type[HttpProvider]":
        from .http.sending import HttpProvider

        return HttpProvider

    def headers(self, env: Mapping[str, str]) -> dict[str, str]:
        """Those that the vendor's SDK takes from the environment."""
        return {}

    def address(self, access: Access) -> str:
        if url := access.base_url or access.env.get(self.url_variable) or self.url:
            return url.strip()
        raise ValueError(
            f"{self.name} needs the server's address, such as http://localhost:8080/v1. Pass "
            f"base_url= to Agent.create(), or set {self.url_variable}."
        )

    def route(self, access: Access) -> Json:
        """For the cache: how its requests go elsewhere than they would by default."""
        url = (access.base_url or access.env.get(self.url_variable)) and self.address(access)
        usual = self.url and self.address(Access(None, {}))
        headers = {**self.headers(access.env), **access.headers}
        facts = {
            "the server": url and url.rstrip("/") != usual and without_login(url.rstrip("/")),
            # A gateway may choose the model by any of them, even by one that looks like a key.
            "a header": {k.lower(): v for k, v in headers.items() if not _LOGIN_HEADER.search(k)},
        }
        return {name: fact for name, fact in facts.items() if fact}

    def key(self, access: Access) -> str:
        return access.api_key or next(filter(None, map(access.env.get, self.key_variables)), "")

    def status(self, env: Mapping[str, str]) -> str:
        needed = self.key_variables if self.needs_key else (self.url_variable,)
        found = [variable for variable in needed if env.get(variable)]
        return f"{found[0]} is set" if found else f"{needed[0]} is not set"


class OpenAI(Connector):
    name = "openai"
    url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    key_variables = ("OPENAI_API_KEY",)
    example = "gpt-5.5"

    def api(self, env: Mapping[str, str]) -> "Api":
        from .apis.responses import Responses

        return Responses(env)

    def headers(self, env: Mapping[str, str]) -> dict[str, str]:
        names = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
        return {header: env[variable] for header, variable in names.items() if env.get(variable)}


class Anthropic(Connector):
    name = "anthropic"
    url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    example = "claude-sonnet-5-6"

    def api(self, env: Mapping[str, str]) -> "Api":
        from .apis.messages import Messages

        return Messages(env)

    def headers(self, env: Mapping[str, str]) -> dict[str, str]:
        lines = [
            line.partition(":") for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n")
        ]
        return {name.strip(): value for name, colon, value in lines if colon}


class Google(Connector):
    name = "google"
    url = "https://generativelanguage.googleapis.com"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    example = "gemini-3.8-flash"

    def api(self, env: Mapping[str, str]) -> "Api":
        from .apis.interactions import Interactions

        return Interactions(env)


class Compatible(Connector):
    name = "openai-compatible"
    url_variable = "OPENAI_BASE_URL"
    key_variables = ("OPENAI_API_KEY",)
    needs_key = False
    capabilities = Connector.capabilities._replace(reports_cost=None)  # A gateway may.

    def api(self, env: Mapping[str, str]) -> "Api":
        from .apis.chat import ChatCompletions

        return ChatCompletions(env)

    def key(self, access: Access) -> str:
        # The variable's key goes only to the variable's address. It may well be OpenAI's own.
        is_paired = access.base_url in (None, access.env.get(self.url_variable))
        return super().key(access) if is_paired else access.api_key or ""


class Ollama(Connector):
    name = "ollama"
    url = "127.0.0.1"
    url_variable = "OLLAMA_HOST"
    key_variables = ("OLLAMA_API_KEY",)
    needs_key = False
    example = "llama3.2"
    capabilities = Connector.capabilities._replace(vote_temperature=0.8, is_self_hosted=True)

    def api(self, env: Mapping[str, str]) -> "Api":
        from .apis.ollama import OllamaV1

        return OllamaV1(env)

    def provider_class(self) -> "type[HttpProvider]":
        from .http.ollama_provider import OllamaProvider

        return OllamaProvider

    def start(self, access: Access) -> Provider:
        this_machine = r"\w+://(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])([:/]|$)"
        if re.match(this_machine, self.address(access)):
            access = replace(access, env={**access.env, "no_proxy": "*"})
        return super().start(access)

    def address(self, access: Access) -> str:
        """Read as Ollama's own client reads it."""
        url = super().address(access).strip("\"'").rstrip("/")
        if "://" not in url:
            host, slash, path = url.partition("/")
            port = "" if re.search(r":\d+$", host) else ":11434"
            url = f"https://{url}" if host == "ollama.com" else f"http://{host}{port}{slash}{path}"
        return url.replace("://:", "://127.0.0.1:").removesuffix("/v1")

    def status(self, env: Mapping[str, str]) -> str:
        return f"looks for its server at {self.address(Access(None, env))}"


class Local(Connector):
    name = "local"
    install = 'In a clone of Thinkwell, run: pip install ".[local]"'
    capabilities = Ollama.capabilities._replace(
        is_shown_whole_tools=False, has_tiny_model=True, limits_requests=False
    )

    def start(self, access: Access) -> Provider:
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
