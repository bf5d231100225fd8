"""The parts of a plan, as plain data."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from thinkwell._schema import Checker
from thinkwell._skills import LoadedSkill
from thinkwell._tools.tool import Tool
from thinkwell._util.text import join_parts
from thinkwell._values.items import Image

#: The parts of a prompt, last first. Branches share their past, so adding one is cheap, and the
#: garbage collector soon stops visiting plain tuples of text.
Chain: TypeAlias = tuple[str, bool, "Chain | None"]


class PlanParts(NamedTuple):
    checker: Checker
    parts: Chain | None = None
    images: tuple[Image, ...] = ()
    tools: tuple[Tool, ...] = ()
    skills: tuple[LoadedSkill, ...] = ()
    cwd: str | None = None

    def text(self) -> str:
        def backwards(link: Chain | None) -> Iterator[tuple[str, bool]]:
            while link:
                text, is_block, link = link
                yield text, is_block

        return join_parts(reversed(list(backwards(self.parts))))
