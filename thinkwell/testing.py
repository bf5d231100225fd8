"""A scripted stand-in for any agent, to test your own code without one.

with testing.fake(testing.call("look_up", id=7), {"total": 3}) as fake:
    assert my_function() == 3
assert "order 7" in fake.prompts[0]
"""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from . import _connect
from ._backends.seam import (
    Backend,
    Capabilities,
    Conversation,
    Ended,
    Inbox,
    PermissionCall,
    Prompt,
    Read,
    Setup,
    ToolCall,
    ToolReply,
    post_tool_end,
    post_tool_start,
)
from ._errors import AgentError, fatal, shorten
from ._runtime.host import current_folder
from ._runtime.threads import Deadline
from ._schema import to_data
from ._util.json import as_text
from ._values.backend_options import Options
from ._values.events import Message
from ._values.items import FunctionCall, MessageItem
from ._values.permissions import PermissionRequest
from ._values.response import Response
from ._values.usage import Usage

__all__ = ["Fake", "call", "fake", "say", "write"]


class Fake:
    """What the stand-in saw.

    `prompts` has the text of each prompt, and `instructions` the system prompt that it came with,
    or None. `tool_results` has what each `call` was answered.
    """

    def __init__(
        self, answers: tuple[object, ...], otherwise: Callable[[str], object] | None
    ) -> None:
        self.prompts: list[str] = []
        self.instructions: list[str | None] = []
        self.tool_results: list[str] = []
        self._steps = deque(answers)
        self._otherwise = otherwise
        self._cached: dict[Any, Any] = {}

    @property
    def unplayed(self) -> list[object]:
        """The steps that are left. `assert not fake.unplayed` shows that all were needed."""
        return list(self._steps)

    def _next_step(self, prompt: str, rejection: str) -> object:
        try:
            return self._steps.popleft()
        except IndexError:
            if self._otherwise:
                return self._otherwise(prompt)
        return fatal(
            AgentError(
                "The fake agent has run out of answers. Give testing.fake() one more for this "
                f"prompt:\n{shorten(prompt)}\n{rejection}".rstrip()
            )
        )


@contextmanager
def fake(*answers: object, otherwise: Callable[[str], object] | None = None) -> Iterator[Fake]:
    """Make every agent that is opened in this block, on any thread, play these steps in order.

    A step is an answer, a `call`, a `say`, a `write`, or an exception to raise. Answers are checked
    as a real agent's are, so a wrong one uses up a retry. When the steps run out, `otherwise` is
    given the prompt and returns the next; without it, `AgentError` is raised. An agent's `cache`
    works as usual, but in memory, and is empty at the start of the block.
    """
    seen = Fake(answers, otherwise)
    _in_force.append(seen)
    _connect.stand_ins.append(_STAND_IN)
    try:
        yield seen
    finally:
        _connect.stand_ins.remove(_STAND_IN)
        _in_force.remove(seen)


def call(tool: str, /, **arguments: object) -> object:
    """A step in which the agent calls one of your tools."""
    return _Call(tool, to_data(arguments, for_check=True))


def say(text: str) -> object:
    """A step in which the agent sends a `message` event."""
    return Message(text)


def write(path: str | os.PathLike[str], content: str | bytes | None) -> object:
    """A step in which the agent asks to write a file in its working directory. None deletes it."""
    if Path(path).is_absolute() or ".." in Path(path).parts:
        raise ValueError(f"write() takes a path inside the working directory. Got {path!r}.")
    if not isinstance(content, str | bytes | None):
        raise TypeError(f"write() takes text, bytes or None as the content. Got {content!r}.")
    return _Write(os.fspath(path), content)


class _Write(NamedTuple):
    path: str
    content: str | bytes | None

    def __repr__(self) -> str:
        return f"write({self.path!r}, {shorten(repr(self.content))})"

    def make(self, path: Path) -> None:
        if self.content is None:
            return path.unlink()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.content.encode() if isinstance(self.content, str) else self.content)
        return None


