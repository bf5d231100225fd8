"""The SKILL.md reader, against PyYAML."""

import random

import pytest
import yaml

from thinkwell._skills.front_matter import read_front_matter

WORDS = [
    "use",
    "when",
    "a:b",
    "x: y",
    "it's",
    '"so"',
    "#tag",
    "# no",
    "é",
    "😀",
    "\\n",
    "- a",
    "[b]",
]
GAPS = [" ", " ", " ", "  ", "\n", "\n", "\n\n", " \n", "\n  ", "\t"]
OTHERS = [
    "license: MIT  # or not",
    "# description: a comment",
    "metadata:\n  name: inner\n  description: |\n    inner",
    "tags:\n- name: listed\n- b",
    "tags: [a, 'b]',\nname, {description: flow}]",
    'quoted: "one\nname: still quoted"',
    "notes: >\n  name: folded\n\n  'open",
    "empty:",
    "",
]


def read(front_matter):
    return read_front_matter(f"---\n{front_matter}\n---\nBody", ("name", "description"))[0]


def prose(chance):
    return "".join(chance.choice(WORDS) + chance.choice(GAPS) for _ in range(chance.randint(1, 7)))


def as_a_person_writes(chance):
    text = prose(chance)
    indent = " " * chance.randint(1, 3)
    indented = text.replace("\n", f"\n{indent}")
    lead = chance.choice([" ", "   ", f"\n{indent}", f" # note\n{indent}", " !!str ", " &anchor "])
    header = chance.choice("|>") + chance.choice(["", "-", "+", "1", "1-", "+1"])
    return "description:" + chance.choice(
        [
            lead + indented,
            lead + "'" + indented.replace("'", "''") + "' # note",
            lead
            + '"'
            + indented.replace('"', '\\"').replace(" \n", chance.choice(["\\\n", "\\ \n"]))
            + '"',
            f" {header}{chance.choice(['', ' # note'])}\n"
            + chance.choice(["", "\n"])
            + indent
            + indented,
        ]
    )


def as_a_program_writes(chance):
    text = chance.choice(["", " ", "\n", "\x07"]) + prose(chance) * chance.randint(1, 4)
    return yaml.safe_dump(
        {"description": text},
        default_style=chance.choice([None, "'", '"', "|", ">"]),
        width=chance.randint(10, 80),
        indent=chance.randint(2, 5),
        allow_unicode=chance.random() < 0.5,
    ).removesuffix("...\n")


@pytest.mark.parametrize("write", [as_a_person_writes, as_a_program_writes])
def test_every_scalar_form_reads_as_in_pyyaml(write):
    chance, compared = random.Random(3), 0
    for _ in range(1500):
        entries = ["name: my-skill", write(chance), *chance.sample(OTHERS, 2)]
        chance.shuffle(entries)
        front_matter = "\n".join(entries)
        try:
            expected = yaml.safe_load(front_matter + "\n")
        except yaml.YAMLError:
            continue
        if isinstance(expected["description"], str):
            compared += 1
            assert read(front_matter) == {key: expected[key] for key in ("name", "description")}, (
                front_matter
            )
    assert compared > 800


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: x", "Use when: x"),
        ("One line\n  and then: another", "One line and then: another"),
        ('"Quoted" and more', '"Quoted" and more'),
        ("[Beta] Does things", "[Beta] Does things"),
        ("*Really* good", "*Really* good"),
        ("`code` first", "`code` first"),
        (r'"C:\Data \ud83d\ude00"', r"C:\Data 😀"),
        ("2030", "2030"),
    ],
)
def test_what_pyyaml_would_refuse_is_read_as_meant(written, meant):
    assert read(f"description: {written}\nname: n") == {"name": "n", "description": meant}


def test_an_indented_mapping():
    assert read("  name: a\n  other:\n    name: b\n  description: |\n   c") == {
        "name": "a",
        "description": "c\n",
    }


@pytest.mark.parametrize("written", ["[a, b]", "\n  - a", "\n- a", "*alias", "{a: b}"])
def test_what_is_not_text(written):
    with pytest.raises(ValueError, match="description is not text"):
        read(f"description: {written}")


def test_an_open_bracket_is_text_and_a_stray_line_is_named():
    assert read("hint: [file\nname: n") == {"name": "n"}
    with pytest.raises(ValueError, match="'line two' follows its description"):
        read("description: line one\nline two")
