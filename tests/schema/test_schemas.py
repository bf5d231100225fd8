"""Types to JSON Schema, and JSON back to those types."""

import random
import sys
import typing
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import InitVar, dataclass, field, make_dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, NewType, TypeVar
from uuid import UUID

import jsonschema
import pydantic
import pytest
from support.host import script
from typing_extensions import NotRequired, ReadOnly, Required, TypeAliasType, TypedDict

from thinkwell import Field, ResultError, SchemaError, schema_of

T = TypeVar("T")


class Size(Enum):
    """How big."""

    SMALL = 1
    LARGE = 2


class Tree(TypedDict, Generic[T]):
    value: T
    children: list["Tree[T]"]


class DatedTree(Tree[date], total=False):
    note: str
    size: Required[ReadOnly[Size]]


@dataclass(frozen=True)
class Span:
    start: int
    scale: InitVar[int] = 1
    tags: tuple[str, ...] = field(default_factory=tuple)
    cached: int = field(default=0, init=False)
    unit: ClassVar[str] = "s"

    def __post_init__(self, scale):
        if self.start * scale < 0:
            raise ValueError("start must not be negative")


class Pet(pydantic.BaseModel):
    born: date
    friends: list["Pet"] = []


class Colours:
    def to_json_schema(self):
        return {"enum": ["red", "green"]}


Nested = TypeAliasType("Nested", "int | list[Nested]")
Pair = TypeAliasType("Pair", tuple[T, T], type_params=(T,))
DAY, DAY_TEXT = date(2030, 1, 2), "2030-01-02"


def answer(agent, result_type, data):
    return agent.think(result_type).text(script(f"answer({data!r})")).run(retries=0)


def json_schema(source):
    return schema_of(source).to_json_schema()


def test_a_typed_dict():
    class Summary(typing.TypedDict):
        """A summary."""

        title: Annotated[str, "A title"]
        size: Size
        count: NotRequired[Annotated[int | None, Field("How many", minimum=0)]]

    assert json_schema(Summary) == {
        "type": "object",
        "description": "A summary.",
        "properties": {
            "title": {"type": "string", "description": "A title"},
            "size": {"type": "string", "enum": ["SMALL", "LARGE"], "description": "How big."},
            "count": {
                "anyOf": [{"type": "integer", "minimum": 0}, {"type": "null"}],
                "description": "How many",
            },
        },
        "required": ["title", "size"],
        "additionalProperties": False,
    }


def test_only_recursive_types_are_not_inlined():
    assert "$defs" not in json_schema(tuple[Span, Span])
    assert list(json_schema(Span)["properties"]) == ["start", "scale", "tags"]
    assert "description" not in json_schema(Span)
    assert len(json_schema(tuple[Tree[int], Tree[str], Tree[int]])["$defs"]) == 2


@pytest.mark.parametrize(
    ("result_type", "data", "expected"),
    [
        (
            DatedTree,
            {"value": DAY_TEXT, "children": [{"value": DAY_TEXT, "children": []}], "size": 2},
            {"value": DAY, "children": [{"value": DAY, "children": []}], "size": Size.LARGE},
        ),
        (TypedDict("Odd", {"a-b": "float"}), {"a-b": 1}, {"a-b": 1.0}),
        (set[Span], [{"start": 1, "tags": ["a"]}], {Span(1, tags=("a",))}),
        (Nested, [1.0, [[2]]], [1, [[2]]]),
        (Pair[Decimal], ["1.10", 0.1], (Decimal("1.10"), Decimal("0.1"))),
        (tuple[()], [], ()),
        (typing.List, [1], [1]),  # noqa: UP006
        (list[float | int], [1, 1.5], [1, 1.5]),
        (list[date | str], [DAY_TEXT, "soon"], [DAY, "soon"]),
        (
            list[Literal[1, True, None, Size.LARGE]],
            [True, 1.0, None, 2],
            [True, 1, None, Size.LARGE],
        ),
        (Mapping[Literal["a"], Sequence[NewType("Id", int)]], {"a": [1.0]}, {"a": [1]}),
        (Set[Path], ["a/b"], {Path("a/b")}),
        (datetime, "2030-01-02T03:04:05.6Z", datetime(2030, 1, 2, 3, 4, 5, 600_000, timezone.utc)),
        (time, "09:30+01:00", time(9, 30, tzinfo=timezone(timedelta(hours=1)))),
        (Annotated[float, Field(multiple_of=0.01)], 19.99, 19.99),
        (Pet, {"born": DAY_TEXT}, Pet(born=DAY)),
        (
            list[Pet],
            [{"born": DAY_TEXT, "friends": [{"born": DAY_TEXT}]}],
            [Pet(born=DAY, friends=[Pet(born=DAY)])],
        ),
        (Colours(), "red", "red"),
        (schema_of({"type": "array", "items": {"$ref": "#"}}, list), [[]], [[]]),
        (schema_of(date), DAY_TEXT, DAY),
    ],
)
def test_the_result_has_the_declared_types(agent, result_type, data, expected):
    assert repr(answer(agent, result_type, data)) == repr(expected)


