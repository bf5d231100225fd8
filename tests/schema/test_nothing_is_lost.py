"""All that is written about a type reaches the model and the checker, or is refused."""

import collections
import json
import re
from dataclasses import dataclass, field, make_dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum, Flag, IntEnum, auto
from pathlib import Path
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar
from unittest import mock

import annotated_types
import attrs
import pydantic
import pytest
from typing_extensions import Doc, TypedDict

import thinkwell
from thinkwell import Field, ResultError, SchemaError, schema_of, testing

T = TypeVar("T")


def answer(result_type, data):
    with testing.fake(data), thinkwell.open("claude") as agent:
        return agent.think(result_type).run(retries=0)


def problems(result_type, data):
    with pytest.raises(ResultError) as raised:
        answer(result_type, data)
    return raised.value.problems


def shown(result_type, name=None):
    schema = schema_of(result_type).to_json_schema()
    return schema["properties"][name] if name else schema


def in_dataclass(annotation, *default):
    return make_dataclass("Price", [("cents", annotation, *default)])


class InTuple(NamedTuple):
    cents: int = Field("In cents", minimum=0)


class InTypedDict(TypedDict):
    cents: int = Field("In cents", minimum=0)


@attrs.define
class InAttrs:
    _cents: int = attrs.field(metadata={"description": "In cents", "minimum": 0})


@pydantic.dataclasses.dataclass
class InPydanticDataclass:
    amount: int = pydantic.Field(alias="cents", description="In cents", ge=0)


class InModel(pydantic.BaseModel):
    cents: Annotated[int, "In cents", Field(minimum=0)]


@pytest.mark.parametrize(
    "price",
    [
        in_dataclass(int, Field("In cents", minimum=0)),
        in_dataclass(int, pydantic.Field(description="In cents", ge=0)),
        in_dataclass(int, field(metadata={"description": "In cents", "minimum": 0})),
        in_dataclass(int, field(metadata={"any": Field("In cents", minimum=0)})),
        in_dataclass(Annotated[int, pydantic.Field(description="In cents", ge=0)]),
        in_dataclass(Annotated[pydantic.NonNegativeInt, Doc("In cents"), object()]),
        in_dataclass(Annotated[int, Field(minimum=0), Field("In cents", minimum=-5)]),
        in_dataclass(int, field(metadata={"any": pydantic.Field(description="In cents", ge=0)})),
        in_dataclass(Annotated[int, "In cents"], annotated_types.Ge(0)),
        InTuple,
        InTypedDict,
        InAttrs,
        InPydanticDataclass,
        InModel,
    ],
)
def test_a_bound_and_a_description_wherever_they_are_written(price):
    cents = shown(price, "cents")
    assert (cents["minimum"], cents["description"]) == (0, "In cents")
    assert problems(price, {"cents": -1}) == ["$.cents: -1 is less than the minimum of 0"]
    assert problems(price, {}) == ["$: 'cents' is a required property"]
    assert "5" in repr(answer(price, {"cents": 5}))


def test_a_field_leaves_a_models_own_schema_alone():
    assert "minimum" not in json.dumps(InModel.model_json_schema())


def test_a_pydantic_default_is_the_value():
    assert answer(in_dataclass(int, pydantic.Field(default=3)), {}).cents == 3
    listed = in_dataclass(list[int], pydantic.Field(default_factory=list, max_length=1))
    assert answer(listed, {}).cents == [] and problems(listed, {"cents": [1, 2]})


def test_every_layer_of_constraints_and_descriptions_holds():
    word = Annotated[str, Field("A word", pattern="^a")]
    both = Annotated[word, "The first", re.compile("z$")]
    assert shown(both)["description"] == "The first\nA word"
    assert answer(both, "az") and problems(both, "a") and problems(both, "z")
    assert problems(Annotated[Decimal, Field(max_length=3)], 12345)
    short = Annotated[list[int] | str, annotated_types.MaxLen(1)]
    assert problems(short, "ab") and problems(short, [1, 2])


@dataclass
class Base:
    cents: int


class Undecorated(Base):
    euros: int


class DefaultInModel(pydantic.BaseModel):
    cents: int = Field(minimum=0)


@pytest.mark.parametrize(
    ("result_type", "message"),
    [
        (in_dataclass(int, pydantic.Field(alias="c")), "alias of cents would be lost"),
        (in_dataclass(str, Field(minimum=0)), "Price.cents .*only to a JSON number"),
        (Undecorated, "Undecorated.euros is no field. Put @dataclass"),
        (DefaultInModel, "Put it in Annotated"),
    ],
)
def test_what_cannot_be_honoured_is_refused(result_type, message):
    with pytest.raises(SchemaError, match=message):
        schema_of(result_type)


class Label(Enum):
    SPAM = auto()
    HAM = auto()
    JUNK = SPAM


class Rank(IntEnum):
    LOW = 1
    HIGH = 2


class Language(Enum):
    ENGLISH = "en"
    FRENCH = "French"


class Planet(Enum):
    EARTH = (6.0e24, 6.4e6)


class Access(Flag):
    READ = auto()
    WRITE = auto()


