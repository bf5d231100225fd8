"""`results.usage` and `results.to_rows()`."""

import enum
from dataclasses import dataclass

import pandas
import polars
import pytest
from support.model_server import Status

import thinkwell
from thinkwell import testing


class Kind(enum.Enum):
    BUG = "bug"


@dataclass
class Triage:
    kind: Kind
    tags: list[str]


def rows(result_type, *answers):
    with testing.fake(*answers):
        agent = thinkwell.open("claude")
        plan = agent.think(result_type)
        return agent.map(lambda _: plan, answers, workers=1, errors="keep").to_rows()


def test_rows_have_the_fields_and_the_failures():
    assert rows(Triage, thinkwell.AgentError("Down"), Triage(Kind.BUG, ["a"])) == [
        {"kind": None, "tags": None, "error": "AgentError: Down"},
        {"kind": "bug", "tags": ["a"], "error": None},
    ]


def test_rows_have_the_fields_even_if_every_item_failed():
    assert list(rows(Triage, thinkwell.AgentError("Down"))[0]) == ["kind", "tags", "error"]


def test_any_other_answer_is_a_value():
    assert rows(int | None, 0, None) == [
        {"value": 0, "error": None},
        {"value": None, "error": None},
    ]


def test_a_field_called_error_is_kept():
    assert rows(dict[str, int], {"error": 1}) == [{"error_": 1, "error": None}]


@pytest.mark.parametrize("library", [pandas, polars])
def test_data_frames_take_the_rows(library):
    frame = library.DataFrame(rows(Triage, Triage(Kind.BUG, ["a"]), thinkwell.AgentError("Down")))
    assert list(frame.columns) == ["kind", "tags", "error"]
    assert (frame["kind"][0], frame["error"][1]) == ("bug", "AgentError: Down")


def test_usage_includes_failed_items(create, server):
    server.play("1", "Not a number", Status(400))
    agent = create()
    results = agent.map(agent.think(int).text, ["a", "b"], workers=1, errors="keep")
    assert (list(results.errors), results.usage.total_tokens) == ([1], 240)
