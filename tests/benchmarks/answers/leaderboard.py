"""Reads requests in the Berkeley Function Calling Leaderboard's format, as typed extraction.

A function's parameters are the type of the answer. Where a request has several functions, the
answer also names one.
"""

import json
from functools import partial

from .question import Question, loosely

TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": None}


def read(questions_file, answers_file):
    answers = {row["id"]: row["ground_truth"] for row in _rows(answers_file, "ground_truth")}
    rows = _rows(questions_file, "question", "function")
    if unfit := [row["id"] for row in rows if len(answers.get(row["id"], ())) != 1]:
        raise ValueError(f"{answers_file} must have exactly one call for {unfit[0]}.")
    return [_question(row, *answers[row["id"]]) for row in rows]


def _rows(file, *keys):
    rows = []
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1):
        try:
            if line.strip():
                row = json.loads(line)
                rows.append({key: row[key] for key in ("id", *keys)})
        except (ValueError, LookupError, TypeError):
            wanted = ", ".join(("id", *keys))
            raise ValueError(f"Line {number} of {file} is not a JSON object of {wanted}.") from None
    return rows


def _question(row, call):
    [(name, accepted)] = call.items()
    text = "\n\n".join(message["content"] for message in row["question"][0])
    schemas = [
        {"title": each["name"], "description": each.get("description") or ""}
        | _schema(each["parameters"])
        for each in row["function"]
    ]
    if len(schemas) == 1:
        return Question(row["id"], text, schemas[0], partial(fits, accepted=accepted))
    choices = [_object(name={"const": each["title"]}, arguments=each) for each in schemas]
    accepted = {"call": [{"name": [name], "arguments": [accepted]}]}
    schema = _object(call={"anyOf": choices})
    return Question(row["id"], text, schema, partial(fits, accepted=accepted))


def _object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def _schema(node):
    node = {**node, "type": TYPES.get(node.get("type"), node.get("type"))}
    if "properties" in node:
        node["properties"] = {name: _schema(each) for name, each in node["properties"].items()}
    if "items" in node:
        node["items"] = _schema(node["items"])
    return {key: value for key, value in node.items() if key != "type" or value}


def fits(value, accepted):
    """In a dict, each key lists the values that it may have. "" lets it be left out."""
    if isinstance(accepted, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= accepted.keys()
            and all(
                any(fits(value.get(key, ""), each) for each in _choices(choices))
                for key, choices in accepted.items()
            )
        )
    if isinstance(accepted, list):
        is_alike = isinstance(value, list) and len(value) == len(accepted)
        return is_alike and all(map(fits, value, accepted))
    return loosely(value) == loosely(accepted)


def _choices(choices):
    return choices if isinstance(choices, list) else [choices]
