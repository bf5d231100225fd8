"""What a function's signature and docstring tell the model, and what its value becomes."""

import json
import sqlite3
from collections import namedtuple
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from enum import IntEnum, IntFlag
from http import HTTPStatus
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import attrs
import numpy
import pandas
import pydantic
import pytest
from support.dialects import Call

import thinkwell
from thinkwell import Field, testing


def result(*form, **arguments):
    """What the agent is told when it calls this tool."""
    with testing.fake(testing.call("it", **arguments), 1) as fake:
        thinkwell.open("claude").think(int).tool("it", "", *form).run(tool_errors="report")
    return fake.tool_results[0]


def shown(create, server, function):
    server.play([Call("return_result", {"result": 1})])
    create("chat").think(int).tool("it", "", function).run()
    return server.requests[-1].body["tools"][0]["function"]["parameters"]["properties"]


@pytest.mark.parametrize(
    "docstring",
    [
        """Look.

        Args:
            city (str): Its name,
                in English: no accents.
            days:
                How far ahead.

        Returns:
            days: Not this.
        """,
        """Args:\r\n  city: Its name, in English: no accents.  \r\n  days: How far ahead.""",
        """Look.

        Parameters
        ----------
        city : str
            Its name, in English:
            no accents.
        days
            How far ahead.

        Returns
        -------
        city : str
            Not this.
        """,
        """Look.

        :param str city: Its name,
            in English: no accents.
        :type days: int
        :param days: How far ahead.
        :returns: Not this.
        """,
    ],
    ids=["google", "terse", "numpy", "sphinx"],
)
def test_a_docstring_and_defaults_describe_the_parameters(create, server, docstring):
    def weather(city: str, days: int = 3):
        pass

    weather.__doc__ = docstring
    assert shown(create, server, weather) == {
        "city": {"type": "string", "description": "Its name, in English: no accents."},
        "days": {"type": "integer", "description": "How far ahead.", "default": 3},
    }


def test_a_field_as_a_default_is_never_the_value():
    def book(nights: int = Field(minimum=1), city: str = pydantic.Field("Oslo", min_length=2)):
        return f"{nights} in {city}"

    for function in (book, pydantic.validate_call(book)):
        assert result(function, nights=2) == "2 in Oslo"
        assert "'nights' is a required" in result(function)
        assert "less than the minimum" in result(function, nights=0)
        assert "$.city" in result(function, nights=1, city="")


@dataclass
class Search:
    limit: int = 10


def test_null_for_what_has_a_default_gives_the_default():
    def find(
        word: str, mode: Literal["a", "b"] = "a", page: int | None = 1, by: Search | None = None
    ):
        return [mode, page, by]

    given = {"word": "x", "mode": None, "page": None, "by": {"limit": None}}
    assert result(find, **given) == '["a", null, {"limit": 10}]'
    assert result(Search, lambda search: search.limit, limit=None) == "10"
    assert "$.word: None is not" in result(find, word=None)
    assert "$.a: None is not" in result(dict[str, int], len, input={"a": None})
    with testing.fake({"limit": None}), pytest.raises(thinkwell.ResultError, match="leave the key"):
        thinkwell.open("claude").think(Search).run(retries=0)


def test_a_starred_parameter_is_a_list():
    def total(start: int = 0, *numbers: int, scale=1):
        return (start + sum(numbers)) * scale

    assert result(total, numbers=[1, 2], scale=2) == "6"
    assert result(total, start=1) == "1"
    assert result(lambda *args, **kwargs: [args, kwargs], args=1) == '[[], {"args": 1}]'


def query(statement):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute(statement).fetchall()


@attrs.define
class Part:
    size: int


Access = IntFlag("Access", "READ WRITE")
SALES = pandas.DataFrame({"city": ["Oslo", "Oslo", "Rome"], "year": [1, 2, 1], "n": [5, 6, 7]})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (SALES["city"].value_counts(), {"Oslo": 2, "Rome": 1}),
        (pandas.Series([0, 0, 1]).value_counts(), {"0": 2, "1": 1}),
        (SALES["n"], [5, 6, 7]),
        (SALES.iloc[2], {"city": "Rome", "year": 1, "n": 7}),
        (SALES.set_index("city")["n"][:2], [{"city": "Oslo", "n": 5}, {"city": "Oslo", "n": 6}]),
        (SALES.groupby(["city", "year"])["n"].sum()[2:], [{"city": "Rome", "year": 1, "n": 7}]),
        (SALES[:1], [{"city": "Oslo", "year": 1, "n": 5}]),
        (SALES[SALES["n"] == 7][["n"]], [{"index": 2, "n": 7}]),
        (SALES.groupby("city")[["n"]].sum()[1:], [{"city": "Rome", "n": 7}]),
        (SALES.columns, ["city", "year", "n"]),
        ([pandas.NaT, pandas.NA, numpy.datetime64("NaT", "D"), Decimal("NaN")], [None] * 4),
        (pandas.to_datetime(pandas.Series(["2030-01-02", None])), ["2030-01-02T00:00:00", None]),
        (pandas.Series([1, None], dtype="Int64"), [1, None]),
        (numpy.array(["2030-01-02", "NaT"], dtype="M8[D]"), ["2030-01-02", None]),
        (numpy.array([(1, 2.5)], dtype=[("a", int), ("b", float)]), [{"a": 1, "b": 2.5}]),
        ([pandas.Period("2030-01"), pandas.Timedelta(minutes=90)], ["2030-01", "PT1H30M"]),
        (query("SELECT 1 AS id, NULL AS name"), [{"id": 1, "name": None}]),
        (namedtuple("Row", "id name")(1, "a"), {"id": 1, "name": "a"}),
        ([Part(1), IntEnum("Rank", "LOW").LOW], [{"size": 1}, "LOW"]),
        ([Access(3), Access(9)], [["READ", "WRITE"], 9]),
        ([timedelta(), timedelta(-1, 0, 10)], ["P0D", "-PT23H59M59.99999S"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_labels_and_rows_are_kept(value, expected):
    assert json.loads(result(lambda: value)) == expected


@pytest.mark.parametrize("value", [query("SELECT 1 AS id, 2 AS id"), {1: "a", "1": "b"}])
def test_a_column_is_never_dropped_for_its_name(value):
    assert "two keys or columns named" in result(lambda: value)


def test_a_value_goes_in_the_form_of_the_output_type():
    counts = SALES["city"].value_counts()
    assert result(Search, list[int], lambda search: counts) == "[2, 1]"
    assert result(Search, int, lambda search: HTTPStatus.NOT_FOUND) == "404"
    assert result(Search, int, lambda search: Access(3)) == "3"


def test_having_keys_makes_no_row():
    assert "is not data" in result(lambda: ElementTree.fromstring("<a>text</a>"))


def test_half_a_surrogate_never_goes_out(caplog):
    caplog.set_level("ERROR", "thinkwell")  # The traceback has the name as it is.
    name = b"caf\xe9".decode(errors="surrogateescape")

    def fail():
        raise FileNotFoundError(name)

    for function in (lambda: name, lambda: {name: [Path(name)]}, fail):
        assert "caf\ufffd" in result(function) and result(function).encode()


@pytest.mark.parametrize("cell", [float("nan"), numpy.float32("nan"), None, pandas.NA, pandas.NaT])
def test_an_empty_cell_is_called_that(agent, cell):
    with pytest.raises(TypeError, match="cell that is empty") as raised:
        agent.think(int).quote(cell)
    assert "str()" not in str(raised.value)
