"""Classify a CSV of tickets into a new CSV: python examples/triage.py examples/tickets.csv out.csv

Answers are cached beside the output, so a run that was stopped goes on where it left off.
"""

import argparse
import csv
import sys
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import thinkwell


class Triage(TypedDict):
    kind: Literal["bug", "billing", "question"]
    urgent: Annotated[bool, "Whether the customer cannot work until it is solved"]


ADDED = ["kind", "urgent", "error"]


def read_tickets(path: Path, column: str) -> tuple[list[str], list[dict[str, str]]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.reader(file, strict=True) if any(map(str.strip, row))]
    header = [name.strip() for name in rows[0]] if rows else []
    if column not in header:
        raise ValueError(f"its first row, split at commas, is {header}; name one with --column")
    if len({*header, *ADDED}) < len(header) + len(ADDED):
        raise ValueError(f"its columns need distinct names, and none of {ADDED}")
    for number, row in enumerate(rows[1:], 1):
        if len(row) != len(header):
            raise ValueError(f"ticket {number} has {len(row)} cells instead of {len(header)}")
    return header, [dict(zip(header, map(str.strip, row), strict=True)) for row in rows[1:]]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tickets", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--column", default="text", help="the column that holds a ticket's text")
arguments = parser.parse_args()
try:
    header, tickets = read_tickets(arguments.tickets, arguments.column)
except (OSError, ValueError, csv.Error) as error:
    parser.error(f"cannot read {arguments.tickets} as a UTF-8 CSV file: {error}")
if arguments.output.exists() and arguments.output.samefile(arguments.tickets):
    parser.error("the output would overwrite the tickets; give it another name")

with thinkwell.open("claude", permissions="none", cache=f"{arguments.output}.db") as agent:
    classify = agent.think(Triage).text("Classify this support ticket.")
    results = agent.map(
        lambda ticket: classify.quote(ticket[arguments.column], "ticket"), tickets, errors="keep"
    )

with arguments.output.open("w", encoding="utf-8", newline="") as file:
    writer = csv.DictWriter(file, header + ADDED)
    writer.writeheader()
    for index, (ticket, triage) in enumerate(zip(tickets, results, strict=True)):
        writer.writerow({**ticket, **(triage or {"error": repr(results.errors[index])})})

print(f"Wrote {len(tickets)} tickets to {arguments.output}.")
if results.errors:
    sys.exit(
        f"{len(results.errors)} failed: see the error column. Run it again to retry just those."
    )
