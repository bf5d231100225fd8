"""`thinkwell ask`"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from thinkwell._agent import open as open_agent
from thinkwell._errors import DeclinedError, SchemaError, ThinkwellError
from thinkwell._records.run import plain
from thinkwell._schema import schema_of
from thinkwell._util.display import printable

from .types import declared_type

FAILED, MISUSED, GAVE_UP = 1, 2, 3
_INPUT_LIMIT = 32 * 2**20
_SCHEMA_KEYS = {"type", "$ref", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf"}
_FLAGS = {
    r"\b([Pp]ass) open\(\) ": r"\1 ",
    r"\bsandbox=False": "--no-sandbox",
    r"""\b(permissions|readable)=\[?["']([^"']*)["']\]?""": r"--\1 \2",
    r"\b(permissions|readable|timeout)=(?![\w{])": r"--\1",
}


def ask(options: argparse.Namespace) -> int:
    try:
        answer = _answer(options)
    except DeclinedError as error:
        return _report(f"The agent gave up: {error.reason}", GAVE_UP)
    except (SchemaError, ValueError, OSError) as error:
        # A timeout is an `OSError` too.
        is_misuse = not isinstance(error, TimeoutError)
        return _report(f"{type(error).__name__}: {error}", MISUSED if is_misuse else FAILED)
    except ThinkwellError as error:
        return _report(f"{type(error).__name__}: {error}", FAILED)
    if options.type is None:
        print(printable(answer) if sys.stdout.isatty() else answer)
    else:
        print(json.dumps(answer, indent=2))  # As ASCII, it is safe in any terminal and any pipe.
    return 0


def _answer(options: argparse.Namespace) -> Any:
    schema = schema_of(str if options.type is None else _result_type(options.type))
    question, piped = " ".join(options.prompt), _piped_text()
    if not (question.strip() or piped.strip()):
        raise ValueError("There is nothing to ask. Give a prompt, or pipe one in.")
    presets = ("none", "read", "all")
    given = options.permissions
    permissions = given if given in presets else {kind.strip() for kind in given.split(",")}
    limits = {"permissions": permissions, "readable": options.readable, "sandbox": options.sandbox}
    with open_agent("claude", log=options.log, **limits) as agent:
        plan = agent.think(schema).text(question or piped)
        if question and piped:
            plan = plan.quote(piped, "input")
        return plain(plan.run(timeout=options.timeout), str)


def _result_type(reference: str) -> Any:
    file, colon, name = reference.rpartition(":")
    if colon and file.endswith(".py"):
        return declared_type(file, name)
    if reference.endswith(".py"):
        raise ValueError(f"Say which type to use, as in --type {reference}:Review.")
    try:
        schema = json.loads(Path(reference).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"{reference} is not a JSON Schema file: {error}.") from None
    if not (isinstance(schema, dict) and schema.keys() & _SCHEMA_KEYS):
        raise ValueError(f'{reference} is not a JSON Schema file: it has no "type" or the like.')
    return schema


def _piped_text() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    data = sys.stdin.buffer.read(_INPUT_LIMIT + 1)
    if len(data) > _INPUT_LIMIT:
        raise ValueError(f"The input is over {_INPUT_LIMIT >> 20} MiB. Ask about a part of it.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"The input is not UTF-8 text: {error}. Convert it, as with iconv."
        ) from None


def _report(message: str, status: int) -> int:
    for keyword, flag in _FLAGS.items():  # The library's errors advise Python's keywords.
        message = re.sub(keyword, flag, message)
    print(printable(message), file=sys.stderr)
    return status
