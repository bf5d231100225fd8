"""Classify a CSV of tickets into a new CSV: python examples/triage.py examples/tickets.csv out.csv

Answers are cached beside the output, so a run that was stopped goes on where it left off.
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


ADDED = ["kind", "urgent", "error"]


def read_tickets(path: Path, column: str) -> tuple[str, list[str], list[list[str]]]:
    """Return the file's separator, its header and its rows."""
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
    return separator, header, [row[: len(header)] for row in rows]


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

with thinkwell.open("claude", permissions="none", cache=f"{arguments.output}.db") as agent:
    classify = agent.think(Triage).text("Classify this support ticket.")
    column = [name.casefold() for name in header].index(arguments.column)
    results = agent.map(lambda row: classify.quote(row[column], "ticket"), tickets, errors="keep")

# Excel takes a file for UTF-8 only if it has a byte order mark, so one that had it keeps it.
has_mark = arguments.tickets.read_bytes().startswith(codecs.BOM_UTF8)
with arguments.output.open("w", encoding="utf-8-sig" if has_mark else "utf-8", newline="") as file:
    writer = csv.writer(file, delimiter=separator)
    writer.writerow(map(as_text, header + ADDED))
    for index, (row, triage) in enumerate(zip(tickets, results, strict=True)):
        added = triage or {"error": repr(results.errors[index])}
        writer.writerow(map(as_text, [*row, *(added.get(name, "") for name in ADDED)]))

print(f"Wrote {len(tickets)} tickets to {arguments.output}.")
if results.errors:
    sys.exit(
        f"{len(results.errors)} failed: see the error column. Run it again to retry just those."
    )