class Mail(pydantic.BaseModel):
    label: Label


@pytest.mark.parametrize(
    ("result_type", "told", "sent", "expected"),
    [
        (Label, '["SPAM", "HAM"]', ["SPAM", "JUNK", 1, Label.SPAM], Label.SPAM),
        (Rank | None, '["LOW", "HIGH"]', ["HIGH", 2], Rank.HIGH),
        (str | Rank, '["LOW", "HIGH"]', ["HIGH"], Rank.HIGH),
        (Rank | int, '["LOW", "HIGH"]', [2], 2),
        (int, "integer", [Rank.HIGH], 2),
        (Literal[Rank.LOW], '["LOW"]', ["LOW", 1], Rank.LOW),
        (Language, '\\"en\\" is ENGLISH"', ["en", "ENGLISH"], Language.ENGLISH),
        (Planet, '["EARTH"]', ["EARTH", Planet.EARTH], Planet.EARTH),
        (Access, '["READ", "WRITE"]', ["WRITE", 2, ["WRITE"]], Access.WRITE),
        (Access, "array", [["READ", "WRITE"], Access(3)], Access.READ | Access.WRITE),
        (dict[Rank, Label], '["LOW", "HIGH"]', [{"LOW": 2}], {Rank.LOW: Label.HAM}),
        (Mail, "1 is SPAM, 2 is HAM", [{"label": "HAM"}, {"label": 2}], Mail(label=Label.HAM)),
    ],
)
def test_the_model_sees_an_enums_names(result_type, told, sent, expected):
    assert told in json.dumps(shown(result_type))
    assert {repr(answer(result_type, each)) for each in sent} == {repr(expected)}


@pytest.mark.parametrize(("result_type", "sent"), [(Label, True), (Label, 3), (Label | Rank, 1)])
def test_a_value_that_names_no_one_member_is_invalid(result_type, sent):
    assert problems(result_type, sent)


def verdict(name, *fields):
    return make_dataclass(name, [("reason", str), *fields])


Approve, Reject = verdict("Approve"), verdict("Reject")
ApproveModel = pydantic.create_model("Approve", reason=(str, ...))
RejectModel = pydantic.create_model("Reject", reason=(str, ...))
Titled = pydantic.create_model("Reject", __config__={"title": "No"}, reason=(str, ...))


@pytest.mark.parametrize(
    "union",
    [
        Approve | Reject,
        tuple[Approve, int] | None | tuple[Reject, int],
        TypedDict("Yes", {"it": Approve}) | TypedDict("No", {"it": Reject}),
        pydantic.create_model("Review", verdict=(ApproveModel | Titled, ...)),
        Approve | make_dataclass("Reject", [("reason", Annotated[str, "Why not"])]),
        Annotated[Approve | int, "Yes"] | Reject,
        list[Approve] | list[Reject],
        ApproveModel | RejectModel,
        Approve | NamedTuple("Reject", [("reason", str)]),
        pydantic.create_model("Review", verdict=(ApproveModel | RejectModel, ...)),
    ],
)
def test_classes_that_cannot_be_told_apart_are_refused(union):
    with pytest.raises(
        SchemaError, match=r"(Review|cents) .*tell .*Approve from .*Reject.*Literal"
    ):
        schema_of(in_dataclass(union))


def test_so_are_enums_that_share_a_choice():
    with pytest.raises(SchemaError, match='"LOW" is in both Rank and Tide'):
        schema_of(Rank | Enum("Tide", "LOW RISING"))
    with pytest.raises(SchemaError, match="1 is in both Rank and Label"):
        schema_of(pydantic.create_model("Model", either=(Rank | Label, ...)))


def test_an_optional_key_that_alone_tells_a_class_apart_is_required():
    coded = verdict("Reject", ("code", int, 0))
    for union in (Approve | coded, coded | Approve):
        assert ["reason", "code"] in [each["required"] for each in shown(union)["anyOf"]]
        assert [answer(union, each) for each in (Approve(""), coded(""))] == [
            Approve(""),
            coded(""),
        ]
    assert answer(dict[str, Base] | Approve, {"reason": ""}) == Approve("")


def test_a_models_enums_of_one_name_keep_their_own_members():
    def room(heat):
        noise = Enum("Level", "LOUD", qualname="Noise.Level")
        return pydantic.create_model("Room", noise=(noise, ...), heat=(heat, ...))

    heat = Enum("Level", "MILD HOT", qualname="Heat.Level")
    assert answer(room(heat), {"noise": "LOUD", "heat": "MILD"}).heat is heat.MILD
    assert problems(room(heat), {"noise": "MILD", "heat": "MILD"})
    with pytest.raises(SchemaError, match="two of its enums are called Level"):
        schema_of(room(Enum("Level", "MILD")))  # pydantic would give both one definition.


def test_what_only_resembles_a_rule_is_none():
    day = in_dataclass(date, field(metadata={"pattern": "%Y-%m-%d", "format": "iso"}))
    assert answer(day, {"cents": "2030-01-02"}).cents == date(2030, 1, 2)
    assert "default" not in shown(in_dataclass(object, mock.Mock()), "cents")
    model = pydantic.create_model("Model", kind=(dict, {"type": "model"}), key=(str, "sk-12345678"))
    assert answer(model, {}).key == "sk-12345678" and "sk-" not in json.dumps(shown(model))


