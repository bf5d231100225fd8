"""`results.score()`, and `compare()`."""

import csv
import dataclasses
import datetime
import enum
import io
import pickle
import random
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import pandas
import polars
import pydantic
import pytest
from support.model_server import Status

import thinkwell
from thinkwell import testing

GIVING_UP = testing.call("give_up", reason="It does not say.")
Kind = Literal["bug", "billing"]


class Priority(enum.Enum):
    LOW = 1
    HIGH = 2


@dataclass
class Triage:
    kind: Kind
    urgent: bool
    order: int | None


@dataclass
class Single:
    kind: Kind


def batch(result_type, answers, items=None):
    with testing.fake(*answers), thinkwell.open() as agent:
        plan = agent.think(result_type)
        items = range(len(answers)) if items is None else items
        return agent.map(lambda _: plan, items, workers=1, errors="keep")


def test_every_row_is_counted_once():
    answers = ["bug", "bug", GIVING_UP, thinkwell.AgentError("Down"), "bug", "bug"]
    score = batch(Kind, answers, list("abcdef")).score(["bug", "billing", "bug", "bug", " ", None])
    counts = score.right, score.wrong, score.declined, score.failed, score.skipped
    assert (counts, score.total, score.accuracy) == ((1, 1, 1, 1, 2), 4, 0.25)
    assert score.misses[0] == (1, "b", "billing", "bug", None) and len(score.misses) == 3
    assert score.confusions == {"value": Counter({("billing", "bug"): 1})}
    assert str(score).splitlines() == [
        "1 of 4 right (5 to 70%)",
        "1 wrong, 1 declined, 1 failed, 2 skipped",
        "With so few rows, a difference from another score may be chance.",
        "  billing taken for bug: 1",
    ]


def test_a_failure_is_not_right_although_its_place_holds_none():
    assert batch(int | None, [None, thinkwell.AgentError("Down")]).score(["null"] * 2).right == 1


SAVED = "text,Kind,urgent,order\na,bug,TRUE,7\nb, Billing,false,\nc,bug,yes,\nd,,,\n"
TYPED = [Triage("bug", True, 7), Triage("billing", False, None), Triage("bug", True, None), None]


@pytest.mark.parametrize(
    "labels",
    [
        TYPED,
        [each and vars(each) for each in TYPED],
        list(csv.DictReader(io.StringIO(SAVED))),
        pandas.read_csv(io.StringIO(SAVED)),
        pandas.read_csv(io.StringIO(SAVED), dtype=str),
        polars.read_csv(io.StringIO(SAVED)),
        pandas.Series(TYPED),
    ],
)
@pytest.mark.parametrize("travel", [lambda it: it, lambda it: pickle.loads(pickle.dumps(it))])
def test_labels_count_alike_in_every_form(labels, travel):
    answers = [TYPED[0], Triage("bug", False, None), Triage("bug", True, 5), TYPED[0]]
    score = travel(travel(batch(Triage, answers))).score(labels)
    assert (score.right, score.wrong, score.skipped) == (1, 2, 1)
    assert score.by_field == {"kind": 2 / 3, "urgent": 1, "order": 2 / 3}
    assert score.confusions == {"kind": {("billing", "bug"): 1}}
    assert batch(Triage, answers).score(labels, key=lambda it: it.kind).right == 2
    assert str(travel(score)) == str(score)