@pytest.mark.parametrize(
    ("result_type", "data"),
    [
        (Annotated[int, Field(exclusive_minimum=1)], 1),
        (Annotated[int, Field(exclusive_maximum=1)], 1),
        (Annotated[int, Field(maximum=1)], 2),
        (Annotated[Decimal, Field(minimum=0)], "-1"),
        (Annotated[str, Field(min_length=2)], "a"),
        (Annotated[str, Field(max_length=1)], "ab"),
        (Annotated[str, Field(pattern="^a")], "b"),
        (Annotated[str, Field(format="email")], "nobody"),
        (Annotated[str, Field(format="uri")], "not a link"),
        (Annotated[list[int], Field(min_items=1)], []),
        (Annotated[list[int], Field(max_items=0)], [1]),
        (set[int], [1, 1]),
        (tuple[int, str], [1]),
        (dict[Literal["a"], int], {"b": 1}),
        (Decimal, "NaN"),
        (UUID, "123"),
        (Span, {"start": -1}),
        (DatedTree, {"value": DAY_TEXT, "children": []}),
        (Pet, {"born": DAY_TEXT, "unknown": 1}),
    ],
)
def test_every_constraint_is_checked(agent, result_type, data):
    with pytest.raises(ResultError):
        answer(agent, result_type, data)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Callable[[], int], "Callable has no JSON form"),
        (bytes, "bytes has no JSON form"),
        (dict[float, str], "keys of a JSON object"),
        (set[list[int]], "unhashable"),
        (Literal[b"x"], "choices must be"),
        (Annotated[list[int], Field(min_length=1)], "min_items"),
        (Annotated[int, pydantic.AfterValidator(abs)], "nothing would check.*plan.check"),
        (Annotated[Decimal, pydantic.Field(max_digits=3)], "nothing would check"),
        (Annotated[date, pydantic.Field(gt=DAY)], "must be a finite int or float"),
        (Annotated[int, pydantic.Field(alias="n")], "alias in Annotated would be lost"),
        (Annotated[int, lambda n: n > 0], "nothing would call <lambda>"),
        (Annotated[int, Field], "nothing would call Field"),
        ("Missing", "'Missing' cannot be resolved.*top level"),
    ],
)
def test_what_cannot_be_expressed_is_named(agent, annotation, message):
    inner = TypedDict("Inner", {"bad": annotation})  # noqa: UP013
    with pytest.raises(SchemaError, match=f"Inner.bad .*{message}"):
        agent.think(list[inner])


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, r"invalid at \$.type"),
        ({"$ref": "http://127.0.0.1:1/schema.json"}, "not a path within"),
        ({"properties": {"enum": {"$ref": "#/$defs/gone"}}}, "points to nothing"),
        ({"default": {1}}, "only JSON"),
    ],
)
def test_a_bad_raw_schema(schema, message):
    with pytest.raises(SchemaError, match=message):
        schema_of(schema)


