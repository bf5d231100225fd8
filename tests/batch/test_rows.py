"""`results.usage`, `to_rows()` and `to_frame()`."""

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


def frame_of(items, result_type, *answers, **options):
    with testing.fake(*answers), thinkwell.open() as agent:
        plan = agent.think(result_type)
        return agent.map(lambda _: plan, items, workers=1, errors="keep").to_frame(**options)


@pytest.mark.parametrize(
    "items", [lambda it: it["text"], pandas.DataFrame.itertuples, pandas.DataFrame.iterrows]
)
def test_a_frame_joins_the_filtered_rows_that_were_mapped(items):
    tickets = pandas.DataFrame({"text": list("abcd")}).iloc[[3, 1]]
    frame = frame_of(items(tickets), int, 2**60 + 1, thinkwell.AgentError("Down"))
    joined = tickets.join(frame)
    assert joined["value"].tolist() == [2**60 + 1, pandas.NA] and joined["error"][1][-4:] == "Down"


def test_rows_that_would_be_mixed_up_are_refused():
    with pytest.raises(ValueError, match="duplicates"):
        frame_of(pandas.Series(["a", "b"], [0, 0]), int, 1, 2)
    with pytest.raises(TypeError, match="iter_rows"):
        frame_of(polars.DataFrame({"text": ["a"]}), int)


def test_a_row_that_all_votes_gave_up_on_is_among_the_doubtful():
    with testing.fake(*[testing.call("give_up", reason="No")] * 2), thinkwell.open() as agent:
        results = agent.map(agent.think(int).vote(3).text, ["a"], errors="keep")
    assert results.to_rows()[0]["agreement"] == 0


def test_a_batch_that_stopped_has_a_frame_of_its_first_rows():
    with (
        testing.fake(1, thinkwell.AgentError("Down")),
        pytest.raises(thinkwell.BatchError) as raised,
    ):
        agent = thinkwell.open()
        agent.map(agent.think(int).text, pandas.Series(list("abc"), [5, 6, 7]), workers=1)
    assert list(raised.value.results.to_frame().index) == [5, 6]


def test_polars_gets_its_types_from_all_the_rows():
    answers = [*[thinkwell.AgentError("Down")] * 101, Triage(Kind.BUG, ["a"])]
    frame = frame_of(polars.Series(range(102)), Triage, *answers)
    assert frame.row(-1) == ("bug", ["a"], None) and frame.columns == ["kind", "tags", "error"]
    assert frame_of([0], bool, True, library="polars").dtypes == [polars.Boolean, polars.String]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_empty_batch_gives_an_empty_frame(library):
    assert frame_of([], int, library=library).shape == (0, 1)


def test_usage_includes_failed_items(create, server):
    server.play("1", "Not a number", Status(400))
    agent = create()
    results = agent.map(agent.think(int).text, ["a", "b"], workers=1, errors="keep")
    assert (list(results.errors), results.usage.total_tokens) == ([1], 240)
