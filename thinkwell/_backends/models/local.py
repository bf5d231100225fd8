"""A model in this process, run by mistral.rs."""

import itertools
import os
from typing import Any

from thinkwell._backends.unsupported import cache_hint, refuse_others, takes_no_pdf
from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    UnsupportedError,
    fatal,
    per_item,
    shorten,
)
from thinkwell._runtime.threads import Background
from thinkwell._schema.references import as_definition, object_schema
from thinkwell._util.json import Json, parse, to_text
from thinkwell._values.backend_options import chosen_tool
from thinkwell._values.events import Message, Thought
from thinkwell._values.items import (
    FunctionCall,
    FunctionCallOutput,
    Image,
    Item,
    MessageItem,
    Pdf,
    Reasoning,
    model_says,
)
from thinkwell._values.usage import tokens

from .provider import (
    Abandoned,
    Access,
    Control,
    ModelReply,
    ModelRequest,
    PreparedRequest,
    Provider,
    new_call_id,
)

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


class PlainChat:
    """Tool calls for a model that knows only text.

    Many small models have no notion of a tool. So the tools are described in words, and a grammar
    leaves the model only two things to write: a call, or its reply.
    """

    def __init__(self, request: ModelRequest) -> None:
        self.has_tools = bool(request.tools)
        self._request = request
        form = request.options.get("response_format")
        self._format: Json | None = form.get("schema", {"type": "object"}) if form else None
        #: What the model's output must fit, if anything.
        self.schema = self._choices() if self.has_tools else self._format
        system = "\n\n".join(filter(None, [request.instructions, self._explanation()]))
        turns = [("system", system), *map(self._turn, request.items)]
        # Chat templates want the roles to alternate.
        self.messages = [
            {"role": role, "content": "\n\n".join(text for _, text in run)}
            for role, run in itertools.groupby((t for t in turns if t[1]), lambda turn: turn[0])
        ]

    def read(self, text: str) -> Item:
        match parse(text) if self.has_tools else None:
            case {"call": name, "arguments": arguments}:
                return FunctionCall(new_call_id(), name, arguments)
            case {"reply": reply}:
                return model_says(reply if self._format is None else to_text(reply))
        return model_says(text)

    def _choices(self) -> Json:
        request, definitions = self._request, dict[str, Any]()

        def embedded(name: str, schema: Json) -> Json:
            definitions[name] = as_definition(schema, name)
            return {"$ref": f"#/$defs/{name}"}

        choice = request.options.get("tool_choice", "auto")
        choices = [
            {"call": {"const": name}, "arguments": embedded(f"tool-{name}", schema)}
            for name, _, schema in request.tools
            if chosen_tool(request.options) in (None, name) and name != self._repeated_tool()
        ]
        if choice == "auto" and not request.answer_tool:
            choices.append({"reply": embedded("reply", self._format or {"type": "string"})})
        return {
            "anyOf": [object_schema(each, list(each)) for each in choices],
            "$defs": definitions,
        }

    def _repeated_tool(self) -> str | None:
        """One that it has called twice for the same result, and would go on calling."""
        match self._request.items:
            case [*_, FunctionCall(name=name), FunctionCallOutput()] if self._request.must_call:
                return None if name == self._request.answer_tool else name
        return None

    def _explanation(self) -> str:
        lines = [
            f"- {name}({', '.join(schema.get('properties', ()))}): {description}"
            for name, description, schema in self._request.tools
        ]
        how = 'To use a tool, write {"call": NAME, "arguments": {...}}.'
        if not self._request.answer_tool:
            how += ' To answer, write {"reply": ...}.'
        return "\n".join([f"{how} The tools are:", *lines]) if lines else ""

    def _turn(self, item: Item) -> tuple[str, str]:
        if isinstance(item, FunctionCall):
            return "assistant", to_text({"call": item.name, "arguments": item.arguments})
        if isinstance(item, FunctionCallOutput):
            return "user", f"The tool {'failed' if item.is_error else 'returned'}: {item.output}"
        if not isinstance(item, MessageItem):
            return "assistant", ""
        if any(isinstance(part, Pdf) for part in item.content):
            raise takes_no_pdf(_WHO)
        if any(isinstance(part, Image) for part in item.content):
            raise per_item(UnsupportedError(f"{_WHO} takes no images. Use another connector."))
        return item.role, item.text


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
        # A file from the hub is a link to one that is named by its hash.
        self._revision = sorted(
            os.path.basename(os.readlink(file)) if file.is_symlink() else str(file.stat().st_mtime)
            for file in os.scandir(folder)
        )
        loading = Background("load", lambda: self._load(folder))
        if not loading.wait(self._timeout):
            raise AgentTimeoutError(
                f"{self.model} did not load in {self._timeout} s. Raise timeout=."
            )
        self._runner = loading.result()
        self._window: int = self._runner.max_sequence_length() or 4096

    def revision(self, model: str, control: Control) -> object:
        return self._revision

    def prepare(self, request: ModelRequest) -> PreparedRequest:
        options = request.options
        refuse_others(_WHO, options, _HONOURED)
        cache_hint(_WHO, options, ())
        if request.model not in ("", self.model):
            raise UnsupportedError(f"This agent has loaded {self.model}. Open another for another.")
        chat = PlainChat(request)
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

    def _generate(self, job: Any, chat: PlainChat, control: Control) -> ModelReply:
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
        return ModelReply(
            f"local-{next(_numbers)}",
            self.model,
            output,
            "end_turn" if reason == "stop" else "max_tokens",
            tokens(usage.prompt_tokens, None, usage.completion_tokens),
            was_streamed=not chat.has_tools,
        )
