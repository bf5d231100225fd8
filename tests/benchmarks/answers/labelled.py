"""Scores a CSV of labelled texts: with a plain prompt, with examples, and by vote."""

import csv
import sys
import time
from typing import Literal

import thinkwell

TASK = "Classify this text."
VOTES = 3


def read(file):
    """Its examples and its other rows, each a pair of a text and a label."""
    for separator in ",;\t":
        with file.open(encoding="utf-8-sig", newline="") as lines:
            reader = csv.reader(lines, delimiter=separator)
            rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
        if rows and {"text", "label"} <= set(header := [name.casefold() for name in rows[0]]):
            break
    else:
        raise ValueError(f"The first row of {file} must name the columns text and label.")
    examples, others, spellings = [], [], {}
    for number, cells in enumerate(rows[1:], 1):
        row = dict(zip(header, cells, strict=False))
        if not (row.get("text") and row.get("label")) or any(cells[len(header) :]):
            raise ValueError(f"Row {number} of {file} needs one text and one label.")
        pair = row["text"], spellings.setdefault(row["label"].casefold(), row["label"])
        (examples if row.get("part", "").casefold() == "example" else others).append(pair)
    if not others:
        raise ValueError(f"{file} has no rows to score.")
    return examples, others


def print_table(examples, rows, chosen, settings):
    """`chosen` are those of the rows that are to be asked."""
    texts, labels = zip(*chosen, strict=True)
    options = {"base_url": settings.base_url, "max_output_tokens": settings.max_tokens}
    print("| Prompt | Right | Gave up | Seconds | Against the row above |\n" + "|---" * 5 + "|")
    with thinkwell.open(settings.agent, permissions="none", **options) as agent:
        choices = Literal[tuple(sorted({label for _, label in examples + rows}))]
        plain = taught = agent.think(choices).text(TASK)
        for text, label in examples:
            taught = taught.example(text, label)
        prompts = {"Plain": (plain, settings.temperature)}
        if examples:
            prompts["With examples"] = taught, settings.temperature
        prompts[f"And `vote({VOTES})`"] = taught.vote(VOTES), settings.temperature or None
        score = None
        for title, (plan, temperature) in prompts.items():
            started, options = time.monotonic(), {"timeout": settings.timeout, "workers": 1}
            results = agent.map(
                plan.quote, texts, errors="keep", temperature=temperature, **options
            )
            seconds = (time.monotonic() - started) / len(texts)
            last, score = score, results.score(labels)
            right = "{} of {} right ({:.0%} to {:.0%})".format(
                score.right, score.total, *score.interval
            )
            cells = title, right, score.declined, f"{seconds:.1f}"
            print("|", *(f"{cell} |" for cell in (*cells, score.compare(last) if last else "")))
            print(score, file=sys.stderr, flush=True)
