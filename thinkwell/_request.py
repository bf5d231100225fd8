"""The parts of a plan, as plain data."""

from collections.abc import Iterator
from typing import NamedTuple

from ._items import Image
from ._prompt import Part, join_parts
from ._schema import Checker
from ._skills import LoadedSkill
from ._tools import Tool


class Chain(NamedTuple):
    """The parts of a prompt, last first. Branches share their past, so adding one is cheap."""

    part: Part
    before: "Chain | None"


class Request(NamedTuple):
    checker: Checker
    parts: Chain | None = None
    images: tuple[Image, ...] = ()
    tools: tuple[Tool, ...] = ()
    skills: tuple[LoadedSkill, ...] = ()
    cwd: str | None = None

    def text(self) -> str:
        def backwards(link: Chain | None) -> Iterator[Part]:
            while link:
                yield link.part
                link = link.before

        return join_parts(reversed(list(backwards(self.parts))))
