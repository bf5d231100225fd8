"""Classify a CSV of tickets into a new CSV: python examples/triage.py examples/tickets.csv out.csv

Where the file has labels, in the columns `kind` and `urgent`, they show which of two prompts is the
better. That one labels the other rows, by vote. Answers are cached beside the output, so a run that
was stopped goes on where it left off.
"""

import argparse
import codecs
import csv
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, TextIO, TypedDict

import thinkwell


class Triage(TypedDict):
    kind: Literal["bug", "billing", "question"]
    urgent: Annotated[bool, "Whether the customer cannot work until it is solved"]


FIELDS = ["kind", "urgent"]
ADDED = ["agreement", "error"]


def read_tickets(path: Path, column: str) -> tuple[str, list[str], list[dict[str, str]]]:
    """Return the file's separator, its header, and its rows by lower-case column."""
    for separator in ",;\t":
        with path.open(encoding="utf-8-sig", newline="") as file:
            if column in map(str.casefold, next(read_rows(file, separator, strict=False), [])):
                file.seek(0)
                header, *rows = read_rows(file, separator, strict=True)
                break
    else:
        raise ValueError(f"its first row has no {column!r}; put the header first, or use --column")
    while not header[-1]:  # Excel adds empty columns.
        header.pop()
    if len({*map(str.casefold, header), *ADDED}) < len(header) + len(ADDED):
        raise ValueError(f"its columns need distinct names, and none of {ADDED}")
    for number, row in enumerate(rows, 1):
        if len(row) < len(header) or any(row[len(header) :]):
            raise ValueError(f"ticket {number} has {len(row)} cells instead of {len(header)}")
    columns = [name.casefold() for name in header]
    return separator, header, [dict(zip(columns, row, strict=False)) for row in rows]


def read_rows(file: TextIO, separator: str, *, strict: bool) -> Iterator[list[str]]:
    rows = csv.reader(file, delimiter=separator, strict=strict)
    return filter(any, ([cell.strip() for cell in row] for row in rows))


def as_text(cell: object) -> object:
    """A spreadsheet would run such a cell as a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and re.match(r"[=@]|[+-](?![\d.,%$€ Ee+-]*$)", cell)
    return f"'{cell}" if is_formula else cell


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tickets", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--column", default="text", type=str.casefold, help="that of a ticket's text")
arguments = parser.parse_args()
try:
    separator, header, tickets = read_tickets(arguments.tickets, arguments.column)
except UnicodeDecodeError:
    parser.error(f'{arguments.tickets} is not UTF-8; in Excel, save it as "CSV UTF-8"')
except (OSError, ValueError, csv.Error) as error:
    parser.error(f"cannot read {arguments.tickets}: {error}")
if arguments.output.exists() and arguments.output.samefile(arguments.tickets):
    parser.error("the output would overwrite the tickets; give it another name")

labelled = [row for row in tickets if any(map(row.get, FIELDS))]
others = [row for row in tickets if not any(map(row.get, FIELDS))]

with thinkwell.open("claude", permissions="none", cache=f"{arguments.output}.db") as agent:

    def classify(plan: thinkwell.Plan[Triage], rows: list[dict[str, str]]) -> thinkwell.Results:
        return agent.map(lambda row: plan.quote(row[arguments.column]), rows, errors="keep")

    best = plain = agent.think(Triage).text("Classify this support ticket.")
    taught = plain.example("My invoice shows the wrong sum.", Triage(kind="billing", urgent=False))
    taught = taught.example(
        "The till freezes, and we cannot sell.", Triage(kind="bug", urgent=True)
    )
    if labelled:
        try:
            first, second = (classify(plan, labelled).score(labelled) for plan in (plain, taught))
        except ValueError as error:
            parser.error(f"among the tickets that have labels: {error}")
        print(f"Plain: {first}", f"With examples: {second}", second.compare(first), sep="\n\n")
        best = taught if second.right > first.right else plain
    results = classify(best.vote(3), others)

for row, answer in zip(others, results.to_rows(), strict=True):
    row.update(answer)
    if answer["agreement"] != 1:
        print(f"Have a look at {row[arguments.column]!r}")

# Excel takes a file for UTF-8 only if it has a byte order mark, so one that had it keeps it.
has_mark = arguments.tickets.read_bytes().startswith(codecs.BOM_UTF8)
with arguments.output.open("w", encoding="utf-8-sig" if has_mark else "utf-8", newline="") as file:
    writer = csv.writer(file, delimiter=separator)
    header += [name for name in FIELDS + ADDED if name not in map(str.casefold, header)]
    writer.writerow(map(as_text, header))
    writer.writerows([as_text(row.get(name.casefold())) for name in header] for row in tickets)

print(f"Wrote {len(tickets)} tickets to {arguments.output}.")
if results.errors:
    sys.exit(f"{len(results.errors)} have no answer: see the error column.")
