"""Seeded properties of the converter: it agrees with pydantic, and its costs are linear."""

import dataclasses
import json
import random
import sys
import typing
from dataclasses import make_dataclass
from datetime import date, timedelta
from enum import Enum
from typing import Annotated, Literal, Optional

import pydantic
import pytest
from typing_extensions import NotRequired, TypedDict

import thinkwell
from thinkwell import ResultError, schema_of, testing

CLOSED = pydantic.ConfigDict(extra="forbid")
JUNK = [None, True, -1, 0, 7, 2.5, "", "a", "abcd", "2030-02-30", "P1X", [], [None], {}, {"z": 1}]


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


def bounded(kind, **bounds):
    return Annotated[kind, pydantic.Field(**bounds)]


SCALARS = [
    (int, [0, -3]),
    (float, [1, 0.5]),
    (str, ["", "a"]),
    (bool, [True, False]),
    (date, ["2030-01-02"]),
    (timedelta, ["P2DT3H", "PT0.5S"]),
    (Colour, ["red", "blue"]),
    (Literal["a", "b"], ["a"]),
    (bounded(int, gt=0, le=7), [1, 7]),
    (bounded(int, multiple_of=7), [14]),
    (bounded(float, ge=0, lt=2.5), [0, 2.4]),
    (bounded(str, min_length=1, max_length=3, pattern="^a"), ["a", "abc"]),
]


def random_type(chance, depth):
    """A type, and JSON that fits it."""
    if depth == 0:
        kind, values = chance.choice(SCALARS)
        return kind, chance.choice(values)
    (a, x), (b, y) = (random_type(chance, chance.randrange(depth)) for _ in "ab")

    def record(name, *fields):
        return make_dataclass(name, fields, namespace={"__pydantic_config__": CLOSED})

    tagged = [record(tag, ("tag", Literal[tag]), ("a", kind)) for tag, kind in (("A", a), ("B", b))]
    keys = pydantic.with_config(CLOSED)(TypedDict("Keys", {"a": a, "b": NotRequired[b]}))
    return chance.choice(
        [
            (list[a], [x, x]),
            (bounded(list[a], min_length=1, max_length=2), [x]),
            (tuple[a, b], [x, y]),
            (dict[str, a], {"k": x}),
            (dict[int, a], {"1": x}),
            (Optional[a], x),  # noqa: UP045
            (keys, {"a": x, "b": y}),
            (record("Record", ("a", a), ("b", b, None)), {"a": x, "b": y}),
            (tagged[0] | tagged[1], {"tag": "B", "a": y}),
            (pydantic.create_model("Model", __config__=CLOSED, a=(a, ...)), {"a": x}),
        ]
    )


def damaged(chance, data):
    """The data with one part replaced, removed or added."""
    if not isinstance(data, dict | list) or not data or chance.random() < 0.2:
        return chance.choice(JUNK)
    copy, step = data.copy(), chance.choice(list(data) if isinstance(data, dict) else [0, -1])
    match chance.randrange(5):
        case 0:
            del copy[step]
        case 1:
            return [*copy, copy[0]] if isinstance(copy, list) else {**copy, "z": copy[step]}
        case _:
            copy[step] = damaged(chance, copy[step])
    return copy


def our_verdict(result_type, data):
    with testing.fake(data), thinkwell.open("claude") as agent:
        try:
            return repr(agent.think(result_type).run(retries=0))
        except ResultError:
            return None


def pydantics_verdict(adapter, data):
    try:
        return repr(adapter.validate_json(json.dumps(data), strict=True))
    except pydantic.ValidationError:
        return None


def test_our_verdicts_and_values_are_pydantics():
    chance, rejected = random.Random(5), 0
    for _ in range(250):
        result_type, good = random_type(chance, chance.randint(0, 3))
        adapter = pydantic.TypeAdapter(result_type)
        assert our_verdict(result_type, good) == pydantics_verdict(adapter, good) is not None
        for data in (damaged(chance, good) for _ in range(4)):
            verdict = our_verdict(result_type, data)
            assert verdict == pydantics_verdict(adapter, data), (schema_of(result_type), data)
            rejected += verdict is None
    assert 500 < rejected < 950


HEADS = {
    "dataclass": "@dataclasses.dataclass\nclass %s:",
    "TypedDict": "class %s(typing.TypedDict):",
    "NamedTuple": "class %s(typing.NamedTuple):",
}


@pytest.fixture(params=HEADS)
def expression_of(request):
    """Makes a union of a number and so many operators, which each hold two of that union."""
    chance = random.Random(7)

    def make(operators):
        names, source = ["Number"], [f"{HEADS[request.param] % 'Number'}\n    value: int"]
        for number in range(operators):
            fields = [f"op: typing.Literal['{number:02}']", "left: 'Expr'", "right: 'Expr'"]
            chance.shuffle(fields)  # A tag that comes last cannot cut a branch short.
            names.append(f"Op{number:02}")
            source.append("\n    ".join([HEADS[request.param] % names[-1], *fields]))
        namespace = {"dataclasses": dataclasses, "typing": typing, "schema_of": schema_of}
        exec("\n".join([*source, f"made = schema_of(Expr := {' | '.join(names)})"]), namespace)
        return namespace["made"]

    return make


def test_a_recursive_unions_schema_grows_linearly(expression_of):
    small, large = (json.dumps(expression_of(count).to_json_schema()) for count in (5, 20))
    assert small.count('"left": ') == 5 and len(large) < 4 * len(small)


def test_so_does_that_of_types_that_share_their_parts():
    layers = [int]
    for depth in range(30):
        layers.append(make_dataclass(f"Layer{depth}", [("a", layers[-1]), ("b", layers[-1])]))
    assert len(json.dumps(schema_of(layers[-1]).to_json_schema())) < 200_000


def work_to_check(schema, data):
    """Python's function calls on this thread, which unlike seconds are the same on any machine."""
    calls = []
    sys.setprofile(lambda frame, event, argument: calls.append(None))
    try:
        return our_verdict(schema, data), len(calls)
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("leaf", [{"value": 1}, {"value": "one"}, '{"value": 1}', {"op": "00"}])
def test_the_work_to_check_an_answer_grows_linearly(expression_of, leaf):
    schema, chance, work = expression_of(5), random.Random(9), {}
    for depth in (1, 10, 40):
        data = leaf
        for _ in range(depth):
            sides = dict(
                zip(chance.sample(["left", "right"], 2), [data, {"value": 1}], strict=True)
            )
            data = {"op": f"{chance.randrange(5):02}", **sides}
        verdict, work[depth] = work_to_check(schema, data)
        assert (verdict is not None) == (leaf in ({"value": 1}, '{"value": 1}'))
    assert work[40] < 6 * work[10]
