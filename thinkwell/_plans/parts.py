"""The parts of a plan, as plain data."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from thinkwell._schema import Checker
from thinkwell._skills import LoadedSkill
from thinkwell._tools.tool import Tool
from thinkwell._turns.checks import Check
from thinkwell._util.text import join_parts
from thinkwell._values.items import Image

from .editing import EditRequest

#: A linked list of the prompt's pieces, last first: (text, is_block, the rest). Adding a piece
#: copies nothing, and plain tuples of text cost the garbage collector little.
Chain: TypeAlias = tuple[str, bool, "Chain | None"]


class PlanParts(NamedTuple):
    checker: Checker
    chain: Chain | None = None
    images: tuple[Image, ...] = ()
    tools: tuple[Tool, ...] = ()
    skills: tuple[LoadedSkill, ...] = ()
    checks: tuple[Check, ...] = ()
    cwd: str | None = None
    edit: EditRequest | None = None

    def text(self) -> str:
        def backwards(link: Chain | None) -> Iterator[tuple[str, bool]]:
            while link:
                text, is_block, link = link
                yield text, is_block

        return join_parts(reversed(list(backwards(self.chain))))