class _Call(NamedTuple):
    tool: str
    arguments: Any

    def __repr__(self) -> str:
        given = "".join(f", {name}={value!r}" for name, value in self.arguments.items())
        return f"call({self.tool!r}{given})"


_ids = itertools.count(1)
_in_force: list[Fake] = []


class _Backend(Backend):
    def __init__(self, reads_files: bool) -> None:
        self._reads_files = reads_files

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(returns_calls=True, is_fake=True)

    def open(self, setup: Setup, deadline: Deadline) -> Conversation:
        return _Conversation(setup, self._reads_files)

    def reported_name(self) -> str:
        return "the fake"

    def check(self, options: Options) -> None:
        pass

    def close(self) -> None:
        pass


_STAND_IN = _connect.StandIn(_Backend, lambda: _in_force[-1]._cached if _in_force else {})


class _Conversation(Conversation):
    """It has no thread: each reply to a tool call makes it take the next step."""

    def __init__(self, setup: Setup, reads_files: bool) -> None:
        self.id = f"fake-{next(_ids)}"
        self.cwd = setup.workplace.cwd or current_folder() or "."
        self._setup = setup
        self._reads_files = reads_files and not setup.workplace.is_copy

    def prompt(self, prompt: Prompt, post: Inbox, deadline: Deadline) -> None:
        if not _in_force:
            raise fatal(
                AgentError(
                    "This agent is a fake, and its testing.fake() block has ended. Open a new one."
                )
            )
        # Code under test may keep its agent from one block to the next.
        self._seen, self._prompt, self._post = _in_force[-1], prompt, post
        self._text = "".join(item.text for item in prompt.input if isinstance(item, MessageItem))
        self._seen.prompts.append(self._text)
        self._seen.instructions.append(self._setup.instructions)
        results = itertools.takewhile(
            lambda item: item.type == "function_call_output", prompt.input[::-1]
        )
        self._seen.tool_results += [r.output for r in results if r.type == "function_call_output"][
            ::-1
        ]
        if self._reads_files:  # Nobody knows which files the real agent would read.
            post(Read(self.cwd))
        self._play()

    def cancel(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _play(self, rejection: str = "") -> None:
        while isinstance(step := self._seen._next_step(self._text, rejection), Message):
            self._post(step)
        if isinstance(step, type) and issubclass(step, BaseException):
            self._post(step("A scripted failure."))
        elif isinstance(step, BaseException):
            self._post(step)
        elif isinstance(step, _Call) and self._prompt.is_direct:
            output = (FunctionCall(f"call-{next(_ids)}", *step),)
            response = Response(self.id, None, "completed", output, Usage())
            self._post(Ended("end_turn", response=response))
        elif isinstance(step, _Call):
            self._call(step)
        elif isinstance(step, _Write):
            self._write(step)
        else:
            self._answer(to_data(step, for_check=True))

    def _call(self, step: _Call) -> None:
        id, request = f"call-{next(_ids)}", ToolCall(*step)

        def go_on(reply: ToolReply) -> None:
            self._seen.tool_results.append(reply.text)
            post_tool_end(self._post, id, reply)
            self._play()

        request.reply.then(go_on)
        post_tool_start(self._post, id, request)
        self._post(request)

    def _write(self, step: _Write) -> None:
        path = Path(self.cwd, step.path).resolve()
        request = PermissionRequest(f"Write {step.path}", "edit", {"path": step.path}, (str(path),))
        question = PermissionCall(request)

        def go_on(is_allowed: bool) -> None:
            if is_allowed:
                step.make(path)
            self._play()

        question.reply.then(go_on)
        self._post(question)

    def _answer(self, data: object) -> None:
        def go_on(reply: ToolReply) -> None:
            self._play(reply.text) if reply.is_error else self._post(Ended("end_turn"))

        form = self._prompt.answer
        if form and form.tool:
            request = ToolCall(form.tool, {form.key: data} if form.key else data)
            request.reply.then(go_on)
            self._post(request)
        else:
            self._post(Message(as_text(data)))
            self._post(Ended("end_turn"))