@pytest.mark.parametrize(
    ("kind", "answer", "same", "other"),
    [
        (int, 5, ["5", 5.0, " 5 "], "6"),
        (int | str, 7, ["7"], "8"),
        (bool, True, ["True", "yes", 1, "1"], "FALSE"),
        (str, "007", ["007", " 007"], "7"),
        (Literal["1", "2"], "1", [1, 1.0], 2),
        (Literal["null", "low"] | None, "null", ["null"], "LOW"),
        (Priority, Priority.HIGH, [Priority.HIGH, 2, "2", "HIGH"], "LOW"),
        (list[str], ["a", "b"], ['["a", "b"]', "['a', 'b']"], "[]"),
        (set[int], {1, 2}, [[2, 1], {1, 2}], [1]),
        (Decimal, Decimal("1.5"), ["1.50", 1.5], "1.51"),
        (datetime.date, "2026-01-02", ["2026-01-02", pandas.Timestamp(2026, 1, 2)], "2026-01-03"),
        (Single, Single("bug"), ["bug", '{"kind": "bug"}', {"label": "bug"}], "billing"),
        (Single | None, Single("bug"), ["bug", Single("bug")], "null"),
        (Single | None, None, ["null"], "bug"),
        (dict[str, int], {"a": 1}, [{"a": 1}], {"a": 2}),
    ],
)
def test_a_label_is_read_as_its_type(kind, answer, same, other):
    results = batch(kind, [answer])
    assert [results.score([label]).right for label in (*same, other)] == [1] * len(same) + [0]


def test_one_column_scores_the_field_that_it_is_named_for_or_what_a_key_gives():
    results = batch(Triage, TYPED[:2])
    assert results.score(pandas.Series(["bug", "bug"], name="kind")).by_field == {"kind": 0.5}
    assert results.score(["bug", "bug"], key=lambda it: it.kind).right == 1
    assert results.score(["BUG", "x"], key=lambda it: it.kind.upper()).right == 1
    assert results.score(["true", False], key=lambda it: len(it.kind) > 3).right == 0
    assert batch(str, ["Oslo"]).score(["OSLO"], key=str.casefold).right == 1
    with pytest.raises(ValueError, match=r"row 1, 'bog'"):
        results.score(["bug", "bog"], key=lambda it: it.kind)
    with pytest.raises(ValueError, match="Name each column of labels for one of: kind, urgent"):
        results.score(pandas.Series(["bug", "bug"], name="label"))


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        (["bug"], "2 answers and 1 labels, so row 30 has no label"),
        (["bug"] * 3, "so row 2 has no answer"),
        (pandas.Series(["bug", "bug"], [30, 10]), "row 10 meets the label of 30"),
        (["bug", "bog"], "label of row 30, 'bog', does not fit"),
        (["", None], "No row has a label"),
        (pandas.DataFrame({"a": 1, "b": 2}, [10, 30]), "one column"),
    ],
)
def test_labels_that_do_not_fit_are_refused_by_row(labels, problem):
    with pytest.raises(ValueError, match=problem):
        batch(Kind, ["bug", "bug"], pandas.Series(["a", "b"], [10, 30])).score(labels)


@dataclass
class Person:
    full_name: str
    age: int


def test_a_key_is_always_applied_and_never_reads_the_answer_as_its_own_label():
    results, key = batch(Person, [Person("ada", 1)] * 2), lambda it: it.full_name.casefold()
    assert results.score(pandas.Series(["Ada", "Bo"], name="Full Name"), key).right == 1
    score = results.score([{"fullName": "ADA", "age": ""}, {"fullName": "", "age": 9}], key)
    assert (score.right, score.skipped) == (1, 1)
    assert results.score(pandas.DataFrame({"x": ["yes", "no"]}), lambda it: it.age < 9).right == 1
    with pytest.raises(ValueError, match="'tru'"):
        results.score(["tru", "no"], lambda it: it.age < 9)


def test_what_was_not_scored_is_said():
    assert "not scored: age" in str(batch(Person, [Person("a", 1)]).score([{"full_name": "a"}]))
    labels = pandas.read_csv(io.StringIO("n\n3\nnull\nnone\n"))
    score = batch(int | None, [3, 4, None]).score(labels)
    assert (score.right, score.skipped) == (2, 1) and "keep_default_na" in str(score)
    with pytest.raises(ValueError, match="part of a field"):
        batch(Person, [Person("a", 1)]).score([{"age": 1, "full_name.first": "b"}])


def test_a_label_that_the_types_own_code_refuses_is_an_error():
    class Price(pydantic.BaseModel):
        amount: Decimal

    with pytest.raises(ValueError, match="row 0"):
        batch(Price, [{"amount": "1.50"}]).score(["$1.50"])


