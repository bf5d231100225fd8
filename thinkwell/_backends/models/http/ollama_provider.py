"""A provider for Ollama, which keeps a model's context window as large as the requests need.

A server loads a model with a window of its own choosing, often a small part of what the model can
take. A larger one costs memory, and changing it loads the model again. So the server's choice
stands until a request may need more than the smallest default. A size that has worked is then kept.
"""

import logging
import re
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from thinkwell._errors import (
    AgentError,
    AgentTimeoutError,
    AuthenticationError,
    UnsupportedError,
    fatal,
    per_item,
)
from thinkwell._runtime.threads import Background
from thinkwell._util.json import dig, digest, parse
from thinkwell._values.items import has_image

from ..apis.api import ApiRequest
from ..apis.ollama import SMALLEST_WINDOW, OllamaNative
from ..history import estimated_tokens
from ..provider import Control, ModelReply, ModelRequest, PreparedRequest, TooLong
from .retries import with_retries
from .sending import HttpProvider

log = logging.getLogger("thinkwell")

_NOT_YET_KNOWN = 2**40
_UNSTATED_WINDOW = 131_072
_USUAL_REPLY = 512
#: A reply that has been shown cannot be asked for again, so it gets more room to begin with.
_STREAMED_REPLY = 4096
#: A window that has no more room than this is full.
_SLACK = 8
#: A model that has written this many tokens is taken to be rambling, and gets no more room.
_LONGEST_REPLY = 16_384


class Window(NamedTuple):
    #: The most that the model takes.
    largest: int
    #: What it is loaded with, at the least.
    size: int
    #: Whether that size is ours to ask for, rather than the server's own choice.
    has_grown: bool = False

    def holding(self, tokens: int) -> "Window":
        size = min(self.largest, 2 ** (tokens - 1).bit_length())
        return self._replace(size=size, has_grown=True) if size > self.size else self

    def applied_to(self, request: ModelRequest) -> ModelRequest:
        if not self.has_grown:
            return request
        fields = dict(request.options.get("vendor_options", {}))
        fields["options"] = {**(fields.get("options") or {}), "num_ctx": self.size}
        return request._replace(options=request.options | {"vendor_options": fields})


class OllamaProvider(HttpProvider):
    @cached_property
    def _windows(self) -> dict[str, Window | None]:
        """For each model that has been looked up. None means that there is only `/v1`."""
        return {}

    @cached_property
    def _blind(self) -> set[str]:
        """The models that cannot see. Ollama would answer for them without the image."""
        return set()

    @cached_property
    def _revisions(self) -> dict[str, str]:
        return {}

    def revision(self, model: str, control: Control) -> object:
        if model not in self._revisions:
            looking = Background("show", lambda: self.look_up(model, control))
            if not looking.wait(control.deadline.remaining()):
                raise AgentTimeoutError(f"Ollama did not describe {model} in time. Raise timeout=.")
            looking.result()
        return self._revisions.get(model)

    def look_up(self, model: str, control: Control) -> None:
        if model not in self._windows:
            window = _window_in(shown := self._show(model, control))
            if "vision" not in (dig(shown, "capabilities") or ["vision"]):
                self._blind.add(model)
            # A Modelfile names the weights by their hash, in a folder of that machine.
            weights = re.findall(r"sha256-\w+", str(dig(shown, "modelfile")))
            settings = sorted(str(dig(shown, "parameters")).splitlines())  # They come in any order.
            self._revisions[model] = digest(
                [weights, settings, dig(shown, "template"), dig(shown, "system")]
            )
            self._windows.setdefault(model, window)
            if not window:
                log.info("%s has no /api/show, so Thinkwell uses /v1.", self._failures.who)

    def context_window(self, model: str) -> int:
        if model not in self._windows:
            return _NOT_YET_KNOWN
        return window.largest if (window := self._windows[model]) else SMALLEST_WINDOW

    def prepare(self, request: ModelRequest) -> PreparedRequest:
        over_v1 = super().prepare(request)

        def job(control: Control) -> ModelReply:
            if request.model in self._blind and any(map(has_image, request.items)):
                cure = 'Use a model for which `ollama show` lists "vision".'
                raise per_item(UnsupportedError(f"{request.model} takes no images. {cure}"))
            if window := self._windows.get(request.model):
                return self._ask(request, window, control)
            try:
                return over_v1(control)
            except AuthenticationError:  # So it may have been the key, not the path, that failed.
                self._windows.pop(request.model, None)
                raise

        return job

    def _show(self, model: str, control: Control) -> Any:
        send = self._sender(
            ApiRequest("/api/show", {"model": model}), lambda got, _: self._read(got)
        )
        try:
            with suppress(ValueError):
                return parse(str(with_retries(self._limiter, send, control)))
        except (AgentError, AuthenticationError) as error:
            if error.status == 404 and re.search("model .* not found", str(error)):
                advice = f"Check the name, or run: ollama pull {model}"
                raise fatal(self._failures.error(f"has no model {model!r}.", advice, 404)) from None
            if error.status not in (*range(300, 408), 501):
                raise
        return None

    def _ask(self, request: ModelRequest, window: Window, control: Control) -> ModelReply:
        """Send the request, and again with a larger window for as long as that is too small."""
        api = OllamaNative(self._api.env)
        if dig(request.options, "vendor_options", "options", "num_ctx"):
            return self._job(api, request)(control)
        # An old server cuts a prompt instead of refusing it, so the estimate errs on the high side.
        prompt_size = estimated_tokens(request) * 5 // 4
        if prompt_size + _USUAL_REPLY > window.size:
            room = _STREAMED_REPLY if request.streams else _USUAL_REPLY
            window = window.holding(prompt_size + room)
        while True:
            try:
                reply = self._job(api, window.applied_to(request))(control)
            except TooLong:
                if window.size >= window.largest:
                    raise
                window = window.holding(window.size * 2)
                continue
            self._keep(request.model, window)
            if not _needs_more_room(request, reply, window):
                return reply
            window = window.holding((reply.usage.total_tokens or 0) + _USUAL_REPLY)
            if reply.was_streamed:  # It has been shown, so only the next one gets the room.
                self._keep(request.model, window)
                return reply
            control.report(reply.usage)

    def _keep(self, model: str, window: Window) -> None:
        """Only once it has worked, since a size that does not fit in memory fails every request."""
        if window.size > (self._windows.get(model) or window).size:
            log.info("Ollama's context window is now %d tokens.", window.size)
            self._windows[model] = window


def _needs_more_room(request: ModelRequest, reply: ModelReply, window: Window) -> bool:
    has_filled_it = (
        window.size - _SLACK <= (reply.usage.total_tokens or 0) < window.largest - _SLACK
    )
    most = min(_LONGEST_REPLY, request.options.get("max_output_tokens") or _LONGEST_REPLY)
    is_long_enough = (reply.usage.output_tokens or 0) >= most
    return reply.stop_reason == "max_tokens" and has_filled_it and not is_long_enough


def _window_in(shown: Any) -> Window | None:
    if not isinstance(shown, dict) or not shown.keys() & {"model_info", "details", "capabilities"}:
        return None
    facts = shown.get("model_info") or {}
    stated = next((facts[key] for key in facts if key.partition(".")[2] == "context_length"), None)
    largest = stated if isinstance(stated, int) and stated > 0 else _UNSTATED_WINDOW
    own = re.search(r"^num_ctx\s+(\d+)", str(shown.get("parameters")), re.MULTILINE)
    return Window(largest, min(largest, int(own[1]) if own else SMALLEST_WINDOW))
