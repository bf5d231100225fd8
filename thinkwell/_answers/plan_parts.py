"""What a plan asks for: its text, its attachments, its type and the user's checks."""

import inspect
import re
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from thinkwell._edits import CommandCheck, EditSpec
from thinkwell._errors import shorten
from thinkwell._schema import Checked, Checker, Invalid
from thinkwell._skills import LoadedSkill
from thinkwell._tools.tool import Tool
from thinkwell._util.json import Json, digest
from thinkwell._util.text import set_apart
from thinkwell._values.items import ContentPart, Image, MessageItem, Pdf, Text, item_to_json

#: A linked list of the prompt's pieces, last first: (text, is_block, the rest). Adding a piece
#: copies nothing, and plain tuples of text cost the garbage collector little.
Chain: TypeAlias = tuple[str, bool, "Chain | None"]


#: Room for the output of a test suite.
_LONGEST_PROBLEM = 20_000


class Check(NamedTuple):
    """One of the user's own tests of an answer, from `plan.check`."""

    test: Callable[[Any], object]
    message: str | None

    def problem_with(self, value: Any) -> str | None:
        name = getattr(self.test, "__name__", "<lambda>")
        called = "a check" if name == "<lambda>" else f"the check {name}"
        otherwise = self.message or f"It did not pass {called}."
        try:
            verdict: Any = self.test(value)
        except (ValueError, AssertionError) as error:
            return shorten(str(error), _LONGEST_PROBLEM) or otherwise
        if self.message is not None and (verdict is None or isinstance(verdict, re.Match)):
            verdict = bool(verdict)  # A message is for a test that gives a verdict.
        if verdict is None or isinstance(verdict, bool) or _is_numpy_bool(verdict):
            return None if verdict is None or verdict else otherwise
        if inspect.iscoroutine(verdict):
            verdict.close()  # Or Python would also warn that it was never awaited.
        # A complaint that is returned as text is true, and would accept the answer.
        raise TypeError(
            f"A check must return True, False or None, and {called} returned "
            f"{shorten(repr(verdict))}. Wrap that in bool(), or raise ValueError with a reason."
        )


def run_checks(checks: Iterable[Check], answer: Checked) -> Checked:
    """Raise `Invalid` at the first that rejects the answer."""
    for check in checks:
        if problem := check.problem_with(answer.value):
            raise Invalid(answer.data, [problem])
    return answer


def _is_numpy_bool(value: Any) -> bool:
    return getattr(value, "shape", None) == () and value.dtype.kind == "b"


class Attachment(NamedTuple):
    content: Image | Pdf
    #: The text that was added before it.
    after: Chain | None
    #: Whether it is from `file()`. A cache key has the place only of those.
    is_file: bool = False


class EditRequest(NamedTuple):
    spec: EditSpec
    #: Those that were added after `edit()`, and so are given the `Edit`.
    checks: tuple[Check, ...] = ()

    @property
    def runs_commands(self) -> bool:
        return any(isinstance(check.test, CommandCheck) for check in self.checks)


class Example(NamedTuple):
    input: str
    #: As JSON.
    answer: Any


class Vote(NamedTuple):
    """The arguments of `Plan.vote`."""

    n: int
    key: Callable[[Any], object] | None


class PlanParts(NamedTuple):
    checker: Checker
    chain: Chain | None = None
    attachments: tuple[Attachment, ...] = ()
    tools: tuple[Tool, ...] = ()
    skills: tuple[LoadedSkill, ...] = ()
    checks: tuple[Check, ...] = ()
    cwd: str | None = None
    edit: EditRequest | None = None
    examples: tuple[Example, ...] = ()
    vote: Vote | None = None

    def text(self) -> str:
        return "".join(set_apart(link[:2] for link in _links_of(self.chain)))

    def placed_attachments(self) -> list[tuple[int, Attachment]]:
        """Each with its offset in `text()`."""
        if not self.attachments:
            return []
        links = _links_of(self.chain)
        ends = accumulate(map(len, set_apart(link[:2] for link in links)))
        offsets = {id(None): 0} | dict(zip(map(id, links), ends, strict=True))
        return [(offsets[id(each.after)], each) for each in self.attachments]

    def message(self, opening: str, prompt: str) -> MessageItem:
        """The `prompt` begins with `text()`, and gets each attachment in its place."""
        content: list[ContentPart] = [Text(f"{opening}\n")] if opening else []
        start = 0
        for offset, attachment in self.placed_attachments():
            if (before := prompt[start:offset]).strip():  # Vendors refuse a blank.
                content.append(Text(before))
                start += len(before)
            content.append(attachment.content)
        if (rest := prompt[start:]).strip():
            content.append(Text(rest))
        return MessageItem("user", tuple(content))


def plan_id(plan: PlanParts, instructions: str | None, workspace: Json) -> str:
    """Names what an edit of a branch is to do, whichever agent does it, on any machine.

    Commits have stored it, so any change to what is hashed has their plans run again.
    """
    return digest(
        {
            "text": plan.text(),
            "attachments": [(at, item_to_json(it.content)) for at, it in plan.placed_attachments()],
            "skills": [(skill.name, skill.body) for skill in plan.skills],
            "instructions": instructions,
            **({"examples": plan.examples} if plan.examples else {}),
            **workspace,
        }
    )


def _links_of(chain: Chain | None) -> list[Chain]:
    """First to last."""
    links = []
    while chain:
        links.append(chain)
        chain = chain[2]
    return links[::-1]