def test_each_row_is_read_by_its_own_type():
    with testing.fake("a", 2), thinkwell.open() as agent:
        results = agent.map(agent.think, [Literal["a", "b"], int], workers=1)
    assert results.score(["A", "2"]).right == 2


def test_a_right_answers_price_is_that_of_the_rows_that_were_scored_and_paid_for(create, server):
    server.play("1", "1", "2", Status(400), "1")
    agent = create(cache="answers.db", prices={"input": 1, "output": 5})
    agent.think(int).text("a").run()
    score = agent.map(agent.think(int).text, list("abcde"), workers=1, errors="keep").score(
        [1, 1, 1, 1, None]
    )
    assert (score.right, score.tokens, score.cost) == (2, 240, pytest.approx(0.0004))
    assert repr(score) == "<Score: 2 of 4 right (15 to 85%), $0.0004 a right answer>"


def test_it_tells_the_rows_on_which_votes_agreed_from_the_others():
    with testing.fake(1, 1, 1, 2, 2), thinkwell.open() as agent:
        results = agent.map(agent.think(int).vote(3).text, ["a", "b"], workers=1)
    assert "agreed: 1 of 1 right\nWhere they did not: 0 of 1 right" in str(results.score([1, 1]))


def test_the_interval_and_the_comparison_are_scipys():
    from scipy.stats import binomtest

    chance = random.Random(1)
    for size in (1, 2, 7, 30, 200, 3000):
        results = thinkwell.Results([True] * size)
        for _ in range(3 if size > 200 else 20):
            shares = chance.random(), chance.random()
            ours, theirs = (
                thinkwell.Results(chance.random() < share for _ in results).score(results)
                for share in shares
            )
            wanted = binomtest(ours.right, size).proportion_ci(method="wilson")
            assert ours.interval == pytest.approx(tuple(wanted), abs=1e-12)
            won, lost, p = vars(ours.compare(theirs)).values()
            assert won - lost == ours.right - theirs.right
            assert p == pytest.approx(binomtest(won, won + lost).pvalue if won + lost else 1)


@pytest.mark.parametrize(
    ("won", "lost", "text"),
    [
        (9, 2, "9 won, 2 lost: probably better (p = 0.07)"),
        (0, 12, "0 won, 12 lost: worse (p < 0.001)"),
        (3, 0, "3 won, 0 lost: any difference may be chance (p = 0.25)"),
    ],
)
def test_a_comparison_says_what_may_be_chance(won, lost, text):
    labels = [1] * (won + lost)
    ours, theirs = ([a] * won + [1 - a] * lost for a in (1, 0))
    assert str(batch(int, ours).score(labels).compare(batch(int, theirs).score(labels))) == text


@pytest.mark.parametrize("labels", [[1, None], [1, 2], [None, 1]])
def test_only_scores_of_the_same_rows_are_compared(labels):
    results = batch(int, [1, 1])
    with pytest.raises(ValueError, match="same rows"):
        results.score([1, 1] if labels[0] else [1, None]).compare(results.score(labels))


def test_markup_stays_text():
    tag = "<img src=x onerror=alert(1)>\x1b[2J"
    score = batch(Literal[tag, "b"], ["b"], [tag]).score([tag])
    assert "<img" not in score._repr_html_() and score._repr_html_().count("&lt;img") == 3
    assert "\x1b" not in str(score)


def test_results_pickle_whatever_their_items_are():
    results = pickle.loads(pickle.dumps(batch(int, [1], [lambda: 0])))
    assert "lambda" in results.score([2]).misses[0].item


def test_each_row_is_scored_by_its_own_type_although_their_schemas_are_equal():
    kinds = [dataclasses.make_dataclass(name, [("count", int)]) for name in ("Bolts", "Nuts")]
    with testing.fake({"count": 1}, {"count": 1}), thinkwell.open("claude") as agent:
        results = agent.map(agent.think, kinds)
    assert results.score([{"count": 1}] * 2, key=lambda it: it).right == 2