def test_a_bare_dict_and_a_bad_field_name_their_cure(agent):
    with pytest.raises(SchemaError, match="schema_of"):
        agent.think({"type": "string"})
    with pytest.raises(ValueError, match="pattern"):
        Field(pattern="(")


FUTURE = """
from __future__ import annotations
import typing
from dataclasses import dataclass
from typing_extensions import NotRequired, TypedDict

class Top(typing.TypedDict):
    a: int
    b: NotRequired[int]

def local():
    class Inner(TypedDict):
        top: "Top"
    @dataclass
    class Outer:
        inner: list[Inner]
    int = "a variable of the caller"
    return schema_of(Outer).to_json_schema()

found = local()
"""


def test_annotations_that_are_text_in_code_that_has_no_file():
    namespace = {"schema_of": schema_of}
    exec(FUTURE, namespace)
    top = namespace["found"]["properties"]["inner"]["items"]["properties"]["top"]
    assert top["required"] == ["a"] and top["properties"]["b"] == {"type": "integer"}


NEW_SYNTAX = """
type Forest[T] = list[Node[T]]
class Node[T](TypedDict):
    value: T
    children: Forest[T]
"""
LAZY = """
def tool(later: Later) -> OnlyForCheckers:
    return later["link"]
class Later(TypedDict):
    link: Later | None
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs the syntax of Python 3.14")
def test_the_newest_syntax(agent):
    namespace = {"TypedDict": typing.TypedDict}
    exec(NEW_SYNTAX + LAZY, namespace)
    data = [{"value": 1, "children": [{"value": 2, "children": []}]}]
    assert answer(agent, namespace["Forest"][Size], data)[0]["children"][0]["value"] is Size.LARGE
    plan = agent.think(str).text(script("answer(call('tool', later={'link': None}))"))
    assert plan.tool(namespace["tool"]).run() == "null"


def random_case(chance, depth):
    """A type, JSON that fits it, and the value that this JSON stands for."""
    if depth == 0:
        number = chance.randint(-5, 5)
        return chance.choice(
            [
                (int, float(number), number),
                (float, number, float(number)),
                (str, f"[{number}]", f"[{number}]"),
                (bool, number > 0, number > 0),
                (date, DAY_TEXT, DAY),
                (Size, "SMALL", Size.SMALL),
                (UUID, str(UUID(int=7)), UUID(int=7)),
                (Any, [number], [number]),
            ]
        )
    (a, a_data, a_value), (b, b_data, b_value) = (random_case(chance, depth - 1) for _ in "ab")
    record, both = make_dataclass("Record", [("a", a), ("b", b)]), {"a": a_data, "b": b_data}
    return chance.choice(
        [
            (list[a], [a_data, a_data], [a_value, a_value]),
            (tuple[a, b], [a_data, b_data], (a_value, b_value)),
            (dict[str, a], {"k": a_data}, {"k": a_value}),
            (typing.Optional[a], a_data, a_value),  # noqa: UP045
            (TypedDict("Keys", {"a": a, "b": b}), both, {"a": a_value, "b": b_value}),
            (record, both, record(a_value, b_value)),
            (Tree[a], {"value": a_data, "children": []}, {"value": a_value, "children": []}),
        ]
    )


def test_random_types_make_the_round_trip(agent):
    chance = random.Random(2)
    for _ in range(150):
        result_type, data, expected = random_case(chance, chance.randint(0, 3))
        jsonschema.validate(data, json_schema(result_type))
        assert repr(answer(agent, result_type, data)) == repr(expected)


@pytest.mark.parametrize(
    ("extra", "problem"),
    [
        ({"minimum": "5"}, r"invalid at \$.properties.count.minimum"),
        ({"required": ["a", "a"]}, "count.required"),
        ({"properties": {"a": 1}}, "count.properties.a"),
        ({"description": 5}, "count.description"),
        ({"pattern": 5}, "count.pattern"),
    ],
)
def test_what_a_pydantic_models_author_adds_to_its_schema_is_checked(extra, problem):
    count = int, pydantic.Field(json_schema_extra=extra)
    with pytest.raises(SchemaError, match=problem):
        schema_of(pydantic.create_model("Stock", count=count))
