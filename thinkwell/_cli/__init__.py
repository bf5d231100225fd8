"""The `thinkwell` command."""

import argparse
import os
import sys

from thinkwell._version import __version__

from .check import check
from .doctor import doctor
from .run import run
from .types import print_types

_COMMANDS = ("run", "check", "types", "doctor")


def main() -> int:
    parser = _parser()
    options = parser.parse_args(_with_command(sys.argv[1:]))
    if options.agent:
        os.environ["THINKWELL_AGENT"] = options.agent
        os.environ.pop("THINKWELL_AGENT_CMD", None)
    if options.command == "check":
        return check(options.paths)
    if options.command == "doctor":
        words = options.words[1:] if options.words[:1] == ["--"] else options.words
        return doctor(words or ([options.agent] if options.agent else []))
    if options.command == "types":
        return print_types(_existing(parser, options.file))
    if not options.script:
        parser.error("give a script to run")
    return run(_existing(parser, options.script[0]), options.script[1:])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="thinkwell",
        description="Run and check Python scripts that use Thinkwell.",
        epilog="`thinkwell SCRIPT [ARGS]` is short for `thinkwell run SCRIPT [ARGS]`.",
        allow_abbrev=False,
    )
    agent_help = "use this agent, whichever the script opens"
    parser.add_argument("--agent", metavar="NAME", help=agent_help)
    parser.add_argument("--version", action="version", version=f"thinkwell {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary.capitalize() + ".")

    running = command("run", "run a script, as python would")
    running.add_argument("--agent", metavar="NAME", default=argparse.SUPPRESS, help=agent_help)
    running.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    command("check", "type-check with mypy or pyright").add_argument("paths", nargs="*")
    command("types", "print the schema of each type that a file defines").add_argument("file")
    command("doctor", "list the installed agents, or try one").add_argument(
        "words", nargs=argparse.REMAINDER, help="an agent's name, or an ACP program's command"
    )
    return parser


def _with_command(arguments: list[str]) -> list[str]:
    """Put `run` before a bare script."""
    for index, argument in enumerate(arguments):
        if not argument.startswith("-") and arguments[index - 1 : index] != ["--agent"]:
            implied = [] if argument in _COMMANDS else ["run"]
            return [*arguments[:index], *implied, *arguments[index:]]
    return arguments


def _existing(parser: argparse.ArgumentParser, path: str) -> str:
    if os.path.isdir(path) or not os.access(path, os.R_OK):
        parser.error(f"{path!r} is not a readable file, nor one of: {', '.join(_COMMANDS)}")
    return path
