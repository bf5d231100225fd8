"""Holds an agent's searches to the path rules, which a request for a whole folder cannot do."""

import os
import re
import shlex

from thinkwell._sandbox.path_rules import DOTENV_NAMES
from thinkwell._util.json import Json, dig, to_text

from .process_spec import ProcessSpec

_WILDCARD = re.compile(r"[*?[{(!\\]")
#: Ripgrep runs this on each .env file, and searches what it prints.
_PRINT_IF_OPEN = """#!/bin/sh
cd -P -- "$(dirname -- "$1")" && name=$(basename -- "$1") || exit
for open in {readable}; do [ "$PWD/$name" != "$open" ] || exec cat; done
env -i PATH="$PATH" HOME="$HOME" git -c core.fsmonitor= --literal-pathspecs \\
    ls-files --error-unmatch -- "$name" >/dev/null 2>&1 && exec cat
exit 0
"""


def limits_unasked_reads(spec: ProcessSpec) -> bool:
    return bool(spec.policy.kinds and spec.policy.rules_for_unasked_reads)


def dotenv_filter(spec: ProcessSpec) -> str:
    """A program that copies its input, if the .env file that it is given is open."""
    script = _PRINT_IF_OPEN.format(readable=shlex.join(spec.policy.readable))
    return spec.scratch.write("print-if-open", script, is_program=True)


def configure_ripgrep(spec: ProcessSpec) -> None:
    """Have it pass over closed files, even if a search names them. Most agents search with it."""
    if os.name == "posix":
        names = [*DOTENV_NAMES, "**/proc/**/environ"]
        flags = [f"--pre={dotenv_filter(spec)}", *(f"--pre-glob={name}" for name in names)]
    else:
        flags = [f"--iglob=!{name}" for name in DOTENV_NAMES]
    spec.env["RIPGREP_CONFIG_PATH"] = spec.scratch.write("ripgreprc", "\n".join(flags))
    # For `programs/guard_searches.cjs`.
    spec.env["THINKWELL_SEARCH_GUARD"] = to_text({"ripgrep": flags, "names": DOTENV_NAMES})


def with_reach(call: Json, *, is_glob: bool) -> Json:
    """A search, with the folder that it covers. One that names none is of the working directory."""
    given = call.get("rawInput")
    if not isinstance(pattern := dig(given, "pattern"), str):
        return call
    folder = str(dig(given, "path") or ".")
    return {
        **call,
        "reach": _reach_of_glob(os.path.expanduser(pattern), folder) if is_glob else folder,
    }


def _reach_of_glob(pattern: str, folder: str) -> str:
    """The folder that holds all that a pattern can match, from `folder`."""
    fixed = _WILDCARD.split(pattern)[0]
    if re.search(r"\.\.|[{,][/~]", pattern[max(0, len(fixed) - 1) :]):
        return "/"
    return os.path.join(folder, fixed if fixed == pattern else os.path.dirname(fixed))
