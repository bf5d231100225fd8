"""Read by mypy and pyright, never run."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from typing_extensions import assert_type

import thinkwell


class Cat(TypedDict):
    lives: int


@dataclass
class Dog:
    name: str


class Provider:
    def to_json_schema(self) -> dict[str, Any]:
        return {}


def name_of(dog: Dog) -> str:
    return dog.name


def check(agent: thinkwell.Agent) -> None:
    assert_type(agent.think(Cat).text("").quote("").tool(print).run(timeout=1), Cat)
    assert_type(agent.think(Cat | Dog | None).run(), Cat | Dog | None)
    assert_type(agent.think(list[Dog]).stream().result(), list[Dog])
    assert_type(agent.create_session().think(Literal["a", "b"]).run(), Literal["a", "b"])
    assert_type(agent.think(thinkwell.schema_of({}, Cat)).run(), Cat)
    assert_type(agent.think(thinkwell.schema_of({})).run(), Any)
    assert_type(agent.think(Provider()).run(), Any)
    assert_type(agent.map(agent.think(Cat).text, ["a"])[0], Cat)
    assert_type(
        agent.map(lambda n: agent.think(Cat).text(n.upper()), ["a"], errors="keep")[0], Cat | None
    )
    for piece in agent.stream_direct("", thinking="low"):
        if piece.type == "response.output_text.delta":
            assert_type(piece.delta, str)
    assert_type(agent.think(Dog).check(lambda dog: dog.name != "", "Name it.").run(), Dog)
    agent.think(int).tool("name", "", Dog, str, name_of)
    for event in agent.think(int).stream():
        if event.type == "message":
            assert_type(event.text, str)
