"""Unions of classes that take unknown keys."""

import pydantic
import pytest

import thinkwell
from thinkwell import testing


class Replace(pydantic.BaseModel, extra="allow"):
    replace: list[str]


class Amend(pydantic.BaseModel, extra="allow"):
    add: list[str] = []
    remove: list[str] = []


class Job(pydantic.BaseModel):
    change: Amend | Replace


@pytest.mark.parametrize("kind", [Replace | Amend, Amend | Replace, Job])
@pytest.mark.parametrize(("data", "meant"), [({"replace": ["a"]}, Replace), ({"add": []}, Amend)])
def test_a_class_that_takes_any_key_yields_to_one_that_has_the_field(kind, data, meant):
    with testing.fake({"change": data} if kind is Job else data), thinkwell.open("x") as agent:
        value = agent.think(kind).run(retries=0)
    assert type(getattr(value, "change", value)) is meant


def test_an_answer_with_fields_of_both_is_asked_again():
    with testing.fake({"replace": [], "add": []}), thinkwell.open("claude") as agent:
        with pytest.raises(thinkwell.ResultError, match="fits both"):
            agent.think(Replace | Amend).run(retries=0)
