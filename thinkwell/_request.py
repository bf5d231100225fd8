"""The parts of a plan, as plain data."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from ._items import Image
from ._prompt import join_parts
from ._schema import Checker
from ._skills import LoadedSkill
from ._tools import Tool

#: The parts of a prompt, last first. Branches share their past, so adding one is cheap, and the
#: garbage collector soon stops visiting plain tuples of text.
Chain: TypeAlias = tuple[str, bool, "Chain | None"]


class Request(NamedTuple):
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
