"""A model in this process, run by mistral.rs."""

import itertools
import os
from typing import Any

from thinkwell._backends.support import cache_hint, refuse_others
from thinkwell._errors import AgentError, AgentTimeoutError, UnsupportedError, fatal, shorten
from thinkwell._runtime.threads import Background
from thinkwell._util.json import Json, to_text
from thinkwell._values.events import Message, Thought
from thinkwell._values.items import Item, Reasoning
from thinkwell._values.usage import tokens

from .connectors import Access
from .plain_chat import PlainChat
from .provider import Abandoned, Control, Job, ModelRequest, Provider, Reply

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# A small model can ramble until its context is full, which takes minutes.
DEFAULT_MAX_TOKENS = 1024
_FILES = ["*.json", "*.jinja", "*.model", "*.safetensors", "*.txt"]
_HONOURED = ("temperature", "max_output_tokens", "response_format", "tool_choice", "vendor_options")
_GRAMMAR_OPTIONS = {
    # The engine would refuse the keywords that it cannot enforce. We check them anyway.
    "lenient": True,
    # Where any amount of space is allowed, a small model may write nothing else.
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
}
_WHO = "The local connector"

_numbers = itertools.count(1)
_orphans: list[Any] = []


class LocalProvider(Provider):
    model: str

    def __init__(self, access: Access, install: str) -> None:
        if access.api_key or access.base_url:
            raise UnsupportedError(f"{_WHO} has no server. Leave out api_key= and base_url=.")
        is_set = "RUST_LOG" in os.environ
        os.environ.setdefault("RUST_LOG", "error")  # The engine reads it once, on import.
        try:
            import huggingface_hub
            import mistralrs
        except ImportError as error:
            raise fatal(AgentError(f"{_WHO} needs the package {error.name}. {install}")) from None
        finally:
            if not is_set:
                os.environ.pop("RUST_LOG", None)
        self._hub: Any = huggingface_hub
        self._engine: Any = mistralrs
        self._timeout = access.timeout
        self._runner: Any = None
        self.model = access.model or DEFAULT_MODEL

    def wait_until_ready(self) -> None:
        folder = self._folder()
        loading = Background("load", lambda: self._load(folder))
        if not loading.wait(self._timeout):
            raise AgentTimeoutError(
                f"{self.model} did not load in {self._timeout} s. Raise timeout=."
            )
        self._runner = loading.result()
        self._window: int = self._runner.max_sequence_length() or 4096

    def prepare(self, request: ModelRequest) -> Job:
        options = request.options
        refuse_others(_WHO, options, _HONOURED)
        cache_hint(_WHO, options, ())
        if request.model not in ("", self.model):
            raise UnsupportedError(f"This agent has loaded {self.model}. Open another for another.")
        chat = PlainChat(request, _WHO)
        settings: Json = {
            "messages": chat.messages,
            "model": "default",
            "stream": True,  # Dropping a stream is what stops the engine.
            "max_tokens": options.get("max_output_tokens", DEFAULT_MAX_TOKENS),
            "temperature": options.get("temperature", 0),
        }
        if chat.schema is not None:
            grammar = to_text({"x-guidance": _GRAMMAR_OPTIONS, **chat.schema})
            settings |= {"grammar": grammar, "grammar_type": "json_schema"}
        try:
            job = self._engine.ChatCompletionRequest(
                **settings | {**options.get("vendor_options", {})}
            )
        except TypeError as error:
            raise UnsupportedError(
                f"mistral.rs cannot take these vendor_options: {error}."
            ) from None
        return lambda control: self._generate(job, chat, control)

    def context_window(self, model: str) -> int:
        return self._window

    def json_hint(self, request: ModelRequest) -> str:
        return "Answer as JSON."

    def describe(self) -> dict[str, str]:
        return {"model": self.model, "window": f"{self._window} tokens"}

    def close(self) -> None:
        self._runner = None

    def after_fork(self) -> None:
        # The engine's threads are gone, and freeing it would wait for them.
        _orphans.append(self._runner)
        self._runner = None

    def _folder(self) -> str:
        if os.path.isdir(path := os.path.expanduser(self.model)):
            return os.path.realpath(path)
        try:
            files = {"allow_patterns": _FILES, "ignore_patterns": ["*/*"]}
            return str(self._hub.snapshot_download(self.model, **files))
        except Exception as error:
            raise fatal(
                AgentError(
                    f"{self.model} is no folder, and cannot be fetched from Hugging Face: "
                    f"{shorten(str(error))}\nCheck its name and your connection."
                )
            ) from error

    def _load(self, folder: str) -> Any:
        engine = self._engine
        try:
            which = engine.Which.Plain(model_id=folder, dtype=engine.ModelDType.F32)
            return engine.Runner(which=which, token_source="none")
        except BaseException as error:  # A panic in Rust is no `Exception`.
            advice = "Choose a chat model with safetensors weights that mistral.rs supports."
            problem = f"Cannot load {folder}: {shorten(str(error))}"
            raise fatal(AgentError(f"{problem}\n{advice}")) from None

    def _generate(self, job: Any, chat: PlainChat, control: Control) -> Reply:
        if (runner := self._runner) is None:
            raise fatal(AgentError("A local model does not survive a fork. Open it in the child."))
        said: list[str] = []
        thought: list[str] = []
        try:
            chunks = runner.send_chat_completion_request(job)
        except ValueError as error:
            advice = f"It takes {self._window:,} tokens. Send less, or simplify the schema."
            raise AgentError(f"The local model refused the request: {error}\n{advice}") from None
        for chunk in chunks:
            if control.deadline.cancelled.done:
                raise Abandoned
            delta = chunk.choices[0].delta
            for text, pieces, event in (
                (delta.reasoning_content, thought, Thought),
                (delta.content, said, Message),
            ):
                if text:
                    pieces.append(text)
                    if not chat.has_tools:
                        control.emit(event(text))
        reason, usage = chunk.choices[0].finish_reason, chunk.usage
        if reason not in ("stop", "length"):
            raise AgentError(f"The local model stopped early ({reason}). Try a smaller request.")
        output: list[Item] = [Reasoning("".join(thought))] if thought else []
        if reason == "stop" or not chat.has_tools:  # Half of a call is of no use.
            output.append(chat.read("".join(said)))
        return Reply(
            f"local-{next(_numbers)}",
            self.model,
            output,
            "end_turn" if reason == "stop" else "max_tokens",
            tokens(usage.prompt_tokens, None, usage.completion_tokens),
            was_streamed=not chat.has_tools,
        )
