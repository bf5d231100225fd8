"""Asks a question through each library, on the same model and with the same allowances."""

import logging
import os
import re
from typing import NamedTuple

import jsonschema
import pydantic

import thinkwell

from .question import NO_VALUE

RETRIES = 2
#: The connectors whose servers the peers can reach too, through Chat Completions.
SHARED = ("ollama", "openai-compatible", "openai")


class Settings(NamedTuple):
    agent: str
    base_url: str | None
    temperature: float | None
    max_tokens: int | None
    timeout: float


class Side:
    """`ask` returns the answer, or `NO_VALUE` if the model gave no valid one.

    What it uses is added to `requests` and `tokens`.
    """

    takes_tools = True
    requests = tokens = 0

    def close(self):
        pass


class Thinkwell(Side, logging.Handler):
    def __init__(self, settings):
        super().__init__()
        options = {
            "base_url": settings.base_url,
            "temperature": settings.temperature,
            "max_output_tokens": settings.max_tokens,
        }
        self.timeout = settings.timeout
        self.agent = thinkwell.open(settings.agent, **_given(options))
        self.log = logging.getLogger("thinkwell")
        self.log.setLevel(logging.DEBUG)
        self.log.addHandler(self)

    def emit(self, record):
        self.requests += bool(re.match(r"-> /(?!\S*api/show)", record.getMessage()))

    def ask(self, question):
        kind = question.type
        plan = self.agent.think(thinkwell.schema_of(kind) if isinstance(kind, dict) else kind)
        plan = plan.text(question.text).tools(question.tools)
        run = plan.record(retries=RETRIES, timeout=self.timeout)
        self.tokens += run.usage.total_tokens or 0
        return NO_VALUE if isinstance(run.error, thinkwell.ResultError) else run.value

    def close(self):
        self.log.removeHandler(self)
        self.agent.close()


class Peer(Side):
    def __init__(self, settings):
        self.connector, _, self.model = settings.agent.partition(":")
        url = settings.base_url or os.environ.get("OPENAI_BASE_URL")
        if self.connector == "ollama":
            url = (settings.base_url or "http://127.0.0.1:11434").removesuffix("/v1") + "/v1"
        key = os.environ.get("OLLAMA_API_KEY" if self.connector == "ollama" else "OPENAI_API_KEY")
        self.access = {"base_url": url, "api_key": key or "none", "timeout": settings.timeout}
        self.options = _given(
            {"temperature": settings.temperature, "max_tokens": settings.max_tokens}
        )


class PydanticAI(Peer):
    """It gets its answer through a tool, as it does by default."""

    def output_type(self, kind):
        return kind

    def ask(self, question):
        import openai
        import pydantic_ai
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.ollama import OllamaProvider
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = OllamaProvider if self.connector == "ollama" else OpenAIProvider
        client = openai.AsyncOpenAI(**self.access)
        agent = pydantic_ai.Agent(
            OpenAIChatModel(self.model, provider=provider(openai_client=client)),
            output_type=self.output_type(_as_type(question.type)),
            tools=question.tools,
            retries=RETRIES,
            # Ollama knows only the older name for the limit.
            model_settings={"extra_body": self.options},
        )
        usage = pydantic_ai.RunUsage()
        try:
            return agent.run_sync(question.text, usage=usage).output
        except (pydantic_ai.UnexpectedModelBehavior, pydantic_ai.UsageLimitExceeded):
            return NO_VALUE
        finally:
            self.requests += usage.requests
            self.tokens += usage.total_tokens


class NativePydanticAI(PydanticAI):
    """The server holds the reply to the schema, which the model is not shown."""

    takes_tools = False

    def output_type(self, kind):
        import pydantic_ai

        return pydantic_ai.NativeOutput(kind)


class Instructor(Peer):
    takes_tools = False

    def ask(self, question):
        import instructor
        import openai

        # The modes that its `from_provider` chooses.
        mode = instructor.Mode.JSON if self.connector == "ollama" else instructor.Mode.TOOLS
        client = instructor.from_openai(openai.OpenAI(**self.access), mode=mode)
        client.on("completion:response", self._count)
        return client.create(
            model=self.model,
            messages=[{"role": "user", "content": question.text}],
            response_model=_as_type(question.type),
            max_retries=RETRIES,
            **self.options,
        )

    def _count(self, response):
        self.requests += 1
        self.tokens += response.usage.total_tokens


SIDES = {
    "thinkwell": Thinkwell,
    "pydantic-ai": PydanticAI,
    "pydantic-ai-native": NativePydanticAI,
    "instructor": Instructor,
}


def _given(options):
    return {name: value for name, value in options.items() if value is not None}


def _as_type(schema):
    """A pydantic model that shows exactly this schema, and is checked against it."""
    if not isinstance(schema, dict):
        return schema

    class Answer(pydantic.BaseModel, extra="allow"):
        @classmethod
        def __get_pydantic_json_schema__(cls, core_schema, handler):
            return dict(schema)

        @pydantic.model_validator(mode="before")
        @classmethod
        def _check(cls, value):
            for error in jsonschema.Draft202012Validator(schema).iter_errors(value):
                raise ValueError(f"{error.json_path}: {error.message}")
            return _without_extras(value, schema)

    return Answer


def _without_extras(value, schema):
    """A pydantic model ignores the keys that it does not know, so they make no answer wrong."""
    return {key: each for key, each in value.items() if key in schema.get("properties", value)}
