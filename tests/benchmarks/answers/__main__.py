"""Counts right answers from a real model: python tests/benchmarks/answers ollama:MODEL

It asks through Thinkwell, pydantic-ai and instructor in turn, and prints a table.
"""

import argparse
import csv
import logging
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.answers import labelled, leaderboard, own_questions, text_questions
from benchmarks.answers.question import NO_VALUE
from benchmarks.answers.sides import SHARED, SIDES, Settings
from pydantic_core import to_jsonable_python

import thinkwell

SETS = own_questions.SETS | text_questions.SETS


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("agent", help="a name that thinkwell.open() takes")
    add(
        "sets",
        nargs="*",
        help=f"JSON lines of questions, a CSV of labels, or among {', '.join(SETS)} (the default)",
    )
    add("--answers", type=Path, help="their answers; X.answers.jsonl for X.jsonl by default")
    add("--limit", type=int, help="ask only this many of a set, evenly spread")
    add("--side", action="append", choices=SIDES, help="ask only through this library")
    add("--base-url", help="the model server's address")
    add("--env", action="append", default=[], help="a variable to keep, such as a key or HOME")
    add("--temperature", type=float)
    add("--max-tokens", type=int, help="the most for one reply")
    add("--timeout", type=float, default=600, help="the seconds for one answer")
    return parser.parse_intermixed_args()


def questions_of(name, arguments):
    file = Path(name)
    questions = SETS.get(name) or leaderboard.read(
        file, arguments.answers or file.with_suffix(f".answers{file.suffix}")
    )
    if not questions:
        raise ValueError(f"{file} has no questions.")
    return spread(questions, arguments.limit)


def spread(questions, limit):
    count = min(max(limit or len(questions), 1), len(questions))
    return [questions[index * len(questions) // count] for index in range(count)]


def measure(side, questions):
    """The cells of one row. Each answer goes to stderr as it comes."""
    right = wrong = 0
    started = time.monotonic()
    for question in questions:
        try:
            value, shown = side.ask(question), "no value"
            if value is not NO_VALUE:
                shown = value = to_jsonable_python(value)
            is_right = question.is_right(value)
        except Exception as error:
            value, is_right = NO_VALUE, False
            shown = f"{type(error).__name__}: {str(error)[:300]!r}"
        right += is_right
        wrong += not is_right and value is not NO_VALUE
        print("right" if is_right else "WRONG", question.id, shown, file=sys.stderr)
    count, seconds = len(questions), time.monotonic() - started
    requests = f"{side.requests / count:.2f}" if side.requests else "?"
    tokens = f"{side.tokens / count:.0f}" if side.tokens else "?"
    return f"{right} of {count}", str(wrong), requests, tokens, f"{seconds / count:.1f}"


def print_table(sets, names, settings):
    print("| Questions | Library | Right | Wrong values | Requests | Tokens | Seconds |")
    print("|---" * 7 + "|")
    for title, questions in sets.items():
        # One library at a time, so that none loses the server's cache to another.
        for name in names:
            if SIDES[name].takes_tools or not any(each.tools for each in questions):
                side = SIDES[name](settings)
                print("|", " | ".join([title, name, *measure(side, questions)]), "|", flush=True)
                side.close()


def main(arguments):
    tables = [name for name in arguments.sets if name.casefold().endswith(".csv")]
    others = [name for name in arguments.sets or SETS if name not in tables]
    sets = {Path(name).stem: questions_of(name, arguments) for name in others}
    tables = [labelled.read(Path(name)) for name in tables]
    is_shared = arguments.agent.partition(":")[0] in SHARED
    names = arguments.side or (SIDES if is_shared else ["thinkwell"])
    if not is_shared and set(names) != {"thinkwell"}:
        raise ValueError(f"The peers can be asked only on {', '.join(SHARED)}.")
    settings = Settings(*(getattr(arguments, name) for name in Settings._fields))
    kept = {name: os.environ[name] for name in ("PATH", *arguments.env) if name in os.environ}
    logging.getLogger("instructor").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ.clear()
        os.environ.update({"HOME": home} | kept)
        os.chdir(home)
        if sets:
            print_table(sets, names, settings)
        for examples, rows in tables:
            labelled.print_table(examples, rows, spread(rows, arguments.limit), settings)


try:
    main(parse_arguments())
except UnicodeDecodeError:
    sys.exit('A file is not UTF-8. In Excel, save it as "CSV UTF-8".')
except (OSError, csv.Error, ValueError, thinkwell.ThinkwellError) as error:
    sys.exit(str(error))
