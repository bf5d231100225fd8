"""A pattern means what it does to `re`, and cannot make a check take for ever."""

import random
import re
from typing import Annotated

import pytest

import thinkwell
from thinkwell import Field, SchemaError, schema_of, testing

SENTENCE = "The quick brown fox jumps over the lazy dog at noon!"
SLOW = [
    (r"^(\w+\s?)+$", SENTENCE),
    (r"^(a|a)*$", "a" * 60 + "!"),
    (r"^(a|aa)+$", "a" * 90 + "!"),
    (r"^(.*a){25}$", "a" * 60 + "!"),
    (r"^" + "a?" * 40 + "a" * 40 + "$", "a" * 39),
    (r"\w+.*@", "a" * 20_000),
    (r"^(?:[a-z]{4})*(?:[a-z]{2}==)?$", "a" * 1_000_001),
    (r"a*a*a*a*a*a*b", "a" * 2000),
    (r"^(?=(\w+\s?)+$).", SENTENCE),
    (r"^(\w+\s?)+$", "word " * 10_000 + "!"),
]


def accepts(kind, value):
    with testing.fake(value), thinkwell.open("claude") as agent:
        return not agent.think(kind).record(retries=0).error


@pytest.mark.parametrize(("pattern", "text"), SLOW, ids=range(len(SLOW)))
def test_a_pattern_that_would_freeze_the_process_rejects_at_once(pattern, text):
    assert not accepts(Annotated[str, Field(pattern=pattern)], text)
    keyed = {"type": "object", "patternProperties": {pattern: {}}, "additionalProperties": False}
    assert not accepts(schema_of(keyed), {text: 1})
    inner = {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": pattern}
    assert not accepts(schema_of({"items": inner}), [text])


def test_such_a_pattern_still_accepts():
    keyed = {"patternProperties": {SLOW[0][0]: {"type": "integer"}}, "additionalProperties": False}
    assert accepts(schema_of(keyed), {"two words": 1})
    assert not accepts(schema_of(keyed), {"two words": "x"})


def any_pattern(choose, depth=3):
    atoms = [
        "a",
        "b",
        "A",
        ".",
        r"\w",
        r"\s",
        "[ab]",
        "[^a]",
        "^",
        r"\Z",
        r"\b",
        "(?<=a)",
        "(?<!b)",
    ]
    if not depth:
        return choose(atoms)
    left, right = any_pattern(choose, depth - 1), any_pattern(choose, depth - 1)
    repeat = choose(["*", "+", "?", "*?", "{2}", "{1,3}", "{2,}"])
    forms = [left + right, f"({left}|{right})", f"(?:{left}){repeat}{right}", f"(?i:{left})"]
    return choose([*forms, *forms, f"(?={left}){right}", f"(?!{left}){right}"])


def test_any_pattern_agrees_with_re():
    chance = random.Random(1)
    for _ in range(300):
        pattern = f"^(?:{any_pattern(chance.choice)})+" + chance.choice(["", r"\Z"])
        texts = ["".join(chance.choices("abA \n", k=chance.randrange(1, 7))) for _ in range(12)]
        good = [text for text in texts if re.search(pattern, text)]
        bad = [text for text in texts if text not in good]
        rule = {"type": "string", "pattern": pattern}
        both = {"properties": {"good": {"items": rule}, "bad": {"items": {"not": rule}}}}
        assert accepts(schema_of(both), {"good": good, "bad": bad}), pattern


@pytest.mark.parametrize(
    ("pattern", "cure"),
    [(r"^\p{L}+$", r"for \\p\{L\}"), (r"(?<year>\d+)", r"\(\?P<name>"), (r"(a+)+\1", "Simplify")],
)
def test_one_that_cannot_be_matched_is_refused_with_the_cure(pattern, cure):
    with pytest.raises(SchemaError, match=cure):
        schema_of({"type": "string", "pattern": pattern})
    with pytest.raises(ValueError, match=cure):
        Field(pattern=pattern)


def test_so_is_one_that_jsonschema_would_match_by_itself():
    with pytest.raises(SchemaError, match="use additionalProperties"):
        schema_of({"patternProperties": {SLOW[0][0]: {}}, "unevaluatedProperties": False})