def test_an_answer_that_fits_two_classes_is_asked_again():
    yes, no = (verdict(n, ("kind", Literal[n], n)) for n in ("Approve", "Reject"))
    assert [each["title"] for each in shown(yes | no)["anyOf"]] == ["Approve", "Reject"]
    assert answer(yes | no, {"reason": "", "kind": "Reject"}) == no("")
    assert "fits both Approve and Reject" in problems(yes | no, {"reason": ""})[0]
    assert answer(list[yes] | list[no], []) == []


@dataclass
class Box(Generic[T]):
    item: T


def test_types_that_share_a_schema_keep_their_own_classes():
    boxes = tuple[Box[Approve], Box[Reject], Box[str], Box[Path]]
    built = answer(boxes, [{"item": {"reason": ""}}] * 2 + [{"item": "a"}] * 2)
    assert [box.item for box in built] == [Approve(""), Reject(""), "a", Path("a")]


@dataclass
class Line:
    count: int

    def __post_init__(self):
        if self.count < 0:
            raise ValueError("is negative")


class Named(pydantic.BaseModel):
    names: list[Annotated[str, pydantic.Field(pattern=r"^\p{L}+$")]]
    ages: dict[Annotated[str, pydantic.Field(pattern="^[[:alpha:]]+$")], int] = {}


def test_each_problem_has_its_path():
    lines = {"a b": [{"count": -1}, {"count": 1}, {"count": -1}]}
    assert problems(dict[str, list[Line | None]], lines) == [
        "$['a b'][0]: is negative",
        "$['a b'][2]: is negative",
    ]
    found = problems(list[Named], [{"names": ["1", "Åsa", "2"]}])
    assert [problem.partition(":")[0] for problem in found] == ["$[0].names[0]", "$[0].names[2]"]


def test_pydantic_checks_the_patterns_that_python_cannot():
    assert answer(Named, {"names": ["Åsa"], "ages": {"Bo": 1}}).ages == {"Bo": 1}
    assert problems(Named, {"names": [], "ages": {"1": 1}})
    flag = pydantic.create_model("Flag", name=(Annotated[str, Field(pattern="^--")], ...))
    assert problems(flag, {"name": "x"})


@pytest.mark.parametrize(
    "schema",
    [{"anyOf": [False, False]}, {"oneOf": [False]}, {"oneOf": [True, True]}, {"enum": []}],
)
def test_a_schema_that_nothing_fits(schema):
    assert problems(schema_of(schema), 1)


class Point(NamedTuple):
    x: int
    y: int = 0


@attrs.frozen
class Part:
    size: int = attrs.field(validator=attrs.validators.ge(0))
    tags: list[str] = attrs.Factory(list)


class Open(TypedDict, extra_items=int):
    name: str


Pair = collections.namedtuple("Pair", "a b")


@pytest.mark.parametrize(
    ("result_type", "good", "expected", "bad"),
    [
        (Point, {"x": 1}, Point(1, 0), {"y": 1}),
        (Pair, {"a": 1, "b": None}, Pair(1, None), {"a": 1}),
        (tuple[int, int], Point(1), (1, 0), Pair("a", 1)),
        (Part, {"size": 1}, Part(1), {"size": -1}),
        (Open, {"name": "a", "n": 1}, {"name": "a", "n": 1}, {"name": "a", "n": "b"}),
        (dict[int, str], {"-7": "a"}, {-7: "a"}, {"07": "a"}),
        (dict[Literal[1, 2], str], {"2": "a"}, {2: "a"}, {"3": "a"}),
        (dict[Path, int], {"a": 1}, {Path("a"): 1}, {"a": 1, "./a": 2}),
        (timedelta, "P1W1DT1H1M1.5S", timedelta(8, 3661.5), "P1M"),
        (timedelta, "-PT90M", timedelta(minutes=-90), "PT"),
        (timedelta, "P0D", timedelta(), "P9999999999D"),
    ],
)
def test_more_result_types(result_type, good, expected, bad):
    assert repr(answer(result_type, good)) == repr(answer(result_type, expected)) == repr(expected)
    assert problems(result_type, bad)


def test_defaults_are_shown_unless_they_are_secret_huge_or_no_data():
    @dataclass
    class Job:
        """A job.

        Attributes:
            rank: How urgent.
        """

        rank: Rank = Rank.LOW
        author: str = "Somebody Else"
        api_key: str = "sk-0123456789"
        database: str = "postgres://me:hunter2@db/app"
        table: str = "x" * 2000
        limit: float = float("inf")
        tags: list[str] = field(default_factory=list)

    properties = shown(Job)["properties"]
    defaults = {name: each["default"] for name, each in properties.items() if "default" in each}
    assert defaults == {"rank": "LOW", "author": "Somebody Else"}
    assert properties["rank"]["description"] == "How urgent."
    assert list(shown(Part, "tags")) == ["type", "items"]
